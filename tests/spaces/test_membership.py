"""One rule of membership for every kind, and a verdict for any object at all."""

import collections
import decimal
import fractions
import warnings
import weakref
from unittest import mock

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value
from tests.sample_spaces import Cell, Gear, every_space, same_element

INF = np.inf
FLOATS, OPEN = fh.Box(0, 1, (1,)), fh.Box(-INF, INF, (1,))
INTEGERS = [fh.Box(0, 2, (1,), np.int8), fh.MultiDiscrete([3]), fh.MultiBinary(1)]
GRAPH = fh.Graph(fh.Discrete(2), fh.Discrete(3))
MEMBER, WITH_CAST, NEVER = (True, True), (False, True), (False, False)


class Tensor:
    def __init__(self, numbers):
        self.numbers = numbers

    def __array__(self, dtype=None, copy=None):
        return np.array(self.numbers)


def verdicts(space, x):
    # Raised as an error, a warning would only become a refusal.
    with warnings.catch_warnings(record=True, action="always") as caught:
        is_member, checked, cast = space.contains(x), space.check(x), space.check(x, cast=True)
    assert not caught
    assert is_member is (x in space) is isinstance(checked, fh.Ok)
    assert is_member or len(str(checked)) < 500
    return is_member, isinstance(cast, fh.Ok)


@pytest.mark.parametrize("space", INTEGERS, ids=repr)
@pytest.mark.parametrize(
    ("x", "expected"),
    [
        *[(x, MEMBER) for x in ([1], (True,), [np.uint64(1)], [np.array(1)], [Gear.LOW])],
        *[(np.ones(1, dtype), MEMBER) for dtype in ("u8", ">i4", "?", "q")],
        *[(x, WITH_CAST) for x in ([1.0], np.ones(1), Tensor([1]), [Tensor(1.0)])],
        *[(x, NEVER) for x in ([1.9], [257], [-1], [2**64 + 1], np.array([257]), [np.nan], [INF])],
        *[(x, NEVER) for x in (1, [[1]], [1, 1], [], ["1"], b"\1", range(1, 2), np.array(1))],
        *[(np.ones(1, dtype), NEVER) for dtype in (object, complex, "m8[s]", "U1")],
        (np.ma.array([1], mask=[False]), MEMBER),
        (np.ma.array([1], mask=[True]), NEVER),
    ],
)
def test_integer_arrays(space, x, expected):
    assert verdicts(space, x) == expected
    if any(expected):
        assert same_element(space.check(x, cast=True).unwrap(), np.ones(1, space.dtype))


