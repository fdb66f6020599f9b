"""The rules by which guards accept an element: each copies, and treats bounds in its own way."""

import attrs
import numpy as np
import pytest

import fehu_py as fh
from fehu_py._core.errors import BoxBoundError
from fehu_py._core.numbers import COPY, PASS, SNAP
from fehu_py.spaces.base import (
    validate,
)
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.out_of_bounds import GUARD_POLICIES, overshoots
from fehu_py.spaces.stacking import batched
from tests.refusals import raises_at
from tests.sample_spaces import ARM, ROBOT, Arm, Phasor, every_space, same_element

CLIP = GUARD_POLICIES["clip"]
every_rule = pytest.mark.parametrize("rule", [COPY, SNAP, CLIP, PASS])


def mutable_parts(x):
    if isinstance(x, np.ndarray | dict | list) or hasattr(x, "note"):
        yield x
    if isinstance(x, Arm):
        x = [x.joints]
    elif hasattr(x, "__dataclass_fields__"):
        x = vars(x)
    if isinstance(x, dict | list | tuple):
        for part in x.values() if isinstance(x, dict) else x:
            yield from mutable_parts(part)


@every_rule
@every_space
def test_the_copy_is_the_same_and_shares_nothing_that_can_change(space, rule):
    x = space.sample(rng=np.random.default_rng(3))
    copy = validate(space, x, rule)
    assert same_element(copy, x)
    for ours, theirs in zip(mutable_parts(copy), mutable_parts(x), strict=True):
        assert ours is not theirs
        assert not (isinstance(ours, np.ndarray) and np.shares_memory(ours, theirs))


EPS32, EPS64 = 2.0**-23, 2.0**-52


@pytest.mark.parametrize(
    ("space", "x", "moved"),
    [
        (fh.Box(-0.3, 0.9), np.float32([0.90000004]), np.float32([0.9])),
        (fh.Box(-0.3, 0.9), np.float32([0.9 * (1 + 6 * EPS32)]), None),
        (fh.Box(0, 1), np.float32([-3 * EPS32]), np.float32([0])),
        (fh.Box(0, 1e30), np.float32([-3999 * EPS32]), np.float32([0])),
        (fh.Box(0, 1e30), np.float32([-4001 * EPS32]), None),
        (fh.Box(0, np.inf), np.float32([-1e-30]), None),
        (fh.Float(0, 1), 1 + 4 * EPS64, 1.0),
        (fh.Float(0, 1), 1 + 5 * EPS64, None),
        (fh.Float(0, 1), np.float32(1 + EPS32), 1.0),
        (fh.Float(0, 1, low_open=True), 0.0, None),
        (fh.Float(0, 1, low_open=True), 1 + EPS64, 1.0),
        (batched(fh.Float(0, 1, high_open=True), 1), [1.0], None),
        (fh.Int(0, 10**9), 10**9 + 1, None),
        (ARM, Arm(np.float32([0, 0, 3.0000002]), 1), Arm(np.float32([0, 0, 3]), 1)),
        (Phasor(), complex(0, 1 + EPS64), 1j),
    ],
)
def test_only_rounding_is_moved_onto_a_bound(space, x, moved):
    assert x not in space
    if moved is None:
        with pytest.raises(BoxBoundError):
            validate(space, x, SNAP)
    else:
        assert same_element(validate(space, x, SNAP), moved)
    with pytest.raises(BoxBoundError):
        validate(space, x, COPY)


def test_a_moved_field_changes_a_cached_hash():
    cls = attrs.make_class("Level", ["x"], frozen=True, unsafe_hash=True, cache_hash=True)
    assert hash(high := cls(2.0)) != hash(cls(1.0))
    assert hash(validate(fh.record(cls, x=fh.Float(0, 1)), high, CLIP)) == hash(cls(1.0))


def test_clip_moves_and_pass_reports_each_leaf():
    box = fh.Box(0, 1, (2,))
    space = fh.Dict(
        arm=fh.Optional(ARM),
        seen=fh.Sequence(fh.Int(0, 1)),
        rows=fh.Sequence(fh.Optional(box), stack=True),
        graph=fh.Graph(box),
    )
    x = {
        "arm": Arm([0, 4, 0], 1),
        "seen": [5, -1],
        "rows": [None, [0, 2]],
        "graph": ([[3, 0]], None, None),
    }
    assert [(o.path, o.leaf) for o in overshoots(space, validate(space, x, PASS))] == [
        (("arm", "joints", 1), ("arm", "joints")),
        (("seen", 0), ("seen",)),
        (("seen", 1), ("seen",)),
        (("rows", 1, 1), ("rows",)),
        (("graph", "nodes", 0, 0), ("graph", "nodes")),
    ]
    clipped = validate(space, x, CLIP)
    assert (clipped in space, clipped["seen"]) == (True, (1, 0))


