"""`Track`: the tape of one environment, which takes typed elements, infos and options."""

from typing import Any, Generic

from fehu_py._core.arguments import bool_argument
from fehu_py._core.errors import ArgumentError, ElementError, StateError
from fehu_py.env import Info
from fehu_py.env.environment import Act, Obs
from fehu_py.episodes.storage.folder import folder_argument
from fehu_py.episodes.storage.header import Header
from fehu_py.episodes.storage.infos import write_info
from fehu_py.episodes.storage.tape import Draft, Tape
from fehu_py.spaces.base import Space
from fehu_py.structure import OutOfBounds, leaves_of
from fehu_py.wire import EnvSpecs


class Track(Generic[Obs, Act]):
    """Writes episodes to a folder one after another, from checked, typed elements."""

    def __init__(
        self,
        folder: object,
        observation_space: Space[Obs],
        action_space: Space[Act],
        out_of_bounds: OutOfBounds,
        keeps_infos: bool,
    ) -> None:
        self._keeps_infos = bool_argument("infos", keeps_infos)
        self.observation_space, self.action_space = observation_space, action_space
        self.out_of_bounds = out_of_bounds
        header = Header(EnvSpecs(observation_space.spec, action_space.spec), out_of_bounds)
        self._tape = Tape(folder_argument(folder), header, 1)

    def cut(self) -> None:
        """Save the episode that is under way, if there is one."""
        self._tape.cut_all()
        self._tape.save()

    def start(self, observation: Obs, info: Info, seed: int | None, options: str | None) -> None:
        """Begin an episode. `options` comes from `options_text`."""
        infos = [info_text(info)] if self._keeps_infos else None
        self._tape.observations.put(0, 0, leaves_of(self.observation_space).split(observation))
        self._tape.drafts[0] = Draft(None if seed is None else str(seed), options, infos)

    def prepare_step(self) -> None:
        """Make sure that one more step can be added. If this raises, nothing has changed."""
        tape = self._tape
        if tape.drafts[0] is None:
            raise StateError("the recorder could not finish its last step: call reset()")
        if tape.lengths.item() == tape.capacity:
            tape.make_room(0)

    def add(
        self,
        action: Act,
        observation: Obs,
        reward: float,
        terminated: bool,
        truncated: bool,
        info: Info,
    ) -> None:
        """Add a step, and save the episode if that ends it."""
        tape = self._tape
        slot, draft = tape.lengths.item(), tape.drafts[0]
        try:
            if draft is not None and draft.infos is not None:
                draft.infos.append(info_text(info))
            tape.actions.put(0, slot, leaves_of(self.action_space).split(action))
            tape.observations.put(0, slot + 1, leaves_of(self.observation_space).split(observation))
            tape.rewards[0, slot] = reward
            tape.lengths[0] = slot + 1
        except BaseException:
            self.lose_step()
            raise
        if terminated or truncated:
            tape.finish(0, terminated, truncated)
            tape.save()

    def lose_step(self) -> None:
        """Cut the episode off before a step that was not recorded, so that it has no gap."""
        self._tape.finish(0)

    def close(self) -> None:
        """Save what there is, and leave the folder ready for other programs to read."""
        self._tape.close()


def info_text(info: Info) -> str:
    """Return an info as it is stored."""
    try:
        return write_info(info)
    except ElementError as error:
        advice = "put numbers, text or arrays in its place, or record with infos=False"
        raise ElementError(f"{error.reason}: {advice}", ("info", *error.path)) from None


def options_text(options: Any) -> str | None:
    """Return the options of a reset as they are stored. `replay` needs them back exactly."""
    try:
        return None if options is None else write_info(options, is_exact=True)
    except ElementError as error:
        advice = "a recorded reset takes numbers, text and arrays, in lists, tuples and dicts"
        raise ArgumentError(f"{error.reason}: {advice}", ("options", *error.path)) from None
