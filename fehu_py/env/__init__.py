"""Typed environments whose guards are always on."""

from fehu_py.env.environment import Env
from fehu_py.env.guards import BoundsWarning
from fehu_py.env.lifecycle import released_phase
from fehu_py.env.step import Info, Step
from fehu_py.env.wrapper import Wrapper

__all__ = ["BoundsWarning", "Env", "Info", "Step", "Wrapper"]

# Pickles and tracebacks then say `fehu_py.Env`, which stays true when a file moves.
Env.__module__ = Wrapper.__module__ = "fehu_py"
_Phase = released_phase  # Pickles of version 0.1 name this.