@every_rule
@pytest.mark.parametrize(
    ("space", "x"),
    [
        (fh.Box(0, 1, (2,)), [5, np.nan]),
        (fh.Box(0, 1, (2,)), [5]),
        (fh.Box(0, 1, (1,), np.int8), [5.5]),
        (fh.Discrete(2), 2),
        (fh.MultiDiscrete([2]), [2]),
        (fh.MultiBinary(1), [2]),
    ],
)
def test_no_rule_forgives_nan_a_shape_a_dtype_or_a_category(space, x, rule):
    with pytest.raises(fh.ElementError) as refusal:
        validate(space, x, rule)
    assert not isinstance(refusal.value, BoxBoundError)


@every_space
def test_the_leaves_split_and_join_an_element(space):
    leaves, x = leaves_of(space), space.sample(rng=np.random.default_rng(0))
    parts = leaves.split(x)
    assert all(part in leaf for part, leaf in zip(parts, leaves.spaces, strict=True))
    assert same_element(leaves.join(parts), x)
    # A record's class fixes the marker of its absent field, so that leaf is kept.
    others = [None if leaf.spec.kind == "Omittable" else leaf for leaf in leaves.spaces]
    assert leaves.with_spaces(others).spec == space.spec


def test_leaves_map_one_part_and_keep_the_classes():
    leaves, x = leaves_of(ROBOT), ROBOT.sample()
    [joints] = leaves.under(("arm", "joints"))
    wide = leaves.with_spaces([fh.Box(-9, 9, 3) if i == joints else None for i in range(5)])
    tripled = leaves.join([3 * a if i == joints else a for i, a in enumerate(leaves.split(x))])
    assert tripled in wide
    assert (tripled.gear, tripled.arm.joints.tolist()) == (x.gear, (3 * x.arm.joints).tolist())
    with pytest.raises(fh.ArgumentError, match=r"no part leg; its paths are \('arm', 'grip'\)"):
        leaves.under(("leg",))


@pytest.mark.parametrize("shape", [(2,), (84, 84, 3)])
def test_rows_may_be_views_of_any_leaf_of_out(shape):
    frame = fh.Box(0, 255, shape, np.uint8)
    space = fh.Dict(a=frame, b=frame, c=fh.Optional(frame))
    out = fh.create_empty_array(space, 1)
    out["a"][:] = 7
    row = {"a": np.full(shape, 9, np.uint8), "b": out["a"][0], "c": out["a"][0]}
    batch = fh.concatenate(space, [row], out)
    assert [batch[key][0].max() for key in "abc"] == [9, 7, 7]


@every_space
def test_a_batch_and_its_rows_share_nothing(space):
    x = space.sample(rng=np.random.default_rng(3))
    batch = fh.concatenate(space, [x])
    rows = list(fh.iterate(space, batch)) if leaves_of(space).paths else []
    held = [part for part in mutable_parts(batch) if isinstance(part, np.ndarray)]
    for part in mutable_parts([x, rows]):
        assert not (isinstance(part, np.ndarray) and any(np.shares_memory(part, a) for a in held))


@pytest.mark.parametrize(
    ("dtype", "number"), [(np.float32, 2**24 + 1), (np.float64, 2**53 + 1), (np.float16, 2049)]
)
def test_a_batch_never_rounds_an_integer(dtype, number):
    space = fh.Box(-np.inf, np.inf, (1,), dtype)
    for row in (np.array([number]), [number], [np.int64(number)]):
        with raises_at(fh.ElementError, 1, 0, match=f"{number} would round"):
            fh.concatenate(space, [np.zeros(1, dtype), row])
    assert fh.concatenate(space, [[number - 1]]).item() == number - 1


def test_a_bool_that_is_stored_as_another_byte_is_true():
    odd = np.full(2, 255, np.uint8).view(bool)
    assert odd in fh.Box(1, 1, (2,), bool)
    assert fh.Box(0, 1, (2,), bool).pack(odd) == fh.value.BoolArray([True, True])
