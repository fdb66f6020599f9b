"""The two sides of a bridge agree: on attributes, random streams, copies and registration."""

import ast
import copy
import pickle
import warnings
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fehu_py as fh
from examples.cart_pole import CartPoles
from examples.grid_world import GridWorld
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.wrappers import TimeLimit, make_atari
from tests.interop.test_gymnasium_envs import Echo, GymEcho

gymnasium.register_envs(ale_py)

MISCOUNTS = gymnasium.__version__.startswith(("1.2.", "1.3."))


def cartpole(**options):
    return gymnasium.make("CartPole-v1", **options)


def vector(factory, n=2, **options):
    return VectorEnv([factory] * n, autoreset="next_step", **options)


class TestAttributes:
    @pytest.mark.parametrize("name", ["gravity", "_max_episode_steps"])
    def test_an_assignment_is_refused_and_the_advice_reaches_the_simulator(self, name):
        inner = cartpole()
        env = TimeLimit(from_gymnasium(inner), 9)
        with pytest.raises(fh.ArgumentError, match=rf"set_wrapper_attr\('{name}', value\)"):
            setattr(env.unwrapped, name, 1)
        env.set_wrapper_attr(name, 1)
        assert inner.get_wrapper_attr(name) == env.get_wrapper_attr(name) == 1
        with pytest.raises(AttributeError, match="gravitas"):
            env.set_wrapper_attr("gravitas", 1)

    def test_the_same_holds_on_the_way_to_gymnasium(self):
        world = GridWorld()
        world.reset(seed=0)
        env = gymnasium.wrappers.OrderEnforcing(to_gymnasium(TimeLimit(world, 9)))
        with pytest.raises(fh.ArgumentError, match="set_wrapper_attr"):
            env.unwrapped.position = None
        env.set_wrapper_attr("position", None)
        assert world.position is None
        env.unwrapped.note = "no layer has this"
        assert env.get_wrapper_attr("note") == "no layer has this"

    @pytest.mark.parametrize("name", ["observation_space", "action_space"])
    def test_a_bridges_spaces_cannot_be_replaced(self, name):
        for bridge in (from_gymnasium(cartpole()), to_gymnasium(GridWorld())):
            with pytest.raises(fh.ArgumentError, match="put a wrapper"):
                setattr(bridge, name, getattr(bridge, name))

    def test_the_same_holds_for_vectors_both_ways(self):
        native = gymnasium.make_vec("CartPole-v1", 2)
        for envs in (from_gymnasium(native), to_gymnasium(from_gymnasium(native))):
            native.gravity = 9.8
            with pytest.raises(fh.ArgumentError, match=r"set_attr\('gravity', values\)"):
                envs.unwrapped.gravity = 1.0
            envs.set_attr("gravity", [1.0, 1.0])
            assert native.gravity == 1

    def test_there_is_one_render_mode(self):
        lake = gymnasium.make("FrozenLake-v1")
        ours = from_gymnasium(lake)
        env = to_gymnasium(TimeLimit(ours, 9))
        env.render_mode = "ansi"
        env.reset(seed=0)
        assert lake.render_mode == "ansi"
        assert "SFFF" in env.render().replace("\x1b[41m", "").replace("\x1b[0m", "")
        lake.unwrapped.render_mode = None
        assert ours.render_mode is None


