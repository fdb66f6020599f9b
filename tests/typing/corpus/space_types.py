"""The element type of each kind of space, and how a Result narrows."""

import enum
from typing import Any, Literal, assert_never, assert_type

import numpy as np
from hypothesis.strategies import SearchStrategy
from numpy.typing import NDArray

import fehu_py as fh


class Move(enum.Enum):
    LEFT = 0
    RIGHT = 1


number, text = fh.Discrete(2), fh.Text()
frame = fh.Box(0, 255, (84, 84), np.uint8)
pair = fh.Tuple(number, text)


def samples() -> None:
    assert_type(number.sample(), int)
    assert_type(text.sample(), str)
    assert_type(frame.sample(), NDArray[np.uint8])
    assert_type(fh.Box(0, 1).sample(), NDArray[np.float32])
    assert_type(fh.Box(0, 1, dtype=np.float64).sample(), NDArray[np.float64])
    assert_type(fh.MultiBinary(3).sample(), NDArray[np.int8])
    assert_type(fh.MultiDiscrete([2, 3]).sample(), NDArray[np.int64])
    assert_type(fh.Tuple(fh.Discrete(2), fh.Text()).sample(), tuple[int, str])
    assert_type(fh.Tuple(pair, frame).sample(), tuple[tuple[int, str], NDArray[np.uint8]])
    assert_type(
        fh.Tuple(number, text, number, text, number, text, number, text).sample(),
        tuple[int, str, int, str, int, str, int, str],
    )
    assert_type(fh.Dict(a=number).sample(), dict[str, Any])
    assert_type(fh.Sequence(pair).sample(), tuple[tuple[int, str], ...])
    assert_type(fh.Graph(frame).sample(), fh.GraphInstance)
    assert_type(fh.Choice(Move).sample(), Move)
    assert_type(fh.Choice(["a", "b"]).sample(), str)
    assert_type(frame.shape, tuple[int, ...])


def a_branch_narrows_by_its_index() -> None:
    x = fh.OneOf(number, text).sample()
    assert_type(x, tuple[Literal[0], int] | tuple[Literal[1], str])
    if x[0] == 0:
        assert_type(x[1], int)
    else:
        assert_type(x[1], str)


def operations_keep_the_type(message: bytes) -> None:
    assert_type(pair.element_at(0), tuple[int, str])
    assert_type(frame.clip([]), NDArray[np.uint8])
    assert_type(fh.unpad(pair, fh.pad(pair, (0, "a"))), tuple[int, str])
    assert_type(fh.unflatten(pair, fh.flatten(pair, (0, "a"))), tuple[int, str])
    assert_type(next(fh.iterate(pair, fh.concatenate(pair, [(0, "a")]))), tuple[int, str])
    assert_type(fh.wire.Codec(pair).decode(message).unwrap(), tuple[int, str])
    assert_type(fh.testing.elements(pair), SearchStrategy[tuple[int, str]])
    assert_type(fh.testing.specs(), SearchStrategy[fh.Spec])


def unpack_narrows_by_match(v: fh.Value) -> None:
    match result := pair.unpack(v):
        case fh.Ok(x):
            assert_type(x, tuple[int, str])
        case fh.Err(path, reason):
            assert_type(path, tuple[str | int, ...])
            assert_type(reason, str)
        case _:
            assert_never(result)


def an_unchecked_result(v: fh.Value) -> int:
    print(number.unpack(v).value)  # error: union-attr
    print(number.check(1) + 1)  # error: operator
    return number.unpack(v)  # error: return-value


def a_match_that_forgets_the_error(v: fh.Value) -> None:
    match number.unpack(v):  # error: exhaustive-match
        case fh.Ok(x):
            print(x)


def a_tuple_of_the_wrong_arity_or_order() -> None:
    pair.pack((0, "a", 1))  # error: arg-type
    pair.pack((0,))  # error: arg-type
    pair.pack(("a", 0))  # error: arg-type
    _, _, _ = pair.sample()  # error: misc
    print(pair.sample()[2])  # error: misc


def an_element_of_another_space() -> None:
    number.pack("1")  # error: arg-type
    fh.Choice(Move).index_of(0)  # error: arg-type
    fh.flatten(number, "1")  # error: misc
    fh.pad(number, "1")  # error: misc
    fh.wire.Codec(text).encode(1)  # error: arg-type
    fh.OneOf(number, text).pack((0, "a"))  # error: arg-type


def a_space_of_the_wrong_type() -> None:
    fh.Tuple(number, 3)  # error: call-overload
    words: fh.Space[str] = number  # error: assignment
    floats: fh.Space[NDArray[np.float32]] = frame  # error: assignment
    print(words, floats)


class Switch(fh.Derived[str, int]):
    def _to_base(self, x: str) -> str:  # error: override
        return x

    def _from_base(self, b: int) -> str:
        return str(b)
