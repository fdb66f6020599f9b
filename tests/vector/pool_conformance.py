"""What a pool must do on every transport. A subclass supplies the `make` fixture."""

import copy
import pickle
import warnings
from functools import partial

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.transforms import batch_space, concatenate
from fehu_py.vector import EnvError, VectorEnv
from tests.sample_spaces import SPACES, Even, Gear, same_element
from tests.vector.conformance import Conformance, Reference
from tests.vector.envs import Counter, Faulty, Sampler, Scripted, Tally, Tallying, Walker

# Starting workers is slow, so one run covers every kind.
EVERY_KIND = fh.Dict(SPACES)


def assert_follows_the_definition(make, space, autoreset, n=5, length=8):
    rng = np.random.default_rng(0)
    envs = make([lambda: Sampler(space)] * n, autoreset=autoreset, indices=True)
    reference = Reference([Sampler(space) for _ in range(n)], autoreset)
    assert same_element(envs.reset(seed=11), reference.reset(seed=11))
    steps = []
    for _ in range(length):
        actions = [space.sample(rng=rng) for _ in range(n)]
        step, expected = envs.step(concatenate(space, actions)), reference.step(actions)
        assert same_element(tuple(step), tuple(expected))
        assert same_element(step.final_observations, expected.final_observations)
        assert step.observations in envs.observation_space
        if autoreset == "disabled":
            mask = step.terminated | step.truncated
            assert same_element(envs.reset(mask=mask), reference.reset(mask=mask))
        steps.append(step)
    assert any(step.terminated.any() for step in steps)
    assert any(step.truncated.any() for step in steps)
    assert envs.single_observation_space == envs.single_action_space == space
    assert envs.observation_space == envs.action_space == batch_space(space, n)


def assert_has_failed(envs, cause):
    for call in (envs.reset, envs.render, partial(envs.step, [0] * envs.num_envs)):
        with pytest.raises(fh.StateError, match=f"an earlier .* failed: .*{cause}"):
            call()
    envs.close()
    with pytest.raises(fh.StateError, match="is closed"):
        envs.reset()


