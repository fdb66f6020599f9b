"""The tool-use example, run as a user runs it."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "tool_use.py"


@pytest.mark.slow
def test_the_agent_gets_our_errors_and_finishes_its_task():
    printed = subprocess.check_output([sys.executable, "-W", "error", EXAMPLE], text=True)
    assert printed.count("tool: ") == 3
    assert "Count.part: unknown label 'nuts' (did you mean 'NUT'?)" in printed
    assert "is above the upper bound 50" in printed
    assert printed.endswith("reward: 1.0\n")
