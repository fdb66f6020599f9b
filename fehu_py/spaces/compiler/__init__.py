"""Writes one flat Python function for a space and a job, such as `contains` or a guard.

`walk` holds the one walk over an element. This file has the jobs that stay among Python objects,
and `wire` adds those that read and write bytes and plain data. To read a function that was
written, pass it to `inspect.getsource`.

A *built-in* element is one of `from_spec(space.spec)`. The *leaves* of an element are what is left
of the built-in one when every Tuple and Dict in it has been opened, in order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from fehu_py._core.errors import Path
from fehu_py._core.numbers import MEMBER, Policy
from fehu_py.spaces.base import Space, planned
from fehu_py.spaces.compiler.code import listed
from fehu_py.spaces.compiler.walk import Compiler, Output, UntestedArray
from fehu_py.spaces.numeric.numbers import ArraySpace
from fehu_py.spaces.product import Product
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spaces.typed.formatted import Formatted
from fehu_py.spec.composites import leaf_specs

T = TypeVar("T")

Convert: TypeAlias = Callable[[Any], Any]

# Compiling takes about as long as so many calls of the plain definition.
_CALLS_BEFORE_COMPILING = 100


def unchanged(x: T) -> T:
    """Return `x`."""
    return x


def compiled_contains(self: Space[Any], x: object) -> bool:
    """Say whether `x` is a member. Any object may be asked about: this never raises."""
    if (contains := self._compiled_contains) is not None:
        return contains(x)
    self._contains_calls += 1
    if self._contains_calls >= _CALLS_BEFORE_COMPILING:
        self._compiled_contains = membership_test(self)
    return Space.contains(self, x)


@planned
def membership_test(space: Space[Any]) -> Callable[[object], bool]:
    """Return the compiled `contains`."""
    return _Contains(MEMBER).compile(space)


@planned
def validator(space: Space[T], policy: Policy, /) -> Callable[[Any], T]:
    """Return what checks an element and gives it in its declared type, or raises `ElementError`."""
    return _Validator(policy).compile(space)


@planned
def to_builtin(space: Space[T], policy: Policy | None = None, /) -> Callable[[T], Any]:
    """Return what converts an element to the built-in one.

    It checks all that a spec cannot say: the class, the option, a user's own conversion, and that
    the element would come back the same. Dtypes, shapes and bounds are checked only by a policy.
    """
    return _ToBuiltin(policy).compile(space)


@planned
def from_builtin(space: Space[T], policy: Policy | None = None, /) -> Callable[[Any], T]:
    """Invert `to_builtin`. With no policy, give it only elements in their declared type."""
    return _FromBuiltin(policy).compile(space)


@planned
def restorer(space: Space[T]) -> Callable[[Any], T]:
    """Return `from_builtin` for what was stored: it refuses what a class would change."""
    return _Restorer(None).compile(space)


@planned
def splitter(space: Space[T]) -> Callable[[T], Sequence[Any]]:
    """Return what gives an element's leaves. It checks as `to_builtin` does with no policy."""
    return _Splitter(None).compile(space)


@planned
def joiner(space: Space[T]) -> Callable[[Sequence[Any]], T]:
    """Invert `splitter`."""
    return _Joiner(None).compile(space)


@planned
def row_maker(
    space: Space[T], policy: Policy, tests_arrays: bool = True, /
) -> Callable[[T], Sequence[Any]]:
    """Return what checks an element and gives its leaves, where an array is its bytes.

    Without `tests_arrays`, the caller must test the bounds of the leaves that are arrays.
    """
    return _RowMaker(policy, tests_arrays).compile(space)


