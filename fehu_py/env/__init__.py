"""Typed environments whose guards are always on."""

from fehu_py.env.environment import Env
from fehu_py.env.guards import BoundsWarning
from fehu_py.env.lifecycle import released_phase
from fehu_py.env.step import Info, Step
from fehu_py.env.wrapper import Wrapper

__all__ = ["BoundsWarning", "Env", "Info", "Step", "Wrapper"]

_Phase = released_phase  # Pickles of version 0.1 name this.
