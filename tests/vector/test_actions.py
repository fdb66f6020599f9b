"""Where a batch of actions comes from: `action_space.sample()`, or a list of typed actions."""

import copy
import dataclasses
import pickle
from typing import Annotated

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.vector import VectorEnv
from tests.sample_spaces import same_element
from tests.stored.test_new_pickles import public_copy
from tests.vector.test_options import Desk, PlainOrder, actions_seen


@dataclasses.dataclass
class Span:
    lo: Annotated[float, fh.Float(0, 1)]
    hi: Annotated[float, fh.Float(0, 1)]

    def __post_init__(self):
        if self.lo > self.hi:
            raise ValueError("lo is above hi")


@pytest.mark.parametrize(
    "space", [fh.space_of(Span), fh.Int(), fh.Dict(count=fh.Int(0), aim=fh.Float(0, 1))], ids=repr
)
def test_rows_are_drawn_as_the_single_space_draws_them(space):
    with VectorEnv([lambda: Desk(space)] * 16) as envs:
        batches, rng = envs.action_space, np.random.default_rng(0)
        seen = actions_seen(envs, batches.sample(rng=np.random.default_rng(0)))
    assert seen == [space.sample(rng=rng) for _ in range(16)]
    assert batches == fh.from_spec(batches.spec)
    assert type(batches) is type(fh.from_spec(batches.spec))
    batches.seed(3)
    twins = copy.deepcopy(batches), pickle.loads(pickle.dumps(batches))
    expected = batches.sample()
    assert all(same_element(twin.sample(), expected) for twin in twins)


def test_such_a_space_of_batches_pickles_by_public_names():
    assert abs(public_copy(fh.batch_space(fh.Int(), 8)).sample()).max() < 10**4


def test_other_batches_are_drawn_from_their_spec():
    batches = fh.batch_space(fh.Dict(count=fh.Int(0, 9), order=fh.Choice(PlainOrder)), 8)
    first, second = [
        space.sample(rng=np.random.default_rng(0))
        for space in (batches, fh.from_spec(batches.spec))
    ]
    assert same_element(first, second)


@pytest.mark.parametrize(
    "space",
    [fh.space_of(Span), fh.Choice(PlainOrder), fh.Tuple(fh.Int(0, 3), fh.Float(0, 1))],
    ids=repr,
)
def test_a_list_of_typed_actions_is_pointed_to_concatenate(space):
    actions = [space.sample() for _ in range(3)]
    with VectorEnv([lambda: Desk(space)] * 3) as envs:
        with pytest.raises(fh.ElementError, match=r"fh\.concatenate\(envs\.single_action_space, "):
            actions_seen(envs, actions)
        assert actions_seen(envs, fh.concatenate(envs.single_action_space, actions)) == actions
        with pytest.raises(fh.ElementError) as caught:
            envs.step([None] * 3)
        assert "concatenate" not in str(caught.value)
