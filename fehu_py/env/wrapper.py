"""`Wrapper`: an environment around another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fehu_py.env.declared import given_or_assigned
from fehu_py.env.environment import Act, Env, Obs, env_argument
from fehu_py.env.step import Info, Step
from fehu_py.spaces.base import Space
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting

if TYPE_CHECKING:
    import typing_extensions

    InnerObs = typing_extensions.TypeVar("InnerObs", default=Obs)
    InnerAct = typing_extensions.TypeVar("InnerAct", default=Act)
else:
    InnerObs = TypeVar("InnerObs")
    InnerAct = TypeVar("InnerAct")


class Wrapper(Env[Obs, Act], Generic[Obs, Act, InnerObs, InnerAct]):
    """An environment around another, `env`. By default it passes everything through.

    `Wrapper[Obs, Act]` keeps the inner types. One that changes them names all four, passes the
    new spaces, and overrides `_reset` and `_step`. To mypy its spaces are plain `Space`s: read an
    attribute such as `n` from the inner environment's, or narrow them with `isinstance`.

    A value that built-in wrappers pass on untouched is checked only once, so its error may name
    an outer layer, such as `TimeLimit(Corridor)`.

    Args:
        env: The inner environment.
        observation_space: The wrapper's own, if it is not the inner one.
        action_space: The wrapper's own, if it is not the inner one.
        out_of_bounds: As for `Env`. By default it is "warn" if the inner one is, and else "raise":
            what an inner "clip" gives is in bounds already.
    """

    _forwards_actions = True

    if not TYPE_CHECKING:

        def __class_getitem__(cls, types):
            # The defaults of the two inner types, which `TypeVar` has only from Python 3.13.
            is_short = cls is Wrapper and isinstance(types, tuple) and len(types) == 2
            return super().__class_getitem__(types * 2 if is_short else types)

    def __init__(
        self,
        env: Env[InnerObs, InnerAct],
        *,
        observation_space: Space[Obs] | None = None,
        action_space: Space[Act] | None = None,
        out_of_bounds: OutOfBounds | None = None,
    ) -> None:
        self.env = env_argument("env", env)
        inner: Env[Any, Any] = env
        observations = given_or_assigned(self, "observation_space", observation_space)
        actions = given_or_assigned(self, "action_space", action_space)
        if out_of_bounds is None and self.out_of_bounds == "raise":  # The class may have its own.
            out_of_bounds = inherited_setting(env.out_of_bounds)
        super().__init__(
            observation_space=inner.observation_space if observations is None else observations,
            action_space=inner.action_space if actions is None else actions,
            render_mode=getattr(self, "render_mode", None) or inner.render_mode,
            out_of_bounds=out_of_bounds,
        )

    @property
    def unwrapped(self) -> Env[Any, Any]:
        """The environment beneath all wrappers."""
        return self.env.unwrapped

    def __repr__(self) -> str:
        return f"{super().__repr__()}({self.env!r})"

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        inner: Env[Any, Any] = self.env
        return inner.reset(seed=seed, options=options)

    def _step(self, action: Act) -> Step[Obs]:
        inner: Env[Any, Any] = self.env
        return inner.step(action)

    def _render(self) -> Any:
        return self.env.render()

    def _close(self) -> None:
        self.env.close()

    def _steps_beneath(self) -> int:
        return self.env._steps_ever_taken[0]

    def _beneath(self) -> object:
        return self.env
