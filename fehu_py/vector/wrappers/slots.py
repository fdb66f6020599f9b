"""`Slots`: which numbers of a padded leaf are in use, as the tags above it say.

Padding is known by its form alone, so a space that was served or loaded has it too.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fehu_py._core.errors import Path
from fehu_py._core.numbers import Shape
from fehu_py.spaces.base import Space
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product


class Slots(NamedTuple):
    """The padding above one leaf.

    `tags` has the position of each tag's column, the outermost first, with the branch that it must
    name, or None if it must be true. The leaf's first `list_axes` axes are those of lists.
    """

    tags: list[tuple[int, int | None]]
    list_axes: int

    def as_rows(self, columns: Sequence[Any], leaf: Any, mask: Any, xp: Any) -> tuple[Any, Any]:
        """Give each slot of a leaf's column a row, and say which are in use in the masked rows."""
        used = self.in_use(columns, xp)
        if mask is not None:
            used = used & with_axes_of(mask, used, xp)
        n = math.prod(used.shape)
        return xp.reshape(leaf, (n, *leaf.shape[used.ndim :])), xp.reshape(used, (n,))

    def in_use(self, columns: Sequence[Any], xp: Any) -> Any:
        """Return one bool for each slot of each row."""
        used = None
        for position, branch in self.tags:
            says_so = columns[position] if branch is None else columns[position] == branch
            used = says_so if used is None else with_axes_of(used, says_so, xp) & says_so
        return used


def with_axes_of(flags: Any, like: Any, xp: Any) -> Any:
    """Give flags for the first axes of `like` the further axes that let them broadcast over it."""
    return xp.reshape(flags, (*flags.shape, *[1] * (like.ndim - flags.ndim)))


def slots_of(builtin: Space[Any], path: Path) -> Slots | None:
    """Return the padding above the leaf at `path` of a built-in space, if there is any."""
    paths = columns_of(builtin).paths
    tags: list[tuple[int, int | None]] = []
    lengths: Shape = ()  # Those of the lists that the path has entered.
    part: Any = builtin
    for depth, key in enumerate(path):
        others = dict(zip(part.part_keys, part.parts, strict=True))
        part = others.pop(key)
        if key != "value" or len(others) != 1:
            continue
        ((name, tag),) = others.items()
        if not isinstance(tag, Numbers):
            continue
        position, is_flag = paths.index((*path[:depth], name)), tag.dtype == np.bool_
        if name == "mask" and is_flag and _is_list(tag.array_shape, part, lengths):
            tags.append((position, None))
            lengths = tag.array_shape
        elif name == "present" and is_flag and tag.array_shape == lengths:
            tags.append((position, None))
        elif name == "branch" and _chooses(tag, part) and tag.array_shape == lengths:
            tags.append((position, (tag.labels or part.part_keys).index(path[depth + 1])))
    return Slots(tags, len(lengths)) if tags else None


def _is_list(mask: Shape, value: Space[Any], lengths: Shape) -> bool:
    """Say whether a mask adds one axis to those of the lists above, and `value` has them all."""
    shapes = [leaf.shape or () for leaf in columns_of(value).spaces]
    has_axes = all(shape[: len(mask)] == mask for shape in shapes)
    return has_axes and len(mask) == len(lengths) + 1


def _chooses(tag: Numbers, value: Space[Any]) -> bool:
    """Say whether a tag's members number the parts of `value`, and any labels name them."""
    return (
        isinstance(value, Product)
        and tag.is_categorical
        and bool(np.all(tag.lows == 0) and np.all(tag.highs == len(value.parts) - 1))
        and set(tag.labels or value.part_keys) == set(value.part_keys)
    )
