"""Games: environments with a seat for each of several agents. See docs/agents.md."""

from fehu_py._core.pickling import name_publicly
from fehu_py.agents.seats import Seat, game_step

__all__ = ["Seat", "game_step"]

name_publicly(__name__)
