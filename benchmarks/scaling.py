"""Ten times the usual size, beside ten runs at the usual size. A ratio near 1 is in proportion."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fehu_py as fh
from benchmarks.timing import Case

Calls = dict[str, Callable[[], object]]


def calls(build: Callable[[], fh.Space[Any]], **sizes: int) -> Calls:
    space = build()
    sample = partial(space.sample, rng=np.random.default_rng(0), **sizes)
    x = sample()
    return {
        "construct": build,
        "sample": sample,
        "contains": partial(space.contains, x),
        "check": partial(space.check, x),
        "pack": partial(space.pack, x),
        "unpack": partial(space.unpack, space.pack(x)),
        "boundary_values": space.boundary_values,
        "near_misses": space.near_misses,
        "pickle": lambda: pickle.loads(pickle.dumps(space)),
    }


def dict_calls(n: int) -> Calls:
    return calls(lambda: fh.Dict({f"leaf{i}": fh.Discrete(i + 2) for i in range(n)}))


def sequence_calls(n: int) -> Calls:
    return calls(lambda: fh.Sequence(fh.Discrete(5), min_length=n, max_length=n))


def graph_calls(n: int) -> Calls:
    return calls(lambda: fh.Graph(fh.Box(0, 1, (4,)), fh.Discrete(3)), num_nodes=n, num_edges=n)


# Calls that do the same work at any size, such as building a Graph, are left out.
ON_ELEMENTS = ["sample", "contains", "check", "pack", "unpack"]
SUBJECTS = [
    ("Dict of 10,000 leaves", dict_calls, 10_000, None),
    (
        "Sequence of 100,000 items",
        sequence_calls,
        100_000,
        [*ON_ELEMENTS, "boundary_values", "near_misses"],
    ),
    ("Graph of a million nodes", graph_calls, 1_000_000, ON_ELEMENTS),
]


def run_each(name: str, subjects: list[Calls]) -> list[object]:
    # With ten inputs, and all results kept, both sides read and fill as much memory.
    return [subject[name]() for subject in subjects]


def cases() -> Iterator[Case]:
    for subject, make_calls, size, names in SUBJECTS:
        large, usual = make_calls(size), [make_calls(size // 10) for _ in range(10)]
        for name in names or large:
            yield Case(
                "scaling",
                f"{name}, {subject}",
                ours=large[name],
                peer=partial(run_each, name, usual),
                peer_name="10 runs at a tenth the size",
            )
