"""What must hold in every array library. A subclass names `xp` and `device`."""

import copy
import json
import pickle

import numpy as np
import pytest

import fehu_py as fh
from examples.cart_pole import CartPoles
from fehu_py.vector import VectorEnv, wrappers
from fehu_py.vector.batch.library import array_library
from tests.batch.envs import Puppet, Walkers, moved, on_host
from tests.batch.padded_cases import NormalizerCases
from tests.sample_spaces import Gear, same_element
from tests.vector.conformance import Conformance, Walker

MODES = Conformance.modes


class InLibrary:
    xp, device = np, None

    @property
    def where(self):
        return {"xp": self.xp, "device": self.device}

    def from_numpy(self, array):
        return moved(self, array)

    def to_numpy(self, array):
        return on_host(self, array)


class BatchEnvConformance(InLibrary, Conformance):
    def build(self, n, autoreset):
        return Walkers(n, autoreset=autoreset, **self.where)


class StackConformance(InLibrary, Conformance):
    """Every wrapper at once, over a pool whose batches are moved to the library."""

    def build(self, n, autoreset):
        envs = wrappers.ConvertArrays(VectorEnv([Walker] * n, autoreset=autoreset), **self.where)
        envs = wrappers.FlattenObservation(wrappers.RecordEpisodeStatistics(envs))
        envs = wrappers.NormalizeObservation(wrappers.NormalizeReward(envs))
        return wrappers.ClipAction(wrappers.RescaleAction(envs))

    def observed(self, batch):
        return None

    def rewarded(self, rewards):
        return None


