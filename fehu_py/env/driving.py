"""The parts of `Env.step`, for a package that runs environments on behalf of its own caller.

A vector environment checks a whole batch at once, and a server leaves warnings to its client.
Whoever leaves out a guard here takes over its check and its copy.
"""

from collections.abc import Callable
from typing import Any

from fehu_py._core.extras import is_gymnasiums
from fehu_py.env.environment import Act, Env, Obs
from fehu_py.env.layers import layers_of
from fehu_py.env.lifecycle import Phase
from fehu_py.env.step import Step

# Each takes the environment first. They are the methods themselves, to save a call on every step.
checked_action = Env._checked_action
checked_observation = Env._checked_observation
step_without_guards = Env._unguarded_step
swap_out_of_bounds = Env._swap_out_of_bounds


def unguarded_step(env: Env[Obs, Act]) -> Callable[[Act], Step[Obs]]:
    """Return `env.step` without its guards on the two spaces.

    The action must be a member that `env` may keep. The observation may be a buffer that the next
    step rewrites: check and copy it at once, as `env.out_of_bounds` says.
    """
    return env._unguarded_step


def phase_of(env: Env[Any, Any]) -> Phase:
    """Return the phase that `env` is in."""
    return env._lifecycle_phase()


def silence_bounds_warnings(env: Env[Any, Any]) -> None:
    """Keep `env` from giving a `BoundsWarning`, since its owner gives them."""
    env._silence_bounds_warnings()


def stream_states(env: Env[Any, Any]) -> frozenset[str]:
    """Return the state of each layer's stream that a reset with no seed would go on with.

    Two environments that have one in common would draw the same numbers.
    """
    layers = layers_of(env)
    streams = [layer._lasting_stream() for layer in layers if isinstance(layer, Env)]
    if is_gymnasiums(layers[-1], "Env"):
        streams.append(layers[-1].np_random)
    return frozenset(repr(rng.bit_generator.state) for rng in streams if rng is not None)
