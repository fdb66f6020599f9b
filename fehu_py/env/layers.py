"""The layers of a wrapped environment, whichever library each belongs to."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from fehu_py._core.errors import StateError, printable
from fehu_py._core.extras import is_gymnasiums


class Layer:
    """The base of `Env`, with the hooks by which a stack of environments is walked."""

    def _beneath(self) -> Any:
        """Return the environment, of any library, that this one passes its calls to, or None."""
        return None

    def _stream_depth(self) -> int:
        """Count the layers beneath that draw from a stream of their own."""
        inner = layers_of(self)[1:]
        ours = next((layer for layer in inner if isinstance(layer, Layer)), None)
        # All the layers of a Gymnasium stack share one stream.
        return min(len(inner), 1) if ours is None else ours._stream_depth() + 1


def layers_of(env: object) -> list[Any]:
    """List `env` and all that lies beneath it, across the bridges, the outermost first."""
    layers = []
    layer: Any = env
    while layer is not None:
        layers.append(layer)
        if isinstance(layer, Layer):
            layer = layer._beneath()
        elif is_gymnasiums(layer, "Wrapper"):
            layer = layer.env
        else:
            layer = getattr(layer, "fehu_env", None) if is_gymnasiums(layer, "Env") else None
    return layers


def depth_of(env: Layer) -> int:
    """Return the number by which a seed gives `env` another stream than each layer beneath it."""
    return env._stream_depth()


def refuse_lossy_copy(owner: object, held: Iterable[object]) -> None:
    """Refuse to copy `owner`, which has been reset, if a copy of what it holds would start afresh.

    Gymnasium's `EzPickle`, which MuJoCo, Box2D and Atari use, saves only constructor arguments.
    """
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        return
    for item in _opened(held):
        # Our own layers make this check when their turn comes.
        simulator: Any = layers_of(item)[-1] if is_gymnasiums(item, "Env") else item
        if getattr(type(simulator), "__getstate__", None) is gymnasium.utils.EzPickle.__getstate__:
            raise StateError(
                f"{owner!r} cannot be copied or pickled once it has been reset: "
                f"{printable(type(simulator).__name__)} is an EzPickle, which saves only its "
                "constructor's arguments, so the copy would lose the episode. Make another "
                "environment, and replay the seed and the actions"
            )


def _opened(held: Iterable[object]) -> Iterable[object]:
    """Yield each object, and the items of those that are containers."""
    for item in held:
        yield item
        if isinstance(item, list | tuple | Mapping):
            yield from item.values() if isinstance(item, Mapping) else item
