"""The names that other packages still import from here."""

from fehu_py.env.environment import Act, Env, Obs, env_argument
from fehu_py.env.guards import in_action
from fehu_py.env.step import Info, Step, step_of
from fehu_py.env.wrapper import Wrapper

__all__ = [
    "Act",
    "Env",
    "Info",
    "Obs",
    "Step",
    "Wrapper",
    "env_argument",
    "in_action",
    "step_of",
]
