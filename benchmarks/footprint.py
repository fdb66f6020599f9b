"""Import time, and peak memory on the large cases."""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import gymnasium
import numpy as np
from gymnasium.vector import utils as vector

import fehu_py as fh
from benchmarks.subjects import SUBJECTS, Subject
from benchmarks.timing import Case, Timing


def cases() -> Iterator[Case | Timing]:
    with tempfile.TemporaryDirectory() as cache:
        yield Case(
            "import", "a new process", _importing("fehu_py", cache), _importing("gymnasium", cache)
        )
    for name in ("Atari frame", "float image"):
        yield from _memory(SUBJECTS[name])


def _importing(module: str, cache: str) -> Callable[[], object]:
    # Both get cached bytecode, as after an install, whatever the environment's settings are.
    command = [sys.executable, "-E", "-X", f"pycache_prefix={cache}", "-c", f"import {module}"]
    return partial(subprocess.run, command, check=True)


def _memory(subject: Subject) -> Iterator[Timing]:
    ours, theirs = subject.ours, subject.theirs
    xs, _ = subject.elements(8)
    arguments = 0, ours.high.flat[0], ours.shape, ours.dtype
    for call, our_call, their_call in [
        ("construct", lambda: fh.Box(*arguments), lambda: gymnasium.spaces.Box(*arguments)),
        ("contains", lambda: ours.contains(xs[0]), lambda: theirs.contains(xs[0])),
        ("sample", ours.sample, theirs.sample),
        (
            "batch_space 64 x",
            lambda: fh.batch_space(ours, 64),
            lambda: vector.batch_space(theirs, 64),
        ),
        (
            "flatten",
            lambda: fh.flatten(ours, xs[0]),
            lambda: gymnasium.spaces.flatten(theirs, xs[0]),
        ),
        (
            "concatenate 8 x",
            lambda: fh.concatenate(ours, xs),
            lambda: vector.concatenate(theirs, xs, np.zeros((8, *ours.shape), ours.dtype)),
        ),
    ]:
        peaks = _peak_kilobytes(our_call), _peak_kilobytes(their_call)
        yield Timing("peak memory", f"{call} {subject.name}", "Gymnasium", *peaks, unit="kB")


def _peak_kilobytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        call()
        # A floor of one kilobyte keeps "nothing at all" from giving an endless ratio.
        return max(tracemalloc.get_traced_memory()[1] / 1000, 1)
    finally:
        tracemalloc.stop()
