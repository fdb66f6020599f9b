"""Environments across the bridge: conversions, stand-ins, seeds and what passes through."""

import copy
import enum
import pickle
import subprocess
import sys
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env as gymnasium_check_env

import fehu_py as fh
from examples.grid_world import GridWorld, Move, Position, make_env
from examples.tic_tac_toe import against_random
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.wrappers import TimeLimit
from tests.interop.test_gymnasium_spaces import HAS_DISCRETE_DTYPE, NOT_BUILT
from tests.sample_spaces import SPACES, same_element


class Echo(fh.Env):
    """Shows a sample, and then each action."""

    def __init__(self, space):
        super().__init__(observation_space=space, action_space=space)

    def _reset(self, seed, options):
        return self.observation_space.sample(), {"options": options}

    def _step(self, action):
        return fh.Step(copy.deepcopy(action), reward=self.rng.random())


class GymEcho(gymnasium.Env):
    def __init__(self, space, first=None):
        self.observation_space = self.action_space = space
        self.first = first
        self.closed = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.first, {"options": options}

    def step(self, action):
        self.received = action
        return action, np.float32(1), np.False_, False, {}

    def close(self):
        self.closed += 1


every_buildable_space = pytest.mark.parametrize(
    "space", [pytest.param(s, id=name) for name, s in SPACES.items() if name not in NOT_BUILT]
)


@every_buildable_space
def test_there_and_back_gives_the_same_episode(space):
    plain = Echo(space)
    bridged = from_gymnasium(to_gymnasium(Echo(space)), observation_space=space, action_space=space)
    bridged = pickle.loads(pickle.dumps(bridged))
    assert same_element(
        bridged.reset(seed=4, options={"a": 1}), plain.reset(seed=4, options={"a": 1})
    )
    rng = np.random.default_rng(0)
    for _ in range(3):
        action = space.sample(rng=rng)
        assert same_element(bridged.step(action), plain.step(action))


# Its advice on unbounded and unnormalised Boxes, and on environments that are not registered.
@pytest.mark.filterwarnings("ignore:.*(Box|not having a spec|render_fps)")
@pytest.mark.parametrize(
    "make",
    [
        make_env,
        lambda: make_env(render_mode="ansi"),
        *(
            pytest.param(lambda name=name: Echo(SPACES[name]), id=name)
            for name in [
                *("discrete", "box", "box_image", "multi_binary", "multi_discrete", "tuple"),
                *("record_nested", "choice_enum", "derived", "one_of", "sequence", "graph"),
            ]
        ),
    ],
)
def test_ours_pass_gymnasiums_own_checker(make):
    gymnasium_check_env(to_gymnasium(make()))


def test_gymnasium_sees_dicts_and_indices():
    env = to_gymnasium(GridWorld())
    env.reset(options={"start": (0, 0)})
    result = env.step(np.int64(list(Move).index(Move.DOWN)))
    observation = {"column": np.int64(0), "has_key": np.int64(0), "row": np.int64(1)}
    assert same_element(result, (observation, -0.01, False, False, {}))


def test_the_guards_hold_behind_to_gymnasium():
    env = to_gymnasium(GridWorld())
    with pytest.raises(fh.StateError, match="GridWorld has not been reset"):
        env.step(0)
    env.reset(options={"start": (0, 0)})
    for bad in (4, -1, 0.5, Move.UP):
        with pytest.raises(fh.ElementError, match="in an action for GridWorld"):
            env.step(bad)
    assert env.fehu_env.position == Position(0, 0, False)

    short = to_gymnasium(Echo(fh.Sequence(fh.Discrete(2), max_length=1)))
    short.reset()
    with pytest.raises(fh.ElementError, match="in an action for Echo"):
        short.step((0, 1))


def test_gymnasium_makes_and_wraps_ours():
    spec = gymnasium.envs.registration.EnvSpec(
        "Grid-v0",
        lambda render_mode=None: to_gymnasium(GridWorld(render_mode)),
        max_episode_steps=2,
    )
    env = gymnasium.wrappers.FlattenObservation(gymnasium.make(spec))
    observation, _ = env.reset(seed=0)
    assert observation.shape == (11,)
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_gymnasiums_wrappers_share_the_environments_stream():
    env = to_gymnasium(GridWorld())
    env.reset(seed=5)
    env.reset()
    assert env.np_random is env.fehu_env.rng
    assert env.np_random_seed == 5


