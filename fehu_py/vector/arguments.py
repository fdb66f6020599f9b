"""Checks on what the methods of any vector environment are given."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import (
    bool_argument,
    int_argument,
    options_argument,
    ordered_argument,
    text_argument,
)
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, describe
from fehu_py.env import Info

Autoreset: TypeAlias = Literal["same_step", "next_step", "disabled"]

# What `reset` hands to its hook: nothing, one for all environments, or a list with one for each.
Seed: TypeAlias = int | list[int | None] | None
Options: TypeAlias = Info | list[Info | None] | None
# Some options, and the rows that are to be reset with them.
ResetGroup: TypeAlias = tuple[Info | None, list[int]]


def autoreset_argument(x: Autoreset | None) -> Autoreset:
    """Return the name of an autoreset mode. None stands for the default."""
    if x is None:
        return "same_step"
    if text_argument("autoreset", x) not in get_args(Autoreset):
        raise ArgumentError(
            f"autoreset must be 'same_step', 'next_step' or 'disabled', got {describe(x)}"
        )
    return x


def one_for_each(name: str, x: Any, n: int) -> list[Any]:
    """Return the items of a list, tuple or array that has one for each of `n` environments."""
    if not _is_list(x):
        raise ArgumentTypeError(
            f"{name} must be a list with one item for each of {n} environments, got {describe(x)}; "
            f"to give all the same, write [value] * {n}"
        )
    if len(x) != n:
        raise ArgumentError(f"{name} must have one item for each of {n} environments, got {len(x)}")
    return list(x)


def seed_argument(x: object, n: int) -> Seed:
    """Return None, one seed, or a seed or None for each of `n` environments."""
    if not _is_list(x):
        return None if x is None else int_argument("seed", x, 0)
    return [
        None if seed is None else int_argument(f"seed[{index}]", seed, 0)
        for index, seed in enumerate(one_for_each("seed", x, n))
    ]


def seeds_of(seed: Seed, n: int) -> Sequence[int | None]:
    """Return the seed of each of `n` environments: `seed + i`, or `seed[i]`."""
    if seed is None:
        return [None] * n
    return seed if isinstance(seed, list) else range(seed, seed + n)


def vector_options_argument(x: Any, n: int) -> Options:
    """Return None, one mapping, or a mapping or None for each of `n` environments."""
    options: Options = one_for_each("options", x, n) if _is_list(x) else x
    for own in options if isinstance(options, list) else [options]:
        options_argument(own)
        if isinstance(own, Mapping) and "reset_mask" in own:
            raise ArgumentError("options['reset_mask'] is Gymnasium's: write reset(mask=...)")
    return options


def keep_options_argument(x: bool | None, options: Options, autoreset: Autoreset) -> bool:
    """Return whether automatic resets get the options. Where that matters, it is never assumed."""
    if x is None and autoreset != "disabled" and any(options_of(options, 1)):
        raise ArgumentError(
            "reset got options, and later episodes start automatically: give keep_options=True "
            "for those to get the options too, or keep_options=False for them to get none"
        )
    return x is not None and bool_argument("keep_options", x)


def options_of(options: Options, n: int) -> list[Info | None]:
    """Return the options of each of `n` environments."""
    return options if isinstance(options, list) else [options] * n


def rows_by_options(rows: Iterable[int], options: Any) -> list[ResetGroup]:
    """Group the rows that have the very same `options[row]`, so that one reset serves each."""
    groups: dict[int, ResetGroup] = {}
    for row in rows:
        groups.setdefault(id(options[row]), (options[row], []))[1].append(row)
    return list(groups.values())


def mask_argument(x: Any, n: int) -> NDArray[np.bool_]:
    """Return a new array of `n` bools. Integers are refused, since they may be meant as indices."""
    try:
        mask = np.array(x)
    except (TypeError, ValueError):
        mask = np.array(None)
    if mask.dtype != bool:
        raise ArgumentTypeError(f"mask must hold one bool for each environment, got {describe(x)}")
    if mask.shape != (n,):
        raise ArgumentError(f"mask must have the shape ({n},), got {mask.shape}")
    return mask


def indices_argument(x: object, n: int) -> list[int]:
    """Return numbers of environments, in the order given."""
    indices = ordered_argument("indices", x)
    return [int_argument("each of indices", index, 0, n - 1) for index in indices]


def _is_list(x: object) -> bool:
    return isinstance(x, list | tuple | range) or (isinstance(x, np.ndarray) and x.ndim > 0)
