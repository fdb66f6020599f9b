"""`RestartOnError`: a crash ends one episode, and the next begins in a new environment."""

import logging
import time
from collections.abc import Callable

from fehu_py._core.arguments import function_argument, int_argument
from fehu_py._core.errors import ElementError, IllegalAction, describe_exception
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs, env_argument
from fehu_py.env.statistics import statistics_keys
from fehu_py.spec.diff import require_equal_specs

_log = logging.getLogger("fehu_py.wrappers")


class RestartOnError(Wrapper[Obs, Act, Obs, Act]):
    """Truncates the episode when the environment fails, and makes a new one at the next reset.

    A step that raises, or that a guard refuses, is logged to "fehu_py.wrappers". It gives the last
    observation again, a reward of 0, and the error's class and message in `info["error"]`. A reset
    that fails, or whose call of the factory does, is tried again after 1, 2, 4... seconds. A
    refused action, `IllegalAction` and Ctrl-C pass through.

    Put all setup in the factory, `RecordVideo` too, since a new environment has nothing that was
    set on the old one. `RecordEpisodeStatistics` goes outside, where it sees the truncation.

    Args:
        factory: Makes the environment, with the same specs each time. If the constructor's own
            call of it fails, that raises at once.
        max_in_a_row: How many failures to bear with no good step between them. The next one raises.
    """

    _last_observation: Obs

    def __init__(self, factory: Callable[[], Env[Obs, Act]], *, max_in_a_row: int = 5) -> None:
        wanted = "a function that makes an environment"
        self._factory = function_argument("factory", factory, wanted)
        self.max_in_a_row = int_argument("max_in_a_row", max_in_a_row, 0)
        self._failures_in_a_row = 0
        self._is_broken = False
        # A factory that has never worked more likely has a mistake in it, so this is tried once.
        super().__init__(env_argument("what the factory returns", factory()))

    @property
    def hidden_stats_keys(self) -> list[str]:
        """The keys of the statistics beneath it, which miss each episode that it truncates."""
        return statistics_keys(self.env)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        self._next_wait = 1
        while True:
            if self._is_broken:
                self._replace_env()
            try:
                self._last_observation, info = self.env.reset(seed=seed, options=options)
                return self._last_observation, info
            except Exception as error:
                self._is_broken = True
                self._wait_after("reset", error)

    def _step(self, action: Act) -> Step[Obs]:
        try:
            step = self.env.step(action)
        except Exception as error:
            is_refused_action = isinstance(error, ElementError) and error.changed_nothing
            if is_refused_action or isinstance(error, IllegalAction):
                raise
            self._is_broken = True
            self._count_failure("step", error, "truncating the episode")
            info = {"error": describe_exception(error)}
            return Step(self._last_observation, 0.0, truncated=True, info=info)
        self._last_observation, self._failures_in_a_row = step.observation, 0
        return step

    def _close(self) -> None:
        try:
            self.env.close()
        except Exception:
            if not self._is_broken:
                raise
            _log.warning("%r had failed, and could not be closed", self.env, exc_info=True)

    def _replace_env(self) -> None:
        self._close()  # First, since the new one may need its port, or its place on a server.
        while True:
            try:
                env = self._factory()
                break
            except Exception as error:
                self._wait_after("factory", error)
        self.env = env_argument("what the factory returns", env)
        for name in ("observation_space", "action_space"):
            heading = f"the factory of {self!r} must give the same {name} each time, but now:"
            require_equal_specs(heading, getattr(self, name).spec, getattr(self.env, name).spec)
        self._is_broken = False

    def _wait_after(self, call: str, error: Exception) -> None:
        self._count_failure(call, error, f"trying again in {self._next_wait} s")
        time.sleep(self._next_wait)
        self._next_wait *= 2

    def _count_failure(self, call: str, error: Exception, remedy: str) -> None:
        """Log a failure, or raise it if it is one too many."""
        self._failures_in_a_row += 1
        if self._failures_in_a_row > self.max_in_a_row:
            error.add_note(
                f"RestartOnError gave up at failure {self._failures_in_a_row} with no good step "
                f"between: mend the cause, or raise max_in_a_row from {self.max_in_a_row}"
            )
            raise error
        _log.warning("RestartOnError: the %s failed; %s", call, remedy, exc_info=error)
