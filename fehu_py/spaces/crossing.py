"""`Crossing`: the one way between a space's own elements and those of `from_spec(spec)`."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar, assert_never

import attrs

from fehu_py._core.errors import FehuError, located
from fehu_py._core.numbers import FIT, PASS
from fehu_py.spaces.base import Space
from fehu_py.spaces.view import Characters, Network, Numbers, Product, Repeat, Sum, View

T = TypeVar("T")

Convert: TypeAlias = Callable[[Any], Any]


@attrs.frozen(eq=False)
class Crossing(Generic[T]):
    """Lowers a typed element to the built-in one, and lifts it back.

    Both check all that a spec cannot say: the class, the option, a user's own conversion, and
    that the element would come back the same. What the spec does say (dtype, shape and bounds) is
    left to `builtin`: check the result of `lower` against it, and give `lift` only what it
    admitted. Both raise `ElementError`.

    `is_identity` says that the elements are the built-in ones already. `is_partial` says that
    some built-in element may stand for no member.
    """

    builtin: Space[Any]
    is_identity: bool
    is_partial: bool
    lower: Callable[[T], Any]
    lift: Callable[[Any], T]


def crossing_of(space: Space[T]) -> Crossing[T]:
    """Return the space's crossing, which is made once."""
    crossing: Crossing[T] | None = space._plans.get(Crossing)
    if crossing is None:
        crossing = space._plans[Crossing] = _make_crossing(space)
    return crossing


def unchanged(x: T) -> T:
    """Return `x`."""
    return x


def _make_crossing(space: Space[T]) -> Crossing[T]:
    if space._is_builtin:
        return Crossing(space, True, False, unchanged, unchanged)
    view = space._view
    if view.conversion is None:
        builtin = space._over([crossing_of(child).builtin for child in space._subspaces])
        return Crossing(builtin, False, space._is_partial, *_conversions(view, builtin))
    inner, (down, up) = crossing_of(view.space), view.conversion
    if inner.is_identity:
        return Crossing(inner.builtin, False, space._is_partial, down, up)
    lower, lift = inner.lower, inner.lift
    return Crossing(
        inner.builtin, False, space._is_partial, lambda x: lower(down(x)), lambda b: up(lift(b))
    )


def _conversions(view: View, builtin: Space[Any]) -> tuple[Convert, Convert]:
    """Return `lower` and `lift`. They are the same walk, from one view to the other."""
    plain: Any = builtin._view  # It has the shape of `view`.
    match view:
        case Numbers() | Characters():
            return unchanged, unchanged
        case Product():
            lowers, lifts = _of_children(view.parts)
            return by_part(view, plain, lowers), by_part(plain, view, lifts)
        case Sum():
            lowers, lifts = _of_children(view.branches)
            return by_branch(view, plain, lowers), by_branch(plain, view, lifts)
        case Repeat() if not view.is_stacked:
            item = crossing_of(view.item)
            return _by_item(view, plain, item.lower), _by_item(plain, view, item.lift)
        case Repeat() | Network():
            # Their batches hold built-in elements already, but a row may stand for no member.
            space = view.space
            check = (lambda x: space._admit(x, PASS)) if space._is_partial else unchanged
            return check, check
        case _:
            assert_never(view)


def _of_children(children: Sequence[Space[Any]]) -> tuple[list[Convert], list[Convert]]:
    crossings = [crossing_of(child) for child in children]
    return [each.lower for each in crossings], [each.lift for each in crossings]


def by_part(source: Product, target: Product, converts: Sequence[Convert]) -> Convert:
    """Return the conversion of a product that puts each part through its own."""
    split, join = source.split, target.join
    typed = [pair for pair in enumerate(converts) if pair[1] is not unchanged]
    if not typed:
        return unchanged if source is target else lambda x: join(split(x))

    def convert(x: Any) -> Any:
        parts = list(split(x))
        try:
            for position, convert_part in typed:
                parts[position] = convert_part(parts[position])
        except FehuError as error:
            error.under(source.steps[position])
            raise
        return join(parts)

    return convert


def by_branch(source: Sum, target: Sum, converts: Sequence[Convert]) -> Convert:
    """Return the conversion of a sum that puts the item through its branch's own."""
    if source is target and all(convert is unchanged for convert in converts):
        return unchanged
    choose, wrap = source.choose, target.wrap

    def convert(x: Any) -> Any:
        index, item = choose(x, FIT)
        try:
            return wrap(index, converts[index](item))
        except FehuError as error:
            error.under(*source.paths[index])
            raise

    return convert


def _by_item(source: Repeat, target: Repeat, convert: Convert) -> Convert:
    length_of, element = source.length_of, target.element
    return lambda x: element(located(range(length_of(x)), map(convert, x)))
