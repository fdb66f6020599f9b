"""Games: environments with a seat for each of several agents. See docs/agents.md."""

from typing import TYPE_CHECKING

from fehu_py._core.pickling import name_publicly
from fehu_py.agents.seats import Seat, game_step
from fehu_py.agents.solo import Solo

if TYPE_CHECKING:
    from fehu_py.agents.rows import AgentRows
else:

    def __getattr__(name):
        # `AgentRows` loads the vector package, which one game and its check can do without.
        if name != "AgentRows":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from fehu_py.agents.rows import AgentRows

        globals()[name] = AgentRows
        name_publicly(__name__)
        return AgentRows


__all__ = ["AgentRows", "Seat", "Solo", "game_step"]

name_publicly(__name__)
