"""What mypy must accept and reject. In `corpus/`, `# error: code` marks each line that fails."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FILES = sorted((Path(__file__).parent / "corpus").glob("*_types.py"))


@pytest.fixture(scope="module")
def errors():
    """Run mypy once, with the project's strict settings and the cache that `make lint` warms."""
    command = [sys.executable, "-m", "mypy", "--output=json", *FILES]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, ""), done.stdout
    reports = [json.loads(line) for line in done.stdout.splitlines() if line]
    return [report for report in reports if report["severity"] == "error"]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_mypy_rejects_the_marked_lines_and_no_others(file, errors):
    marked = {
        (number, code)
        for number, line in enumerate(file.read_text("utf-8").splitlines(), 1)
        for codes in re.findall(r"# error: (.+)$", line)
        for code in codes.split(", ")
    }
    found = [error for error in errors if ROOT / error["file"] == file]
    listing = "\n".join(f"{e['line']}: {e['message']} [{e['code']}]" for e in found)
    assert {(error["line"], error["code"]) for error in found} == marked, listing