@pytest.mark.parametrize(
    ("space", "x", "expected"),
    [
        *[(FLOATS, x, MEMBER) for x in ([0.1], [1], [True], np.ones(1, "f2"), np.ones(1, "i8"))],
        (FLOATS, [1 + 1e-12], MEMBER),
        (FLOATS, [1 + 1e-6], NEVER),
        *[(FLOATS, x, WITH_CAST) for x in (np.ones(1), [np.float64(1)], Tensor([0.1]))],
        *[(FLOATS, x, NEVER) for x in (["0.5"], 0.5, [None], [1j], [decimal.Decimal(1)])],
        *[(OPEN, x, MEMBER) for x in ([INF], [-(2**100)], np.float32([-INF]))],
        *[(OPEN, x, NEVER) for x in ([1e300], np.array([1e300]), [10**400], [np.nan])],
        (fh.Box(-INF, INF, (1,), np.float16), np.array([70000]), NEVER),
        *[(fh.Box([-1.2], [0.6]), x, MEMBER) for x in ([-1.2], [0.6], np.float32([0.6]))],
        (fh.Box(0, 255, (), np.uint8), np.int64(256), NEVER),
        (fh.Box(0, 255, (), np.uint8), np.int64(255), MEMBER),
        (fh.Box(0, 2**53, (1,), np.int64), [2**53 + 1], NEVER),
        (fh.Box(0, INF, (1,), np.int64), np.array([2.0**63]), NEVER),
        (fh.Box(0, INF, (1,), np.uint64), np.array([-1]), NEVER),
        (fh.Box(0, 1, (1,), bool), [1], MEMBER),
        (fh.Box(0, 1, (1,), bool), [2], NEVER),
        *[
            (fh.Discrete(3, dtype=np.int32), x, expected)
            for expected, xs in [
                (MEMBER, [np.argmax([0, 1]), np.array(1), True, np.True_, Gear.HIGH]),
                (WITH_CAST, [1.0, np.float32(1), Tensor(1)]),
                (NEVER, [3, -1, 1.5, "1", [1], np.array([1]), 2**32 + 1, np.timedelta64(1, "s")]),
            ]
            for x in xs
        ],
        *[(fh.Text(2, min_length=1), x, MEMBER) for x in ("a ", np.str_("a"))],
        *[(fh.Text(2, min_length=1), x, NEVER) for x in ("", "abc", "é", b"a", ["a"], "\ud800")],
        *[(fh.Tuple(fh.Text()), x, NEVER) for x in ("a", {"a"}, ("a", "a"), iter(["a"]))],
        (fh.Tuple(fh.Discrete(2), fh.Discrete(2)), Cell(1, 1), MEMBER),
        (fh.Dict(a=fh.Discrete(2)), collections.OrderedDict(a=1), MEMBER),
        *[(fh.Dict(a=fh.Discrete(2)), x, NEVER) for x in ({}, {"a": 0, "b": 0}, [("a", 0)])],
        *[(fh.Sequence(fh.Text()), x, MEMBER) for x in ([], ["a"], ("a", "b"))],
        *[(fh.Sequence(fh.Text()), x, NEVER) for x in ("", "ab", {}, [1])],
        *[(fh.Sequence(FLOATS, stack=True), x, MEMBER) for x in ([], [[1]], np.ones((0, 1), "f"))],
        *[(fh.Sequence(FLOATS, stack=True), x, NEVER) for x in ([1], [[2]], np.ones(0, "f"))],
        *[(fh.OneOf(FLOATS, fh.Text()), x, MEMBER) for x in ([1, "a"], (np.int8(0), [1]))],
        *[(fh.OneOf(FLOATS, fh.Text()), x, NEVER) for x in ((-1, "a"), (2, "a"), (0, "a"), "a")],
        *[(GRAPH, x, MEMBER) for x in (([], None, None), ([0, 1], [2], [[1, 0]]), ([0], [], []))],
        *[(GRAPH, ([0, 1], [2], x), NEVER) for x in (None, [[0, 2]], [[-1, 0]], [], [[2**32, 0]])],
        (GRAPH, ([0, 1], None, [[0, 1]]), NEVER),
        (fh.Graph(fh.Discrete(2)), ([0], [0], [[0, 0]]), NEVER),
    ],
    ids=lambda x: type(x).__name__,
)
def test_verdicts(space, x, expected):
    assert verdicts(space, x) == expected