def test_from_gymnasium_converts_each_value():
    inner = GymEcho(spaces.Discrete(3), first=np.int64(2))
    with from_gymnasium(inner) as env:
        assert same_element(env.reset(options={"a": 1}), (2, {"options": {"a": 1}}))
        assert same_element(env.step(1), fh.Step(1, 1.0))
        assert same_element(inner.received, np.int64(1))
    env.close()
    assert inner.closed == 1


@pytest.mark.parametrize("reward", [0.5, np.float64(0.5), np.float32(0.5), 2, np.array(0.5)])
@pytest.mark.parametrize("flag", [False, np.True_])
def test_a_step_is_the_one_that_its_five_values_make(reward, flag):
    inner, info = GymEcho(spaces.Discrete(2), first=0), {"a": 1}
    inner.step = lambda action: (1, reward, False, flag, info)
    env = from_gymnasium(inner)
    env.reset()
    step = env.step(0)
    assert same_element(step, fh.Step(1, reward, False, flag, info))
    assert step.info is not info


@pytest.mark.parametrize("typed", [False, True])
def test_a_bad_observation_is_refused_with_its_path_and_the_environments_name(typed):
    inner = GymEcho(spaces.Dict(gear=spaces.Discrete(2)), first={"gear": 2})
    env = from_gymnasium(
        inner, observation_space=fh.Dict(gear=fh.Choice(["a", "b"])) if typed else None
    )
    with pytest.raises(fh.ElementError, match=r"FromGymnasium\(GymEcho\)") as caught:
        env.reset()
    assert caught.value.path == ("gear",)


def test_the_four_values_of_the_old_gym_api_are_refused():
    inner = GymEcho(spaces.Discrete(2), first=0)
    inner.step = lambda action: (0, 0.0, False, {})
    env = from_gymnasium(inner)
    env.reset()
    with pytest.raises(fh.ArgumentTypeError, match="must return 5 values, got a tuple of length 4"):
        env.step(0)


def test_wider_bounds_admit_an_environment_that_leaves_its_space():
    inner = GymEcho(spaces.Box(0, 1), first=np.float32([1.5]))
    with pytest.raises(fh.ElementError, match="above the upper bound"):
        from_gymnasium(inner, out_of_bounds="raise").reset()
    assert from_gymnasium(inner, observation_space=fh.Box(0, 2)).reset()[0] == [1.5]


@pytest.mark.skipif(not HAS_DISCRETE_DTYPE, reason="this Gymnasium's Discrete is always int64")
def test_an_action_arrives_in_the_dtype_of_the_environments_own_space():
    inner = GymEcho(spaces.Discrete(2, dtype=np.int8), first=0)
    env = from_gymnasium(inner, action_space=fh.Choice(["a", "b"]))
    env.reset()
    env.step("b")
    assert same_element(inner.received, np.int8(1))


class Words(spaces.Space):
    pass


class Command(NamedTuple):
    word: str
    gear: str


def test_a_custom_spaces_elements_cross_as_they_are_while_their_neighbours_convert():
    inner = GymEcho(spaces.Dict(word=Words(), gear=spaces.Discrete(2)), {"word": "go", "gear": 0})
    with pytest.raises(fh.UnsupportedSpaceError, match="stand-in") as caught:
        from_gymnasium(inner)
    assert caught.value.path == ("observation_space", "word")
    commands = fh.record(Command, word=fh.Choice(["stop", "go"]), gear=fh.Choice(["low", "high"]))
    env = from_gymnasium(inner, observation_space=commands, action_space=commands)
    assert env.reset()[0] == Command("go", "low")
    assert env.step(Command("stop", "high")).observation == Command("stop", "high")
    assert inner.received == {"word": "stop", "gear": 1}


