"""Typed environments whose guards are always on."""

from fehu_py import old_pickles
from fehu_py.env.environment import Env
from fehu_py.env.guards import BoundsWarning
from fehu_py.env.step import Info, Step
from fehu_py.env.wrapper import Wrapper

__all__ = ["BoundsWarning", "Env", "Info", "Step", "Wrapper"]

_Phase = old_pickles.env_phase