class TestRegistration:
    def test_the_spec_is_gymnasiums(self):
        inner = cartpole()
        spec = to_gymnasium(from_gymnasium(inner)).spec
        assert spec == inner.spec
        assert gymnasium.make(spec).spec.reward_threshold == 475
        assert to_gymnasium(GridWorld()).spec is None

    def test_a_spec_does_not_rebuild_the_environment_without_our_wrappers(self):
        spec = to_gymnasium(TimeLimit(from_gymnasium(cartpole()), 9)).spec
        assert (spec.id, spec.max_episode_steps) == ("CartPole-v1", 9)
        with pytest.raises(ValueError, match=r"TimeLimit.*cannot be recreated"):
            gymnasium.make(spec)

    def test_an_atari_game_has_a_frame_rate(self):
        with make_atari("pong", render_mode="rgb_array") as game:
            assert to_gymnasium(game).metadata["render_fps"] > 0

    @pytest.mark.parametrize("make", [lambda: from_gymnasium(cartpole()), GridWorld])
    def test_a_vector_knows_its_mode_and_seeds(self, make):
        envs = to_gymnasium(vector(make, 3))
        assert envs.autoreset_mode is gymnasium.vector.AutoresetMode.NEXT_STEP
        envs.reset(seed=4)
        envs.reset(seed=[None, 9, None])
        assert envs.np_random_seed == (4, 9, 6)
        assert len(envs.np_random) == 3

    @pytest.mark.parametrize(
        "make",
        [
            lambda: CartPoles(3, autoreset="next_step"),
            lambda: from_gymnasium(gymnasium.make_vec("CartPole-v1", 3)),
        ],
    )
    def test_a_native_vector_has_one_seed_and_a_stream_that_replays(self, make):
        envs = to_gymnasium(make())
        envs.reset(seed=4)
        assert envs.np_random_seed == 4
        state, first = envs.np_random.bit_generator.state, envs.reset()[0]
        envs.np_random.bit_generator.state = state
        np.testing.assert_equal(envs.reset()[0], first)


class RockPaperScissors(fh.Env):
    """Rewards a tie with an opponent who plays at random."""

    def __init__(self):
        super().__init__(observation_space=fh.Discrete(1), action_space=fh.Discrete(3))

    def _reset(self, seed, options):
        return 0, {}

    def _step(self, action):
        return fh.Step(0, float(action == self.rng.integers(3)))


class Drawing(fh.Wrapper):
    def _reset(self, seed, options):
        observation, info = self.env.reset(seed=seed)
        return observation, {"draws": [*info.get("draws", []), self.rng.random()]}


class SeedsItsActions(GymEcho):
    def __init__(self):
        super().__init__(spaces.Discrete(10**9), first=0)

    def reset(self, *, seed=None, options=None):
        self.seed_given = seed
        self.action_space.seed(seed)
        return super().reset(seed=seed)


def samples(space):
    return np.array([space.sample() for _ in range(3)]).tolist()


