"""`VectorWrapper`: a vector environment around another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import ArgumentTypeError, ElementError, StateError, printable
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.env.guards import in_step
from fehu_py.env.layers import refuse_overrides
from fehu_py.spaces.base import Space
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting
from fehu_py.vector.base import BaseVectorEnv, Options, Seed, vector_env_argument
from fehu_py.vector.batch.guards import ArrayVectorEnv
from fehu_py.vector.batch.infos import FinalObservations, LazyInfos, is_sparse
from fehu_py.vector.batch.library import array_library
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.state import load_state, normalizers_in


class VectorWrapper(ArrayVectorEnv[Obs, Act]):
    """A vector environment around another, `envs`. By default it passes everything through.

    A subclass overrides any of `_map_actions`, `_map_observations`, `_after_reset` and
    `_after_step`. They get and give whole batches, as arrays of `self.xp`. What they get is theirs
    to change, and what they give is checked. `_after_step` changes a step with `step.replace`.

    Args:
        envs: The inner vector environment.
        observation_space: The space of one environment's observations, if it is another.
        action_space: The space of one environment's actions, if it is another.
        out_of_bounds: What happens to an observation past a bound. By default it is "warn" if the
            inner one's is, and else "raise".
        indices: As for `VectorEnv`. It is taken over from `envs`.

    >>> import fehu_py as fh, gymnasium
    >>> from fehu_py.interop.gymnasium import from_gymnasium
    >>> class Positions(VectorWrapper):
    ...     def __init__(self, envs):
    ...         super().__init__(envs, observation_space=fh.Box(-5, 5, (1,)))
    ...     def _map_observations(self, observations):
    ...         return observations[:, :1]
    >>> with Positions(from_gymnasium(gymnasium.make_vec("CartPole-v1", 3))) as envs:
    ...     envs.reset(seed=0)[0].shape
    (3, 1)
    """

    # A class sets this to False to say that the hooks it defines give only members, and so need
    # no check. A subclass that replaces one of them is checked again.
    _runs_user_code = True
    _frozen = False
    _gives_stepped = True

    def __init__(
        self,
        envs: BaseVectorEnv[Any, Any],
        *,
        observation_space: Space[Obs] | None = None,
        action_space: Space[Act] | None = None,
        out_of_bounds: OutOfBounds | None = None,
        indices: bool = False,
    ) -> None:
        self.envs = vector_env_argument(envs)
        inherited = inherited_setting(envs.out_of_bounds)
        super().__init__(
            envs.num_envs,
            observation_space=envs.single_observation_space
            if observation_space is None
            else observation_space,
            action_space=envs.single_action_space if action_space is None else action_space,
            autoreset=envs.autoreset,
            render_mode=envs.render_mode,
            out_of_bounds=inherited if out_of_bounds is None else out_of_bounds,
            metadata=envs.metadata,
            indices=indices or envs._was_given_indices,
        )
        self.autoreset_was_chosen = envs.autoreset_was_chosen
        self.has_row_seeds = envs.has_row_seeds
        self._like = array_library(envs.xp, envs.device).like
        has_own_space = observation_space is not None
        self.__maps_actions = action_space is not None or self.__overrides("_map_actions")
        if self.__maps_actions:
            self._guards.actions  # noqa: B018  # Making it refuses a space that it cannot check.
        self.__checks_steps = self._runs_user_code and self.__overrides("_after_step")
        self.__maps_observations = (
            has_own_space or out_of_bounds is not None or self.__overrides("_map_observations")
        )
        # An inner environment under "warn" has warned of the bounds that are its own.
        self.__warns = has_own_space or inherited != "warn"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_overrides(
            cls, VectorWrapper, "_map_actions, _map_observations, _after_reset or _after_step"
        )
        for hook in ("_map_observations", "_after_reset", "_after_step"):
            owner = next(base for base in cls.__mro__ if hook in vars(base))
            if owner is not VectorWrapper and vars(owner).get("_runs_user_code", True):
                cls._runs_user_code = True

    def _map_actions(self, actions: Any) -> Any:
        """Turn a checked copy of a batch of this wrapper's actions into one for `envs`."""
        return actions

    def _map_observations(self, observations: Any) -> Any:
        """Turn a batch of the inner observations into this wrapper's.

        In a step that resets rows, it is also called for `final_observations`.
        """
        return observations

    def _after_reset(
        self, observations: Any, infos: Sequence[Info], mask: Any
    ) -> tuple[Any, Sequence[Info]]:
        """See or change what `reset` will return. `mask` is None if every row was reset."""
        return observations, infos

    def _after_step(self, step: VectorStep) -> VectorStep:
        """See or change what `step` will return, but not which episodes end.

        Its observations have been mapped.
        """
        return step

    @property
    def unwrapped(self) -> BaseVectorEnv[Any, Any]:
        """The vector environment beneath all vector wrappers."""
        return self.envs.unwrapped

    @property
    def frozen(self) -> bool:
        """Whether every normaliser from here down keeps its statistics. Set it to evaluate."""
        flags = [normalizer._frozen for normalizer in normalizers_in(self)]
        return all(flags) if flags else self._frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self._frozen = bool_argument("frozen", frozen)
        for normalizer in normalizers_in(self):
            normalizer._frozen = self._frozen

    def state_dict(self) -> dict[str, Any]:
        """Return the statistics of every normaliser from here down, the outermost first.

        They are plain data, which JSON and `torch.save` both keep exactly. They fit any number of
        environments, in any array library.
        """
        return {"normalizers": [normalizer._own_state() for normalizer in normalizers_in(self)]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over saved statistics. If they are refused, nothing changes.

        Args:
            state: What `state_dict` gave, for the same normalisers in the same order, each with
                the same observation spec and the same settings. What release 0.2 saved for one
                normaliser loads into the outermost from here down.
        """
        load_state(self, state)

    def __repr__(self) -> str:
        return f"{printable(type(self).__name__)}({self.envs!r})"

    def _reset_rows(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        observations, infos = self._reset_inner(seed, mask, options, keep_options)
        try:
            if self.__maps_observations:
                observations = self.__mapped(observations)
            if self.__overrides("_after_reset"):
                observations, infos = self._after_reset(observations, infos, mask)
                observations = self.__checked(observations)
            return observations, infos
        except Exception as error:
            self._fail("reset", error)  # Even after an ArgumentError, `envs` has been reset.
            raise

    def _send(self, actions: Any) -> None:
        if self.__maps_actions:
            actions = self._map_actions(self._guards.checked_actions(self, actions))
        self.envs.send(actions)

    def _receive(self) -> VectorStep:
        step = self._receive_inner()
        if self.__maps_observations:
            step = self.__with_observations(step, self.__mapped)
        if not self.__checks_steps:
            return self._after_step(step)
        ended, result = step.terminated | step.truncated, self._after_step(step)
        if not isinstance(result, VectorStep) or (_has_finals(step) and not _has_finals(result)):
            raise ArgumentTypeError(
                f"_after_step of {self!r} must return a VectorStep that keeps the final "
                "observations: make it with step.replace, or pass step.final_observations"
            )
        rewards, terminated, truncated = self._guards.checked_outcomes(self, result[1:4])
        if self.xp.any(ended != (terminated | truncated)):
            reason = (
                "a vector wrapper cannot change which episodes end, since the inner environment "
                "restarts them: do that there, as with TimeLimit"
            )
            raise in_step(ElementError(reason), self)
        # A hook passes `step.final_observations` on even if that is only the observations.
        has_finals = step._final_observations is not None or _has_finals(result)
        finals = result.final_observations if has_finals else None
        stepped = None if self.autoreset == "same_step" else step.stepped
        step = VectorStep(result[0], rewards, terminated, truncated, result[4], finals, stepped)
        return self.__with_observations(step, self.__checked)

    def _reset_inner(
        self, seed: Seed, mask: Any, options: Options, keep_options: bool
    ) -> tuple[Any, Sequence[Info]]:
        """Reset `envs`. A built-in wrapper overrides this to see the batch before it is mapped."""
        return self.envs.reset(seed=seed, mask=mask, options=options, keep_options=keep_options)

    def _receive_inner(self) -> VectorStep:
        """Do for a step what `_reset_inner` does for a reset."""
        return self.envs.receive()

    def _get_attr(self, name: str) -> list[Any]:
        return self.envs.get_attr(name)

    def _set_attr(self, name: str, values: list[Any]) -> None:
        self.envs.set_attr(name, values)

    def _call(
        self, indices: list[int], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Any]:
        return self.envs.call_at(indices, name, *args, **kwargs)

    def _render(self) -> list[Any]:
        return self.envs.render()

    def _close(self) -> None:
        self.envs.close()

    def _beneath(self) -> object:
        return self.envs

    def _abandon(self) -> bool:
        try:
            self.envs._require_idle()
        except StateError:
            return True
        return False

    def __overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(VectorWrapper, hook)

    def __mapped(self, observations: Any) -> Any:
        # The check copies at once, so a hook may use one buffer for both batches of a step.
        return self.__checked(self._map_observations(observations))

    def __checked(self, observations: Any) -> Any:
        if not self._runs_user_code:
            return observations
        return self._guards.checked_observations(self, observations, self.__warns)

    def __with_observations(self, step: VectorStep, function: Callable[[Any], Any]) -> VectorStep:
        """Put a step's observations through `function`, wherever it holds them."""
        observations, _, terminated, truncated, infos = step
        if not _has_finals(step):
            return step.replace(observations=function(observations))
        finals = function(step.final_observations)
        space, ended = self.single_observation_space, terminated | truncated
        elements = FinalObservations(space, self._library, finals, ended)

        def read(row: int) -> Info:
            info = infos[row]
            if "final_observation" in info:
                return {**info, "final_observation": elements.by_row[row]}
            return info

        lazy = LazyInfos(self.num_envs, read, is_sparse(infos))
        return step.replace(
            observations=function(observations), infos=lazy, final_observations=finals
        )


def stepped_or_none(envs: BaseVectorEnv[Any, Any], step: VectorStep) -> Any:
    """Return `step.stepped`, or None in a mode where every row takes every step."""
    return step.stepped if envs.autoreset == "next_step" else None


def _has_finals(step: VectorStep) -> bool:
    return step.final_observations is not step[0]
