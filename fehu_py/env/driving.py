"""The parts of `Env.step`, for a package that runs environments on behalf of its own caller.

A vector environment checks a whole batch at once, and a server leaves warnings to its client.
Whoever leaves out a guard here takes over its check and its copy.
"""

from typing import Any

from fehu_py._core.extras import is_gymnasiums
from fehu_py.env.environment import Env
from fehu_py.env.layers import layers_of

# Each takes the environment first. They are the methods themselves, to save a call on every step.
checked_action = Env._checked_action
checked_observation = Env._checked_observation
phase_of = Env._lifecycle_phase
silence_bounds_warnings = Env._silence_bounds_warnings
step_without_guards = Env._unguarded_step
swap_out_of_bounds = Env._swap_out_of_bounds


def stream_states(env: Env[Any, Any]) -> frozenset[str]:
    """Return the state of each layer's stream that a reset with no seed would go on with.

    Two environments that have one in common would draw the same numbers.
    """
    layers = layers_of(env)
    streams = [layer._lasting_stream() for layer in layers if isinstance(layer, Env)]
    if is_gymnasiums(layers[-1], "Env"):
        streams.append(layers[-1].np_random)
    return frozenset(repr(rng.bit_generator.state) for rng in streams if rng is not None)
