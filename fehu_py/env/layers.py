"""The layers of a wrapped environment, whichever library each belongs to."""

from __future__ import annotations

import abc
import gc
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, Self

from fehu_py._core.errors import ArgumentTypeError, StateError, printable
from fehu_py._core.extras import is_gymnasiums

_PICKLE_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
_SAVED_BY_NAME = (type, types.FunctionType, types.ModuleType)


class Layer(abc.ABC):
    """The base of single and vector environments, with the hooks by which a stack is walked."""

    # Whether this is a wrapper that gives other rewards than it gets.
    _maps_rewards = False
    # Whether it changes observations where those of a game hold the seats' rewards.
    _maps_seat_rewards = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("_reset", "_step", "_render", "_close"):
            if inspect.iscoroutinefunction(getattr(cls, name, None)):
                raise ArgumentTypeError(
                    f"{cls.__name__}.{name} is async, and async environments are not supported: "
                    "define it with a plain def, and run the coroutine there with asyncio.run"
                )

    @abc.abstractmethod
    def close(self) -> None:
        """Release what it holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _beneath(self) -> Any:
        """Return the environment, of any library, that this one passes its calls to, or None."""
        return None

    def _pass_on_strictness(self, is_strict: bool) -> None:
        """Have layers that live elsewhere refuse a number past a bound, or act as before again."""
        return None

    def _reward_wrappers(self) -> list[str]:
        """Name the wrappers of rewards in this stack. A pool's environments are asked by `call`."""
        ours = [layer for layer in layers_of(self) if isinstance(layer, Layer)]
        return [type(x).__name__ for x in ours if x._maps_rewards or x._maps_seat_rewards]

    def _stream_depth(self) -> int:
        """Count the layers beneath that draw from a stream of their own."""
        inner = layers_of(self)[1:]
        ours = next((layer for layer in inner if isinstance(layer, Layer)), None)
        # All the layers of a Gymnasium stack share one stream.
        return min(len(inner), 1) if ours is None else ours._stream_depth() + 1


def refuse_overrides(cls: type, base: type, hooks: str) -> None:
    """Refuse a subclass's own public call. A wrapper around it would not even run its `step`."""
    for name in ("reset", "step", "send", "receive", "render", "close"):
        if hasattr(base, name) and getattr(cls, name) is not getattr(base, name):
            raise ArgumentTypeError(
                f"{cls.__name__} overrides {name}, which holds the guards: define {hooks}, "
                "and perhaps _render and _close"
            )


def layers_of(env: object) -> list[Any]:
    """List `env` and all that lies beneath it, across the bridges, the outermost first."""
    layers = []
    layer: Any = env
    while layer is not None:
        layers.append(layer)
        if isinstance(layer, Layer):
            layer = layer._beneath()
        elif is_gymnasiums_wrapper(layer):
            layer = layer.env
        else:
            layer = getattr(layer, "__dict__", {}).get("fehu_env")
    return layers


def is_gymnasiums_wrapper(layer: object) -> bool:
    """Say whether a layer is one of Gymnasium's single or vector wrappers."""
    return is_gymnasiums(layer, "Wrapper") or is_gymnasiums(layer, "vector.VectorWrapper")


def depth_of(env: Layer) -> int:
    """Return the number by which a seed gives `env` another stream than each layer beneath it."""
    return env._stream_depth()


reward_wrappers = Layer._reward_wrappers


def refuse_lossy_copy(owner: object, held: Iterable[object]) -> None:
    """Refuse to copy `owner`, which has been reset, if a copy of what it holds would start afresh.

    Gymnasium's `EzPickle`, which MuJoCo, Box2D and Atari use, saves only constructor arguments.
    """
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        return
    for simulator in _saved_with(held):
        if type(simulator).__getstate__ is gymnasium.utils.EzPickle.__getstate__:
            raise StateError(
                f"{owner!r} cannot be copied or pickled once it has been reset: "
                f"{printable(type(simulator).__name__)} is an EzPickle, which saves only its "
                "constructor's arguments, so the copy would lose the episode. Make another "
                "environment, and replay the seed and the actions"
            )


def _saved_with(held: Iterable[object]) -> Iterator[object]:
    """Yield these objects, and all that a pickle would save inside them in the ordinary way.

    An object that pickles in a way of its own answers for what it holds, as each `Env` does.
    """
    waiting, seen = list(held), set()
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, dict | list | tuple):
            parts = item.values() if isinstance(item, dict) else item
        elif not isinstance(item, _SAVED_BY_NAME) and all(
            getattr(type(item), hook) is getattr(object, hook) for hook in _PICKLE_HOOKS
        ):
            parts = getattr(item, "__dict__", {}).values()
        else:
            continue
        waiting += filter(gc.is_tracked, parts)  # That leaves out numbers, text and arrays.
