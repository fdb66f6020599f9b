"""Runs ray_cases.py in a network namespace with only loopback, so that Ray can reach nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# `sh` passes the words after this script to it as "$@".
ISOLATED = [
    *("unshare", "-n", "sh", "-c"),
    'ip link set lo up && RAY_USAGE_STATS_ENABLED=0 exec "$@"',
    "sh",
]


@pytest.fixture(scope="module", autouse=True)
def namespace():
    for program, package in (("unshare", "util-linux"), ("ip", "iproute2")):
        if shutil.which(program) is None:
            pytest.skip(f"Ray needs a network namespace, and {program} ({package}) is missing")
    trial = subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"Ray needs a network namespace, and none can be made: {trial.stderr.strip()}")


@pytest.mark.parametrize(
    "cases", ["TestConformance", "TestActors", "TestTwoNodes", "TestNoCluster"]
)
def test_ray(cases):
    pytest_there = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*ISOLATED, *pytest_there, f"tests/clients/ray_cases.py::{cases}"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