class TestRandomStreams:
    @pytest.mark.parametrize("seed_first", [False, True])
    @pytest.mark.parametrize(
        "make",
        [
            lambda: to_gymnasium(RockPaperScissors()),
            lambda: copy.deepcopy(to_gymnasium(RockPaperScissors())),
            lambda: from_gymnasium(to_gymnasium(RockPaperScissors())),
        ],
    )
    def test_an_agent_with_the_environments_seed_does_not_repeat_its_draws(self, make, seed_first):
        env = make()
        calls = [lambda: env.reset(seed=0), lambda: env.action_space.seed(0)]
        for call in calls[::-1] if seed_first else calls:
            call()
        assert 70 < sum(env.step(env.action_space.sample())[1] for _ in range(300)) < 130

    @pytest.mark.parametrize("space", [fh.Discrete(99), fh.Tuple(fh.Discrete(99), fh.Discrete(9))])
    @pytest.mark.parametrize("seed", [None, 3])
    def test_what_seed_returns_repeats_the_samples(self, space, seed):
        actions = to_gymnasium(Echo(space)).action_space
        used, first = actions.seed(seed), samples(actions)
        actions.seed(used)
        assert samples(actions) == first

    def test_a_saved_action_space_is_plain_gymnasium(self):
        actions = to_gymnasium(RockPaperScissors()).action_space
        actions.seed(1)
        saved = pickle.dumps(actions)
        assert b"fehu_py" not in saved
        assert samples(pickle.loads(saved)) == samples(actions)

    @pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
    def test_seeding_a_copy_of_an_action_space_leaves_the_original(self, duplicate):
        first, second = (to_gymnasium(Echo(fh.Discrete(10**9))).action_space for _ in range(2))
        first.seed(1), second.seed(1)
        twin = duplicate(first)
        twin.seed(2)
        assert samples(first) == samples(second)
        assert samples(twin) == samples(spaces.Discrete(10**9, seed=2))

    def test_an_action_space_has_gymnasiums_own_class(self):
        actions = to_gymnasium(RockPaperScissors()).action_space
        envs = to_gymnasium(vector(RockPaperScissors))
        assert type(actions) is type(envs.single_action_space) is spaces.Discrete
        assert type(envs.action_space) is spaces.MultiDiscrete
        both = gymnasium.vector.utils.batch_differing_spaces([actions, spaces.Discrete(2)])
        assert both == spaces.MultiDiscrete([3, 2])

    def test_each_layer_has_its_own_stream_across_both_bridges(self):
        env = Drawing(from_gymnasium(to_gymnasium(Drawing(from_gymnasium(cartpole())))))
        draws = env.reset(seed=0)[1]["draws"]
        assert len({*draws, np.random.default_rng(0).random()}) == 3

    @pytest.mark.parametrize(
        "cross",
        [
            lambda make: from_gymnasium(make().action_space),
            lambda make: to_gymnasium(from_gymnasium(make().action_space)),
            lambda make: from_gymnasium(make()).action_space,
            lambda make: from_gymnasium(make(), action_space=fh.Discrete(10**9)).action_space,
            lambda make: to_gymnasium(from_gymnasium(make())).action_space,
            lambda make: vector(lambda: from_gymnasium(make())).action_space,
            lambda make: to_gymnasium(vector(lambda: from_gymnasium(make()))).action_space,
        ],
    )
    def test_a_seeded_action_space_repeats_on_the_other_side(self, cross):
        def run(seed):
            return samples(cross(lambda: GymEcho(spaces.Discrete(10**9, seed=seed), first=0)))

        assert run(1) == run(1) != run(2)
        assert run(None) != run(None)

    @pytest.mark.parametrize("stand_in", [None, fh.Discrete(10**9)])
    @pytest.mark.parametrize("name", ["", "single_", "batched"])
    def test_a_seeded_observation_space_repeats_there_and_back(self, name, stand_in):
        def run(seed):
            env = GymEcho(spaces.Discrete(10**9, seed=seed), first=0)
            theirs = gymnasium.vector.SyncVectorEnv([lambda: env]) if name else env
            ours = from_gymnasium(theirs, observation_space=stand_in)
            attribute = name.removeprefix("batched") + "observation_space"
            return [samples(getattr(side, attribute)) for side in (ours, to_gymnasium(ours))]

        assert run(1) == run(1) != run(2)
        assert run(None) != run(None)

    @pytest.mark.parametrize("name", ["observation_space", "action_space"])
    def test_the_callers_stand_in_is_not_seeded(self, name):
        stand_in = fh.Discrete(10**9)
        from_gymnasium(GymEcho(spaces.Discrete(10**9, seed=1)), **{name: stand_in})
        assert samples(copy.deepcopy(stand_in)) != samples(stand_in)

    @pytest.mark.parametrize("name", ["observation_space", "action_space"])
    def test_a_space_that_reset_seeds_repeats_too(self, name):
        env, runs = to_gymnasium(from_gymnasium(SeedsItsActions())), []
        for seed in (1, 1, 2):
            env.reset(seed=seed)
            runs.append(samples(getattr(env, name)))
        assert runs[0] == runs[1] != runs[2]

    def test_a_simulator_gets_no_seed_that_nobody_gave(self):
        inner = SeedsItsActions()
        TimeLimit(from_gymnasium(inner), 9).reset()
        assert inner.seed_given is None
        with vector(lambda: from_gymnasium(SeedsItsActions())) as envs:
            envs.reset()
            assert envs.get_attr("seed_given") == [None, None]

    @pytest.mark.parametrize("seed", [None, 0])
    @pytest.mark.parametrize(
        "make", [lambda: Echo(fh.Box(0, 1)), lambda: from_gymnasium(cartpole())]
    )
    def test_a_restored_np_random_replays(self, make, seed):
        env = to_gymnasium(TimeLimit(make(), 9))
        if seed is not None:
            env.reset(seed=seed)
        state, first = env.np_random.bit_generator.state, env.reset()[0]
        env.np_random.bit_generator.state = state
        assert env.reset()[0].tolist() == first.tolist() != env.reset()[0].tolist()


