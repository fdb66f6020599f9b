"""`migration`: carry the elements of an old spec over to a new space, by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, assert_never

import numpy as np

from fehu_py._core.arguments import text_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    Err,
    Ok,
    Path,
    Result,
    UnsupportedSpaceError,
    call_at,
    describe,
    each_item,
    format_problem,
    under,
    unreadable,
)
from fehu_py._core.numbers import COPY, FIT, PASS, Policy, to_array
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    is_partial,
    space_argument,
)
from fehu_py.spaces.compiler import Convert, from_builtin, to_builtin, unchanged, validator
from fehu_py.spaces.graph import Graph, GraphInstance
from fehu_py.spaces.json import Json
from fehu_py.spaces.kinds import Structure, from_spec, underlying
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.optional import ABSENT, Omittable, Optional
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument
from fehu_py.spaces.product import Product
from fehu_py.spaces.sequence import Sequence as SequenceSpace
from fehu_py.spaces.stacking import stack, unstack
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spec import Spec
from fehu_py.spec.composites import spec_argument
from fehu_py.spec.spelling import spell_items
from fehu_py.transforms.comparison import first_mismatch

T = TypeVar("T")

_Name: TypeAlias = str | int


def migration(
    old: Spec,
    new: Space[T],
    *,
    renames: Mapping[Any, str] | None = None,
    drop: Iterable[Path | _Name] = (),
    out_of_bounds: OutOfBounds = "raise",
) -> Callable[[Any], Result[T]]:
    """Return the function that turns an element of `from_spec(old)` into one of `new`.

    Fields, options and branches are matched by name, and a record's new fields take their
    defaults, or are absent. An element that no longer fits, or one of whose numbers would change,
    gives an `Err`. What can never be matched raises `UnsupportedSpaceError` at once, listing each
    place. If `is_subspec(old, new.spec)` holds, every element is kept, unless a class of yours
    refuses or alters it.

    Args:
        old: The spec that the elements were stored with.
        new: Today's space.
        renames: The new name of each renamed field, option or branch, by its path. A path is a
            tuple of old names, or one name: `("item", "crate")` is the option `crate` of the field
            `item`. What had no names goes by its number. Sequences and Optionals add no step. A
            Graph adds "nodes" or "edges", and a Map "key" or "value".
        drop: The paths of the fields that were removed on purpose. Where a Union has become one of
            its branches, also those of the others.
        out_of_bounds: "warn" lets a number past a Box's or a scalar's bound pass. The other
            settings refuse it, since a migration changes no number.

    >>> from fehu_py import Choice, Dict, Discrete, Int
    >>> old = Dict(item=Choice(["box", "pallet"]), count=Discrete(5)).spec
    >>> new = Dict(load=Choice(["bag", "box", "pallet"]), count=Int(0, 3))
    >>> migrate = migration(old, new, renames={"item": "load"})
    >>> migrate({"item": 1, "count": 2})
    Ok(value={'load': 'pallet', 'count': 2})
    >>> print(migrate({"item": 1, "count": 4}))
    count: 4 is above the upper bound 3
    """
    return migration_at((), old, new, renames, drop, out_of_bounds)


def migration_at(
    root: Path,
    old: Spec,
    new: Space[T],
    renames: Mapping[Any, str] | None,
    drop: Iterable[Path | _Name],
    out_of_bounds: OutOfBounds,
) -> Callable[[Any], Result[T]]:
    """Do as `migration` does, where the paths that it takes and advises start with `root`."""
    source, builtin = from_spec(spec_argument("old", old)), builtin_of(space_argument("new", new))
    matcher = _Matcher(_renames_argument(renames), _drop_argument(drop))
    convert = matcher.match(source, new, root)
    matcher.require_all_matched()
    policy = PASS if out_of_bounds_argument(out_of_bounds) == "warn" else COPY
    check_old, check_new = (
        validator(source, Policy(bounds=policy.bounds)),
        validator(builtin, policy),
    )

    def migrate(x: Any) -> Result[T]:
        try:
            converted = check_new(convert(check_old(x)))
            element = from_builtin(new)(converted)
            if is_partial(new):  # A class may clamp or normalise what it is given.
                _require_unchanged(new, converted, to_builtin(new)(element))
        except Exception as error:
            return Err.of(unreadable(x, error))
        return Ok(element)

    return migrate


def _require_unchanged(space: Space[Any], before: Any, after: Any) -> None:
    if (found := first_mismatch(space, before, after)) is not None:
        path, given, kept = found
        raise ElementError(f"the new space would turn {given} into {kept}", path)


class _Matcher:
    """Pairs each part of the old spec with one of the new space, and collects what has no pair.

    Its conversions give elements of `builtin_of(new)`. Bounds are checked afterwards.
    """

    def __init__(self, renames: dict[Path, str], drop: set[Path]) -> None:
        self._renames, self._drop = renames, drop
        self._problems: list[tuple[Path, str]] = []
        # The paths that `renames` and `drop` could have named, in the order that they were met.
        self._named: dict[Path, None] = {}
        self._fields: dict[Path, None] = {}

    def require_all_matched(self) -> None:
        """Raise if a part has no pair, or if an argument names no part."""
        problems = [format_problem(path, reason) for path, reason in self._problems]
        arguments = ("renames", self._renames, self._named), ("drop", self._drop, self._fields)
        strays = [
            f"{name} has the path {path!r}, which is none of {spell_items(map(repr, known))}"
            for name, given, known in arguments
            for path in given
            if path not in known
        ]
        if problems or strays:
            error = UnsupportedSpaceError if problems else ArgumentError
            raise error("\n  ".join(["the old spec cannot be migrated:", *problems, *strays]))

    def match(self, old_space: Space[Any], new_space: Space[Any], path: Path) -> Convert:
        """Return the conversion of the part at `path`."""
        old, new = underlying(old_space), underlying(new_space)
        if isinstance(old, Omittable):
            # Where the new part is an Omittable too, the next lines open it.
            return _unless(
                ABSENT, isinstance(new, Omittable), self.match(old.base, new_space, path)
            )
        if isinstance(new, Sum) and new.is_optional:
            if not (isinstance(old, Optional) and isinstance(new, Optional)):
                return self.match(old_space, new.branches[1], path)
            return _unless(None, True, self.match(old.base, new.base, path))
        match old:
            case Numbers() if isinstance(new, Numbers) and old.array_shape == new.array_shape:
                return self._numbers(old, new, path)
            case Text() | Json() if isinstance(new, Text | Json):
                return unchanged
            case Product() if isinstance(new, Product):
                return self._product(old, new, path)
            case Sum() if old.is_optional:
                return _unless(
                    None, isinstance(new, Json), self.match(old.branches[1], new_space, path)
                )
            case Sum() if isinstance(new, Sum):
                return self._sum(old, new, path)
            case Sum() if len(old.branches) > 1:
                return self._out_of_sum(old, new_space, path)
            case _ if isinstance(new, Sum) and new.labels:
                return self._into_sum(old_space, new, path)
            case SequenceSpace() if isinstance(new, SequenceSpace):
                return self._sequence(old, new, path)
            case Map() if isinstance(new, Map):
                return self._map(old, new, path)
            case Graph() if isinstance(new, Graph):
                return self._graph(old, new, path)
            case (
                Numbers() | Text() | Json() | Product() | Sum() | SequenceSpace() | Map() | Graph()
            ):
                return self._problem(path, f"{_kind(old)} cannot become {_kind(new)}")
            case _:
                assert_never(old)

    def _problem(self, path: Path, reason: str) -> Convert:
        """Note what can never be matched. The result is never called, as `migration` raises."""
        self._problems.append((path, reason))
        return unchanged

    def _gained_labels(self, path: Path, noun: str, number: _Name, label: _Name) -> None:
        advice = f"give each number its own, as in renames={ {(*path, number): label} }"
        self._problem(path, f"its {noun} have gained labels: {advice}")

    def _new_name(self, path: Path, name: _Name) -> _Name:
        self._named[*path, name] = None
        return self._renames.get((*path, name), name)

    def _is_dropped(self, path: Path) -> bool:
        self._fields[path] = None
        return path in self._drop

    def _pair_alternatives(
        self, old: Sequence[_Name], new: Sequence[_Name], path: Path, noun: str
    ) -> list[int | None]:
        """Give the new position of each option or branch, or None if it was removed."""
        had_labels, has_labels = isinstance(old[0], str), isinstance(new[0], str)
        positions = {name: position for position, name in enumerate(new)}
        if had_labels and not has_labels:
            kinds = "a Choice or a Discrete" if noun == "options" else "a Union or a OneOf"
            advice = f"make it {kinds} with labels="
            self._problem(path, f"its {noun} had labels, and have none now: {advice}")
            return [None] * len(old)
        # This stops at the first number with no name, since a range may be too long to list.
        if has_labels and not had_labels and any((*path, n) not in self._renames for n in old):
            self._named |= {own: None for own in self._renames if own[:-1] == path}
            self._gained_labels(path, noun, old[0], new[0])
            return []
        names = [self._new_name(path, name) for name in old]
        for before, name in zip(old, names, strict=True):
            if name != before and name not in positions:
                self._problem((*path, before), _no_such_name(name, new))
        if not positions.keys() & names:
            self._problem(path, f"none of its {noun} is left: say what they became in renames")
        return [positions.get(name) for name in names]

    def _numbers(self, old: Numbers, new: Numbers, path: Path) -> Convert:
        if old.labels is None and new.labels is None:
            return _by_value(old, new)
        if old.dtype.kind == "f" or old.array_shape:
            return self._problem(path, f"{_kind(old)} cannot become an option")
        first, new_first = int(old.lows), int(new.lows) if new.labels else 0
        names = old.labels or range(first, int(old.highs) + 1)
        positions = self._pair_alternatives(names, new.labels or [0], path, "options")

        def convert(x: Any) -> int:
            if (position := positions[int(x) - first]) is None:
                raise ElementError(f"the option {describe(names[int(x) - first])} was removed")
            return new_first + position

        return convert

    def _sum(self, old: Sum, new: Sum, path: Path) -> Convert:
        names = old.branch_keys
        positions = self._pair_alternatives(names, new.branch_keys, path, "branches")
        converts = {
            index: _as_branch(
                position,
                self.match(old.branches[index], new.branches[position], (*path, names[index])),
            )
            for index, position in enumerate(positions)
            if position is not None
        }
        return _by_branch(old, converts)

    def _into_sum(self, old: Space[Any], new: Sum, path: Path) -> Convert:
        """Take the old part as branch 0. A spec names no class, so only `renames` can label it."""
        name, names = self._new_name(path, 0), new.branch_keys
        if name not in names:
            advice = f"as in renames={ {(*path, 0): names[0]} }"
            listed = spell_items(map(describe, names))
            return self._problem(path, f"it has become one of {listed}: say which, {advice}")
        position = names.index(name)
        return _as_branch(position, self.match(old, new.branches[position], (*path, 0)))

    def _out_of_sum(self, old: Sum, new: Space[Any], path: Path) -> Convert:
        """Keep the one branch that `drop` leaves."""
        names = old.branch_keys
        kept = [i for i, name in enumerate(names) if not self._is_dropped((*path, name))]
        if len(kept) != 1:
            advice = f"name all the others in drop, as in drop={[(*path, n) for n in names[1:]]}"
            return self._problem(path, f"only one of its branches is left: {advice}")
        convert = self.match(old.branches[kept[0]], new, (*path, names[kept[0]]))
        return _by_branch(old, {kept[0]: convert})

    def _product(self, old: Product, new: Product, path: Path) -> Convert:
        kept = [i for i, step in enumerate(old.part_keys) if not self._is_dropped((*path, step))]
        if old.is_keyed and not new.is_keyed:
            return self._problem(path, "its fields had names, and have none now: use a Dict")
        sources: dict[_Name, int] = {}
        for position, index in enumerate(kept):
            step = old.part_keys[index]
            name = self._new_name(path, step) if new.is_keyed else position
            if name in sources:
                self._problem((*path, step), f"another field also becomes {describe(name)}")
            elif name in new.part_keys:
                sources[name] = index
            elif name != step and new.is_keyed:
                self._problem((*path, step), _no_such_name(name, new.part_keys))
            elif new.is_keyed and new.part_keys and not old.is_keyed:
                self._gained_labels(path, "parts", step, new.part_keys[0])
            else:
                own = (*path, step)
                advice = f"say so with drop=[{own!r}], or give its new name in renames"
                self._problem(own, f"this field was removed: {advice}")
        makers = [
            self._field(old, sources[step], part, path)
            if step in sources
            else self._default(new, step, part, path)
            for step, part in zip(new.part_keys, new.parts, strict=True)
        ]
        builtin: Any = builtin_of(new)
        return lambda x: builtin.join([make(x) for make in makers])

    def _field(self, old: Product, index: int, part: Space[Any], path: Path) -> Convert:
        """Return what makes a field from the whole old product."""
        step = old.part_keys[index]
        convert = self.match(old.parts[index], part, (*path, step))
        if step in old.absent_markers:
            return lambda x: call_at((step,), convert, x.get(step, ABSENT))
        return lambda x: call_at((step,), convert, x[step])

    def _default(self, new: Product, step: _Name, part: Space[Any], path: Path) -> Convert:
        default = new.notes.defaults.get(str(step)) if new.notes else None
        if default is None and isinstance(underlying(part), Omittable):
            return lambda x: ABSENT
        if default is None:
            advice = "give it one in a record's class, or its old name in renames"
            return self._problem((*path, step), f"this field is new, and has no default: {advice}")
        if isinstance(verdict := part.check(default()), Err):
            return self._problem((*path, step), f"its default is no member: {verdict}")
        convert = to_builtin(part)
        return lambda x: convert(default())

    def _sequence(self, old: SequenceSpace, new: SequenceSpace, path: Path) -> Convert:
        # With no items, it does not matter whether they could be matched.
        convert = unchanged if old.max_length == 0 else self.match(old.base, new.base, path)
        builtin: Any = builtin_of(new)
        return lambda x: builtin.element_of(each_item(convert, old.items_of(x)))

    def _map(self, old: Map, new: Map, path: Path) -> Convert:
        convert_key = self.match(old.key, new.key, (*path, "key"))
        convert_value = self.match(old.value, new.value, (*path, "value"))
        return lambda x: new.element_of(
            (call_at((key,), convert_key, key), call_at((key,), convert_value, item))
            for key, item in x.items()
        )

    def _graph(self, old: Graph, new: Graph, path: Path) -> Convert:
        nodes, edges = self._batch(old.node_space, new.node_space, (*path, "nodes")), None
        if old.edge_space is not None and not self._is_dropped(own := (*path, "edges")):
            if new.edge_space is None:
                return self._problem(own, f"the edges were removed: say so with drop=[{own!r}]")
            edges = self._batch(old.edge_space, new.edge_space, own)

        def convert(x: GraphInstance) -> GraphInstance:
            if edges is None or x.edges is None:
                return GraphInstance(nodes(x.nodes))
            return GraphInstance(nodes(x.nodes), edges(x.edges), x.edge_links)

        return convert

    def _batch(self, old: Space[Any], new: Space[Any], path: Path) -> Convert:
        """Return the conversion of a Graph's nodes or edges."""
        convert, builtin = self.match(old, new, path), builtin_of(new)

        def convert_rows(batch: Any) -> Any:
            with under(path[-1]):
                return stack(builtin, each_item(convert, list(unstack(old, batch))))

        return convert_rows


