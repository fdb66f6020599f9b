"""basedpyright, ty and pyrefly infer what mypy does. `make test-versions` runs this file."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CORPUS = ROOT / "tests" / "typing" / "corpus" / "annotation_types.py"
# The others import trainers, which are not installed here.
EXAMPLES = [
    path
    for path in sorted((ROOT / "examples").glob("*.py"))
    if not any(name in path.read_text() for name in ("import torch", "stable_baselines3"))
]
COMMANDS = {
    "basedpyright": [
        "--level",
        "error",
        "--pythonplatform",
        platform.system(),
        "--pythonpath",
        sys.executable,
    ],
    "ty": ["check", "--python", sys.prefix],
    "pyrefly": ["check", "--preset", "default", "--python-interpreter-path", sys.executable],
}


def run(checker, *files):
    command = [sys.executable, "-m", checker, *COMMANDS[checker], *files]
    # A script may import the one beside it, since Python searches its folder.
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "examples")}
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("checker", COMMANDS)
def test_no_false_alarm(checker):
    done = run(checker, CORPUS, *EXAMPLES)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("checker", COMMANDS)
def test_a_wrong_type_is_noticed(checker, tmp_path):
    wrong = tmp_path / "wrong.py"
    wrong.write_text(CORPUS.read_text() + "number: int = fh.space_of(Move | Say).sample()\n")
    done = run(checker, wrong)
    assert done.returncode == 1
    assert "Move | Say" in done.stdout
