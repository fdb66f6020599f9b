"""`Coverage` says what was seen of each part, and what never came."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from fehu_py.testing import Coverage, check_env, elements, specs
from tests.effort import examples
from tests.routes.typed_spaces import typed_spaces
from tests.sample_spaces import Move

NO_ACTIONS = fh.Tuple()


def rows_after(space, *observations):
    coverage = Coverage(space, NO_ACTIONS)
    for x in observations:
        coverage.add_observation(x)
    return coverage.rows()[:-3]


class Stuck(fh.Env):
    def __init__(self):
        view = fh.Dict(
            lidar=fh.Box(0, 10, (16,)),
            items=fh.Sequence(fh.Choice(Move), max_length=8),
            battery=fh.Float(0, 1),
        )
        super().__init__(observation_space=view, action_space=fh.Choice(Move))

    def _reset(self, seed, options):
        return {"lidar": np.zeros(16), "items": (), "battery": self.rng.random()}, {}

    def _step(self, action):
        return fh.Step(self._reset(None, None)[0], reward=float(action is Move.JUMP))


def test_an_environment_that_is_stuck_gets_remarks_and_still_passes():
    report = check_env(Stuck(), episodes=2, max_steps=20)
    assert report.ok
    assert report.coverage.remarks == (
        "observation.lidar: always 0",
        "observation.items (length): always 0",
        "observation.items[*]: never seen",
        "episode (length): always 20",
        "episode (end): no episode ended",
    )
    rows = {row.part: row for row in report.coverage.rows()}
    episodes = report.episodes // 2  # Replays are left out.
    assert rows["observation.battery"].count == 21 * episodes
    assert (rows["reward"].count, rows["reward"].seen) == (20 * episodes, (0, 1))


def test_numbers_give_their_range_and_a_histogram_over_the_declared_one():
    [row] = rows_after(fh.Box(0, 10, (3,)), [0.5, 2, 7], [0.5, 2.5, 7])
    assert (row.declared, row.seen) == ((0, 10), (0.5, 7))
    assert row.histogram == (0, 10, (2, 0, 2, 0, 0, 0, 0, 2, 0, 0))
    assert row.cells()[2:] == [
        *("0 to 10", "0.5 to 7", "0 |█ █    █  | 10"),
        "2 of its 3 numbers never changed",
    ]


def test_items_with_bounds_of_their_own_get_a_row_each():
    rows = rows_after(fh.Box([-4, 0], [4, np.inf]), [1, 0], [2, 0])
    assert [(row.part, row.declared, row.seen, row.remark) for row in rows] == [
        ("observation[0]", (-4, 4), (1, 2), ""),
        ("observation[1]", (0, np.inf), (0, 0), "always 0"),
    ]


def test_with_no_bound_the_histogram_spans_what_was_seen():
    [row] = rows_after(fh.Float(), -np.inf, 1.0, 3.0)
    assert (row.seen, row.histogram[:2]) == ((-np.inf, 3), (1, 3))
    assert row.to_plain()["seen"] == [None, 3]
    assert rows_after(fh.Int(0), 4, 5)[0].cells()[2:4] == ["0 to inf", "4 to 5"]


def test_a_number_past_its_bound_shows():
    [row] = rows_after(fh.Float(0, 1), 0.0, 1.5)
    assert (row.declared, row.seen) == ((0, 1), (0, 1.5))


def test_the_labels_branches_and_lengths_that_never_came():
    space = fh.Dict(
        move=fh.Choice(Move),
        gear=fh.Discrete(9, start=1),
        order=fh.Optional(fh.Union(fh.Text(None), fh.Bool(), fh.Float())),
    )
    seen = [(Move.LEFT, 2, ""), (Move.JUMP, 3, "abc"), (Move.LEFT, 5, True)]
    rows = rows_after(space, *(dict(zip(space.spaces, x, strict=True)) for x in seen))
    assert [(row.part.removeprefix("observation."), row.missing, row.remark) for row in rows] == [
        ("move", ("RIGHT",), "never RIGHT"),
        ("gear", ("1", "4", "6 to 9"), "never 1, 4, 6 to 9"),
        ("order (branch)", ("None",), "always not None"),
        ("order (branch)", ("float",), "never float"),
        ("order.bool", ("False",), "always True"),
        ("order.float", (), "never seen"),
        ("order.str (length)", ("1 to 2", "4 or more"), "never 1 to 2, 4 or more"),
    ]


def test_a_graph_gives_its_sizes_and_its_rows():
    graph = fh.GraphInstance(np.array([1, 2]))
    rows = rows_after(fh.Graph(fh.Discrete(3), fh.Bool()), graph)
    assert [(row.part, row.seen) for row in rows] == [
        ("observation.nodes (length)", (2, 2)),
        ("observation.nodes[*]", (1, 2)),
        ("observation.edges (length)", (0, 0)),
        ("observation.edges[*]", None),
    ]


@examples(150)
@given(specs().map(fh.from_spec) | typed_spaces(), st.data())
@pytest.mark.filterwarnings("error")
def test_any_space_has_a_table_and_a_batch_counts_as_its_rows(space, data):
    rows = data.draw(st.lists(elements(space), max_size=3))
    singly, batched = Coverage(space, space), Coverage(space, space)
    for x in rows:
        singly.add_action(x)
    if has_leaves(space.spec):
        batched.add_actions(fh.concatenate(space, rows))
    assert singly.rows() == batched.rows()
    assert json.loads(json.dumps(singly.to_plain(), allow_nan=False))[-1]["count"] == 0
    assert all(line.isprintable() for line in str(singly).split("\n"))


def test_a_long_run_keeps_its_extremes_and_its_shape_in_flat_memory():
    rng, coverage = np.random.default_rng(0), Coverage(fh.Box(0, 1, (1000,)), NO_ACTIONS)
    tracemalloc.start()
    for turn in range(100):  # The second half is all in the upper bins.
        coverage.add_observations((rng.random((50, 1000), np.float32) + (turn >= 50)) / 2)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    coverage.add_observation(np.ones(1000))
    row = coverage.rows()[0]
    assert held < 2**20
    assert (row.count, row.seen[1]) == (5001, 1)
    assert min(row.histogram.counts) > 0.9 * max(row.histogram.counts)


def test_a_buffer_that_is_reused_counts_as_it_was():
    buffer, coverage = np.zeros(1, np.float32), Coverage(fh.Box(0, 1), NO_ACTIONS)
    coverage.add_observation(buffer)
    buffer[:] = 1
    assert coverage.rows()[0].seen == (0, 0)


def test_what_is_no_member_is_refused_and_not_counted():
    coverage = Coverage(fh.Dict(a=fh.Float(), b=fh.Choice(Move)), NO_ACTIONS)
    for call, bad in [
        (coverage.add_observation, {"a": 1.0, "b": "up"}),
        (coverage.add_observations, {"a": [np.nan], "b": np.array([0])}),
        (coverage.add_reward, np.nan),
        (coverage.add_rewards, [1, np.nan]),
    ]:
        with pytest.raises(fh.ElementError):
            call(bad)
    assert {row.count for row in coverage.rows()} == {0}


def test_an_optional_and_the_branches_in_it_are_counted_apart_whatever_their_labels():
    branches = fh.OneOf([fh.Discrete(2), fh.Discrete(2)], labels=["None", "not None"])
    coverage = Coverage(fh.Optional(branches), fh.Discrete(1))
    for x in (None, None, (1, 0)):
        coverage.add_observation(x)
    outer, inner, *_ = coverage.rows()
    assert (outer.histogram.counts, inner.histogram.counts) == ((2, 1), (0, 1))