class _Contains(Compiler):
    """Builds nothing, and words no error for a leaf."""

    name = "contains"

    def write_body(self, space: Space[Any]) -> None:
        with self.block("try:"):
            self.convert(space, "x", ())
        with self.block("except Exception:"):
            self.code.add("return False")
        self.code.add("return True")

    def convert(self, space: Space[Any], x: str, path: Path) -> Output:
        if isinstance(space, Derived) and not isinstance(space, Choice | Formatted):
            # Its `_from_base` has a say too, and needs the base's element.
            self.code.add(self.call((), validator(space, MEMBER), x))
        else:
            super().convert(space, x, ())
        return ""

    def read_parts(self, space: Product, x: str, path: Path) -> Iterable[str]:
        if space.is_keyed and space.record_class is None and not space.absent_markers:
            self.code.when(f"type({x}) is dict and len({x}) != {len(space.parts)}", "return False")
        return super().read_parts(space, x, path)

    def recheck(self, space: Space[Any], x: str, rule: str) -> list[str]:
        # The own `contains` of a stacked Sequence would lead back here.
        contains = partial(Space.contains, space) if space._subspaces else space.contains
        lines = [f"if not {self.code.constant(contains, 'contains')}({x}): return False"]
        if isinstance(
            space, ArraySpace
        ):  # It may be a list, so later tests get an array that passes.
            lines.append(f"{x} = {self.code.constant(space.lows, 'member')}")
        return lines

    def past_bounds(self, arrays: list[UntestedArray]) -> list[str]:
        return ["return False"]

    def write_product(self, space: Product, outputs: list[Output], path: Path) -> Output:
        return ""

    def spell(self, output: Output) -> str:
        return ""


class _Validator(Compiler):
    """Keeps all else that a record's instance holds, so it never calls the constructor."""

    name = "validate"

    def convert_product(self, space: Product, x: str, path: Path) -> Output:
        if (record := space.record_class) is None:
            return super().convert_product(space, x, path)
        code, given = self.code, list(self.read_parts(space, x, path))
        outputs = self.convert_parts(space, list(map(code.let, given)), path)
        parts, result = [code.let(self.evaluate(each)) for each in outputs], code.variable("record")
        may_be_kept = record.is_frozen or not (self.policy and self.policy.copy)
        is_kept = " and ".join(map("{} is {}".format, parts, given)) or "True"
        code.when(is_kept if may_be_kept else "False", f"{result} = {x}")
        if record.is_only_a_dict:
            cls = code.constant(space._type_marker(), "Class")
            with code.block(f"elif type({x}) is {cls}:"):
                code.add(f"{result} = {self.instance_of(cls, x, space, parts)}")
        with code.block("else:"):
            code.add(f"{result} = {self.call(path, space._with_parts, x, listed(parts))}")
        return result


class _ToBuiltin(Compiler):
    name = "to_builtin"
    writes_typed = False


class _FromBuiltin(Compiler):
    name = "from_builtin"
    reads_typed = False


class _Restorer(_FromBuiltin):
    restores = True


class _Splitter(_ToBuiltin):
    name = "split"

    def write_body(self, space: Space[Any]) -> None:
        self.code.add(f"return {self.evaluate(listed(self._leaves(space, 'x', ())))}")

    def _leaves(self, space: Space[Any], x: str, path: Path) -> Iterator[str]:
        if not isinstance(space._underlying, Product):
            yield self._leaf(space, x, path)
        elif isinstance(space, Derived):
            yield from self._leaves(space.base, self.read_base(space, x, path), path)
        elif isinstance(space, Product):
            items = self.read_parts(space, x, path)
            for key, part, item in zip(space.part_keys, space.parts, items, strict=True):
                yield from self._leaves(part, item, (*path, key))

    def _leaf(self, space: Space[Any], x: str, path: Path) -> Output:
        return self.convert(space, x, path)


class _RowMaker(_Splitter):
    name = "make_row"

    def __init__(self, policy: Policy, tests_arrays: bool) -> None:
        super().__init__(policy)
        self._tests_arrays = tests_arrays

    def _leaf(self, space: Space[Any], x: str, path: Path) -> Output:
        output = self.convert(space, x, path)
        if not self._tests_arrays:
            self._untested.clear()
        is_array = isinstance(space._underlying, ArraySpace)
        return f"{output.removesuffix('.copy()')}.tobytes()" if is_array else output


class _Joiner(_FromBuiltin):
    name = "join"

    def write_body(self, space: Space[Any]) -> None:
        leaves = [self.code.variable() for _ in leaf_specs(space.spec)]
        self.code.add(f"{listed(leaves)} = x")
        self.code.add(f"return {self.evaluate(self._joined(space, iter(leaves), ()))}")

    def _joined(self, space: Space[Any], leaves: Iterator[str], path: Path) -> Output:
        if isinstance(space, Product):
            parts = zip(space.part_keys, space.parts, strict=True)
            outputs = [self._joined(part, leaves, (*path, key)) for key, part in parts]
            return self.write_product(space, outputs, path)
        if isinstance(space, Derived) and isinstance(space._underlying, Product):
            return self.write_derived(space, self._joined(space.base, leaves, path), path)
        return self.convert(space, next(leaves), path)
