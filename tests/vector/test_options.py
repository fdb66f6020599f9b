"""Nothing is assumed about a Choice's integer options, nor about the options of a reset."""

import copy
import enum
from typing import Literal

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.spaces.kinds import refuse_labels_like_indices
from fehu_py.vector import BatchEnv, VectorEnv, VectorWrapper
from fehu_py.wrappers import EpisodicLife
from tests.wrappers.sample_envs import Arcade

Order = enum.IntEnum("Order", ["BUY", "HOLD", "SELL"])
PlainOrder = enum.Enum("PlainOrder", ["BUY", "HOLD", "SELL"])
FromZero = enum.IntEnum("FromZero", ["BUY", "HOLD", "SELL"], start=0)
ONE = fh.Discrete(1)


class Desk(fh.Env):
    """Reports its action and its options, and ends at every step."""

    def __init__(self, action_space=ONE):
        super().__init__(observation_space=ONE, action_space=action_space)

    def _reset(self, seed, options):
        return 0, {"options": options}

    def _step(self, action):
        return fh.Step(0, terminated=True, info={"action": action})


class Desks(BatchEnv):
    _reset = _step = _observe = None


def actions_seen(envs, actions):
    envs.reset()
    return [info["final_info"]["action"] for info in envs.step(actions).infos]


@pytest.mark.parametrize(
    "options",
    [Order, [-1, 0, 1], [1.0, 2.5], [True, False], ["a", 0], np.array([1, 2, 4]), [np.True_, "a"]],
    ids=str,
)
def test_an_option_that_equals_another_index_needs_indices(options):
    space = fh.Choice(options)
    with pytest.raises(fh.ArgumentError, match=r"action_space: the option .* indices=True"):
        VectorEnv([lambda: Desk(space)] * 2)
    with VectorEnv([lambda: Desk(space)] * 2, indices=True) as envs, copy.deepcopy(envs) as twin:
        wanted = list(space.options[:2])
        assert actions_seen(twin, fh.concatenate(space, wanted)) == wanted


@pytest.mark.parametrize("options", [PlainOrder, FromZero, [0, 1, 5], [False, True], [0.5, 10]])
def test_other_options_need_nothing(options):
    space = fh.Choice(options)
    with VectorEnv([lambda: Desk(space)] * 2) as envs:
        assert actions_seen(envs, [1, 0]) == [space.options[1], space.options[0]]


@pytest.mark.parametrize("options", [PlainOrder, enum.IntEnum("Lots", {"TEN": 10, "SCORE": 20})])
def test_a_batch_of_such_options_is_refused(options):
    with VectorEnv([lambda: Desk(fh.Choice(options))] * 2) as envs, pytest.raises(fh.ElementError):
        actions_seen(envs, np.array(list(options)[:2]))


def test_a_choice_is_found_at_any_depth_in_either_space():
    deep = fh.Dict(legs=fh.space_of(list[Order | None]))
    with pytest.raises(fh.ArgumentError, match=r"observation_space\.legs.*'BUY' equals .* 'HOLD'"):
        Desks(2, observation_space=deep, action_space=ONE)
    assert Desks(2, observation_space=deep, action_space=ONE, indices=True).num_envs == 2


@pytest.mark.parametrize(
    ("annotation", "clashes"),
    [
        (Literal[-1, 0, 1], True),
        (Literal[True, "no"], True),
        (tuple[int, Literal[1, 2] | None], True),
        (Literal[0, 1, 7], False),
        (Literal["nan", "inf"], False),
        (Order, False),
    ],
)
def test_labels_that_read_as_another_index(annotation, clashes):
    space = fh.from_spec(fh.space_of(annotation).spec)
    if clashes:
        with pytest.raises(fh.ArgumentError, match=r"^action_space.*: the way out$"):
            refuse_labels_like_indices("action_space", space, "the way out")
    else:
        assert refuse_labels_like_indices("action_space", space, "the way out") is None


@pytest.mark.parametrize("options", [{"task": "refund"}, [None, {"task": "refund"}]])
def test_options_need_keep_options(options):
    with VectorEnv([Desk] * 2) as envs:
        envs.reset(options={})
        with pytest.raises(fh.ArgumentError, match=r"keep_options=True .* keep_options=False"):
            envs.reset(options=options)
        assert envs.step([0, 0]).infos[1]["options"] is None
        for keep, later in [(True, {"task": "refund"}), (False, None)]:
            assert envs.reset(options=options, keep_options=keep)[1][1]["options"]
            assert envs.step([0, 0]).infos[1]["options"] == later
    with VectorEnv([Desk] * 2, autoreset="disabled") as envs:
        assert envs.reset(options=options)[1][1]["options"] == {"task": "refund"}


@pytest.mark.parametrize("autoreset", ["same_step", "next_step"])
def test_kept_options_do_not_start_a_new_game_at_each_lost_life(autoreset):
    with VectorEnv(
        [lambda: EpisodicLife(Arcade([3, 3, 2, 2, 1, 1, 1]))], autoreset=autoreset
    ) as envs:
        envs.reset(options={"level": np.array([2, 3])}, keep_options=True)
        assert any([envs.step([0]).terminated[0] for _ in range(4)])
        assert len(envs.get_attr("resets")[0]) == 1


def test_a_wrapper_takes_indices_over():
    with VectorWrapper(VectorEnv([lambda: Desk(fh.Choice(Order))], indices=True)) as envs:
        assert actions_seen(envs, [0]) == [Order.BUY]