@pytest.mark.parametrize(
    ("space", "x", "message"),
    [
        (
            fh.Dict(goal=fh.Dict(pos=fh.Box(-1, 1, (2,)))),
            {"goal": {"pos": [0, 5]}},
            "goal.pos[1]: 5.0 is above the upper bound 1.0",
        ),
        (FLOATS, np.ones(1), "expected float32, got float64; convert it, or check with cast=True"),
        (fh.Box(0, 1, (2, 2)), [[0, 0], [np.nan, 0]], "[1][0]: NaN is never a member"),
        (fh.Sequence(fh.Discrete(2)), [0, -1], "[1]: -1 is below the lower bound 0"),
        (fh.Sequence(fh.Text(), max_length=0), [""], "length 1 is above max_length 0"),
        (fh.OneOf(fh.Text()), (0, "a?"), "[1][1]: the character '?' is not in the charset"),
        (fh.Dict(pos=FLOATS), {"pso": [0]}, "missing key 'pos', unexpected key 'pso'"),
        (
            GRAPH,
            ([0], [0], [[0, 1]]),
            "edge_links[0][1]: no such node: 1 is above the upper bound 0",
        ),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_refusal_names_the_place_the_number_and_the_limit(space, x, message):
    assert str(space.check(x)) == message
    with pytest.raises(fh.ElementError) as caught:
        space.pack(x)
    assert str(caught.value) == message


def test_unpack_wants_its_own_variant_and_rounds_floats():
    assert same_element(FLOATS.unpack(value.FloatArray([0.1])).unwrap(), np.float32([0.1]))
    assert FLOATS.unpack(FLOATS.pack([1])).unwrap().flags.writeable
    assert isinstance(OPEN.unpack(value.FloatArray([1e300])), fh.Err)
    assert isinstance(FLOATS.unpack(value.IntArray([1])), fh.Err)
    assert isinstance(fh.MultiBinary(1).unpack(value.IntArray([1])), fh.Err)
    assert isinstance(fh.Discrete(2).unpack(value.Bool(True)), fh.Err)
    assert isinstance(fh.Discrete(2).unpack(1), fh.Err)


def test_asking_does_not_change_a_defaultdict():
    x = collections.defaultdict(int, b=0)
    assert x not in fh.Dict(a=fh.Discrete(2))
    assert x == {"b": 0}


def test_numpys_error_settings_change_no_verdict():
    with np.errstate(all="raise"):
        assert verdicts(FLOATS, [1e-300]) == MEMBER
        assert verdicts(FLOATS, np.array([1e-300])) == WITH_CAST


def test_a_container_is_judged_by_its_items_and_not_by_the_length_it_claims():
    class Liar(list):
        def __len__(self):
            return 1

    two = fh.Discrete(2)
    for space in (FLOATS, fh.Tuple(two), fh.Sequence(two, max_length=1)):
        assert verdicts(space, Liar([0, 0])) == NEVER


class Unspeakable(Exception):
    def __str__(self):
        raise self


def explode(*arguments, **keywords):
    raise Unspeakable


def exploding(base, *arguments):
    names = [
        "len",
        "iter",
        "getitem",
        "eq",
        "ne",
        "hash",
        "repr",
        "str",
        "bool",
        "index",
        "int",
        "float",
        "mod",
        "array",
        "getattr",
    ]
    return type("Bomb", (base,), {f"__{name}__": explode for name in names})(*arguments)


def misfits():
    loop = []
    loop.append(loop)
    deep = []
    for _ in range(2000):
        deep = [deep]
    plain = [None, "", {}, 10**400, -(10**5000), np.nan, 1j, b"", object(), type, np.ndarray]
    plain += [[[1], [1, 2]], loop, deep, range(10**12), fractions.Fraction(1, 3), np.ma.masked]
    plain += [np.array(0.5), np.array([None, 1]), np.zeros(2, "i4,i4"), np.datetime64("NaT", "s")]
    plain += [np.ones((99, 99), np.float16), np.array([1e308] * 4)]
    bombs = [exploding(object), exploding(list, [1]), exploding(dict), exploding(tuple, (1, 2))]
    bombs += [exploding(str, "a" * 99), exploding(int, 99), exploding(float, 0.5)]
    mocks = [mock.Mock(spec=kind) for kind in (str, int, float, dict, tuple, np.ndarray, Cell)]
    unhashable_class = type("Meta", (type,), {"__eq__": explode})("Odd", (), {})
    return [*plain, *bombs, *mocks, unhashable_class(), weakref.proxy(set())]


MISFITS = misfits()


@every_space
def test_any_object_gets_a_verdict_with_no_exception_or_warning(space):
    member = space.sample(rng=np.random.default_rng(0))
    for misfit in MISFITS:
        guises = [misfit, [misfit] * 2, (0, misfit), (misfit,) * 3]
        if type(member) is dict:
            guises.append(dict.fromkeys(member, misfit))
        for x in guises:
            is_member, with_cast = verdicts(space, x)
            assert with_cast or not is_member
        assert isinstance(space.unpack(misfit), fh.Err)
