"""The demo, run as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "examples" / "robot_link.py"


@pytest.mark.slow
def test_the_demo_runs_with_no_extra(tmp_path):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-X", "importtime", DEMO],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    assert not re.search(r"\| +(gymnasium|ale_py|cv2|ray|hypothesis)$", done.stderr, re.M)
    [sent] = re.findall(r"Sending the spec (\w{32})", done.stdout)
    assert f"monitor: rebuilt the spec {sent}" in done.stdout
    assert done.stdout.count("monitor: accepted") == 5
    assert "position[1]: 12.5 is above the upper bound 10.0" in done.stdout
    assert "monitor: refused: position[1]: NaN is never a member" in done.stdout
    assert "monitor: refused: the message is from another space" in done.stdout
