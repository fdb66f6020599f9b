"""The project as a stranger gets it: installed outside the checkout, with no extra."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import fehu_py as fh

ROOT = Path(__file__).parent.parent.parent

TYPED_PROGRAM = """
import fehu_py as fh
reveal_type(fh.Tuple(fh.Discrete(2), fh.Text()).sample())
"""


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def succeed(*command, cwd):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "build", "--outdir", folder, cwd=ROOT)
    return folder


@pytest.fixture(scope="module", params=["*.whl", "*.tar.gz", "git"])
def scripts(request, dist, tmp_path_factory):
    """The `bin` folder of a new virtual environment that holds the project."""
    home = tmp_path_factory.mktemp("user")
    venv.create(home, with_pip=True)
    source = f"git+{ROOT.as_uri()}" if request.param == "git" else next(dist.glob(request.param))
    succeed(home / "bin/pip", "install", "-q", source, cwd=home)
    return home / "bin"


def test_the_demo_runs(scripts, tmp_path):
    demo = shutil.copy(ROOT / "examples/robot_link.py", tmp_path)
    assert "refused" in succeed(scripts / "python", demo, cwd=tmp_path)


def test_the_command_runs(scripts, tmp_path):
    spec = fh.Dict(move=fh.Discrete(3)).spec
    (tmp_path / "spec.json").write_text(fh.wire.to_json(spec))
    assert fh.fingerprint(spec) in succeed(scripts / "fehu", "show", "spec.json", cwd=tmp_path)
    assert fh.__version__ in succeed(scripts / "python", "-m", "fehu_py", "--version", cwd=tmp_path)


def test_a_users_mypy_sees_the_types(scripts, tmp_path):
    (tmp_path / "user.py").write_text(TYPED_PROGRAM)
    mypy = sys.executable, "-m", "mypy", "--strict", "--python-executable", scripts / "python"
    assert "tuple[int, str]" in succeed(*mypy, "user.py", cwd=tmp_path).replace("builtins.", "")


def test_all_but_the_extras_works(scripts, tmp_path):
    program = (
        "import fehu_py as fh; fh.wire.configure, fh.wrappers.TimeLimit, fh.vector.VectorEnv;"
        "print(fh.testing.check_env.__name__, fh.flatten(fh.Discrete(2), 1))"
    )
    assert succeed(scripts / "python", "-c", program, cwd=tmp_path) == "check_env [0 1]\n"


@pytest.mark.parametrize(
    ("extra", "call"),
    [
        ("gymnasium", "import fehu_py.interop.gymnasium"),
        ("pettingzoo", "import fehu_py.interop.pettingzoo"),
        ("atari", "fh.wrappers.make_atari('Pong')"),
        ("hypothesis", "fh.testing.specs()"),
        ("ray", "fh.vector.RayVectorEnv([fh.Env], workers=1)"),
    ],
)
def test_a_missing_extra_names_its_command(scripts, tmp_path, extra, call):
    done = run(scripts / "python", "-c", f"import fehu_py as fh; {call}", cwd=tmp_path)
    assert f'pip install ".[{extra}]"' in done.stderr
