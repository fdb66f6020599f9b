"""The saved statistics of a normaliser, and of all the normalisers in a stack of wrappers."""

import abc
from collections.abc import Mapping
from typing import Any, cast

from fehu_py._core.errors import ArgumentError, ElementError, describe, under
from fehu_py._core.numbers import COPY
from fehu_py.env.environment import Act, Obs
from fehu_py.env.layers import layers_of
from fehu_py.spaces.base import (
    validate,
)
from fehu_py.spaces.tuple import Tuple
from fehu_py.spec.diff import require_equal_specs
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.array_env import ArrayVectorEnv
from fehu_py.vector.wrappers.moments import Moments, moments_space
from fehu_py.wire import spec_from_json, to_json


class Normalizer(ArrayVectorEnv[Obs, Act]):
    """Marks a vector wrapper that holds running moments, and saves and checks them."""

    envs: BaseVectorEnv[Any, Any]
    _moments: list[Moments]
    _frozen: bool

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return the arguments without which the saved moments would give other numbers."""

    def _own_state(self) -> dict[str, Any]:
        fetch = self._library.fetch
        return {
            "spec": to_json(self.envs.single_observation_space.spec),
            "settings": self._settings(),
            "moments": [
                {name: fetch(x).tolist() for name, x in own.items()} for own in self._moments
            ],
        }

    def _moments_in(self, state: Any) -> list[Moments]:
        """Return the moments in what `_own_state` gave, if they fit this normaliser."""
        if not isinstance(state, Mapping) or set(state) != {"spec", "settings", "moments"}:
            raise ArgumentError(f"state must be what state_dict() returned, got {describe(state)}")
        with under("spec"):
            saved_spec = spec_from_json(state["spec"]).unwrap()
        heading = f"the state was saved for other observations than {self.envs!r} gives:"
        require_equal_specs(heading, saved_spec, self.envs.single_observation_space.spec)
        if state["settings"] != self._settings():
            raise ArgumentError(
                f"the state was saved with {state['settings']!r:.300}, "
                f"but {self!r} has {self._settings()!r:.300}: make the wrapper as it was then"
            )
        library = self._library
        space = Tuple([moments_space(library, moments) for moments in self._moments])
        try:
            saved = validate(space, state["moments"], COPY)
        except ElementError as error:
            reason = f"{error.reason}: give what state_dict() returned"
            raise ArgumentError(reason, ("moments", *error.path)) from None
        restored = [{name: library.put(x) for name, x in own.items()} for own in saved]
        return cast(list[Moments], restored)


def normalizers_in(envs: BaseVectorEnv[Any, Any]) -> list[Normalizer[Any, Any]]:
    """List the normalisers from `envs` down, the outermost first."""
    return [layer for layer in layers_of(envs) if isinstance(layer, Normalizer)]


def load_state(envs: BaseVectorEnv[Any, Any], state: Any) -> None:
    """Give each normaliser from `envs` down its part of a saved state, or change none of them."""
    normalizers = normalizers_in(envs)
    match state:
        case {"normalizers": [*states]}:
            pass
        case {"moments": _}:  # Release 0.2 saved each normaliser by itself.
            states, normalizers = [state], normalizers[:1]
        case _:
            raise ArgumentError(f"state must be what state_dict() returned, got {describe(state)}")
    if len(states) != len(normalizers):
        raise ArgumentError(
            f"the state is that of {len(states)} normalisers, but {envs!r} has {len(normalizers)}: "
            "wrap it as it was then, or save the state of a wrapper further down"
        )
    checked = [(each, each._moments_in(own)) for each, own in zip(normalizers, states, strict=True)]
    for normalizer, moments in checked:
        normalizer._moments = moments
