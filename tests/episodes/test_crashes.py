"""What a killed recorder or a full disk leaves behind still opens."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from hypothesis import settings

from fehu_py.episodes import Recorder, load
from tests.episodes.endless import SCRIPT
from tests.episodes.scripts import Scripted, play

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_every_episode_that_had_ended_survives_kill_9(tmp_path):
    rng, returned = random.Random(0), set()
    command = [sys.executable, "-m", "tests.episodes.endless", tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as killer:
        longest = 0.05
        for _ in range(settings().max_examples // 5):
            print(rng.uniform(0, longest), file=killer.stdin, flush=True)
            news = set(map(int, iter(killer.stdout.readline, "killed\n")))
            returned |= news
            # On a loaded machine, a recorder needs longer to get as far as its first fold.
            longest = 0.05 if len(news) > 50 else min(longest * 2, 2)
    assert len(returned) > 50
    survivors = list(load(tmp_path))
    seeds = [episode.seed for episode in survivors]
    assert returned <= set(seeds)
    assert len(set(seeds)) == len(seeds)
    assert all(SCRIPT.check(episode) == 0 and episode.terminated for episode in survivors)
    query = f"select count(distinct episode), count(*) from '{tmp_path}/*.parquet'"
    assert duckdb.sql(query).fetchall()[0][0] <= len(seeds)

    Recorder(Scripted(SCRIPT), tmp_path).close()
    assert duckdb.sql(query).fetchall() == [(len(seeds), 10 * len(seeds))]
    assert sorted(episode.seed for episode in load(tmp_path)) == sorted(seeds)
    assert [path.name for path in tmp_path.glob(".*")] == [".lock"]


def test_a_prefix_of_a_journal_gives_its_whole_episodes(tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path / "live") as env:
        [journal] = (tmp_path / "live").glob(".*.journal")
        ends = [journal.stat().st_size]
        for seed in range(2):
            play(env, SCRIPT, 1, seed=seed)
            env.reset()
            ends.append(journal.stat().st_size)
        data = journal.read_bytes()
    for size in {*range(ends[0], len(data), 7), *ends, *(end - 1 for end in ends[1:])}:
        (tmp_path / journal.name).write_bytes(data[:size])
        assert len(load(tmp_path)) == sum(end <= size for end in ends[1:])
    for size in (0, 5, 16, 30, 60, ends[0] - 1):
        (tmp_path / journal.name).write_bytes(data[:size])
        Recorder(Scripted(SCRIPT), tmp_path).close()
        assert sorted(os.listdir(tmp_path)) == [".lock", "live"]


@pytest.mark.parametrize("stage", ["sealed", "half written", "published"])
def test_a_fold_that_was_cut_short_is_taken_up(stage, tmp_path):
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        play(env, SCRIPT, seed=7)
        journal = next(tmp_path.glob(".*.journal")).read_bytes()
    [parquet] = tmp_path.glob("*.parquet")
    (tmp_path / f".{parquet.stem}.journal").write_bytes(journal)
    if stage == "half written":
        (tmp_path / f".{parquet.stem}.partial").write_bytes(parquet.read_bytes()[:99])
    if stage != "published":
        parquet.unlink()
    assert [(episode.number, episode.seed) for episode in load(tmp_path)] == [(0, 7)]
    with Recorder(Scripted(SCRIPT), tmp_path) as env:
        play(env, SCRIPT, seed=8)
    assert [(episode.number, episode.seed) for episode in load(tmp_path)] == [(0, 7), (1, 8)]
    assert [path.name for path in tmp_path.glob(".*")] == [".lock"]


@pytest.mark.slow
def test_a_full_disk_raises_and_keeps_what_was_there(tmp_path):
    def on_a_small_disk(*command):
        """The disk is a file system in memory, which only this command can see."""
        script = 'mount -t tmpfs -o size=600k small "$0" && exec "$@"'
        private = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
        return subprocess.run([*private, *command], cwd=ROOT, capture_output=True, text=True)

    if not shutil.which("unshare") or on_a_small_disk("true").returncode:
        pytest.skip("a small disk needs Linux's user namespaces")
    done = on_a_small_disk(sys.executable, "-m", "tests.episodes.full_disk", tmp_path)
    assert done.returncode == 0, done.stderr
