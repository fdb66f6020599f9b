"""`Migration`: from the episodes that a folder holds to those of the spaces that `load` got."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from fehu_py._core.arguments import ordered_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    Path,
    describe,
    located,
    printable,
)
from fehu_py._core.result import Result
from fehu_py.episodes.episode import Episode
from fehu_py.episodes.storage.header import Header
from fehu_py.episodes.storage.stored_file import StoredFile
from fehu_py.spaces.base import (
    Space,
    is_partial,
    space_argument,
)
from fehu_py.spaces.compiler.jobs import restorer
from fehu_py.spaces.stacking import stack, unstack
from fehu_py.transforms.migrations import migration_at


class _Side:
    """Migrates the observations, or the actions. `name` says which, and starts their paths."""

    def __init__(
        self,
        name: str,
        old: Space[Any],
        new: Space[Any] | None,
        renames: Mapping[Path, str],
        drop: Iterable[Path],
    ) -> None:
        self._name, self._old = name, old
        self.space = old if new is None else space_argument(f"{name}_space", new)
        own_renames = {path: renames[path] for path in renames if path[0] == name}
        own_drop = [path for path in drop if path[0] == name]
        if new is None and (own_renames or own_drop):
            raise ArgumentError(f"renames and drop need {name}_space, the space to migrate to")
        # One function for files whose bounds hold, and one for those recorded under "warn".
        self._migrate: dict[bool, Callable[[Any], Result[Any]]] = {}
        if own_renames or own_drop or self.space.spec != old.spec:
            for is_loose in (False, True):
                self._migrate[is_loose] = migration_at(
                    (name,),
                    old.spec,
                    self.space,
                    own_renames,
                    own_drop,
                    "warn" if is_loose else "raise",
                )

    def apply(self, batch: Any, n: int, is_loose: bool) -> Any:
        """Return the batch in the new space. An error's path starts with the side and the row."""
        try:
            if self._migrate:
                migrate = self._migrate[is_loose]
                rows = (migrate(x).unwrap() for x in unstack(self._old, batch, n))
                return stack(self.space, located(range(n), rows))
            if is_partial(self.space):  # Its class may refuse a row, or change it.
                located(range(n), map(restorer(self.space), unstack(self._old, batch, n)))
        except ElementError as error:
            raise error.under(self._name) from None
        return batch


class Migration:
    """Holds `load`'s spaces. It raises at once if the recorded specs can never become theirs."""

    def __init__(
        self,
        header: Header,
        observation_space: Space[Any] | None,
        action_space: Space[Any] | None,
        renames: Mapping[Any, str] | None,
        drop: Iterable[Path],
    ) -> None:
        if not isinstance(renames, Mapping | None):
            raise ArgumentTypeError(f"renames must be a dict or None, got {describe(renames)}")
        paths = {_path("renames", path): name for path, name in (renames or {}).items()}
        dropped = [_path("drop", path) for path in ordered_argument("drop", drop)]
        self.arguments = observation_space, action_space, paths, dropped
        self.observations = _Side(
            "observation", header.observation_space, observation_space, paths, dropped
        )
        self.actions = _Side("action", header.action_space, action_space, paths, dropped)
        self._is_needed = observation_space is not None or action_space is not None

    def apply(self, episode: Episode[Any, Any], file: StoredFile) -> Episode[Any, Any]:
        """Migrate an episode that was read from `file`."""
        if not self._is_needed:
            return episode
        n, is_loose = len(episode), file.header.out_of_bounds == "warn"
        try:
            return attrs.evolve(
                episode,
                observation_space=self.observations.space,
                action_space=self.actions.space,
                observations=self.observations.apply(episode.observations, n + 1, is_loose),
                actions=self.actions.apply(episode.actions, n, False),
            )
        except ElementError as error:
            which = "an episode" if episode.number is None else f"episode {episode.number}"
            raise ElementError(
                f"{error.reason} (in {which} of {printable(str(file.path))}; without the spaces, "
                "load gives it as it was recorded)",
                error.path,
            ) from None


def _path(argument: str, x: object) -> Path:
    if not (isinstance(x, tuple) and len(x) > 1 and x[0] in ("observation", "action")):
        raise ArgumentError(
            f"each path in {argument} must be a tuple that starts with 'observation' or 'action', "
            f"such as ('observation', 'battery'), got {describe(x)}"
        )
    return x
