"""What constructors accept and refuse, and that a space never changes afterwards."""

import collections
import copy
import pickle

import numpy as np
import pytest

import fehu_py as fh
from tests.sample_spaces import CELL, Switch

INF = np.inf
TWO = fh.Discrete(2)


def build(source):
    return eval(source, {**globals(), **vars(fh)})


@pytest.mark.parametrize(
    ("source", "spelled"),
    [
        ("Box([0, 0], [1, 2])", "Box(0.0, [1.0, 2.0], (2,))"),
        ("Box(0, 1)", "Box(0.0, 1.0, (1,))"),
        ("Box(np.float64(0), np.int8(1), np.int64(2))", "Box(0.0, 1.0, (2,))"),
        ("Box(0.0, 255.0, [2], 'uint8')", "Box(0, 255, (2,), dtype=np.uint8)"),
        ("Box(-INF, [INF, 3], dtype=np.int8)", "Box(-128, [127, 3], (2,), dtype=np.int8)"),
        ("Box(0, np.array([INF]), dtype=int)", f"Box(0, {2**63 - 1}, (1,), dtype=np.int64)"),
        ("Box(0, INF, (), bool)", "Box(False, True, (), dtype=np.bool)"),
        ("Box(range(2), 3)", "Box([0.0, 1.0], 3.0, (2,))"),
        ("MultiDiscrete(range(1, 3), start=range(2))", "MultiDiscrete([1, 2], start=[0, 1])"),
        ("MultiBinary(np.int64(3))", "MultiBinary(3)"),
        ("MultiBinary(np.array([2, 3]))", "MultiBinary((2, 3))"),
        ("Discrete(256, dtype=np.uint8)", "Discrete(256, dtype=np.uint8)"),
        ("Discrete(np.uint8(3), start=np.int8(-1))", "Discrete(3, start=-1)"),
        ("MultiDiscrete([256], dtype=np.uint8)", "MultiDiscrete([256], dtype=np.uint8)"),
        ("MultiDiscrete.from_ranges([[-1, 1]])", "MultiDiscrete([3], start=-1)"),
        ("Text(np.int64(3), charset=['b', 'a'])", "Text(3, charset='ba')"),
        ("Tuple(TWO for _ in range(2))", "Tuple(Discrete(2), Discrete(2))"),
        ("Tuple(Tuple(TWO))", "Tuple(Tuple(Discrete(2)))"),
        ("Sequence(TWO, max_length=np.int8(3))", "Sequence(Discrete(2), max_length=3)"),
        ("OneOf([TWO])", "OneOf(Discrete(2))"),
        ("Graph(Switch())", "Graph(Switch(Discrete(2)))"),
    ],
)
def test_accepted(source, spelled):
    assert repr(build(source)) == spelled


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("Box(0.5, 2.5, dtype=np.int64)", "low"),
        ("Box(0, 80000, dtype=np.float16)", "high"),
        ("Box(0, 1e300)", "high"),
        ("Box(np.nan, 1)", "low"),
        ("Box(np.array([0x7F800001], np.uint32).view(np.float32), 1)", "low"),  # A signalling NaN.
        ("Box(0, [1, np.nan])", r"high\[1\]"),
        ("Box(0, np.nan, dtype=np.int8)", "high"),
        ("Box(0, [INF, 300], dtype=np.int8)", r"high\[1\]"),
        ("Box(0, np.array([INF, 300]), dtype=np.int8)", r"high\[1\]"),
        ("Box(-1, 1, dtype=np.uint8)", "low"),
        ("Box(0, 2, dtype=bool)", "high"),
        ("Box(INF, INF)", "low"),
        ("Box(INF, INF, dtype=np.int8)", "low"),
        ("Box([0, 2], [1, 1])", r"low\[1\] is above high\[1\]"),
        ("Box([0], [1, 2])", "shape"),
        ("Box([0, 0], 1, (2, 2))", "low has shape"),
        ("Box([[0], [0, 0]], 1)", "low"),
        ("Box('0', 1)", "low"),
        ("Box(0, None)", "high"),
        ("Box(0, 1, (-1,))", "shape"),
        ("Box(0, 1, (2.0,))", "shape"),
        ("Box(0, 1, dtype=complex)", "dtype"),
        ("Box(0, 1, dtype=None)", "dtype"),
        ("Box(0, 1, dtype='no such')", "dtype"),
        ("Box(0, 1).is_bounded('left')", "manner"),
        ("Discrete(0)", "^n "),
        ("Discrete(2.0)", "^n "),
        ("Discrete(True)", "^n "),
        ("Discrete(2, start=0.5)", "start"),
        ("Discrete(100, start=100, dtype=np.int8)", "int8"),
        ("Discrete(2, start=-1, dtype=np.uint8)", "uint8"),
        ("Discrete(2, dtype=float)", "dtype"),
        ("Discrete(2, labels=['a'])", "labels"),
        ("Discrete(2, labels=['a', 'a'])", "labels"),
        ("Discrete(2, labels='ab')", "labels"),
        ("MultiBinary(0)", "^n "),
        ("MultiBinary(2.5)", "^n "),
        ("MultiDiscrete([2.9])", "nvec"),
        ("MultiDiscrete([])", "nvec"),
        ("MultiDiscrete(np.ones(2))", "^nvec: expected int64, got float64$"),
        ("MultiDiscrete(range(10**12))", "nvec"),
        ("Space(TWO.spec)", "subclass Derived"),
        ("MultiDiscrete([[0, 4], [0, 1]])", "from_ranges"),
        ("MultiDiscrete([100], start=100, dtype=np.int8)", "int8"),
        ("MultiDiscrete([2], start=2**63 - 1)", "int64"),
        ("MultiDiscrete([2, 2], start=[0])", "start"),
        ("MultiDiscrete.from_ranges([[1, 0]])", "ranges"),
        ("MultiDiscrete.from_ranges([0, 4])", "ranges"),
        ("MultiDiscrete.from_ranges([[0, 1.5]])", "ranges"),
        ("Text(charset='')", "charset"),
        ("Text(charset=['ab'])", "charset"),
        ("Text(charset=chr(0xD800))", "charset"),
        ("Text(-1)", "max_length"),
        ("Text(2, min_length=3)", "min_length"),
        ("Tuple(TWO, 2)", r"spaces\[1\]"),
        ("Tuple({TWO})", "ordered"),
        ("Dict([('a', TWO), ('a', TWO)])", "duplicate key 'a'"),
        ("Dict({'a': TWO}, a=TWO)", "duplicate key 'a'"),
        ("Dict({1: TWO})", "key"),
        ("Dict(a=2)", "'a'"),
        ("Dict(sort_keys=TWO)", "sort_keys"),
        ("Sequence(2)", "base"),
        ("Sequence(TWO, min_length=2, max_length=1)", "min_length"),
        ("Sequence(TWO, stack=1)", "stack"),
        ("Sequence(Tuple(Dict()), stack=True)", "no leaves"),
        ("OneOf()", "at least one"),
        ("Graph(None)", "node_space"),
        ("Graph(TWO, Dict())", "edge_space"),
        ("Discrete(2).seed(-1)", "seed"),
        ("Discrete(2).seed(1.0)", "seed"),
        ("Discrete(2).sample(rng=0)", "rng"),
    ],
)
def test_refused_by_name(source, named):
    with pytest.raises(fh.FehuError, match=named):
        build(source)