def _unless(marker: object, is_allowed: bool, convert: Convert) -> Convert:
    """Return the conversion that keeps or refuses None or `ABSENT`, and converts all else."""

    def convert_others(x: Any) -> Any:
        if x is marker and not is_allowed:
            raise ElementError(f"{marker} is no longer allowed")
        return x if x is marker else convert(x)

    return convert_others


def _as_branch(position: int, convert: Convert) -> Convert:
    return lambda x: (position, convert(x))


def _by_branch(old: Sum, converts: dict[int, Convert]) -> Convert:
    """Return the conversion that applies `converts[index]`, and refuses a branch not in it."""

    def convert(x: Any) -> Any:
        index, item = x
        if index not in converts:
            raise ElementError(f"the branch {describe(old.branch_keys[index])} was removed")
        return call_at(old.branch_paths[index], converts[index], item)

    return convert


def _by_value(old: Numbers, new: Numbers) -> Convert:
    """Return the conversion that keeps each number exactly, or refuses."""
    if old.dtype == new.dtype and old.python_type is new.python_type:
        return unchanged

    def convert(x: Any) -> Any:
        array = to_array(np.asarray(x, old.dtype), new.dtype, new.array_shape, FIT)
        return array.item() if new.python_type else array

    return convert


def _kind(space: Structure) -> str:
    if isinstance(space, Numbers) and not space.python_type:
        return f"the {space.spec.kind} of shape {space.array_shape}"
    return f"the {space.spec.kind}"


def _no_such_name(name: _Name, known: Sequence[_Name]) -> str:
    return (
        f"renames makes it {describe(name)}, which is none of {spell_items(map(describe, known))}"
    )


def _path_argument(name: str, x: object) -> Path:
    path = x if isinstance(x, tuple) else (x,)
    if not all(isinstance(step, str | int) for step in path):
        raise ArgumentTypeError(f"{name} must be a name or a tuple of names, got {describe(x)}")
    return path


def _renames_argument(renames: object) -> dict[Path, str]:
    if not isinstance(renames, Mapping | None):
        raise ArgumentTypeError(f"renames must be a dict, got {describe(renames)}")
    return {
        _path_argument("each key of renames", path): text_argument("each new name in renames", name)
        for path, name in (renames or {}).items()
    }


def _drop_argument(drop: object) -> set[Path]:
    if isinstance(drop, str) or not isinstance(drop, Iterable):
        raise ArgumentTypeError(f"drop must be a list of paths, got {describe(drop)}")
    return {_path_argument("each of drop", path) for path in drop}
