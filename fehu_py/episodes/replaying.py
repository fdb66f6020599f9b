"""`replay`: whether an environment still does what an episode says it did."""

from collections.abc import Iterator
from typing import Any

from fehu_py._core.errors import ArgumentTypeError, ElementError, ObservationError, describe
from fehu_py._core.numbers import PASS
from fehu_py._core.result import Err, Ok, Result
from fehu_py.env import Env
from fehu_py.env.environment import env_argument
from fehu_py.episodes.episode import Episode
from fehu_py.episodes.storage.header import spec_changes
from fehu_py.spaces.base import (
    builtin_of,
    validate,
)
from fehu_py.spaces.compiler.jobs import to_builtin
from fehu_py.spaces.stacking import unstack
from fehu_py.transforms.comparison import Mismatch, first_mismatch
from fehu_py.vector.snapshots import snapshot
from fehu_py.wire import Codec
from fehu_py.wire.documents.writing import specs_of

_OUTCOMES = "reward", "terminated", "truncated"


def replay(env: Env[Any, Any], episode: Episode[Any, Any]) -> Result[None]:
    """Play an episode's actions again from its seed, and give the first difference, if any.

    Observations, rewards and flags must be exactly equal. Infos are not compared, since they often
    hold times. The path of an `Err` starts with the step, where 0 is the reset.

    Args:
        env: Today's environment. It is reset with the episode's seed and options.
        episode: What was recorded, in specs equal to those of `env`. One with no seed is an `Err`.

    >>> import gymnasium
    >>> from fehu_py.episodes import collect
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> env = from_gymnasium(gymnasium.make("CartPole-v1"))
    >>> [episode] = collect(env, lambda observation: 0, episodes=1, seed=0)
    >>> replay(env, episode)
    Ok(value=None)
    >>> env.set_wrapper_attr("gravity", 1.6)
    >>> replay(env, episode).path
    (1, 'observation', 1)
    """
    env_argument("env", env)
    if not isinstance(episode, Episode):
        raise ArgumentTypeError(f"episode must be an Episode, got {describe(episode)}")
    if changes := spec_changes(specs_of(episode), specs_of(env)):
        return Err(
            (),
            f"the episode has other specs than {env!r} ({'; '.join(changes)}): "
            "give load the environment's two spaces, and it migrates the episode",
        )
    if episode.seed is None:
        return Err(
            (),
            "the episode has no seed, so it cannot be played again: it began with an automatic "
            "reset, with a reset that was given none, or in a batch that shares one random stream",
        )
    step = 0
    try:
        for mismatch in _mismatches(env, episode):
            if mismatch is not None:
                path, was, now = mismatch
                when = f"step {step}" if step else "the reset"
                return Err((step, *path), f"{when} gives {now}, but {was} was recorded")
            step += 1
    except ElementError as error:
        side = ("observation",) if isinstance(error, ObservationError) else ()
        return Err((step, *side, *error.path), error.reason)
    return Ok(None)


def _mismatches(env: Env[Any, Any], episode: Episode[Any, Any]) -> Iterator[Mismatch | None]:
    """Play the reset and then each step, and give for each what differs from the record."""
    n, builtin = len(episode), builtin_of(env.observation_space)
    observations = unstack(builtin, episode.observations, n + 1)
    # The environment's own space reads the actions, so an episode that was loaded untyped will do.
    actions = unstack(env.action_space, episode.actions, n)
    encode = Codec(builtin, out_of_bounds="warn").encode

    def compare(observation: Any) -> Mismatch | None:
        recorded, now = next(observations), to_builtin(env.observation_space)(observation)
        if encode(recorded) == encode(now):  # This is several times as fast as the search.
            return None
        found = first_mismatch(builtin, recorded, validate(builtin, now, PASS))
        return found and found._replace(path=("observation", *found.path))

    yield compare(env.reset(seed=episode.seed, options=snapshot(episode.options))[0])
    for count, (action, reward) in enumerate(
        zip(actions, episode.rewards.tolist(), strict=True), 1
    ):
        step = env.step(action)
        outcome = reward, count == n and episode.terminated, count == n and episode.truncated
        yield compare(step.observation) or _outcome_mismatch(outcome, step[1:4])


def _outcome_mismatch(recorded: tuple[Any, ...], now: tuple[Any, ...]) -> Mismatch | None:
    for name, first, second in zip(_OUTCOMES, recorded, now, strict=True):
        if first != second:
            return Mismatch((name,), describe(first), describe(second))
    return None
