"""Each fast path gives the answer of the plain definition."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py._core.arguments import DTYPES
from fehu_py._core.errors import located
from fehu_py._core.numbers import CAST, FIT, INT_RANGES, MEMBER, to_array
from fehu_py.spaces import numbering
from fehu_py.spaces.base import (
    validate,
)
from fehu_py.spaces.numeric.bounds import choose_bounds_test, inside
from fehu_py.spaces.numeric.sampling import read_weights
from fehu_py.testing.strategies import elements, specs
from tests.effort import examples
from tests.sample_spaces import TYPED_SPACES, same_element

ANY_DTYPE = st.sampled_from(list(DTYPES.values()))
EDGES = [0, 1, 2, -1, 127, 128, 255, 256, 65504, 65520, 2**24 + 1, 2**53 + 1, 2**63, 2**64, 10**400]
NUMBERS = st.sampled_from(EDGES) | st.booleans() | st.floats() | st.floats(-3, 3) | st.integers()
# On both sides of each size at which the bounds test changes its method.
SHAPES = [(), (1,), (20,), (4, 5), (21,), (1024,), (5, 205), (32_768,), (3, 10_923), (2, 2**17 + 1)]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except fh.ElementError:
        return "refused"


def items_of(dtype):
    if dtype.kind == "f":
        return st.floats(width=8 * dtype.itemsize)
    return st.integers(*INT_RANGES[dtype]) | st.sampled_from(INT_RANGES[dtype])


@st.composite
def boxes(draw):
    dtype, shape = draw(ANY_DTYPE), draw(st.sampled_from(SHAPES))
    finite = items_of(dtype).filter(np.isfinite)
    ends = np.sort(np.array(draw(st.lists(finite, min_size=4, max_size=4)), dtype))
    lows, highs = (
        np.resize(draw(st.sampled_from([pair[:1], pair, np.array([limit])])), shape[-1:])
        for pair, limit in zip(
            (ends[:2], ends[2:]), INT_RANGES.get(dtype, (-np.inf, np.inf)), strict=True
        )
    )
    return fh.Box(np.broadcast_to(lows, shape), np.broadcast_to(highs, shape), shape, dtype)


@examples(200)
@given(boxes(), st.data())
def test_bounds_tests_and_samplers(box, data):
    test = choose_bounds_test(box.low, box.high)
    x = box.sample(rng=np.random.default_rng(0))
    assert (x.dtype, x.shape) == (box.dtype, box.shape)
    assert inside(x, box.low, box.high).all()
    place = data.draw(st.integers(0, x.size - 1))
    low, high = box.low.item(place), box.high.item(place)
    if box.dtype.kind == "f":
        with np.errstate(all="ignore"):
            past = np.nextafter(*np.array([[low, high], [-np.inf, np.inf]], box.dtype))
        numbers = [*past, np.nan]
    else:
        numbers = [max(low - 1, INT_RANGES[box.dtype][0]), min(high + 1, INT_RANGES[box.dtype][1])]
    for number in (low, high, *numbers, data.draw(items_of(box.dtype))):
        x.flat[place] = number
        expected = bool(inside(x, box.low, box.high).all())
        assert test(x) is test(x.T.copy().T) is box.contains(x) is expected


@given(st.sampled_from(["float16", "float32", "float64"]).map(np.dtype), st.data())
def test_an_image_from_zero_is_judged_by_its_bits(dtype, data):
    high = data.draw(items_of(dtype).filter(np.isfinite).map(abs))
    box = fh.Box(0, high, (3, 80, 80), dtype)
    x = np.zeros(box.shape, dtype)
    numbers = items_of(dtype) | st.sampled_from([-0.0, high, np.nan, -np.nan])
    x[1, 2, :2] = data.draw(numbers), data.draw(numbers)
    assert box.contains(x) is box.contains(x.T.copy().T) is bool(inside(x, box.low, box.high).all())


@examples(300)
@given(ANY_DTYPE, st.data())
def test_a_list_is_judged_as_its_array_is(dtype, data):
    ends = sorted(data.draw(st.lists(items_of(dtype).filter(np.isfinite), min_size=2, max_size=2)))
    box = fh.Box([ends[0], -np.inf], [ends[1], np.inf], dtype=dtype)
    x = data.draw(st.lists(st.sampled_from(ends) | NUMBERS, min_size=1, max_size=3))
    assert box.contains(x) is fh.Space.contains(box, x)


def spoiled(draw, x):
    """Change one part of an element, at any depth."""
    if isinstance(x, dict) and x and draw(st.integers(0, 5)):
        key = draw(st.sampled_from(list(x)))
        return x | {key: spoiled(draw, x[key])}
    if isinstance(x, tuple) and x and draw(st.integers(0, 5)):
        i = draw(st.integers(0, len(x) - 1))
        return (*x[:i], spoiled(draw, x[i]), *x[i + 1 :])
    if isinstance(x, np.ndarray):
        others = [x.tolist(), x[None], x.ravel()[1:], x == 0, np.ones_like(x), np.ones(x.shape)]
        return draw(st.sampled_from(others))
    if isinstance(x, dict):
        rest = dict(list(x.items())[1:])
        return draw(st.sampled_from([rest, rest | {"other": 0}, x | {"other": 0}]))
    if isinstance(x, str):
        return draw(st.sampled_from([x[1:], x + "a", x * 2, x[1:] + "é", x[1:] + "\0"]))
    if isinstance(x, tuple):
        return draw(st.sampled_from([x[1:], x + x[:1], list(x)]))
    if type(x) is int:
        return draw(st.sampled_from([x - 1, x + 1, float(x), np.int8(x % 5), x == 1]))
    return draw(NUMBERS)


@examples(300)
@given(specs().map(fh.from_spec) | st.sampled_from(list(TYPED_SPACES.values())), st.data())
def test_every_contains_agrees_with_the_definition(space, data):
    x = spoiled(data.draw, data.draw(elements(space)))
    assert space.contains(x) is fh.Space.contains(space, x)


@examples(500)
@given(st.lists(NUMBERS, max_size=3), ANY_DTYPE, st.sampled_from([MEMBER, CAST, FIT]))
def test_a_list_converts_as_its_items_do(numbers, dtype, rule):
    def one_by_one():
        return np.array([to_array(x, dtype, (), rule) for x in numbers], dtype)

    at_once = outcome(to_array, numbers, dtype, (len(numbers),), rule)
    assert same_element(at_once, outcome(one_by_one))


@examples(300)
@given(
    st.lists(st.lists(st.sampled_from([0, 1]) | NUMBERS, min_size=1, max_size=3), max_size=3),
    ANY_DTYPE,
    st.sampled_from([MEMBER, CAST, FIT]),
)
def test_nested_lists_convert_as_their_rows_do(rows, dtype, rule):
    def one_by_one():
        return np.array([to_array(row, dtype, (2,), rule) for row in rows], dtype).reshape(-1, 2)

    assert same_element(outcome(to_array, rows, dtype, (len(rows), 2), rule), outcome(one_by_one))


@st.composite
def rows_of(draw, dtype, shape):
    source = draw(st.just(dtype) | ANY_DTYPE)
    row = np.full(shape, draw(items_of(source) | st.sampled_from([0, 1])), source)
    odd = [row.tolist(), row[()], row[None], range(2), np.ma.array(row, mask=True)]
    return draw(st.just(row) | st.sampled_from(odd) | NUMBERS)


@examples(250)
@given(ANY_DTYPE, st.sampled_from([(), (2,), (), (2,), (2100,)]), st.booleans(), st.data())
def test_rows_stack_as_they_convert(dtype, shape, into_out, data):
    rows = data.draw(st.lists(rows_of(dtype, shape), max_size=3))
    full = (len(rows), *shape)

    def stack():
        out = np.zeros(full, dtype) if into_out else None
        return fh.concatenate(fh.Box(0, 1, shape, dtype), rows, out)

    fast, plain = outcome(stack), outcome(to_array, rows, dtype, full, FIT)
    np.testing.assert_array_equal(fast, plain, strict=True)


@given(
    st.lists(st.integers(1, 2**70), min_size=1, max_size=4),
    st.integers(0, 200),
    st.randoms(use_true_random=True),
)
def test_long_numbers_split_into_the_digits_of_the_schoolbook(pattern, length, random):
    radices = (pattern * length)[:length]
    digits = [random.randrange(radix) for radix in radices]
    number = 0
    for digit, radix in zip(digits, radices, strict=True):
        number = number * radix + digit
    assert numbering.from_digits(digits, radices) == number
    assert numbering.to_digits(number, radices) == digits


@given(st.lists(st.integers(-1, 2), min_size=2, max_size=4))
def test_an_int8_mask_reads_as_its_list_does(numbers):
    def read(mask):
        try:
            return read_weights(mask, (3,), False).nonzero()[0].tolist()
        except fh.ArgumentError:
            return "refused"

    assert read(np.int8(numbers)) == read(numbers)


@given(st.lists(st.text(max_size=2) | st.sampled_from([np.str_("a"), b"a", None]), max_size=3))
def test_strings_stack_as_they_are_validated(rows):
    text = fh.Text(1)
    plain = outcome(lambda: tuple(located(range(3), (validate(text, row, FIT) for row in rows))))
    assert same_element(outcome(fh.concatenate, text, rows), plain)
