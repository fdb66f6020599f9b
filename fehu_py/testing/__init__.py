"""Tools for testing an environment: see docs/testing.md.

`check_env` needs no extra. The strategies `elements` and `specs` need the `hypothesis` extra.
"""

import importlib
from typing import TYPE_CHECKING

from fehu_py._core.pickling import name_publicly
from fehu_py.testing.checker import check_env
from fehu_py.testing.coverage import Coverage
from fehu_py.testing.report import Finding, Report
from fehu_py.testing.tallies import CoverageRow

if TYPE_CHECKING:
    from fehu_py.testing.strategies import elements as elements
    from fehu_py.testing.strategies import specs as specs
else:

    def __getattr__(name):
        if name in ("elements", "specs"):
            return getattr(importlib.import_module(f"{__name__}.strategies"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# The strategies are left out, so that a star import needs no extra.
__all__ = ["Coverage", "CoverageRow", "Finding", "Report", "check_env"]

name_publicly(__name__)
