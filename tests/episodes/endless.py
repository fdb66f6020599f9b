"""A program that records into a folder until it is killed.

It prints each episode's seed once its last step has returned. Its journals are small, so that it
spends much of its time in folding them.
"""

import itertools
import os
import signal
import sys
import tempfile
import time

import numpy as np

import fehu_py as fh
from fehu_py.episodes import Recorder, buffer, writer
from tests.episodes.scripts import Script, Scripted, play

NOISE = np.random.default_rng(0).random((7, 40), np.float32)
SCRIPT = Script(fh.Box(0, 1, (40,)), list(NOISE), (9,))


def record(folder, first_seed, report):
    buffer._MOST_STEPS_A_CHUNK, writer.BYTES_A_JOURNAL = 4, 30_000
    env = Recorder(Scripted(SCRIPT), folder)
    for seed in itertools.count(first_seed):
        play(env, SCRIPT, seed=seed)
        os.write(report, b"%d\n" % seed)


def record_in_forks(folder):
    """For each line of input, start two recorders, and kill them after that many seconds."""
    # Load now whatever loads on first use, or each child would be killed in its imports.
    with tempfile.TemporaryDirectory() as scratch, Recorder(Scripted(SCRIPT), scratch) as env:
        play(env, SCRIPT)
    for round_number, line in enumerate(sys.stdin):
        children = []
        for index in range(2):
            if (child := os.fork()) == 0:
                try:
                    record(folder, (2 * round_number + index) * 10**6, sys.stdout.fileno())
                finally:
                    sys.excepthook(*sys.exc_info())
                    os._exit(1)
            children.append(child)
        time.sleep(float(line))
        for child in children:
            os.kill(child, signal.SIGKILL)
        statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        print("killed" if set(statuses) == {-signal.SIGKILL} else "failed", flush=True)


if __name__ == "__main__":
    record_in_forks(sys.argv[1])
