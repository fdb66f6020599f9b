"""Spaces and their elements across the bridge, on whichever Gymnasium is installed."""

import inspect
import os
import string
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, reject
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.interop.gymnasium.elements import converter
from fehu_py.testing import elements, specs
from tests.sample_spaces import SPACES, Move, same_element

HAS_DISCRETE_DTYPE = "dtype" in inspect.signature(spaces.Discrete).parameters


def has_composite_graphs():
    try:
        spaces.Graph(spaces.MultiBinary(2), None)
    except AssertionError:
        return False
    return True


NOT_BUILT = set() if HAS_DISCRETE_DTYPE else {"discrete_negative_int8"}
if not has_composite_graphs():
    NOT_BUILT |= {"graph_of_dicts", "graph_of_typed", "graph_of_gaps"}

TWINS = [
    (spaces.Discrete(3, start=-1), fh.Discrete(3, start=-1)),
    (spaces.Box(-np.inf, 2, (2, 3)), fh.Box(-np.inf, 2, (2, 3))),
    (spaces.Box(0, 255, (4, 4), np.uint8), fh.Box(0, 255, (4, 4), np.uint8)),
    (spaces.Box(0, 1, (), np.float64), fh.Box(0, 1, (), np.float64)),
    (spaces.Box(0, 1, (2,), np.bool_), fh.Box(0, 1, (2,), np.bool_)),
    (spaces.MultiBinary(3), fh.MultiBinary(3)),
    (spaces.MultiBinary([2, 3]), fh.MultiBinary([2, 3])),
    (
        spaces.MultiDiscrete([2, 3], np.int16, start=[-1, 5]),
        fh.MultiDiscrete([2, 3], start=[-1, 5], dtype=np.int16),
    ),
    (spaces.Text(5, charset="ba"), fh.Text(5, min_length=1, charset="ba")),
    (spaces.Text(5, min_length=0, charset="9876543210z"), fh.Text(5, charset="9876543210z")),
    (spaces.Tuple([spaces.Discrete(2), spaces.Tuple([])]), fh.Tuple(fh.Discrete(2), fh.Tuple())),
    (
        spaces.Dict([("z", spaces.Discrete(2)), ("seed", spaces.Discrete(3))]),
        fh.Dict(z=fh.Discrete(2), seed=fh.Discrete(3)),
    ),
    (spaces.Sequence(spaces.Discrete(2)), fh.Sequence(fh.Discrete(2))),
    (spaces.Sequence(spaces.Box(0, 1), stack=True), fh.Sequence(fh.Box(0, 1), stack=True)),
    (
        spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1)]),
        fh.OneOf(fh.Discrete(2), fh.Box(0, 1)),
    ),
    (spaces.Graph(spaces.Box(0, 1), spaces.Discrete(2)), fh.Graph(fh.Box(0, 1), fh.Discrete(2))),
    (spaces.Graph(spaces.Discrete(2), None), fh.Graph(fh.Discrete(2))),
]
every_twin = pytest.mark.parametrize(("theirs", "ours"), TWINS, ids=[repr(s) for _, s in TWINS])


@every_twin
def test_each_kind_converts_both_ways(theirs, ours):
    assert from_gymnasium(theirs) == ours
    assert to_gymnasium(ours) == theirs
    # Gymnasium's own equality overlooks key order and charset order.
    assert from_gymnasium(to_gymnasium(ours)) == ours


@every_twin
def test_gymnasiums_samples_are_our_members(theirs, ours):
    theirs.seed(0)
    for _ in range(20):
        ours.check(theirs.sample()).unwrap()


@pytest.mark.parametrize("name", [name for name in SPACES if name not in NOT_BUILT])
def test_our_members_are_gymnasiums_and_come_back_the_same(name):
    space = SPACES[name]
    theirs, rng = to_gymnasium(space), np.random.default_rng(0)
    edges = [space.unpack(edge).unwrap() for edge in space.boundary_values()]
    for x in [*edges, *(space.sample(rng=rng) for _ in range(5))]:
        exported = converter(space, theirs).to_gymnasium(x)
        assert exported in theirs
        imported = converter(space, theirs).from_gymnasium(exported)
        assert same_element(space.check(imported).unwrap(), x)


@given(specs(), st.data())
def test_a_space_only_ever_widens(spec, data):
    space = fh.from_spec(spec)
    try:
        theirs = to_gymnasium(space)
    except fh.UnsupportedSpaceError:
        reject()
    back = from_gymnasium(theirs)
    x = data.draw(elements(space))
    convert = converter(space, theirs)
    widened = back.check(convert.to_gymnasium(x)).unwrap()
    assert same_element(space.check(convert.from_gymnasium(widened)).unwrap(), x)
    assert from_gymnasium(to_gymnasium(back)) == back


def test_elements_take_the_types_that_gymnasium_samples():
    space = fh.Dict(move=fh.Choice(Move), graphs=fh.Sequence(fh.Graph(fh.Discrete(2))))
    export = converter(space, to_gymnasium(space)).to_gymnasium
    x = export({"move": list(Move)[1], "graphs": (fh.GraphInstance(np.array([1])),)})
    assert same_element(x["move"], np.int64(1))
    assert type(x["graphs"][0]) is spaces.GraphInstance


