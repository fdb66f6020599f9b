"""A program that fills a small disk with episodes, and checks what is left. See test_crashes.py."""

import errno
import gc
import os
import sys
from pathlib import Path

import pyarrow.parquet
import pytest

from fehu_py.episodes import Recorder, load, writer
from tests.episodes.endless import SCRIPT
from tests.episodes.scripts import Scripted, play


def seeds_in(folder):
    for path in folder.glob("*.parquet"):
        pyarrow.parquet.read_table(path)
    return [episode.seed for episode in load(folder) if SCRIPT.check(episode) == 0]


def fill(env):
    """Record until the disk is full, and return the seed of the episode whose last step raised."""
    # An error that was kept would keep the journal open, and so its room taken after its removal.
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        for seed in range(10_000):
            play(env, SCRIPT, seed=seed)
    return seed


def take_what_is_left(ballast):
    """A write that failed gives its room back, and the last fold may be small enough for it."""
    with pytest.raises(OSError), ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def main(disk):
    gc.disable()  # Room must come back without waiting for a collection.
    ballast = disk / "ballast"
    # The disk fills up in an append to a large journal, and in the fold of a small one.
    for name, writer.BYTES_A_JOURNAL in [("append", 10**9), ("fold", 30_000)]:
        for frees_room_in_time in (True, False):
            folder = disk / name
            ballast.write_bytes(bytes(300_000))
            env = Recorder(Scripted(SCRIPT), folder)
            last = fill(env)
            assert seeds_in(folder) in (list(range(last)), list(range(last + 1)))
            if frees_room_in_time:
                ballast.unlink()
                play(env, SCRIPT, seed=last + 1)
                env.close()
                assert seeds_in(folder) == list(range(last + 2))
            else:
                take_what_is_left(ballast)
                with pytest.raises(OSError):
                    env.close()
                assert seeds_in(folder)[:last] == list(range(last))
                ballast.unlink()
                env.close()
                assert seeds_in(folder) == list(range(last + 1))
            assert [path.name for path in folder.glob(".*")] == [".lock"]
            for path in list(folder.iterdir()):
                path.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
