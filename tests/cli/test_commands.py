"""The command, run as a real process."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import fehu_py as fh
from fehu_py import wire
from fehu_py.cli import main

COMMAND = [sys.executable, "-m", "fehu_py"]
SCRIPT = shutil.which("fehu", path=sysconfig.get_path("scripts"))
PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("project.py"), tmp_path)
    monkeypatch.chdir(tmp_path)


def fehu(line, status=0, command=COMMAND, **options):
    done = subprocess.run(
        [*command, *shlex.split(line)],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()
    return done


@pytest.mark.slow
def test_help_and_version():
    assert fehu("--version").stdout == f"fehu {fh.__version__}\n"
    assert "gym:CartPole-v1" in fehu("--help").stdout
    assert "--max-steps N" in fehu("check --help").stdout


@pytest.mark.slow
def test_show_draws_the_tree_and_escapes_control_characters():
    *table, fingerprint = fehu("show project:SPACE", command=[SCRIPT]).stdout.splitlines()
    assert table == [
        r"                 kind         shape  dtype    flat  values",
        r"space            Dict                         0:14",
        r"  pos            Box          (2,)   float32  0:2   [-1.2, 0.0] to [0.6, inf]",
        r"  ['\x1b[2J\n']  Tuple                        2:7",
        r"    [0]          Discrete            int64    2:4   0 to 1: 'é', '\x07'",
        r"    [1]          Text                         4:7   0 to 3 characters of 'a\r'",
        r"  path           Sequence                     7:14  0 to 2 items",
        r"    base         OneOf",
        r"      [0]        MultiBinary  (2,)   int8           0 to 1",
        r"flat size: 14",
    ]
    saved = wire.spec_from_json(fehu("--json show project:SPACE").stdout).unwrap()
    assert fingerprint == f"fingerprint: {fh.fingerprint(saved)}"


@pytest.mark.slow
def test_show_and_diff_know_pythons_own_kinds_and_go_by_label():
    assert fehu("show project:PYTHONS").stdout.splitlines()[:-2] == [
        "            kind      dtype    flat  values",
        "space       Dict               0:14",
        "  battery   Float     float64  0:1   0.0 to 1.0",
        "  count     Int       uint8    1:2   0 to 9",
        "  docked    Bool      bool     2:3   False to True",
        "  order     Optional           3:14  None, or its base",
        "    base    OneOf",
        "      move  Discrete  int64          0 to 1: 'STAY', 'GO'",
        "      say   Text                     0 to 9 characters of any Unicode",
    ]
    saved = fehu("show project:PYTHONS --json").stdout
    Path("old.json").write_text(saved.replace('"max_length": 9', '"max_length": null'))
    assert "0 or more characters" in fehu("show old.json").stdout
    drift = fehu("diff old.json project:PYTHONS", 1).stdout
    assert drift == "order.base.say: max_length changed from None to 9 (narrower)\n"


@pytest.mark.slow
def test_arguments_reach_the_constructor():
    fehu("check project:Counter --arg size=6 --episodes 1")
    assert "0 to 63" in fehu("show gym:FrozenLake-v1 --arg map_name=8x8").stdout
    values = "a=8 b=-1e-3 c=False d=none e=a=b f=1#2 g= h=[1,2] i=\\'8\\' j=inf k=exit(1)"
    printed = fehu("show project:echo " + " ".join(f"--arg {x}" for x in values.split())).stderr
    expected = [8, -0.001, False, None, "a=b", "1#2", "", [1, 2], "8", float("inf"), "exit(1)"]
    assert printed.splitlines()[1] == str(dict(zip("abcdefghijk", expected, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        '{"name": "app", "version": "1.0.0"}',
        '{"lr": 0.1}',
        '{"kind": "Pod", "apiVersion": "v1"}',
        "[1]",
    ],
)
def test_another_programs_json_is_no_spec_file(text):
    message = fehu("show -", 2, input=text).stderr
    assert "no spec file" in message
    assert "add" not in message


@pytest.mark.slow
def test_show_says_why_there_is_no_flat_vector():
    shown = fehu("show project:GRAPH").stdout
    assert "flat size: none (map: " in shown
    assert re.search(r"edge_space +Sequence +0 or more items, stacked", shown)


@pytest.mark.slow
def test_a_terminal_that_lacks_a_character():
    shown = fehu("show project:SPACE", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert r"'\xe9'" in shown


@pytest.mark.slow
def test_every_sort_of_source():
    Path("two.msgpack").write_bytes(wire.to_bytes(fh.DiscreteSpec(2)))
    fehu("diff two.msgpack project:gymnasium_space")
    fehu("diff - project:ADAPTER", input='{"version": 1, "kind": "Discrete", "n": 3}')
    specs = wire.env_specs_from_json(fehu("show --json gym:ALE/Pong-v5").stdout).unwrap()
    assert specs == (fh.BoxSpec(0, 255, (210, 160, 3), "uint8"), fh.DiscreteSpec(6))


@pytest.mark.slow
def test_a_saved_environment_is_read_back_as_windows_saves_it():
    text = fehu("show project:Counter --json").stdout
    assert Path("closed").exists()
    Path("my specs.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    same = json.loads(fehu("diff 'my specs.json' project:Counter --json").stdout)
    assert same == {"equal": True, "differences": []}
    drift = fehu("diff project:sound 'my specs.json'", 1).stdout
    assert drift == "observation_space: n changed from 6 to 3 (narrower)\n"


@pytest.mark.slow
def test_diff_escapes_control_characters():
    Path("empty.json").write_text(wire.to_json(fh.DictSpec({})))
    assert r"['\x1b[2J\n']: was added" in fehu("diff empty.json project:SPACE", 1).stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_a_huge_space_is_never_allocated():
    for name, n in (("old.json", 2), ("new.json", 3)):
        by_row = {"shape": [2, 1], "data": [1, n]}
        box = {"kind": "Box", "low": 0, "high": by_row, "shape": [2, 2**30], "dtype": "float64"}
        parts = [
            box,
            {"kind": "MultiDiscrete", "nvec": by_row, "shape": [2, 2**30]},
            {"kind": "MultiBinary", "n": 2**31 - n},
            {"kind": "Discrete", "n": 2**62 + n},
            {"kind": "Text", "max_length": 2**31 - n},
            {"kind": "Sequence", "base": box, "max_length": 2**31 - n, "stack": True},
        ]
        Path(name).write_text(json.dumps({"version": 1, "kind": "Tuple", "spaces": parts}))
        Path(f"part-{name}").write_text(json.dumps({"version": 1, **parts[1]}))
    limits = "ulimit -v 1000000; ulimit -t 60; OPENBLAS_NUM_THREADS=1 exec"
    capped = ["sh", "-c", f'{limits} "$@"', "sh", *COMMAND]
    assert "(2, 1073741824)" in fehu("show old.json", command=capped).stdout
    assert "0 to [[0], [1]]" in fehu("show part-old.json", command=capped).stdout
    assert len(fehu("diff old.json new.json", 1, command=capped).stdout.splitlines()) == 7


@pytest.mark.slow
def test_check_passes_a_sound_environment():
    done = fehu("check project:sound --episodes 2 --max-steps 20")
    assert done.stdout.splitlines()[-1].startswith("no findings in 8 episodes")
    assert done.stderr == "a banner, printed on import\n"  # And no progress bar.
    assert Path("closed").exists()
    assert json.loads(fehu("check gym:CartPole-v1 --json").stdout)["ok"] is True


@pytest.mark.slow
def test_a_pettingzoo_environment_is_shown_checked_and_served():
    source = "pettingzoo.classic.tictactoe.tictactoe:env"
    shown = fehu(f"show {source}").stdout
    assert "player_2" in shown
    # An illegal move would end a game at once, and a whole one takes at least five.
    report = json.loads(fehu(f"check --json {source}").stdout)
    assert report["steps"] >= 5 * report["episodes"]
    with subprocess.Popen([*COMMAND, "serve", source], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert fehu(f"show {server.stdout.readline()}").stdout == shown
        finally:
            server.terminate()


@pytest.mark.slow
def test_check_shows_what_it_saw():
    line = "check project:Counter --arg size=7 --episodes 2 --max-steps 20"
    assert re.search(r"^observation .* never 6$", fehu(line).stdout, re.M)
    rows = {row["part"]: row for row in json.loads(fehu(f"{line} --json").stdout)["coverage"]}
    assert rows["observation"]["remark"] == "never 6"


@pytest.mark.slow
def test_a_vector_environment_is_a_source():
    assert fehu("show project:pair").stdout == fehu("show project:Counter").stdout
    assert json.loads(fehu("check project:pair --json --episodes 1", 1).stdout)["findings"]


@pytest.mark.slow
def test_check_gives_the_replay_of_a_finding():
    shown = fehu("check project:Counter --seed 10", 1).stdout
    assert "replay: reset(seed=11), then step with <Move.GO: 1> (3 times)" in shown
    [finding] = json.loads(fehu("check project:Counter --json", 1).stdout)["findings"]
    assert (finding["kind"], finding["seed"], finding["actions"]) == ("observation", 1, ["GO"] * 3)


@pytest.mark.slow
def test_a_crash_is_a_finding_with_a_traceback_on_request():
    brief = fehu("check project:Crashing", 1).stdout
    assert r"\x1b[31mno wheels" in brief
    assert "Traceback" not in brief
    assert "in _step" in fehu("check project:Crashing --traceback", 1).stdout


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pytest.importorskip("pty").openpty()
    subprocess.run([*COMMAND, "check", "project:sound"], stderr=terminal, check=True, timeout=120)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # Linux ends a closed terminal with EIO.
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"] 0/12 episodes\r" in shown
    assert b"#] 12/12 episodes\r" in shown


@pytest.mark.slow
def test_a_reader_that_stops_early_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    Path("a.json").write_text(wire.to_json(fh.TextSpec()))
    done = subprocess.run([*COMMAND, "show", "a.json"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "the following arguments are required: COMMAND"),
        ("diff typo.json", "the following arguments are required: NEW"),
        ("show 'no\x1b.json'", r"no\x1b.json: cannot read the file: No such file"),
        ("show project.py", "project.py: not valid JSON at line 1"),
        ("show project.py:SPACE", "name the module, not its file: project:SPACE"),
        ("show typo.json", "typo.json: unknown kind 'box'; did you mean 'Box'?"),
        ("show nowhere:SPACE", "No module named 'nowhere'"),
        ("show project:SPCAE", "has no attribute 'SPCAE'"),
        ("show project:Move.GO", "expected a space or an environment"),
        ("show project:broken_factory", r"ValueError: two\nlines"),
        ("check project:exiting_factory", "SystemExit"),
        ("show gym:Cartpole-v1", "Did you mean: `CartPole`?"),
        ("diff project:SPACE project:sound", "project:sound has an environment's two spaces"),
        ("check project:SPACE", "this needs an environment"),
        ("check project:Counter --arg size", "--arg takes NAME=VALUE"),
        ("check project:Counter --arg sise=8", "for --arg NAME=VALUE, are: size"),
        ("check project:Counter --arg size=8 --arg size=9", "--arg size is given twice"),
        ("check project:Counter --arg size=[true]", "'[true]' is no Python literal"),
        ("check project:MADE --arg size=8", "--arg does not apply to what is made already"),
        ("show typo.json --arg size=8", "--arg does not apply to a file"),
        ("serve project:MADE", "name a class or a function"),
        ("serve project:Counter --arg sise=8", "unexpected keyword argument 'sise'"),
        ("serve gym:Cartpole-v1", "Did you mean: `CartPole`?"),
        ("serve project:sound --host 0.0.0.0", "--insecure"),
        ("serve project:sound --certificate typo.json", "each take a PEM file"),
        ("check project:sound --seed -1", "seed must be at least 0"),
    ],
)
def test_a_bad_call_gets_one_line(line, cause, capsys, monkeypatch):
    # These run in this process, since starting one for each would take most of the file's time.
    Path("typo.json").write_text('{"version": 1, "kind": "box"}')
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit) as ended:
        sys.exit(main(shlex.split(line)))
    sys.modules.pop("project", None)
    printed, complaint = capsys.readouterr()
    [message] = complaint.removeprefix("a banner, printed on import\n").splitlines()
    assert (ended.value.code, printed) == (2, "")
    assert message.startswith("fehu: ") and message.isprintable()
    assert cause in message


@pytest.mark.slow
def test_the_pages_transcripts():
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S))
    calls = re.findall(r"^\$ fehu (.*?)(?: > (.*))?\n((?:[^$\n].*\n|\n)*)", blocks, re.M)
    assert len(calls) == blocks.count("$ fehu") > 0
    for line, file, expected in calls:
        printed = fehu(line, status=int("wider" in expected)).stdout
        if file:
            Path(file).write_text(printed)
        else:
            assert printed == expected


@pytest.mark.slow
def test_a_bare_gymnasium_id_gets_a_hint():
    assert "gym:CartPole-v1" in fehu("show Taxi-v4", status=2).stderr
