"""The actions that `check_env` plays: edge values and random ones, all of them legal."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from fehu_py import spec as specs
from fehu_py import value
from fehu_py.env import Env, Info
from fehu_py.errors import FehuError
from fehu_py.result import Ok
from fehu_py.spaces.base import Space
from fehu_py.spec.composites import children_of
from fehu_py.value import Value

# Played where an action has no bound. Sound arithmetic overflows on an infinity or next to one.
_LARGE_ACTION = 100.0


def edge_actions(space: Space[Any]) -> list[Value]:
    """List the space's thorough edge values, with a large number in place of an infinite one."""
    edges = dict.fromkeys(map(_finite, space.boundary_values(thorough=True)))
    return [edge for edge in edges if isinstance(space.unpack(edge), Ok)]


def _finite(v: Value) -> Value:
    if isinstance(v, value.FloatArray):
        is_extreme = np.abs(v.value) >= np.finfo(v.value.dtype).max
        return value.FloatArray(np.where(is_extreme, np.sign(v.value) * _LARGE_ACTION, v.value))
    if isinstance(v, value.List):
        return value.List(map(_finite, v.items))
    if isinstance(v, value.Dict):
        return value.Dict({key: _finite(item) for key, item in v.fields.items()})
    return v


def published_mask(env: Env[Any, Any], observation: object, info: Info) -> object:
    """Return the legal moves from where trainers look for them, or None.

    Those places are the method `action_masks`, and `action_mask` in the info or the observation.
    """
    try:
        masks = env.get_wrapper_attr("action_masks")
    except AttributeError:
        if "action_mask" in info:
            return info["action_mask"]
        if isinstance(observation, Mapping):
            return observation.get("action_mask")
        return getattr(observation, "action_mask", None)
    return masks() if callable(masks) else masks


def choose_action(
    space: Space[Any], edge: Value | None, mask: object, rng: Generator, *, trusted: bool
) -> Value:
    """Return `edge` if there is one and it is legal, or else a random legal action.

    A mask that is not `trusted` is ignored if it does not fit: a wrapper may change the space.
    """
    if mask is not None:
        with contextlib.nullcontext() if trusted else contextlib.suppress(FehuError):
            legal = space.pack(space.sample(mask, rng=rng))
            return edge if edge is not None and _allows(space.spec, mask, edge) else legal
    return space.pack(space.sample(rng=rng)) if edge is None else edge


def _allows(spec: specs.Spec, mask: Any, action: Any) -> bool:
    """Say whether a mask that fits the spec is known to allow a packed action."""
    if mask is None:
        return True
    if isinstance(spec, specs.DiscreteSpec):
        return bool(mask[action.value - spec.start])
    if isinstance(spec, specs.MultiDiscreteSpec):
        sizes = spec.nvec.ravel()
        chosen = np.cumsum(sizes) - sizes + (action.value.astype(np.int64) - spec.start).ravel()
        return bool(np.array(list(_flags(mask)))[chosen.astype(np.intp)].all())
    if isinstance(spec, specs.TupleSpec | specs.DictSpec):
        parts = action.fields if isinstance(spec, specs.DictSpec) else action.items
        return all(_allows(child, mask[step], parts[step]) for step, child in children_of(spec))
    return False


def _flags(mask: Any) -> Iterator[bool]:
    if isinstance(mask, list | tuple):
        for part in mask:
            yield from _flags(part)
    else:
        yield from np.asarray(mask, bool).flat
