"""What `check_env` knows of games: each seat's legal moves, and the rules that seats keep."""

from collections.abc import Iterator
from typing import Any

from fehu_py._core.errors import ElementError
from fehu_py.agents.seats import Seating, has_ended, is_to_move, mask_among
from fehu_py.env import Info, Step
from fehu_py.testing.report import Fault


def seat_masks(seating: Seating, table: object, info: Info) -> object:
    """Return the mask of a game's action. It leaves free each seat that is not to move."""
    return {
        name: mask_among(seat.view, seating.info_of(name, info)) if is_to_move(seat) else None
        for name, seat in seating.seats(table).items()
    }


def step_faults(seating: Seating, before: object, step: Step[Any]) -> Iterator[Fault]:
    """Find the faults of a step that was taken from the observation `before`."""
    try:
        seating.seats_after(step)
    except ElementError as error:
        yield Fault("reward", error.reason, cause="sum")
    seats = seating.seats(step.observation)
    for name, old in seating.seats(before).items():
        if old.terminated > seats[name].terminated or old.truncated > seats[name].truncated:
            reason = "this seat had ended, and its flag is false again: keep it set until the reset"
            yield Fault("seat", reason, (name,), cause="flags")
    if not (step.terminated or step.truncated):
        yield from turn_faults(seating, step.observation)


def turn_faults(seating: Seating, table: object) -> Iterator[Fault]:
    """Find the faults in who acts, in a game that goes on."""
    seats = seating.seats(table)
    for name, seat in seats.items():
        if seat.acts and has_ended(seat):
            reason = "this seat acts after it has ended: give it acts=False"
            yield Fault("seat", reason, (name,), cause="acts")
    if not any(map(is_to_move, seats.values())):
        reason = "the game goes on, but no seat acts: set acts in the next to move, or end it"
        yield Fault("seat", reason, cause="nobody")