class TestCopies:
    @pytest.mark.parametrize("duplicate", [copy.deepcopy, pickle.dumps])
    def test_a_game_whose_copy_would_start_afresh_is_refused(self, duplicate):
        with from_gymnasium(gymnasium.make("ALE/Pong-v5")) as game:
            game.reset(seed=0)
            for env in (game, to_gymnasium(TimeLimit(game, 9))):
                with pytest.raises(fh.StateError, match="AtariEnv is an EzPickle"):
                    duplicate(env)

    def test_a_pickle_of_the_release_goes_on(self):
        """It holds both bridges around a CartPole with a Choice, after these two calls."""
        stored, env = Path(__file__).with_name("bridges-0.1.0.pickle"), cartpole()
        env.reset(seed=0)
        env.step(1)
        twin = pickle.loads(stored.read_bytes())
        np.testing.assert_equal([twin.step(0), twin.reset()], [env.step(0), env.reset()])
        assert twin.fehu_env.step("left").reward == 1

    def test_the_actions_of_a_pickle_of_0_2_still_follow_a_new_seed(self):
        """It holds both bridges around a CartPole that nobody has given a seeded space."""
        stored, samples = Path(__file__).with_name("bridges-0.2.0.pickle").read_bytes(), []
        for twin in (pickle.loads(stored), pickle.loads(stored)):
            twin.fehu_env.gymnasium_env.action_space.seed(5)
            twin.reset(seed=1)
            samples.append([twin.action_space.sample() for _ in range(40)])
        assert samples[0] == samples[1]

    def test_any_other_copy_goes_on_identically(self):
        env = to_gymnasium(from_gymnasium(cartpole(), action_space=fh.Choice(["left", "right"])))
        env.reset(seed=0)
        env.step(1)
        twin = pickle.loads(pickle.dumps(env))
        np.testing.assert_equal([twin.step(0), twin.reset()], [env.step(0), env.reset()])


class TestBounds:
    @staticmethod
    def stray():
        return GymEcho(spaces.Box(0, 1), first=np.float32([1.5]))

    @pytest.mark.parametrize(
        "wrap",
        [lambda env: env, lambda env: to_gymnasium(TimeLimit(env, 9))],
        ids=["alone", "back"],
    )
    def test_gymnasiums_own_bounds_are_advice(self, wrap):
        env = wrap(from_gymnasium(self.stray()))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert [env.reset()[0].tolist() for _ in range(3)] == [[1.5]] * 3
        assert [warning.category for warning in caught] == [fh.BoundsWarning]

    def test_a_stand_ins_bounds_are_meant_and_each_way_out_works(self):
        def first(**setting):
            env = from_gymnasium(self.stray(), observation_space=fh.Box(0, 1), **setting)
            return env.reset()[0].tolist()

        with pytest.raises(fh.ObservationError, match=r'"warn".*"clip"'):
            first()
        assert first(out_of_bounds="clip") == [1.0]
        with pytest.warns(fh.BoundsWarning):
            assert first(out_of_bounds="warn") == [1.5]

    def test_gymnasiums_rescaled_extremes_are_taken(self):
        env = gymnasium.wrappers.RescaleAction(
            to_gymnasium(Echo(fh.Box(-0.3, 0.9))), np.float32(-1), np.float32(1)
        )
        env.reset()
        ends = [env.step(np.float32([end]))[0] for end in (-1, 1)]
        np.testing.assert_allclose(ends, [[-0.3], [0.9]], rtol=1e-6)