def test_what_gymnasium_cannot_express_widens():
    space = fh.Sequence(fh.Choice(["a", "b"]), min_length=1, max_length=2)
    assert to_gymnasium(space) == spaces.Sequence(spaces.Discrete(2))


def test_a_converted_space_shares_nothing_with_its_source():
    ours = fh.Box(0, 1, (2,))
    theirs = to_gymnasium(ours)
    back = from_gymnasium(theirs)
    theirs.high[0] = 5
    assert back == ours == fh.Box(0, 1, (2,))


def test_the_dtype_of_a_discrete_survives_or_is_refused():
    space = fh.Tuple(fh.Discrete(3, dtype=np.int32))
    if HAS_DISCRETE_DTYPE:
        assert from_gymnasium(to_gymnasium(space)) == space
    else:
        with pytest.raises(fh.UnsupportedSpaceError, match=r"^\[0\]: Gymnasium 1\.2"):
            to_gymnasium(space)


@pytest.mark.parametrize(
    "leaf",
    [
        fh.Discrete(256, dtype=np.uint8),
        fh.MultiDiscrete([256], dtype=np.uint8),
        fh.MultiDiscrete([200], start=-100, dtype=np.int8),
        fh.Discrete(2**64 - 1, start=-(2**63)),
    ],
    ids=repr,
)
def test_a_size_that_gymnasium_would_wrap_is_refused_with_its_path(leaf):
    with pytest.raises(fh.UnsupportedSpaceError, match=gymnasium.__version__) as caught:
        to_gymnasium(fh.Dict(a=fh.Tuple(fh.Discrete(2), leaf)))
    assert caught.value.path == ("a", 1)


class Colours(spaces.Space):
    pass


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (Colours(), "Colours is a custom space.*stand-in"),
        (spaces.Dict({1: spaces.Discrete(2)}), "must be a string"),
        (spaces.Sequence(spaces.Tuple([]), stack=True), "no leaves"),
    ],
)
def test_what_no_spec_describes_is_refused_with_its_path(part, words):
    with pytest.raises(fh.UnsupportedSpaceError, match=words) as caught:
        from_gymnasium(spaces.Dict(a=spaces.Tuple([spaces.Discrete(2), part])))
    assert caught.value.path == ("a", 1)


def test_a_very_deep_space_is_refused():
    space = spaces.Discrete(2)
    for _ in range(2000):
        space = spaces.Tuple([space])
    with pytest.raises(fh.UnsupportedSpaceError, match="at most 32 levels"):
        from_gymnasium(space)


def test_the_wrong_librarys_object_is_refused():
    with pytest.raises(fh.ArgumentTypeError, match="takes a Gymnasium space"):
        from_gymnasium(fh.Discrete(2))
    with pytest.raises(fh.ArgumentTypeError, match="takes a fehu_py space"):
        to_gymnasium(spaces.Discrete(2))
    with pytest.raises(fh.ArgumentTypeError, match="only for an environment"):
        from_gymnasium(spaces.Discrete(2), action_space=fh.Discrete(2))


# This is how Gymnasium 1.2 lists a set, so the newer ones test the same case.
_PRINT_TEXT_FINGERPRINTS = """
import copy
from gymnasium.spaces.text import Text, alphanumeric
import fehu_py as fh
from fehu_py.interop.gymnasium import from_gymnasium
as_in_1_2 = Text(8)
as_in_1_2._char_list = tuple(alphanumeric)
for space in Text(8), as_in_1_2, copy.deepcopy(as_in_1_2):
    print(fh.fingerprint(from_gymnasium(space).spec))
"""


@pytest.mark.slow
@pytest.mark.parametrize("hash_seed", ["1", "2"])
def test_the_default_text_has_the_same_spec_in_every_process(hash_seed):
    printed = subprocess.check_output(
        [sys.executable, "-c", _PRINT_TEXT_FINGERPRINTS],
        env={**os.environ, "PYTHONHASHSEED": hash_seed},
        text=True,
    )
    charset = string.digits + string.ascii_uppercase + string.ascii_lowercase
    assert printed.split() == [fh.fingerprint(fh.Text(8, min_length=1, charset=charset).spec)] * 3


def test_a_charset_given_as_a_set_is_sorted():
    theirs = spaces.Text(3, charset=frozenset(string.ascii_lowercase))
    assert from_gymnasium(theirs).charset == string.ascii_lowercase


@pytest.mark.skipif(
    "sort_keys" not in inspect.signature(spaces.Dict).parameters, reason="it always sorts"
)
def test_key_order_survives_gymnasiums_own_batching():
    theirs = to_gymnasium(fh.Dict(b=fh.Discrete(2), a=fh.Discrete(3)))
    assert list(gymnasium.vector.utils.batch_space(theirs, 2).keys()) == ["b", "a"]
