"""`fehu show`, `diff` and `replay` on a folder of episodes."""

import json
import shlex
import shutil

import pytest

import fehu_py as fh
from fehu_py.cli import main
from fehu_py.episodes import Recorder, collect
from tests.episodes import golden
from tests.episodes.test_files import NAME

ROBOT = "tests.episodes.golden:Robot"


class Greedy(golden.Robot):
    def _step(self, action):
        step = super()._step(action)
        return fh.Step(step.observation, min(step.reward, 1), *step[2:])


class Parking(golden.Robot):
    def __init__(self):
        actions = fh.Union(*map(fh.space_of, (golden.Move, golden.Say, golden.Wait, bool)))
        super().__init__(action_space=actions)


@pytest.fixture
def fehu(tmp_path, monkeypatch, capsys):
    shutil.copytree(golden.FOLDER, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # The command adds to the path, and this restores it.

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        printed = capsys.readouterr()
        return printed.err if status == 2 else printed.out

    return run


def add_unseeded(folder):
    with Recorder(golden.Robot(), folder) as env:
        list(collect(env, golden.policy, episodes=1))
        env.reset()
        env.step(golden.Wait())


def test_show_gives_the_specs_the_counts_the_returns_and_the_coverage(fehu):
    assert "in journals, which `*.parquet` leaves out: 1" in fehu("show run")
    add_unseeded("run")
    text = fehu("show run")
    assert "fingerprint: " + fh.fingerprint(golden.Robot().action_space.spec) in text
    assert "episodes: 5 (4 terminated, 0 truncated, 1 cut off), 3 with a seed\nsteps: 13\n" in text
    assert "returns: min 3, mean 3, max 3" in text
    assert "always -0.5" in text
    assert "in journals" not in text
    report = json.loads(fehu("show run --json"))
    assert (report["episodes"], report["steps"], report["returns"]["mean"]) == (5, 13, 3)
    assert report["specs"] == json.loads(fehu(f"show {ROBOT} --json"))
    counts = {row["part"]: row["count"] for row in report["coverage"]}
    assert (counts["observation.battery"], counts["reward"]) == (18, 13)


def test_a_folder_is_a_source_for_diff(fehu):
    assert fehu(f"diff run {ROBOT}") == "no differences\n"
    assert "action_space.bool: was added" in fehu(f"diff run {__name__}:Parking", 1)


def test_replay_migrates_and_counts_what_has_no_seed(fehu):
    assert fehu(f"replay {__name__}:Parking run") == "no differences in 3 episodes, 9 steps\n"
    add_unseeded("run")
    assert "no seed: 2 episodes" in fehu(f"replay {ROBOT} run")
    add_unseeded("unseeded")
    assert "no episode in unseeded has a seed" in fehu(f"replay {ROBOT} unseeded", 2)


def test_replay_exits_with_1_at_the_first_difference(fehu):
    reason = "step 3 gives 1.0, but 1.5 was recorded"
    assert (
        fehu(f"replay {__name__}:Greedy run", 1)
        == f"episode 0 (seed 10) differs: reward: {reason}\n"
    )
    report = json.loads(fehu(f"replay {__name__}:Greedy run --json", 1))
    expected = {"episode": 0, "seed": 10, "step": 3, "path": ["reward"], "reason": reason}
    assert (report["equal"], report["difference"]) == (False, expected)


def test_trouble_with_the_folder_exits_with_2(fehu, tmp_path):
    assert "holds no recorded episodes" in fehu("show .", 2)
    assert "does not exist" in fehu(f"replay {ROBOT} nowhere", 2)
    refusal = fehu("replay gym:CartPole-v1 run", 2)
    assert "cannot be migrated" in refusal and "record the folder again" in refusal
    (tmp_path / "run" / NAME).write_bytes(b"")
    assert f"{NAME} is damaged" in fehu("show run", 2)
