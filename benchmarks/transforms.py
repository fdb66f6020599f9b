"""Flat vectors and batches, beside Gymnasium's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces as gym
from gymnasium.vector import utils as vector

import fehu_py as fh
from benchmarks.subjects import SUBJECTS, Subject, unseen
from benchmarks.timing import UNSEEN_SEED, Case
from fehu_py.interop.gymnasium import to_gymnasium
from fehu_py.interop.gymnasium.elements import converter

_IMAGES = ("Atari frame", "float image")
_LEAVES = ("Discrete", "Box 4, uniform", *_IMAGES, "MultiBinary", "MultiDiscrete", "Text")
_COMPOSITES = ("Tuple", "nested Dict", "record", "OneOf", "Sequence", "Graph", "Dict of 200")
_RAGGED = ("Text", "OneOf", "Sequence", "Graph")
_MODULES = {"fh": fh, "gym": gym, "vector": vector, "np": np}


@dataclass(frozen=True)
class Status:
    battery: float
    speed: float
    steps: int
    is_docked: bool


@dataclass(frozen=True)
class Report:
    status: Status
    distance: float | None
    command: Status | int


def cases() -> Iterator[Case]:
    for name in (*_LEAVES, *_COMPOSITES):
        subject = SUBJECTS[name]
        group = f"transforms, {'composites' if subject.is_composite else 'leaves'}"
        yield from _flat_cases(group, subject)
        if name in _RAGGED:
            group = "transforms, batches of ragged kinds"
        # A thousand images would time the allocator and nothing else.
        for n in (8,) if name in _IMAGES else (8, 1024):
            yield from _batch_cases(group, subject, n)
    for subject in unseen(UNSEEN_SEED, 6):
        yield from _flat_cases("unseen transforms", subject)
        yield from _batch_cases("unseen transforms", subject, 32)
    for name in (*_LEAVES, "Tuple", "nested Dict", "OneOf"):
        yield from _loop_cases(SUBJECTS[name])
    for name in ("Box 4, uniform", "Atari frame", "nested Dict"):
        yield from _derived_space_cases(SUBJECTS[name])
    for name, annotation in [("record of scalars", Status), ("record with options", Report)]:
        yield from _annotated_cases(name, fh.space_of(annotation))


def _flat_cases(group: str, subject: Subject) -> Iterator[Case]:
    if not subject.ours.is_np_flattenable:
        return
    [x], [y] = subject.elements(1)
    names = {**_MODULES, "ours": subject.ours, "theirs": subject.theirs, "x": x, "y": y}
    names["flat"] = fh.flatten(subject.ours, x)
    calls = "fh.flatten(ours, x)", "gym.flatten(theirs, y)"
    yield Case(group, f"flatten {subject.name}", *calls, names=names)
    # Gymnasium cannot unflatten a Text from a vector of floats.
    if "Text" not in repr(subject.ours) or names["flat"].dtype.kind != "f":
        calls = "fh.unflatten(ours, flat)", "gym.unflatten(theirs, flat)"
        yield from _reading_cases(group, f"unflatten {subject.name}", subject, *calls, names)


def _batch_cases(group: str, subject: Subject, n: int) -> Iterator[Case]:
    ours, theirs = subject.ours, subject.theirs
    xs, ys = subject.elements(n)
    names = {**_MODULES, "ours": ours, "theirs": theirs, "xs": xs, "ys": ys}
    names |= {"our_out": fh.create_empty_array(ours, n), "batch": fh.concatenate(ours, xs)}
    names |= {"out": vector.create_empty_array(theirs, n), "batched": vector.batch_space(theirs, n)}
    calls = "fh.concatenate(ours, xs, our_out)", "vector.concatenate(theirs, ys, out)"
    yield Case(group, f"concatenate {n} x {subject.name}", *calls, names=names)
    calls = "list(fh.iterate(ours, batch))", "list(vector.iterate(batched, batch))"
    yield from _reading_cases(group, f"iterate {n} x {subject.name}", subject, *calls, names)


def _reading_cases(
    group: str, name: str, subject: Subject, ours: str, theirs: str, names: dict[str, object]
) -> Iterator[Case]:
    """We copy, and Gymnasium gives views. For an image, where that shows, time our views too."""
    yield Case(group, name, ours, theirs, names=names)
    if subject.name in _IMAGES:
        views = ours.replace(")", ", copy=False)", 1)
        yield Case(group, f"{name}, copy=False", views, theirs, names=names)


def _loop_cases(subject: Subject) -> Iterator[Case]:
    is_image = subject.name in _IMAGES
    group = f"batched, {'images' if is_image else 'small elements'}"
    n = 64 if is_image else 1024
    ours = subject.ours
    xs, ys = subject.elements(n)
    names = {**_MODULES, "ours": ours, "theirs": subject.theirs, "ys": ys}
    names |= {"batch": fh.concatenate(ours, xs), "batched": fh.batch_space(ours, n)}
    for call, our_call, their_call in [
        ("flatten_batch", "fh.flatten_batch(ours, batch)", "gym.flatten(theirs, y)"),
        ("sample", "batched.sample()", "theirs.sample()"),
    ]:
        loop = f"[{their_call} for y in ys]"
        if call == "flatten_batch":
            loop = f"np.stack({loop})"
        name = f"{call} {n} x {subject.name}"
        yield Case(group, name, our_call, loop, "a loop over Gymnasium's", names=names)


def _derived_space_cases(subject: Subject) -> Iterator[Case]:
    names = {**_MODULES, "ours": subject.ours, "theirs": subject.theirs}
    for module, call, arguments in [
        ("gym", "flatdim", ""),
        ("gym", "flatten_space", ""),
        ("vector", "batch_space", ", 8"),
        ("vector", "create_empty_array", ", 8"),
    ]:
        calls = f"fh.{call}(ours{arguments})", f"{module}.{call}(theirs{arguments})"
        yield Case("derived spaces, repeated call", f"{call} {subject.name}", *calls, names=names)


def _annotated_cases(name: str, ours: fh.Space[object]) -> Iterator[Case]:
    """Gymnasium gets its nearest spaces and elements: a Dict, with an array for each number."""
    theirs, rng = to_gymnasium(ours), np.random.default_rng(0)
    xs = [ours.sample(rng=rng) for _ in range(256)]
    ys = list(map(converter(ours, theirs).to_gymnasium, xs))
    names = {**_MODULES, "ours": ours, "theirs": theirs, "xs": xs, "ys": ys}
    names |= {"flat": fh.flatten(ours, xs[0]), "their_flat": gym.flatten(theirs, ys[0])}
    names |= {"batch": fh.concatenate(ours, xs), "out": vector.create_empty_array(theirs, len(xs))}
    for call, our_call, their_call in [
        ("flatten", "fh.flatten(ours, xs[0])", "gym.flatten(theirs, ys[0])"),
        ("unflatten", "fh.unflatten(ours, flat)", "gym.unflatten(theirs, their_flat)"),
        ("concatenate 256 x", "fh.concatenate(ours, xs)", "vector.concatenate(theirs, ys, out)"),
        (
            "flatten_batch 256 x",
            "fh.flatten_batch(ours, batch)",
            "np.stack([gym.flatten(theirs, y) for y in ys])",
        ),
    ]:
        yield Case(
            "transforms, annotated records", f"{call} {name}", our_call, their_call, names=names
        )
