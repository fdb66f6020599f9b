"""Every example in the manual runs."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "benchmarks/README.md"]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in pages_with("python") if x.id != TUTORIAL.name])
def test_a_pages_python_blocks_run_as_one_program(page, tmp_path):
    program = tmp_path / "page.py"
    program.write_text("\n\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def printed_by(source, folder):
    (folder / "dock.py").write_text(source, "utf-8")
    return subprocess.check_output([sys.executable, "dock.py"], cwd=folder, text=True)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_says_twice_and_passes_mypy(tmp_path):
    source, expected = "\n\n".join(blocks(TUTORIAL, "python")), "".join(blocks(TUTORIAL, "text"))
    assert [printed_by(source, tmp_path) for _ in range(2)] == [expected] * 2
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "dock.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_tutorials_broken_line_is_reported(tmp_path):
    [broken] = re.findall(r"`(speed = .+?)`", TUTORIAL.read_text("utf-8"))
    source = "\n\n".join(blocks(TUTORIAL, "python")).partition("from fehu_py.vector")[0]
    printed = printed_by(re.sub(r"speed = .*", broken, source, count=1), tmp_path)
    assert "at step 11: speed: " in printed and "reset(seed=0)" in printed


@pytest.mark.parametrize("page", pages_with("pycon"))
def test_a_pages_transcripts_show_what_python_prints(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "\n".join(blocks(page, "pycon"))
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "page"}, page.name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
