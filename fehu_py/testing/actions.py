"""The actions that `check_env` plays: edge values and random ones, all of them legal."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from fehu_py import spec as specs
from fehu_py import value
from fehu_py._core.result import Ok
from fehu_py.env.base import Env, Info
from fehu_py.spaces.base import Space
from fehu_py.spec.composites import children_of
from fehu_py.value import Value

# Played where an action has no bound: the first that lies past its other bound. Sound arithmetic
# overflows on an infinity or next to one.
_LARGE_ACTIONS = 1e2, 1e4, 1e6, 1e9


def edge_actions(space: Space[Any]) -> list[Value]:
    """List the space's thorough edge values, with a large number in place of an infinite one."""
    edges: list[Value] = []
    for edge in space.boundary_values(thorough=True):
        candidates = (_finite(edge, large) for large in _LARGE_ACTIONS)
        edges += islice((v for v in candidates if isinstance(space.unpack(v), Ok)), 1)
    return list(dict.fromkeys(edges))


def _finite(v: Value, large: float) -> Value:
    if isinstance(v, value.FloatArray):
        is_extreme = np.abs(v.value) >= np.finfo(v.value.dtype).max
        stand_in = np.sign(v.value).astype(np.float64) * large
        return value.FloatArray(np.where(is_extreme, stand_in, v.value))
    if isinstance(v, value.List):
        return value.List(_finite(item, large) for item in v.items)
    if isinstance(v, value.Dict):
        return value.Dict({key: _finite(item, large) for key, item in v.fields.items()})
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


def mask_must_fit(env: Env[Any, Any]) -> bool:
    """Say whether a published mask is surely one for `env.action_space.sample`.

    A wrapper may have changed the actions, and for other kinds libraries differ on its form.
    """
    is_categorical = isinstance(env.action_space.spec, specs.DiscreteSpec | specs.MultiDiscreteSpec)
    return is_categorical and _keeps_its_actions(env)


def _keeps_its_actions(env: Any) -> bool:
    """Compare the outermost and the innermost action space, on each side of every bridge."""
    core = env.unwrapped
    beyond = getattr(core, "gymnasium_env", None) or getattr(core, "fehu_env", None)
    return env.action_space == core.action_space and (beyond is None or _keeps_its_actions(beyond))


def choose_action(space: Space[Any], edge: Value | None, mask: object, rng: Generator) -> Value:
    """Return `edge` if there is one and it is legal, or else a random legal action."""
    if mask is None and edge is not None:
        return edge
    legal = space.pack(space.sample(mask, rng=rng))
    return edge if edge is not None and _allows(space.spec, mask, edge) else legal


def _allows(spec: specs.Spec, mask: Any, action: Any) -> bool:
    """Say whether a mask that fits the spec is known to allow a packed action."""
    if mask is None:
        return True
    if isinstance(spec, specs.DiscreteSpec):
        return bool(mask[action.value - spec.start])
    if isinstance(spec, specs.MultiDiscreteSpec):
        sizes = spec.nvec.ravel().astype(np.intp)
        offsets = np.cumsum(sizes) - sizes
        flags: list[bool] = []
        for part in _innermost(mask):
            if part is None:  # It frees the item whose flags start here.
                part = np.ones(sizes[offsets.searchsorted(len(flags))])
            flags += np.asarray(part, bool).flat
        chosen = offsets + (action.value.astype(np.int64) - spec.start).ravel().astype(np.intp)
        return bool(np.array(flags)[chosen].all())
    if isinstance(spec, specs.TupleSpec | specs.DictSpec):
        parts = action.fields if isinstance(spec, specs.DictSpec) else action.items
        return all(_allows(child, mask[step], parts[step]) for step, child in children_of(spec))
    return False


def _innermost(mask: object) -> Iterator[object]:
    if isinstance(mask, list | tuple):
        for part in mask:
            yield from _innermost(part)
    else:
        yield mask