@pytest.mark.parametrize(
    ("theirs", "stand_in"),
    [
        (spaces.Discrete(2), fh.Box(0, 1)),
        (spaces.Discrete(2), fh.Choice(["a", "b", "c"])),
        (spaces.Discrete(2, start=1), fh.Choice(["a", "b"])),
        (spaces.Box(0, 1, (3,)), fh.Box(0, 1, (4,))),
        (spaces.Dict(a=spaces.Discrete(2)), fh.Dict(b=fh.Discrete(2))),
        (spaces.Tuple([spaces.Discrete(2)]), fh.Tuple(fh.Discrete(2), fh.Discrete(2))),
        (spaces.Sequence(spaces.Discrete(2)), fh.Sequence(fh.Discrete(2), stack=True)),
    ],
    ids=repr,
)
def test_a_stand_in_of_another_form_is_refused_at_once(theirs, stand_in):
    with pytest.raises(fh.ArgumentError, match="cannot stand in") as caught:
        from_gymnasium(GymEcho(spaces.Dict(x=theirs)), action_space=fh.Dict(x=stand_in))
    assert caught.value.path == ("action_space", "x")


def test_a_custom_spaces_elements_cross_as_they_are_at_any_depth():
    words = fh.Choice(["stop", "go"])
    inner = GymEcho(spaces.Sequence(spaces.OneOf([Words(), spaces.Discrete(2)])), ((0, "go"),))
    space = fh.Sequence(fh.OneOf(words, words))
    env = from_gymnasium(inner, observation_space=space, action_space=space)
    assert env.reset()[0] == ((0, "go"),)
    assert env.step(((0, "stop"), (1, "go"))).observation == ((0, "stop"), (1, "go"))
    assert inner.received == ((0, "stop"), (1, 1))


def test_a_stand_in_must_be_one_of_our_spaces():
    with pytest.raises(fh.ArgumentTypeError, match="from_gymnasium") as caught:
        from_gymnasium(GymEcho(spaces.Discrete(2)), action_space=spaces.Discrete(2))
    assert caught.value.path == ("action_space",)


def test_a_plain_dict_replaces_only_its_keys():
    theirs = spaces.Dict(
        [("z", spaces.Discrete(2)), ("a", spaces.Dict(w=Words(), n=spaces.Discrete(3)))]
    )
    inner = GymEcho(theirs, {"z": 1, "a": {"w": "go", "n": 2}})
    words = {"a": {"w": fh.Choice(["stop", "go"])}}
    env = from_gymnasium(inner, observation_space=words, action_space=words)
    assert list(env.observation_space.spec.spaces) == ["z", "a"]
    assert env.reset()[0] == inner.first
    assert env.step({"z": 0, "a": {"w": "stop", "n": 0}}).observation["a"]["w"] == "stop"
    with pytest.raises(fh.ArgumentError, match="no key 'word'; it has 'w', 'n'") as caught:
        from_gymnasium(inner, observation_space=words, action_space={"a": {"word": fh.Text()}})
    assert caught.value.path == ("action_space", "a")
    with pytest.raises(fh.ArgumentError, match="a plain dict replaces") as caught:
        from_gymnasium(inner, observation_space={"z": {}})
    assert caught.value.path == ("observation_space", "z")


def test_to_gymnasium_takes_a_vector_environment():
    with fh.vector.VectorEnv([make_env] * 3, autoreset="next_step") as ours:
        envs = to_gymnasium(ours)
        assert isinstance(envs, gymnasium.vector.VectorEnv)
        assert envs.reset(seed=0)[0] in envs.observation_space


def two_starts(env):
    return [env.reset()[0].tolist() for _ in range(2)]


def test_the_scope_seeds_a_first_reset_that_has_no_seed():
    runs = []
    for seed in (1, 1, 2):
        with fh.rng_scope(seed):
            runs.append(two_starts(from_gymnasium(gymnasium.make("CartPole-v1"))))
    assert runs[0] == runs[1] != runs[2]
    assert runs[0][0] != runs[0][1]


def test_an_environment_that_was_seeded_before_it_was_bridged_keeps_its_stream():
    plain, inner = gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    plain.reset(seed=3)
    inner.reset(seed=3)
    assert two_starts(from_gymnasium(inner)) == two_starts(plain)


def test_the_bridge_does_not_repeat_the_inner_environments_numbers():
    inner = GymEcho(spaces.Discrete(2), first=0)
    env = from_gymnasium(inner)
    env.reset(seed=0)
    assert env.rng.random() != inner.np_random.random()


