"""`Episode`, and `collect`, which plays some."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, final

import attrs
import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import Integer, function_argument, int_argument
from fehu_py._core.errors import ElementError
from fehu_py._core.numbers import PASS
from fehu_py.env import Env, Info, Step
from fehu_py.env.driving import checked_action
from fehu_py.env.environment import Act, Obs, env_argument
from fehu_py.episodes.storage.infos import write_info
from fehu_py.spaces.base import (
    Space,
    builtin_of,
    validate,
)
from fehu_py.spaces.stacking import stack, unstack
from fehu_py.vector.snapshots import snapshot
from fehu_py.wire import Codec


@final
@attrs.frozen(eq=False, repr=False)
class Episode(Generic[Obs, Act]):
    """What happened from one reset on, in `len(episode)` steps. `collect` and `load` give these.

    Two are equal if their specs and their data are, bit for bit, whatever their `number`.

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
        number: Its value in the column `episode` of a folder, once it has one.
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
    )
