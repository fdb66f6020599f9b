"""Finds an option that could be taken for another's index, as 1 in `Choice([1, 2, 4])` could."""

import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fehu_py._core.errors import ArgumentError, Path, describe
from fehu_py.spaces.base import Space
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived
from fehu_py.spec import DiscreteSpec
from fehu_py.spec.composites import children_of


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