class Levels(GymEcho):
    """Each reset assigns a new action space, with the limit in its options."""

    def __init__(self):
        super().__init__(spaces.Box(0, 9), first=np.float32([0]))
        self.action_space = spaces.Box(0, 1)

    def reset(self, *, seed=None, options=None):
        self.action_space = spaces.Box(0, options["limit"])
        return super().reset(seed=seed)


def test_a_changed_action_space_is_named_and_a_stand_in_is_the_way_out():
    env = from_gymnasium(Levels())
    env.reset(options={"limit": 1})  # A new space that is equal is no change.
    with pytest.raises(fh.StateError, match=r"action_space of Levels has changed.*action_space="):
        env.reset(options={"limit": 5})
    env = from_gymnasium(Levels(), action_space=fh.Box(0, 5))
    env.reset(options={"limit": 5})
    assert env.step(np.float32([4])).observation == 4


class Even(spaces.Discrete):
    """Also takes None, which a Discrete does not."""

    def contains(self, x):
        return x is None or (super().contains(x) and x % 2 == 0)


class Lazy(spaces.Discrete):
    def sample(self, mask=None, probability=None):
        return 0


def test_a_subclass_with_its_own_members_is_a_custom_space():
    with pytest.raises(
        fh.UnsupportedSpaceError, match=r"Even is a custom space.*stand-in"
    ) as caught:
        from_gymnasium(spaces.Dict(a=Even(4)))
    assert caught.value.path == ("a",)
    evens = fh.Choice([None, 0, 2], labels=["none", "zero", "two"])
    env = from_gymnasium(GymEcho(Even(4)), observation_space=evens, action_space=evens)
    assert (env.reset()[0], env.step(2).observation) == (None, 2)
    assert from_gymnasium(Lazy(4)) == fh.Discrete(4)


@pytest.mark.parametrize(
    ("module", "name", "words"),
    [
        ("pettingzoo.utils.env", "ParallelEnv", "from_pettingzoo"),
        ("gym.core", "Env", "old gym"),
        ("envpool.classic_control", "CartPoleDMEnvPool", "make_gymnasium"),
    ],
)
def test_another_librarys_environment_is_refused_by_name(module, name, words):
    foreign = type(name, (), {"__module__": module})()
    for take in (from_gymnasium, to_gymnasium, lambda env: TimeLimit(env, 9)):
        with pytest.raises(fh.ArgumentTypeError, match=words):
            take(foreign)


@pytest.mark.parametrize("chosen", [None, "same_step", "next_step"])
def test_gymnasiums_statistics_are_right_unless_the_caller_chose_a_mode_they_miscount(chosen):
    ours = VectorEnv([lambda: TimeLimit(Echo(fh.Discrete(2)), 3)], autoreset=chosen)
    if MISCOUNTS and chosen is None:
        with pytest.raises(fh.ArgumentError, match='autoreset="next_step"'):
            to_gymnasium(ours)
        return
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(to_gymnasium(ours))
    envs.reset(seed=0)
    for _ in range(11):
        envs.step(np.array([0]))
    is_miscounted = MISCOUNTS and chosen == "same_step"
    assert list(envs.length_queue) == ([3, 2, 2] if is_miscounted else [3, 3, 3])


def test_only_interop_lets_mypy_see_gymnasium():
    """mypy follows every import statement, and Gymnasium's annotations can take it minutes."""
    package, found = Path(fh.__file__).parent, []
    for file in set(package.rglob("*.py")) - set((package / "interop").rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found += [f"{prefix}{alias.name} in {file.name}" for alias in node.names]
    assert any(name.startswith("numpy") for name in found)
    leads_there = ("gymnasium", "ale_py", "fehu_py.interop")
    assert [name for name in found if name.startswith(leads_there)] == []
