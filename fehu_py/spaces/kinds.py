"""All the kinds together: the space that a spec describes, and the eight classes to match on."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, assert_never, cast

import numpy as np

from fehu_py import spec as specs
from fehu_py._core.errors import ArgumentError, Path, describe
from fehu_py.spaces.base import Space
from fehu_py.spaces.box import Box
from fehu_py.spaces.dict import Dict
from fehu_py.spaces.discrete import Discrete, MultiBinary, MultiDiscrete
from fehu_py.spaces.graph import Graph
from fehu_py.spaces.json import Json
from fehu_py.spaces.map import Map
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.one_of import OneOf
from fehu_py.spaces.optional import Omittable, Optional
from fehu_py.spaces.product import Product
from fehu_py.spaces.scalars import Bool, Float, Int
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import Text
from fehu_py.spaces.tuple import Tuple
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spec import DiscreteSpec
from fehu_py.spec.composites import children_of, spec_argument

_SCALARS: dict[str, type[Space[Any]]] = {"f": Float, "i": Int, "u": Int, "b": Bool}

# Beneath any `Derived` ones, every space is of one of these classes. Their attributes that have no
# underscore are all that an operation needs, so a new kind within one of them changes no operation.
Structure: TypeAlias = Numbers | Text | Json | Product | Sum | Sequence | Map | Graph


def underlying(space: Space[Any]) -> Structure:
    """Return the space beneath every `Derived` one, for an operation to match on."""
    return cast(Structure, space._underlying)


def from_spec(spec: specs.Spec) -> Space[Any]:
    """Build the space of a spec. Records are Dicts there, Choices Discretes and Unions OneOfs.

    Args:
        spec: The structure to build.

    >>> from_spec(DiscreteSpec(3, start=1))
    Discrete(3, start=1)
    """
    spec = spec_argument("spec", spec)
    if not spec.depth:  # A leaf need not be asked for its children, which saves a fifth.
        return _kind_of(spec)._of(spec)
    if isinstance(spec, specs.TupleSpec):
        # A batch of Text is one spec many times over: its space is built once.
        built = {id(child): child for child in spec.spaces}
        spaces = {key: from_spec(child) for key, child in built.items()}
        return Tuple._of(spec, [spaces[id(child)] for child in spec.spaces])
    return _kind_of(spec)._of(spec, [from_spec(child) for _, child in children_of(spec)])


def _kind_of(spec: specs.Spec) -> type[Space[Any]]:
    """Return the class of the built-in space that has this spec."""
    match spec:
        case specs.BoxSpec():
            return Box
        case specs.DiscreteSpec():
            return Discrete
        case specs.ScalarSpec():
            return _SCALARS[spec.dtype.kind]
        case specs.MultiBinarySpec():
            return MultiBinary
        case specs.MultiDiscreteSpec():
            return MultiDiscrete
        case specs.TextSpec():
            return Text
        case specs.TupleSpec():
            return Tuple
        case specs.DictSpec():
            return Dict
        case specs.SequenceSpec():
            return Sequence
        case specs.OneOfSpec():
            return OneOf
        case specs.OptionalSpec():
            return Optional
        case specs.OmittableSpec():
            return Omittable
        case specs.MapSpec():
            return Map
        case specs.JsonSpec():
            return Json
        case specs.GraphSpec():
            return Graph
        case _:
            assert_never(spec)


# Finds an option that could be taken for another's index, as 1 in `Choice([1, 2, 4])` could.


def refuse_options_like_indices(name: str, space: Space[Any], way_out: str) -> None:
    """Raise `ArgumentError` if an option of a Choice in `space` equals another option's index."""
    for path, part in _parts(space, (name,)):
        if isinstance(part, Choice):
            _refuse_clash(part.spec, part.options, path, way_out)


def refuse_labels_like_indices(name: str, space: Space[Any], way_out: str) -> None:
    """Do the same for a space that was built from a spec, and so has labels but no options."""
    for path, part in _parts(space, (name,)):
        if isinstance(part.spec, DiscreteSpec) and part.spec.labels:
            _refuse_clash(part.spec, map(_spelled_number, part.spec.labels), path, way_out)


def _parts(space: Space[Any], path: Path) -> Iterator[tuple[Path, Space[Any]]]:
    yield path, space
    if isinstance(space, Derived):
        yield from _parts(space.base, path)
    else:
        for (step, _), part in zip(children_of(space.spec), space._subspaces, strict=True):
            yield from _parts(part, (*path, step))


def _spelled_number(label: str) -> float | None:
    """Return the number that a Choice would give this label, if there is one."""
    try:
        return float({"False": "0", "True": "1"}.get(label, label))
    except ValueError:
        return None


def _refuse_clash(spec: DiscreteSpec, options: Iterable[object], path: Path, way_out: str) -> None:
    labels: dict[object, str] = dict(enumerate(spec.labels or (), spec.start))
    for own, option in zip(labels.values(), options, strict=True):
        if isinstance(option, numbers.Number | np.bool_) and labels.get(option, own) != own:
            raise ArgumentError(
                f"the option {describe(own)} equals the index of the option "
                f"{describe(labels[option])}, and would be taken for it: {way_out}",
                path,
            )