def test_render_modes_and_metadata_pass_through_both_bridges():
    inner = gymnasium.make("FrozenLake-v1", render_mode="ansi")
    env = to_gymnasium(TimeLimit(from_gymnasium(inner), 5))
    env.reset(seed=0)
    assert env.render_mode == "ansi"
    assert env.metadata == inner.metadata
    assert env.render() == inner.render()


def test_a_render_mode_is_listed_even_with_no_metadata():
    assert to_gymnasium(GridWorld("ansi")).metadata == {"render_modes": ["ansi"]}
    assert to_gymnasium(GridWorld()).metadata == {"render_modes": []}


def test_attributes_are_found_and_set_across_both_bridges():
    solo = against_random()
    middle = gymnasium.wrappers.OrderEnforcing(to_gymnasium(TimeLimit(solo, 9)))
    env = gymnasium.wrappers.TimeLimit(to_gymnasium(TimeLimit(from_gymnasium(middle), 9)), 9)
    env.reset(seed=0)
    env.step(4)
    assert env.get_wrapper_attr("action_masks")().sum() == 7
    assert env.has_wrapper_attr("action_masks")

    assert env.set_wrapper_attr("squares", np.zeros(9, np.int8), force=False)
    assert not solo.unwrapped.squares.any()

    assert not env.has_wrapper_attr("missing")
    assert not env.set_wrapper_attr("missing", 1, force=False)
    with pytest.raises(AttributeError, match="missing"):
        env.get_wrapper_attr("missing")


@pytest.mark.slow
def test_without_gymnasium_the_error_names_the_extra():
    program = "import sys; sys.modules['gymnasium'] = None; import fehu_py.interop.gymnasium"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[gymnasium]"' in done.stderr


def test_options_that_would_cross_as_other_numbers_are_refused():
    def bridge(options, theirs):
        return from_gymnasium(
            GymEcho(spaces.Tuple([theirs]), (1,)), action_space=fh.Tuple(fh.Choice(options))
        )

    shuffled = {"DOWN": 1, "LEFT": 0, "RIGHT": 2}
    for options in (enum.IntEnum("Act", shuffled), enum.Enum("Act", shuffled), [1, 2]):
        with pytest.raises(fh.ArgumentError, match="as its position") as caught:
            bridge(options, spaces.Discrete(3))
        assert caught.value.path == ("action_space", 0)
    with pytest.raises(fh.ArgumentError, match="counted from 0"):
        bridge(["back", "stay", "ahead"], spaces.Discrete(3, start=-1))
    automatic = enum.Enum("Act", ["LEFT", "DOWN", "RIGHT"])
    env = bridge(automatic, spaces.Discrete(3))
    env.reset()
    assert env.step((automatic.DOWN,)).observation == (1,)


def test_an_option_is_not_taken_for_its_index_from_gymnasium():
    moves = enum.IntEnum("Moves", ["LEFT", "RIGHT"])
    env = to_gymnasium(Echo(fh.Choice(moves)))
    env.reset()
    with pytest.raises(fh.ElementError, match="expected an index"):
        env.step(moves.LEFT)


def test_a_stand_ins_arrays_reach_gymnasium_in_its_own_dtype():
    inner = GymEcho(spaces.Dict(push=spaces.Box(-1, 1, (1,))), {"push": np.float32([0])})
    env = from_gymnasium(inner, action_space=fh.Dict(push=fh.Box(-1, 1, (1,), np.float64)))
    env.reset()
    env.step({"push": np.array([0.1])})
    assert inner.received in inner.action_space
    env = from_gymnasium(inner, action_space=fh.Dict(push=fh.Box(0, 1e300, (1,), np.float64)))
    env.reset()
    with pytest.raises(fh.ElementError, match=r"float32.*in an action") as caught:
        env.step({"push": np.array([1e300])})
    assert caught.value.path == ("push", 0)


@pytest.mark.parametrize(
    "make", [lambda: Echo(fh.Box(0, 1)), lambda: from_gymnasium(gymnasium.make("CartPole-v1"))]
)
def test_an_assigned_np_random_drives_the_next_episode(make):
    env, firsts = to_gymnasium(TimeLimit(make(), 9)), []
    for seed in (5, 5, 6):
        env.np_random = np.random.default_rng(seed)
        firsts.append(env.reset()[0].tolist())
    assert firsts[0] == firsts[1] != firsts[2]