def test_dict_key_order():
    pairs = [("b", TWO), ("a", TWO)]
    sorting = [fh.Dict(dict(pairs)), fh.Dict(pairs, sort_keys=True)]
    keeping = [
        fh.Dict(pairs),
        fh.Dict(collections.OrderedDict(pairs)),
        fh.Dict(**dict(pairs)),
        fh.Dict(dict(pairs), sort_keys=False),
    ]
    assert ["".join(space.sample()) for space in sorting + keeping] == ["ab"] * 2 + ["ba"] * 4


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda x: fh.Box(x, 9, dtype=np.int64), "low"),
        (lambda x: fh.Box(0, x, dtype=np.int64), "high"),
        (fh.MultiDiscrete, "nvec"),
        (lambda x: fh.MultiDiscrete([2, 2], start=x), "start"),
    ],
)
def test_neither_the_callers_array_nor_a_bound_changes_a_space(make, name):
    mine = np.array([1, 2])
    space = make(mine)
    mine[0] = 2  # It is still writable.
    for twin in (space, copy.deepcopy(space), pickle.loads(pickle.dumps(space))):
        with pytest.raises(ValueError, match="read-only"):
            getattr(twin, name)[0] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            getattr(twin, name).flags.writeable = True
        with pytest.raises(AttributeError):
            setattr(twin, name, mine)
        assert getattr(twin, name).tolist() == [1, 2]


def test_the_callers_containers_do_not_change_a_space():
    items, fields, options = [TWO], {"a": TWO}, [1]
    spaces = fh.Tuple(items), fh.OneOf(items), fh.Dict(fields), fh.Choice(options)
    for container in (items, fields, options):
        container.clear()
    assert [space.cardinality() for space in spaces] == [2, 2, 2, 1]
    with pytest.raises(TypeError):
        spaces[2].spaces["b"] = TWO


def test_composites_index_to_their_children():
    text = fh.Text()
    assert fh.Tuple(TWO, text)[1] is fh.OneOf(TWO, text)[1] is fh.Dict(a=text)["a"] is text
    assert list(fh.Tuple(TWO, text)) == list(fh.OneOf(TWO, text)) == [TWO, text]
    assert fh.Sequence(text).base is fh.Graph(TWO, text).edge_space is text


def test_spaces_are_equal_by_spec_and_element_type():
    plain = fh.from_spec(CELL.spec)
    for wrap in (lambda s: s, fh.Tuple, fh.OneOf, fh.Sequence, lambda s: fh.Dict(a=s)):
        assert wrap(CELL) == wrap(copy.deepcopy(CELL)) != wrap(plain)
        assert wrap(Switch()) == wrap(Switch()) != wrap(TWO)
        # A batch of records is a dict.
        assert wrap(fh.Sequence(CELL, stack=True)) == wrap(fh.Sequence(plain, stack=True))
        assert wrap(fh.Graph(CELL)) == wrap(fh.Graph(plain))
    assert TWO.spec != TWO


def test_only_bounded_spaces_are_flattenable():
    assert fh.Dict(a=fh.Sequence(fh.Text(), max_length=2), b=CELL).is_np_flattenable
    for part in (fh.Graph(TWO), fh.Sequence(TWO)):
        assert not fh.Sequence(fh.OneOf(fh.Dict(a=part)), max_length=2).is_np_flattenable
