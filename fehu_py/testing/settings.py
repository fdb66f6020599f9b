"""The settings that a check changes while it runs, in every layer that it can reach."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fehu_py._core.errors import StateError
from fehu_py._core.extras import is_gymnasiums
from fehu_py.env import Env
from fehu_py.env.driving import swap_out_of_bounds
from fehu_py.env.layers import Layer, layers_of


@contextlib.contextmanager
def strict_and_frozen(env: object) -> Iterator[None]:
    """Make every layer refuse a number past a bound, and every normaliser stop learning.

    A normaliser would otherwise learn from the check, and give each replay other numbers.
    """
    with contextlib.ExitStack() as restore:
        _prepare(env, restore)
        yield


def _prepare(env: object, restore: contextlib.ExitStack) -> None:
    layers = layers_of(env)
    for layer in reversed(layers):  # A vector wrapper's `frozen` also sets the layers beneath it.
        _freeze(layer, restore)
        if isinstance(layer, Layer) and not isinstance(layer, Env):
            _change(layer, "out_of_bounds", "raise", restore)
    innermost = layers[-1]
    if single := [layer for layer in layers if isinstance(layer, Env)]:
        restore.callback(swap_out_of_bounds, single[0], swap_out_of_bounds(single[0]))
        return
    # The vector package loads multiprocessing, which a check of one environment can do without.
    from fehu_py.vector.pool.pool import Pool

    if isinstance(innermost, Pool):
        restore.callback(_restore_rows, innermost, innermost.call("_swap_out_of_bounds"))
    elif is_gymnasiums(innermost, "vector.SyncVectorEnv"):
        for row in innermost.envs:
            _prepare(row, restore)


def _freeze(layer: Any, restore: contextlib.ExitStack) -> None:
    kind = type(layer)  # An instance may pass a question on to the layer beneath it.
    if hasattr(kind, "state_dict") and hasattr(layer, "frozen"):
        _change(layer, "frozen", True, restore)
    if hasattr(kind, "update_running_mean"):  # Gymnasium's name for the opposite.
        _change(layer, "update_running_mean", False, restore)


def _change(layer: object, name: str, value: object, restore: contextlib.ExitStack) -> None:
    restore.callback(setattr, layer, name, getattr(layer, name))
    setattr(layer, name, value)


def _restore_rows(pool: Any, settings: list[Any]) -> None:
    with contextlib.suppress(StateError):  # A pool that has failed has ended its environments.
        for row, own in enumerate(settings):
            pool.call_at([row], "_swap_out_of_bounds", own)
