"""`Episode`, and the two calls that play one: `collect` and `replay`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, final

import attrs
import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import Integer, function_argument, int_argument
from fehu_py._core.errors import (
    ArgumentTypeError,
    ElementError,
    Err,
    ObservationError,
    Ok,
    Result,
    describe,
)
from fehu_py._core.numbers import PASS
from fehu_py.env import Env, Info, Step
from fehu_py.env.environment import Act, Obs, checked_action, env_argument
from fehu_py.episodes.files import spec_changes
from fehu_py.episodes.infos import write_info
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    validate,
)
from fehu_py.spaces.compiler import to_builtin
from fehu_py.spaces.out_of_bounds import OutOfBounds
from fehu_py.spaces.stacking import stack, unstack
from fehu_py.transforms.comparison import Mismatch, first_mismatch
from fehu_py.vector.snapshots import snapshot
from fehu_py.wire import Codec
from fehu_py.wire.documents.writing import specs_of


@final
@attrs.frozen(eq=False, repr=False)
class Episode(Generic[Obs, Act]):
    """What happened from one reset on, in `len(episode)` steps. `collect` and `load` give these.

    Two are equal if their specs and their data are, bit for bit, whatever their `number` and
    `out_of_bounds`.

    Args:
        observation_space: The space of one observation.
        action_space: The space of one action.
        observations: A batch of `n + 1`: what the reset gave, and then each step.
        actions: A batch of `n`. Action `i` was taken on seeing observation `i`.
        rewards: An array of `n`.
        infos: The `n + 1` infos that came with the observations.
        terminated: Whether the last step ended the task.
        truncated: Whether the last step was cut short, as by a time limit. An episode that was
            cut off by `reset` or `close` has neither flag.
        seed: What `reset` was given, or None.
        options: What `reset` was given, or None.
        number: Its value in the column `episode` of a folder. It is None in a journal.
        out_of_bounds: The environment's setting. Under "warn", observations may lie past their
            bounds.
    """

    observation_space: Space[Obs]
    action_space: Space[Act]
    observations: Any
    actions: Any
    rewards: NDArray[np.float64]
    infos: Sequence[Info]
    terminated: bool = False
    truncated: bool = False
    seed: int | None = None
    options: Info | None = None
    number: int | None = None
    out_of_bounds: OutOfBounds = "raise"

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def first_observation(self) -> Obs:
        """What the reset gave, as a typed element."""
        return next(unstack(self.observation_space, self.observations, len(self) + 1))

    def steps(self) -> Iterator[tuple[Act, Step[Obs]]]:
        """Yield each action, with the `Step` that it led to, as typed elements."""
        n = len(self)
        _, *observations = unstack(self.observation_space, self.observations, n + 1)
        actions = unstack(self.action_space, self.actions, n)
        rows = zip(actions, observations, self.rewards.tolist(), self.infos[1:], strict=True)
        for count, (action, observation, reward, info) in enumerate(rows, 1):
            flags = count == n and self.terminated, count == n and self.truncated
            yield action, Step(observation, reward, *flags, info)

    def __eq__(self, other: object) -> bool:
        return self._content() == other._content() if type(other) is Episode else NotImplemented

    def _content(self) -> list[object]:
        """List all that `==` compares. One message for each batch would compile for each length."""
        n = len(self)
        return [
            _messages(builtin_of(self.observation_space), self.observations, n + 1),
            _messages(builtin_of(self.action_space), self.actions, n),
            (self.rewards.tobytes(), self.terminated, self.truncated, self.seed),
            [_comparable(info) for info in (self.options, *self.infos)],
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Episode, attrs.astuple(self, recurse=False)

    def __repr__(self) -> str:
        flags = [name for name in ("terminated", "truncated") if getattr(self, name)]
        ending = " and ".join(flags) or "cut off"
        return f"<Episode of {len(self)} steps, return {self.rewards.sum():g}, {ending}>"


def _messages(space: Space[Any], batch: Any, n: int) -> list[object]:
    """List the spec, which an empty batch has too, and then each row as a message."""
    return [space.spec, *map(Codec(space, out_of_bounds="warn").encode, unstack(space, batch, n))]


def _comparable(info: Info | None) -> object:
    """Return an info in a form that `==` can compare even if it holds arrays or NaN."""
    try:
        return None if info is None else write_info(info)
    except ElementError:
        return info


def collect(
    env: Env[Obs, Act],
    policy: Callable[[Obs], Act],
    *,
    episodes: Integer,
    seed: Integer | None = None,
) -> Iterator[Episode[Obs, Act]]:
    """Play episodes, and yield each one as it ends.

    Args:
        env: The environment. Its episodes must end, so give an endless one a `TimeLimit`.
        policy: A function from an observation to an action.
        episodes: How many to play.
        seed: Episode `i` is reset with `seed + i`, so each can be replayed. None seeds none.

    >>> import gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> env = from_gymnasium(gymnasium.make("CartPole-v1"))
    >>> list(collect(env, lambda observation: 0, episodes=1, seed=0))
    [<Episode of 11 steps, return 11, terminated>]
    """
    env_argument("env", env)
    function_argument("policy", policy, "a function from an observation to an action")
    first = None if seed is None else int_argument("seed", seed, 0)
    counts = range(int_argument("episodes", episodes, 0))
    return (_play(env, policy, None if first is None else first + i) for i in counts)


def _play(env: Env[Obs, Act], policy: Callable[[Obs], Act], seed: int | None) -> Episode[Obs, Act]:
    observation, info = env.reset(seed=seed)
    observations, actions, rewards, infos = [observation], [], [], [snapshot(info)]
    terminated = truncated = False
    while not (terminated or truncated):
        # The policy gets a copy, and its action is copied, since it may change either in place.
        action = checked_action(env, policy(validate(env.observation_space, observation, PASS)))
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        actions.append(action)
        rewards.append(reward)
        infos.append(snapshot(info))
    return Episode(
        env.observation_space,
        env.action_space,
        stack(env.observation_space, observations),
        stack(env.action_space, actions),
        np.array(rewards),
        infos,
        terminated,
        truncated,
        seed,
        out_of_bounds=env.out_of_bounds,
    )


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
        return Err.of(error.under(step, *side))
    return Ok(None)


def _mismatches(env: Env[Any, Any], episode: Episode[Any, Any]) -> Iterator[Mismatch | None]:
    """Play the reset and then each step, and give for each what differs from the record."""
    builtin = builtin_of(env.observation_space)
    # The environment's own space reads the actions, so an episode that was loaded untyped will do.
    episode = attrs.evolve(episode, observation_space=builtin, action_space=env.action_space)
    encode = Codec(builtin, out_of_bounds="warn").encode

    def compare(recorded: Any, observation: Any) -> Mismatch | None:
        now = to_builtin(env.observation_space)(observation)
        if encode(recorded) == encode(now):  # This is several times as fast as the search.
            return None
        found = first_mismatch(builtin, recorded, validate(builtin, now, PASS))
        return found and found._replace(path=("observation", *found.path))

    first, _ = env.reset(seed=episode.seed, options=snapshot(episode.options))
    yield compare(episode.first_observation, first)
    for action, recorded in episode.steps():
        step = env.step(action)
        yield compare(recorded.observation, step.observation) or _outcome_mismatch(recorded, step)


def _outcome_mismatch(recorded: Step[Any], now: Step[Any]) -> Mismatch | None:
    for name in ("reward", "terminated", "truncated"):
        if (first := getattr(recorded, name)) != (second := getattr(now, name)):
            return Mismatch((name,), describe(first), describe(second))
    return None