class PoolConformance(Conformance):
    # Where each pool starts processes, only the trajectories are compared in every mode.
    starts_slowly = False

    def pytest_generate_tests(self, metafunc):
        name = metafunc.function.__name__
        if self.starts_slowly and "mode" in metafunc.fixturenames and "every_kind" not in name:
            metafunc.parametrize("mode", [self.modes[len(name) % len(self.modes)]])
        else:
            super().pytest_generate_tests(metafunc)

    @pytest.fixture(autouse=True)
    def _keep_make(self, make):
        self.make = make

    def build(self, n, autoreset):
        return self.make([Walker] * n, autoreset=autoreset)

    def test_every_kind_gives_the_trajectory_of_single_environments(self, make, mode):
        assert_follows_the_definition(make, EVERY_KIND, mode)

    def test_nothing_returned_is_overwritten_though_environments_reuse_a_buffer(self, make):
        envs = make([Counter] * 3)
        results = [envs.reset(), envs.step([1, 2, 3]), envs.render(), envs.step([1, 3, 3])]
        before = copy.deepcopy(results)
        envs.step([2, 2, 2])
        assert same_element(results, before)
        observations, rewards, terminated, truncated, infos = results[-1]
        assert observations.tolist() == [[2], [0], [0]]
        assert observations.flags.writeable
        assert (rewards.tolist(), terminated.tolist()) == ([1, 3, 3], [False, True, True])
        assert not truncated.any()
        assert list(infos[0]) == ["deep"]
        assert infos[2]["fresh"]
        assert infos[2]["final_observation"] == infos[2]["final_info"]["deep"]["total"] == [6]

    def test_after_an_end_and_a_reset_the_next_action_is_applied(self, make):
        envs = make([partial(Counter, goal=3)] * 2, autoreset="next_step")
        envs.reset()
        assert envs.step([3, 3])[2].all()
        envs.reset()
        assert envs.step([1, 2])[0].tolist() == [[1], [2]]

    def test_actions_are_cast_and_belong_to_the_environment(self, make):
        def doubled_in_place(action):
            action *= 2
            return action.astype(np.float64) / 3

        box = fh.Box(-9, 9, (2,))
        envs = make([lambda: Scripted(box, box, doubled_in_place)] * 3)
        envs.reset()
        actions = np.ones((3, 2), np.float32)
        assert same_element(envs.step(actions)[0], np.full((3, 2), 2 / 3, np.float32))
        assert (actions == 1).all()
        actions[:] = 4
        envs.step(actions)
        envs.step(np.full((2, 3), 0.1).T)
        kept = [np.full(2, number, np.float32) * 2 for number in (1, 4, 0.1)]
        assert same_element(envs.call("actions"), [kept] * 3)

    def test_a_bad_action_is_refused_before_any_environment_steps(self, make):
        space = fh.Dict(aim=fh.Box(0, 1, (2,)), even=Even(), gear=fh.Choice(Gear), say=fh.Text(2))
        envs = make([lambda: Scripted(fh.Discrete(2), space)] * 3, indices=True)
        envs.reset()
        good = {"aim": np.zeros((3, 2)), "even": [0, 2, 4], "gear": [0, 1, 1], "say": ["", "a", ""]}
        for change, path, reason in [
            ({"aim": [[0, 0], [0, 0], [0, 5]]}, (2, "aim", 1), "above the upper.*environment 2"),
            ({"aim": [[0, 0], [0], [0, 0]]}, (1, "aim"), "shape.*environment 1"),
            ({"even": [0, 2, 3]}, (2, "even"), "odd.*environment 2"),
            ({"gear": [0, 0.5, 1]}, (1, "gear"), "integer.*environment 1"),
            ({"say": ["", "", "abc"]}, (2, "say"), "environment 2"),
            ({"aim": np.zeros(2)}, ("aim",), "for 3 environments"),
            ({"say": ["", ""]}, ("say",), "for 3 environments"),
            ({"other": 1}, (), "unexpected key"),
        ]:
            with pytest.raises(fh.ElementError, match=reason) as caught:
                envs.step(good | change)
            assert caught.value.path == path
        assert envs.call("actions") == [[], [], []]
        envs.step(good)
        assert [seen["gear"] for (seen,) in envs.call("actions")] == [Gear.LOW, *[Gear.HIGH] * 2]

    def test_unseeded_environments_differ_and_a_scope_reproduces_them(self, make):
        def first_draws(make):
            envs = make([lambda: Sampler(fh.Discrete(2**62))] * 4)
            return envs.reset()[0].tolist()

        with fh.rng_scope(3):
            scoped = first_draws(make)
        with fh.rng_scope(3):
            assert first_draws(VectorEnv) == scoped
        assert len({*scoped, *first_draws(make)}) == 8

    def test_copies_of_one_environment_get_streams_of_their_own(self, make):
        def seeded(seed):
            env = Sampler(fh.Discrete(2**62))
            env.reset(seed=seed)
            return env

        factories = [partial(copy.deepcopy, seeded(seed)) for seed in (1, 2, 1, 1)]
        draws = make(factories).reset()[0].tolist()
        assert draws[:2] == [seeded(1).reset()[0], seeded(2).reset()[0]]
        assert len(set(draws)) == 4

    def test_a_seeded_action_space_repeats_its_samples(self, make):
        def factory():
            env = Sampler(fh.Discrete(2**62))
            env.action_space.seed(5)
            return env

        first, second = make([factory] * 2), VectorEnv([factory] * 2)
        assert same_element(first.action_space.sample(), second.action_space.sample())
        assert first.single_action_space.sample() == second.single_action_space.sample()

    def test_each_info_is_as_it_was_at_its_step(self, make):
        envs = make([Tallying] * 2)
        envs.reset()
        first, second = envs.step([1, 0]).infos, envs.step([1, 0]).infos
        assert first[0] == {"counts": {"steps": 1}, "tally": Tally([1])}
        assert second[0]["final_info"] == {"counts": {"steps": 2}, "tally": Tally([1, 1])}

    def test_options_that_could_pass_for_indices_are_refused_at_the_start(self, make):
        with pytest.raises(fh.ArgumentError, match="indices=True"):
            make([partial(Scripted, fh.Discrete(2), fh.Choice([1, 2, 4]))] * 2)

    def test_rounding_past_a_bound_is_moved_onto_it(self, make):
        box, past = fh.Box(-0.3, 0.9, (1,)), np.nextafter(np.float32([0.9]), np.float32(1))
        envs = make([partial(Scripted, box, box, lambda _: past)] * 2)
        envs.reset()
        assert (envs.step(np.stack([past, past])).observations == box.high).all()
        assert same_element(envs.get_attr("actions"), [[box.high]] * 2)

    @pytest.mark.parametrize(("setting", "kept"), [("warn", 7.0), ("clip", 1.0)])
    def test_an_observation_past_a_bound_passes_or_is_clipped(self, make, setting, kept):
        def observation(x):
            return {"big": np.full(2000, x, np.float32), "one": x, "some": (np.float32([x]),)}

        class Straying(Scripted):
            def _step(self, action):
                return fh.Step(observation(7.0), terminated=bool(action))

        space = fh.Dict(
            big=fh.Box(0, 1, (2000,)), one=fh.Float(0, 1), some=fh.Sequence(fh.Box(0, 1, (1,)))
        )
        envs = make([partial(Straying, space, fh.Discrete(2), out_of_bounds=setting)] * 3)
        envs.reset()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            steps = [envs.step(actions) for actions in ([1, 1, 1], [0, 1, 0], [0, 0, 0])]
        assert envs.out_of_bounds == setting
        assert [each.category for each in caught] == [fh.BoundsWarning] * 3 * (setting == "warn")
        for step in steps:
            assert same_element(
                step.final_observations, concatenate(space, [observation(kept)] * 3)
            )
        assert same_element(steps[1].infos[1]["final_observation"], observation(kept))

    @pytest.mark.parametrize("dtype", [np.float32, np.int16])
    def test_an_array_that_was_warned_of_is_still_checked(self, make, dtype):
        class Straying(Scripted):
            def _step(self, action):
                return fh.Step(np.float32([np.nan]) if action else np.full(1, 7, dtype))

        space = fh.Box(0, 1, (1,), dtype)
        envs = make([partial(Straying, space, fh.Discrete(2), out_of_bounds="warn")] * 2)
        envs.reset()
        with pytest.warns(fh.BoundsWarning):
            envs.step([0, 0])
        assert envs.step([0, 0]).observations.tolist() == [[7], [7]]
        with pytest.raises(EnvError, match="environment 1 failed in step: ObservationError"):
            envs.step([0, 1])

    def test_no_two_batches_share_a_ragged_element(self, make):
        class Reusing(Scripted):
            def _reset(self, seed, options):
                self.buffer = np.ones(1, np.float32)
                return {"x": self.buffer}, {}

            def _step(self, action):
                return fh.Step({"x": self.buffer}, terminated=bool(action))

        space = fh.Optional(fh.Dict(x=fh.Box(0, 1, (1,))))
        envs = make([partial(Reusing, space, fh.Discrete(2))] * 2)
        batches = [envs.reset()[0]]
        step = envs.step([0, 1])
        batches += [step[0], step.final_observations, [step.infos[1]["final_observation"]]]
        for _ in range(2):
            for element in [element for batch in batches for element in batch]:
                assert element["x"].tolist() == [1]
                element.pop("x")[0] = 0
            batches = [envs.reset(mask=[False, True])[0], envs.step([0, 0])[0]]

    def test_arrays_of_any_kind_in_an_info_arrive_as_they_were(self, make):
        arrays = [np.zeros((0, 3)), np.array(3), np.eye(2, 3, dtype=np.float16).T, np.array([True])]
        arrays += [np.array([1, 2], ">i4"), np.array(["ab"]), np.array([None]), np.zeros(1, "i,f")]

        class Telling(Scripted):
            def _reset(self, seed, options):
                return False, {"arrays": arrays}

        _, [info] = make([partial(Telling, fh.Bool(), fh.Bool())]).reset()
        for found, array in zip(info["arrays"], arrays, strict=True):
            assert (found.dtype, found.shape) == (array.dtype, array.shape)
            assert found.tolist() == array.tolist()
            assert found.flags.writeable

    def test_rows_must_agree_on_out_of_bounds(self, make):
        factories = [
            partial(Scripted, fh.Bool(), fh.Bool(), out_of_bounds=setting)
            for setting in ("clip", "clip", "clip", "raise")
        ]
        with pytest.raises(fh.ArgumentError, match="environment 3 has out_of_bounds='raise'"):
            make(factories)

    def test_a_copy_goes_on_identically(self, make, mode):
        def play(envs):
            results = []
            for _ in range(6):
                step = envs.step(envs.action_space.sample())
                results += [tuple(step), step.final_observations]
                if mode == "disabled":
                    results.append(envs.reset(mask=step.terminated | step.truncated))
            return results

        space = fh.Dict(gear=fh.Choice(Gear), image=fh.Box(0, 9, (64, 64), np.uint8))
        envs = make([partial(Sampler, space)] * 3, autoreset=mode, indices=True)
        envs.reset(seed=0)
        envs.action_space.seed(1)
        play(envs)
        saved = pickle.dumps(envs)
        twin = copy.deepcopy(envs) if mode == "same_step" else None
        nothing = envs.reset(mask=[False] * 3)
        expected = play(envs)
        envs.close()
        with twin or pickle.loads(saved) as twin:
            assert same_element(twin.reset(mask=[False] * 3), nothing)
            assert same_element(play(twin), expected)

    def test_call_render_options_and_seeds(self, make):
        envs = make([partial(Counter, goal) for goal in (5, 6, 7)])
        with pytest.raises(fh.StateError, match="has not been reset"):
            envs.step([0, 0, 0])
        assert (envs.num_envs, envs.render_mode) == (3, "rgb_array")
        assert envs.call("goal") == [5, 6, 7]
        assert envs.call("scaled", 2, plus=1) == [11, 13, 15]
        with pytest.raises(EnvError, match=r"environment 0 failed in call\('absent'\): Attribute"):
            envs.call("absent")
        with pytest.raises(fh.ArgumentError, match="own close"):
            envs.call("close")
        options = {"start": 2}
        envs.reset(seed=[4, None, np.int64(4)], options=options, keep_options=False)
        assert options == {"start": 2}
        assert [frame.tolist() for frame in envs.render()] == [[2]] * 3
        first, second, third = (rng.random() for rng in envs.call("rng"))
        assert first == third != second

    @pytest.mark.parametrize("odd", [1, 3])
    def test_a_mismatch_is_refused_with_its_difference(self, make, odd):
        usual, other = fh.Dict(pos=fh.Box(0, 1, (2,))), fh.Dict(pos=fh.Box(0, 2, (2,)))
        factories = [partial(Scripted, usual, other if i == odd else usual) for i in range(4)]
        with pytest.raises(fh.ArgumentError, match=f"action_space of environment {odd}") as caught:
            make(factories)
        assert str(fh.spec.diff_spec(usual.spec, other.spec)[0]) in str(caught.value)

    def test_a_factory_that_fails_is_named_and_the_others_are_closed(self, make, tmp_path):
        marks = [tmp_path / name for name in "ab"]
        factories = [*(partial(Counter, mark=mark) for mark in marks), lambda: "no env"]
        with pytest.raises(EnvError, match=r"environment 2 failed in its factory.*fehu_py Env"):
            make(factories)
        assert all(mark.exists() for mark in marks)

    @pytest.mark.parametrize(
        ("fault", "reason", "line"),
        [
            ("raising", "Unpicklable: cannot travel", "raise Unpicklable(1, 2)"),
            ("straying", r"\[0\]: 101.0 is above the upper bound 100.0", "ObservationError"),
            ("nan_reward", "reward: .*NaN", "ElementError"),
            ("straying_at_the_end", "NaN", "ObservationError"),
        ],
    )
    def test_a_failure_names_its_environment_and_is_final(
        self, make, tmp_path, fault, reason, line
    ):
        envs = make([partial(Faulty, fault, tmp_path / str(i)) for i in range(4)])
        envs.reset()
        with pytest.raises(EnvError, match=f"environment 3 failed in step: .*{reason}") as caught:
            envs.step([0, 0, 0, 3])
        error = pickle.loads(pickle.dumps(caught.value))
        assert error.index == 3
        assert isinstance(error.refusal, fh.ElementError) == (fault != "raising")
        assert line in error.remote_traceback
        assert line in str(error)
        assert len(list(tmp_path.iterdir())) == 4
        assert_has_failed(envs, reason)

    def test_close_reaches_every_environment_and_reports_a_failure(self, make, tmp_path):
        faults = ["raising", "closing", "raising", "raising"]
        envs = make([partial(Faulty, fault, tmp_path / str(i)) for i, fault in enumerate(faults)])
        with pytest.raises(EnvError, match="environment 1 failed in close: OSError"), envs:
            pass
        assert len(list(tmp_path.iterdir())) == 4
        envs.close()
        with pytest.raises(fh.StateError, match="is closed"):
            envs.call("goal")
