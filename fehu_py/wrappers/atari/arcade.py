"""Wrappers that decide where the episodes of an arcade game start and end."""

from typing import Any

from fehu_py._core.arguments import int_argument
from fehu_py._core.errors import ElementError, UnsupportedSpaceError, describe
from fehu_py._core.numbers import INTEGER_TYPES
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs
from fehu_py.spaces.discrete import Discrete
from fehu_py.spaces.typed.record_class import same_data
from fehu_py.vector.snapshots import copy_of_data
from fehu_py.wrappers.chain import Transform
from fehu_py.wrappers.parts import require_action

# A game that ends at every press of FIRE must not keep `reset` from returning.
_MOST_PRESSES = 8


class Noop(Transform[Obs, int, Obs, int]):
    """Starts each episode with 1 to `noop_max` no-ops, or with none if `noop_max` is 0.

    Their number follows the seed. The no-op is action 0, or the one that the game's
    `get_action_meanings()` calls NOOP. If the episode ends meanwhile, the rest go to the next one.
    Their rewards are not passed on. A game that names no such action is refused.

    Args:
        env: An environment whose actions are a Discrete.
        noop_max: The most no-ops that an episode starts with.
    """

    def __init__(self, env: Env[Obs, int], noop_max: int = 30) -> None:
        super().__init__(env)
        self._noop_max = noop_max_argument(noop_max)
        self._noop = _action_meaning(self, env, "NOOP", default=0)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.rng.integers(1, self._noop_max + 1) if self._noop_max else 0):
            observation, _, terminated, truncated, news = self.env.step(self._noop)
            info.update(news)
            if terminated or truncated:
                # With the seed again, the same episode would end in the same way.
                observation, info = self.env.reset(options=options)
        return observation, info


class FireReset(Transform[Obs, int, Obs, int]):
    """Presses FIRE at the start of each episode, for games that wait for it.

    FIRE is action 1, or the one that the game's `get_action_meanings()` calls so. If the press
    ends the episode, the next one is started in the same way. Its reward is not passed on. A game
    that names no such action is refused.

    Args:
        env: An environment whose actions are a Discrete.
    """

    def __init__(self, env: Env[Obs, int]) -> None:
        super().__init__(env)
        self._fire = _action_meaning(self, env, "FIRE", default=1)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        for _ in range(_MOST_PRESSES):
            step = self.env.step(self._fire)
            if not (step.terminated or step.truncated):
                return step.observation, info | step.info
            observation, info = self.env.reset(options=options)
        return observation, info


class EpisodicLife(Wrapper[Obs, Act]):
    """Terminates the episode when a life is lost, going by `info["lives"]`.

    The next `reset()` takes no step: it gives the last observation again, and the same game goes
    on. A reset at any other time, or with a seed, or with other options than the game began with,
    starts a new game. The last life ends when the game does.

    Args:
        env: A game whose infos hold "lives".
    """

    _game_options: Info | None = None

    def __init__(self, env: Env[Obs, Act]) -> None:
        super().__init__(env)
        self._lives = 0
        self._next_start: tuple[Obs, Info] | None = None

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        start, self._next_start = self._next_start, None
        has_new_options = options and not same_data(options, self._game_options)
        if start is None or seed is not None or has_new_options:
            self._game_options = copy_of_data(options)  # The inner reset may change them.
            start = self.env.reset(seed=seed, options=options)
        self._lives = self._lives_in(start[1])
        return start

    def _step(self, action: Act) -> Step[Obs]:
        step = self.env.step(action)
        before, self._lives = self._lives, self._lives_in(step.info)
        # Some games, such as Q*bert, show no lives for a few frames before they are over.
        if not 0 < self._lives < before:
            return step
        observation, reward, terminated, truncated, info = step
        if not (terminated or truncated):
            self._next_start = observation, info
        return Step(observation, reward, True, truncated, info)

    def _lives_in(self, info: Info) -> int:
        lives: Any = info.get("lives")
        if type(lives) not in INTEGER_TYPES:
            got = describe(lives) if "lives" in info else "no such key"
            raise ElementError(
                f"EpisodicLife needs the number of lives from {self.env!r}, got {got}",
                ("info", "lives"),
            )
        return int(lives)


def noop_max_argument(noop_max: object) -> int:
    """Return the most no-ops that an episode may start with."""
    return int_argument("noop_max", noop_max, 0, 2**31 - 1)


def _action_meaning(wrapper: object, env: Env[Any, int], meaning: str, *, default: int) -> int:
    """Return the number of the action with this meaning, or `default` if `env` names none."""
    action = default
    meanings = _meanings_of(env)
    if meanings is not None:
        if meaning not in meanings:
            raise UnsupportedSpaceError(
                f"{type(wrapper).__name__} needs the action {meaning}, "
                f"but {env!r} has only {', '.join(map(describe, meanings))}"
            )
        action = meanings.index(meaning)
    require_action(wrapper, env, action)
    return action


def _meanings_of(env: Env[Any, Any]) -> list[str] | None:
    # Names from beneath a layer that maps actions would be those of other numbers.
    while not hasattr(env, "get_action_meanings") and isinstance(env, Wrapper):
        if env.action_space is not env.env.action_space:
            return None
        env = env.env
    try:
        get_meanings = env.get_wrapper_attr("get_action_meanings")
    except AttributeError:
        return None
    meanings, space = list(get_meanings()), env.action_space
    # Beyond the bridge, only their count shows that they belong to other actions.
    return meanings if isinstance(space, Discrete) and space.n == len(meanings) else None
