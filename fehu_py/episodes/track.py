"""`Track`: the tape of one environment, which takes typed elements, infos and options."""

from typing import Any

from fehu_py._core.errors import ArgumentError, ElementError, StateError
from fehu_py.env import Info
from fehu_py.episodes.storage.infos import write_info
from fehu_py.episodes.storage.tape import Draft, Tape
from fehu_py.structure import leaves_of


class Track(Tape):
    """Writes episodes to a folder one after another, from checked, typed elements."""

    def cut(self) -> None:
        """Save the episode that is under way, if there is one."""
        self.cut_all()
        self.save()

    def start(self, observation: Any, info: Info, seed: int | None, options: str | None) -> None:
        """Begin an episode. `options` comes from `options_text`."""
        infos = [info_text(info)] if self.keeps_infos else None
        self.observations.put(0, 0, leaves_of(self.observation_space).split(observation))
        self.drafts[0] = Draft(seed, options, infos)

    def prepare_step(self) -> None:
        """Make sure that one more step can be added. If this raises, nothing has changed."""
        if self.drafts[0] is None:
            raise StateError("the recorder could not finish its last step: call reset()")
        if self.lengths.item() == self.capacity:
            self.make_room(0)

    def add(
        self,
        action: Any,
        observation: Any,
        reward: float,
        terminated: bool,
        truncated: bool,
        info: Info,
    ) -> None:
        """Add a step, and save the episode if that ends it."""
        slot, draft = self.lengths.item(), self.drafts[0]
        try:
            if draft is not None and draft.infos is not None:
                draft.infos.append(info_text(info))
            self.actions.put(0, slot, leaves_of(self.action_space).split(action))
            self.observations.put(0, slot + 1, leaves_of(self.observation_space).split(observation))
            self.rewards[0, slot] = reward
            self.lengths[0] = slot + 1
        except BaseException:
            self.finish(0)  # Cut off before the lost step, the episode has no gap.
            raise
        if terminated or truncated:
            self.finish(0, terminated, truncated)
            self.save()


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
