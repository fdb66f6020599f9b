"""`clip` gives the nearest member."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py._core.arguments import DTYPES
from fehu_py.testing.strategies import elements, specs
from tests.effort import examples
from tests.refusals import raises_at
from tests.sample_spaces import ARM, Arm, Even, Phasor, same_element

INF, TWO = np.inf, fh.Discrete(2)
TOP = np.finfo(np.float32).max
NUMERIC = (
    specs(max_depth=0).filter(lambda spec: spec.kind not in ("Text", "Json")).map(fh.from_spec)
)


@pytest.mark.parametrize(
    ("space", "x", "nearest"),
    [
        *[(fh.Discrete(5), x, y) for x, y in [(9, 4), (-(10**400), 0), (2.7, 3), (INF, 4)]],
        (fh.Discrete(5, dtype=np.int8), np.int64(257), 4),
        (fh.Box(-1, 1, (3,)), np.array([-5, 0.5, 1e300]), np.float32([-1, 0.5, 1])),
        (fh.Box(-INF, INF, (3,)), [1e300, -(10**400), INF], np.float32([TOP, -TOP, INF])),
        (fh.Box(-INF, INF, (2,)), np.array([1e300, -INF]), np.float32([TOP, -INF])),
        (fh.Box(0, 255, (3,), np.uint8), np.array([-1, 300, 7]), np.uint8([0, 255, 7])),
        (fh.Box(-INF, INF, (2,), np.int64), np.array([1e30, 1.6]), np.int64([2**63 - 1, 2])),
        (fh.Box(0, INF, (2,), np.int64), [2**53 + 1, 0.4], np.int64([2**53 + 1, 0])),
        (fh.Box(0, 1, (2,), bool), np.array([-3, 9]), np.array([False, True])),
        (fh.Box(0, 1, ()), 3, np.array(1, np.float32)),
        (fh.MultiBinary(3), [0.2, 0.9, 7], np.int8([0, 1, 1])),
        (fh.MultiDiscrete([2, 3], start=1), [0, 9], np.int64([1, 3])),
        (fh.Dict(a=fh.Tuple(TWO)), {"a": [7]}, {"a": (1,)}),
        (ARM, Arm([9, 0, -9], 5), Arm(np.float32([3, 0, -3]), 1)),
        (Phasor(), 0.5 + 3j, 0.5 + 1j),
    ],
    ids=lambda x: type(x).__name__,
)
def test_examples(space, x, nearest):
    assert same_element(space.clip(x), nearest)


@given(st.lists(NUMERIC, max_size=3).map(fh.Tuple), st.data())
def test_members_are_left_alone(space, data):
    x = data.draw(elements(space))
    assert space.pack(space.clip(x)) == space.pack(x)


@examples(300)
@given(NUMERIC, st.sampled_from(list(DTYPES.values())), st.data())
def test_any_numbers_give_the_nearest_member(space, source, data):
    # A scalar takes a bool only if it is a Bool, and then nothing else.
    assume(space.spec.kind != "Scalar" or (source.kind == "b") == (space.dtype.kind == "b"))
    x = data.draw(elements(fh.Box(-INF, INF, space.shape or (), source)))
    before = x.copy()
    for given_as in (x, x.tolist()):
        clipped = space.clip(given_as)
        assert same_element(space.check(clipped).unwrap(), clipped)
        if space.dtype.kind != "f":  # Python compares integers and floats exactly.
            ends = (fh.value.to_python(space.boundary_values()[i]) for i in (0, -1))
            columns = (np.ravel(numbers).tolist() for numbers in (x, *ends))
            nearest = [round(min(max(n, low), high)) for n, low, high in zip(*columns, strict=True)]
            assert np.ravel(clipped).tolist() == nearest
    assert same_element(x, before)


@pytest.mark.parametrize("leaf", [fh.Box(0, 1, (2,)), fh.MultiBinary(2), fh.MultiDiscrete([2, 2])])
def test_nan_and_wrong_shapes_raise_with_their_path(leaf):
    space = fh.Dict(a=leaf)
    for x in ([0, np.nan], np.array([9, np.nan])):
        with raises_at(fh.ElementError, "a", 1, match="NaN"):
            space.clip({"a": x})
    for x in (0, [0], np.zeros((1, 2)), ["0", "1"], None, np.ma.array([0, 9], mask=True)):
        with pytest.raises(fh.ElementError) as caught:
            space.clip({"a": x})
        assert caught.value.path[0] == "a"


@pytest.mark.parametrize(
    "part", [fh.Text(), fh.Sequence(TWO), fh.OneOf(TWO), fh.Graph(TWO), Even()], ids=repr
)
def test_other_kinds_are_refused_with_their_path(part):
    with raises_at(fh.UnsupportedSpaceError, "a"):
        fh.Dict(a=part).clip({"a": part.sample()})
