"""Typed environments whose guards are always on."""

from fehu_py.env.base import Env, Info, Step, Wrapper

__all__ = ["Env", "Info", "Step", "Wrapper"]