def play(envs, steps, seed=0):
    """Step at random, resetting where the mode does not. Return each step's arrays on the host."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(steps):
        step = envs.step(moved(envs, envs.action_space.sample(rng=rng)))
        results.append(on_host(envs, (*step[:4], step.final_observations)))
        if envs.autoreset == "disabled":
            envs.reset(mask=step.terminated | step.truncated)
    return results


def training_stack(envs):
    episodes = wrappers.RecordEpisodeStatistics(envs)
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(episodes))


def numbers_near(bound, dtype):
    """The bound, and numbers on both sides of it, up to and past the rounding margin."""
    step = max(abs(bound), 1.0) * np.finfo(dtype).eps
    return [dtype(bound + step * k) for k in (-9, -4, -2, -0.5, 0, 0.5, 1, 2, 3, 3.5, 4, 5, 9)]


class LibraryCases(InLibrary, NormalizerCases):
    def puppet(self, *spaces, **options):
        envs = Puppet(*spaces, **options, **self.where)
        envs.reset()
        return envs

    @pytest.mark.parametrize("mode", MODES)
    def test_the_wrapped_cart_pole_gives_numpys_numbers(self, mode):
        ours = training_stack(CartPoles(5, autoreset=mode, **self.where))
        plain = training_stack(CartPoles(5, autoreset=mode))
        ours.reset(seed=3), plain.reset(seed=3)
        for got, expected in zip(play(ours, 30), play(plain, 30), strict=True):
            for array, wanted in zip(got, expected, strict=True):
                np.testing.assert_allclose(array, wanted, rtol=1e-3, atol=1e-3)
        assert ours.envs.envs.return_queue == plain.envs.envs.return_queue
        assert ours.envs.envs.length_queue == plain.envs.envs.return_queue
        assert len(ours.envs.envs.return_queue) >= 4

    @pytest.mark.parametrize("mode", MODES)
    def test_a_copy_goes_on_identically(self, mode):
        array_type = type(self.xp.zeros(1))
        if self.xp.__name__ == "array_api_strict" and "__reduce__" not in vars(array_type):
            pytest.skip("this array-api-strict cannot pickle its arrays")
        envs = training_stack(CartPoles(4, autoreset=mode, **self.where))
        envs.reset(seed=0)
        play(envs, 12)
        copies = copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))
        expected = play(envs, 20, seed=1)
        for twin in copies:
            assert (twin.xp, twin.device) == (envs.xp, envs.device)
            assert same_element(play(twin, 20, seed=1), expected)

    def test_saved_statistics_load_into_numpy_and_back(self):
        envs = wrappers.NormalizeObservation(CartPoles(4, **self.where))
        envs.reset(seed=0)
        play(envs, 5)
        state = envs.state_dict()
        plain = wrappers.NormalizeObservation(CartPoles(1))
        plain.load_state_dict(json.loads(json.dumps(state)))
        play(envs, 1)
        envs.load_state_dict(plain.state_dict())
        assert envs.state_dict() == state

    @pytest.mark.parametrize("setting", ["raise", "clip"])
    @pytest.mark.parametrize("bounds", [(-0.3, 0.9), (0.0, 1.0), (0.0, np.inf), (-1e6, 1e-3)])
    def test_a_float_near_a_bound_gets_the_verdict_of_numpys_guard(self, bounds, setting):
        def verdict(envs, number):
            envs.show(np.array([[0], [number], [0]], np.float32))
            try:
                return on_host(envs, envs.reset()[0]).tolist()
            except fh.ObservationError as error:
                return str(error)

        space = fh.Box(*bounds, (1,))
        ours, plain = (
            self.puppet(space, out_of_bounds=setting),
            Puppet(space, out_of_bounds=setting),
        )
        near = [
            x for bound in bounds if np.isfinite(bound) for x in numbers_near(bound, np.float32)
        ]
        for number in (*near, np.nan, np.inf, -np.inf):
            assert verdict(ours, number) == verdict(plain, number)

    @pytest.mark.parametrize("dtype", [np.float32, np.int32])
    def test_the_rows_of_an_automatic_reset_are_checked(self, dtype):
        if dtype is np.int32 and self.xp.__name__ == "array_api_strict":
            pytest.skip("array-api-strict does not mix integers with floats")

        class Restless(Puppet):
            def _reset(self, mask, options):
                self.show({"x": np.array([7, 7, self.first], dtype)})

            def _step(self, actions):
                self.show({"x": np.float32([0, 0.5, 1])})
                return moved(self, (np.zeros(3, np.float32), *[np.arange(3) == 2] * 2))

        def step(first, setting):
            envs = Restless(fh.Dict(x=fh.Box(0, 7, ())), out_of_bounds=setting, **self.where)
            envs.first = 7
            envs.reset()
            envs.first = first
            return on_host(envs, envs.step([0, 0, 0]).observations)["x"].tolist()

        assert step(3, "raise") == [0, 0.5, 3]
        assert step(9, "clip") == [0, 0.5, 7]
        with pytest.warns(fh.BoundsWarning, match="9"):
            assert step(9, "warn") == [0, 0.5, 9]
        with pytest.raises(fh.ObservationError, match="above the upper") as caught:
            step(9, "raise")
        assert caught.value.path == (2, "x")

    def test_an_infinity_does_not_round_onto_the_largest_float(self):
        envs = self.puppet(fh.Box(0, np.finfo(np.float32).max, ()))
        envs.show(np.float32([0, np.inf, 0]))
        with pytest.raises(fh.ObservationError, match="inf"):
            envs.reset()

    def test_a_bad_action_is_refused_with_its_row_and_path_before_anything_steps(self):
        space = fh.Dict(aim=fh.Box(0, 1, (2,)), gear=fh.Choice(Gear), on=fh.Box(1, 1, (), bool))
        envs = self.puppet(fh.Discrete(2), space)
        good = {"aim": np.zeros((3, 2), np.float32), "gear": np.array([0, 1, 1])}
        good["on"] = np.ones(3, bool)
        for change, path, reason in [
            ({"aim": np.float32([[0, 0], [0, 0], [0, 5]])}, (2, "aim", 1), "above the upper"),
            ({"aim": np.float32([[0, 0], [np.nan, 0], [0, 0]])}, (1, "aim", 0), "NaN"),
            ({"aim": np.zeros((1, 2), np.float32)}, ("aim",), r"shape \(3, 2\)"),
            ({"gear": np.array([0, 2, 1])}, (1, "gear"), "2"),
            ({"on": np.array([True, True, False])}, (2, "on"), "below the lower"),
            ({"on": np.array([1, 2, 1])}, (1, "on"), "does not fit bool"),
            ({"other": 1}, (), "unexpected key"),
        ]:
            whose = f"environment {path[0]}" if len(path) > 1 else "3 environments"
            for batch in (good | change, moved(envs, good | change)):
                with pytest.raises(fh.ElementError, match=f"{reason}.*{whose} of Puppet") as caught:
                    envs.step(batch)
                assert caught.value.path == path
        with pytest.raises(fh.ElementError, match=r"gear.*expected .*int"):
            envs.step(moved(envs, good | {"gear": np.float32([0, 0.5, 1])}))
        assert envs.actions == []
        envs.step(good), envs.step(moved(envs, good))
        assert same_element(*[on_host(envs, batch) for batch in envs.actions])

    @pytest.mark.parametrize("number", [np.int32(256), np.int32(-1), np.int8(-1)])
    def test_an_integer_never_wraps_into_a_narrower_space(self, number):
        envs = self.puppet(fh.Discrete(2), fh.Box(0, 255, (), np.uint8))
        with pytest.raises(fh.ElementError, match="does not fit uint8") as caught:
            envs.step(moved(envs, np.array([0, number, 1], number.dtype)))
        assert caught.value.path == (1,)
        envs.step(moved(envs, np.array([0, 127, 1], number.dtype)))
        assert same_element(on_host(envs, envs.actions[0]), np.uint8([0, 127, 1]))

    def test_bad_results_are_refused_until_the_next_reset(self):
        envs, no = self.puppet(fh.Discrete(2)), np.zeros(3, bool)
        for result, path, reason in [
            ((np.float32([0, np.nan, 0]), no, no), (1, "reward"), "NaN"),
            ((np.zeros((3, 2), np.float32), no, no), ("reward",), "vector rewards"),
            ((no, np.array([0, 0, 2]), no), (2, "terminated"), "bool"),
            ((no, no, no[:2]), ("truncated",), "shape"),
            ((no, no, no, {"a": {"b": no[:2]}}), ("info", "a", "b"), "one row for each of 3"),
        ]:
            envs.give(*result)
            with pytest.raises(fh.ElementError, match=f"{reason}.*step from Puppet") as caught:
                envs.step([0, 0, 0])
            assert caught.value.path == path
            with pytest.raises(fh.StateError, match="needs a reset"):
                envs.step([0, 0, 0])
            envs.reset()

    def test_warn_lets_numbers_pass_and_warns_once_for_each_leaf(self):
        space = fh.Dict(a=fh.Box(0, 1, ()), b=fh.Int(0, 5), c=fh.Discrete(2))
        envs = self.puppet(space, out_of_bounds="warn")
        batch = {"a": np.zeros(3, np.float32), "b": np.array([1, 1, 1]), "c": np.array([0, 1, 0])}
        for key in "ab":
            batch[key][1] = 7
            envs.show(batch)
            with pytest.warns(fh.BoundsWarning, match=f"{key}.*7") as warned:
                envs.step([0, 0, 0])
            assert len(warned) == 1
            assert on_host(envs, envs.step([0, 0, 0]).observations)[key][1] == 7
        for change in ({"c": np.array([0, 2, 0])}, {"a": np.float32([0, np.nan, 0])}):
            envs.show(batch | change)
            with pytest.raises(fh.ObservationError) as caught:
                envs.reset()
            assert caught.value.path == (1, *change)

    @pytest.mark.parametrize("dtype", [np.float32, np.int32])
    def test_flattening_gives_the_matrix_of_flatten_batch(self, dtype):
        space = fh.Dict(
            z=fh.MultiDiscrete([[2, 3], [1, 4]], start=[[-1, 0], [5, 2]]),
            gear=fh.Choice(Gear),
            pair=fh.Tuple(fh.Box(-5, 5, (2, 3), np.int32), fh.Bool(), fh.MultiBinary(3)),
            say=fh.Text(3),
            maybe=fh.Optional(fh.Discrete(2)),
        )
        inner = Puppet(space, **self.where)
        envs = wrappers.FlattenObservation(inner, dtype=dtype)
        expected = fh.flatten_batch(space, on_host(inner, inner.shown), dtype=dtype)
        assert same_element(on_host(envs, envs.reset()[0]), expected)

    def test_flattening_refuses_an_integer_that_would_round(self):
        inner = Puppet(fh.Dict(n=fh.Box(0, 2**30, (1,), np.int32)), **self.where)
        inner.show({"n": np.int32([[0], [2**24 + 1], [0]])})
        with pytest.raises(fh.ObservationError, match="16777217"):
            wrappers.FlattenObservation(inner, dtype=np.float32).reset()

    def test_an_infinity_does_not_spoil_the_statistics(self):
        envs = wrappers.NormalizeObservation(Puppet(fh.Box(0, np.inf, (2,)), **self.where))
        envs.envs.show(np.float32([[1, 0], [3, 3], [np.inf, 6]]))
        expected = [[-1, -(1.5**0.5)], [1, 0], [np.inf, 1.5**0.5]]
        np.testing.assert_allclose(on_host(envs, envs.reset()[0]), expected, atol=1e-3)

    def test_converting_to_numpy_gives_the_declared_dtypes_and_writable_arrays(self):
        space = fh.Dict(n=fh.Discrete(9), say=fh.Text(2), x=fh.Box(0, 1, (2,)))
        envs = wrappers.ConvertArrays(Puppet(space, **self.where), np)
        envs.reset()
        step = envs.step(np.array([0, 1, 0]))
        assert same_element(step.observations, Puppet(space).shown)
        assert step.rewards.dtype == np.float64
        assert all(array.flags.writeable for array in (*step[1:4], step.observations["x"]))

    @pytest.mark.parametrize("shape", [(3,), (3, 2)])
    def test_uniform_takes_bounds_for_each_row(self, shape):
        envs, mask = self.puppet(fh.Discrete(2)), np.array([True, False, True])
        low = np.float32([10, 20, 30]).reshape(3, *[1] * (len(shape) - 1))
        drawn = envs.uniform(moved(envs, low), low + 1, shape, where=moved(envs, mask))
        assert (np.floor(on_host(envs, drawn)).T == [10, 0, 30]).all()

    def test_uniform_refuses_what_it_cannot_draw(self):
        envs = self.puppet(fh.Discrete(2))
        for low, high in [(1.0, 0.0), (0, np.inf), ([0, 0], 1), ("a", 1)]:
            with pytest.raises(fh.ArgumentError, match="low and high must be"):
                envs.uniform(low, high, 3)
        with pytest.raises(fh.ArgumentError, match=r"rng\.integers"):
            envs.uniform(0, 5, 3, dtype=np.int32)

    def test_uniform_draws_only_the_masked_rows(self):
        envs, mask = self.puppet(fh.Discrete(2)), np.array([True, False, True])
        envs.reset(seed=5)
        drawn = on_host(envs, envs.uniform([0, 10], [1, 11], (3, 2), where=moved(envs, mask)))
        expected = np.random.default_rng(5).uniform([0, 10], [1, 11], (3, 2)).astype(np.float32)
        assert same_element(drawn, np.stack([expected[0], np.zeros(2, np.float32), expected[1]]))
        assert same_element(
            on_host(envs, envs.uniform([0, 10], [1, 11], 2, dtype=envs.xp.float32)), expected[2]
        )
        with pytest.raises(fh.ArgumentError, match=r"write \(3, 2\)"):
            envs.uniform(0, 1, 2, where=mask)


class DeviceCases(LibraryCases):
    """What only a library other than NumPy has."""

    @pytest.fixture
    def reads(self, monkeypatch):
        """A list of the size of every array whose numbers are read from the device."""
        library, sizes, depth = array_library(self.xp, self.device), [], []
        if library.shares_memory_with_numpy:
            pytest.skip("NumPy reads these arrays where they are, with no wait")
        array_type = type(library.zeros((1,), np.dtype(bool)))

        def counted(original):
            def read(array, *args, **kwargs):
                sizes.extend([] if depth else [int(np.prod(array.shape))])
                depth.append(None)  # One of these methods may call another.
                try:
                    return original(array, *args, **kwargs)
                finally:
                    depth.pop()

            return read

        names = "__bool__ __int__ __float__ __index__ __array__ __dlpack__ item tolist numpy"
        for name in names.split():
            if hasattr(array_type, name):
                monkeypatch.setattr(array_type, name, counted(getattr(array_type, name)))
        return sizes

    @pytest.mark.parametrize("mode", ["same_step", "next_step"])
    def test_a_step_reads_two_numbers_and_a_third_after_a_reset(self, reads, mode):
        envs = wrappers.FlattenObservation(CartPoles(6, autoreset=mode, **self.where))
        envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))
        envs.reset(seed=0)
        actions, seen = moved(envs, np.ones(6, np.int64)), set()
        for _ in range(14):
            reads.clear()
            step = envs.step(actions)
            sizes = reads.copy()
            has_ended = bool(on_host(envs, step.terminated).any())
            assert sizes == [1] * (2 + (has_ended and mode == "same_step"))
            seen.add(has_ended)
        assert seen == {False, True}

    def test_neither_rounding_nor_a_known_overshoot_brings_a_batch_to_the_host(self, reads):
        snapping = self.puppet(fh.Box(-0.3, 0.9, ()))
        warning = self.puppet(fh.Box(-0.3, 0.9, ()), out_of_bounds="warn")
        for envs in (snapping, warning):
            envs.show(np.float32([0, 0.90000004, 0]))
        with pytest.warns(fh.BoundsWarning):
            warning.reset()
        reads.clear()
        snapping.step([0, 0, 0]), warning.step([0, 0, 0])
        assert reads == [1] * 4

    def test_an_observation_that_has_left_the_library_is_refused(self):
        envs = self.puppet(fh.Dict(x=fh.Box(0, 1, ())))
        envs.shown = {"x": np.zeros(3, np.float32)}
        with pytest.raises(fh.ObservationError, match=r"x: expected an array of .* on "):
            envs.reset()


class NarrowCases(InLibrary):
    """For a device with no 64-bit types."""

    def test_a_float64_space_is_refused(self):
        space = fh.Dict(x=fh.Box(0, 1, (2,), np.float64))
        for make in (
            lambda: Puppet(space, **self.where),
            lambda: wrappers.ConvertArrays(Puppet(space), **self.where),
        ):
            with pytest.raises(
                fh.UnsupportedSpaceError, match=r"no float64.*use float32"
            ) as caught:
                make()
            assert caught.value.path == ("observation_space", "x")
        narrowed = wrappers.FlattenObservation(Puppet(space), dtype=np.float32)
        assert wrappers.ConvertArrays(narrowed, **self.where).reset()[0].shape == (3, 2)

    def test_the_first_reward_that_rounds_is_told_of(self):
        envs = wrappers.ConvertArrays(Puppet(fh.Discrete(2)), **self.where)
        envs.reset()
        envs.envs.give(np.array([0.5, np.inf, 2**24]), *envs.envs.result[1:])
        envs.step([0, 0, 0])
        envs.envs.give(np.array([0, 2.0**24 + 1, 0]), *envs.envs.result[1:])
        with pytest.warns(RuntimeWarning, match="16777217.0 to 16777216.0") as caught:
            envs.step([0, 0, 0]), envs.step([0, 0, 0])
        assert len(caught) == 1

    @pytest.mark.parametrize("count", [2**24, 2**26])
    def test_statistics_do_not_drift_late_in_a_run(self, count):
        envs = wrappers.NormalizeObservation(Puppet(fh.Box(0, 2000, ()), **self.where))
        moments = {"mean": 1000.0, "variance": 1.0, "count": count}
        state = envs.state_dict()
        state["normalizers"][0]["moments"] = [moments]
        envs.load_state_dict(state)
        envs.envs.show(np.float32([999, 1000, 1001]))
        envs.reset()
        for _ in range(50):
            envs.step([0, 0, 0])
        assert envs.state_dict()["normalizers"][0]["moments"][0]["mean"] == 1000

    def test_an_integer_or_a_reward_that_would_change_is_refused(self):
        envs = wrappers.ConvertArrays(Puppet(fh.Dict(n=fh.Int())), **self.where)
        envs.envs.show({"n": np.array([0, 2**31 - 1, -(2**31)])})
        assert on_host(envs, envs.reset()[0])["n"].tolist() == [0, 2**31 - 1, -(2**31)]
        envs.envs.give(np.array([0, 0, 1e300]), *envs.envs.result[1:])
        with pytest.raises(fh.ElementError, match=r"\[2\].reward: 1e\+300 does not fit float32"):
            envs.step([0, 0, 0])
        envs.envs.show({"n": np.array([0, 2**40 + 3, 0])})
        with pytest.raises(fh.ObservationError, match=r"\[1\].n: .* does not fit int32"):
            envs.reset()
        batch_env = Puppet(fh.Discrete(2), fh.Int(), **self.where)
        batch_env.reset()
        with pytest.raises(fh.ElementError, match=r"\[1\]: .* does not fit int32"):
            batch_env.step(np.array([0, 2**40 + 3, 0]))
