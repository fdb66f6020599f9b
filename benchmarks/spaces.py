"""`contains` and `sample`, and the rest of what a space does, beside Gymnasium."""

import copy
import itertools
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces as gym

import fehu_py as fh
from benchmarks.subjects import SUBJECTS, Subject, unseen
from benchmarks.timing import UNSEEN_SEED, Case


def cases() -> Iterator[Case]:
    yield from itertools.chain(_members(), _non_members(), _lists())
    yield from itertools.chain(_samples(), _masked_samples())
    for subject in unseen(UNSEEN_SEED, 9):
        yield _member_case("unseen spaces", f"contains {subject.name}", subject)
        yield _sample_case("unseen spaces", f"sample {subject.name}", subject)
    yield from itertools.chain(_python_kinds(), _construction(), _other())


def _contains_case(
    group: str, name: str, subject: Subject, x: Any, y: Any, is_member: bool
) -> Case:
    ours, theirs = subject.ours, subject.theirs
    if not ours.contains(x) == theirs.contains(y) == is_member:
        raise RuntimeError(f"{name}: the two libraries must give the same verdict")
    names = {"ours": ours, "theirs": theirs, "x": x, "y": y}
    return Case(group, name, "ours.contains(x)", "theirs.contains(y)", names=names)


def _member_case(group: str, name: str, subject: Subject) -> Case:
    # Of a few samples, the median in size: an empty Sequence would measure nothing.
    pairs = sorted(zip(*subject.elements(5), strict=True), key=lambda p: len(pickle.dumps(p[0])))
    return _contains_case(group, name, subject, *pairs[2], True)


def _members() -> Iterator[Case]:
    for name, subject in SUBJECTS.items():
        yield _member_case("contains", name, subject)
    three = np.int64(3)
    yield _contains_case(
        "contains", "Discrete, NumPy integer", SUBJECTS["Discrete"], three, three, True
    )


def _non_members() -> Iterator[Case]:
    [image], _ = SUBJECTS["float image"].elements(1)
    image[2, 100, 100] = 2
    [robot], _ = SUBJECTS["nested Dict"].elements(1)
    robot["joints"][3] = 9
    for name, fault, x in [
        ("Discrete", "out of bounds", 18),
        ("Box 4, uniform", "out of bounds", np.array([0, 0, 2, 0], np.float32)),
        ("Box 4, uniform", "wrong shape", np.zeros(5, np.float32)),
        ("Box 4, uniform", "float64", np.zeros(4)),
        ("float image", "out of bounds", image),
        ("MultiDiscrete", "out of bounds", np.array([0, 0, 2, 0])),
        ("Text", "foreign character", "go to the red door!"),
        ("nested Dict", "a leaf out of bounds", robot),
        ("nested Dict", "missing keys", {"goal": robot["goal"]}),
    ]:
        yield _contains_case("contains", f"{name}: {fault}", SUBJECTS[name], x, x, False)


def _lists() -> Iterator[Case]:
    for name in ("Box 4, uniform", "Box 17, per-element", "MultiBinary", "MultiDiscrete"):
        x = SUBJECTS[name].elements(1)[0][0].tolist()
        yield _contains_case("contains", f"{name}: as a list", SUBJECTS[name], x, x, True)


def _sample_case(group: str, name: str, subject: Subject, **options: object) -> Case:
    arguments = ", ".join(f"{option}={option}" for option in options)
    names = {"ours": subject.ours, "theirs": subject.theirs, **options}
    return Case(
        group, name, f"ours.sample({arguments})", f"theirs.sample({arguments})", names=names
    )


def _samples() -> Iterator[Case]:
    for name, subject in SUBJECTS.items():
        yield _sample_case("sample", name, subject)


def _masked_samples() -> Iterator[Case]:
    def alternating(n: int) -> Any:
        return np.resize(np.array([1, 0], np.int8), n)

    for name, option, mask in [
        ("Discrete", "mask", alternating(18)),
        ("Discrete", "probability", np.arange(18) / 153),
        ("MultiBinary", "mask", np.resize(np.array([0, 1, 2], np.int8), 12)),
        ("MultiDiscrete", "mask", tuple(map(alternating, [5, 3, 2, 7]))),
        ("Text", "mask", (20, alternating(63))),
        ("Tuple", "mask", (alternating(32), alternating(11), None)),
    ]:
        yield _sample_case("sample", f"{name}: with a {option}", SUBJECTS[name], **{option: mask})


def _python_kinds() -> Iterator[Case]:
    """Gymnasium has none of these, so each stands beside the nearest thing to it."""
    for name, space, x in [
        ("Float", fh.Float(-1, 1), 0.5),
        ("Int", fh.Int(0, 9), 3),
        ("Bool", fh.Bool(), True),
    ]:
        names = {"ours": space, "x": x, "discrete": fh.Discrete(18)}
        calls = "ours.contains(x)", "discrete.contains(3)"
        yield Case("contains, scalars", name, *calls, peer_name="our Discrete", names=names)
    for name, unit in [("ASCII", "Hello, world. "), ("mixed scripts", "Grüße, 世界. ")]:
        names = {"ours": fh.space_of(str), "x": unit * (2**20 // len(unit.encode()))}
        calls = "ours.contains(x)", "x.encode()"
        yield Case(
            "contains, a megabyte of text", name, *calls, peer_name="str.encode", names=names
        )


def _construction() -> Iterator[Case]:
    names = {"fh": fh, "gym": gym, "np": np, "reach": np.linspace(1, 3, 17, dtype=np.float32)}
    for name, call in {
        "Discrete": "{0}.Discrete(18)",
        "Box 4, uniform": "{0}.Box(-1, 1, (4,))",
        "Box 17, per-element": "{0}.Box(-reach, reach)",
        "Atari frame": "{0}.Box(0, 255, (210, 160, 3), np.uint8)",
        "MultiBinary": "{0}.MultiBinary(12)",
        "MultiDiscrete": "{0}.MultiDiscrete([5, 3, 2, 7])",
        "Text": "{0}.Text(32)",
        "Dict of 200": "{0}.Dict({{str(i): {0}.Discrete(4) for i in range(200)}})",
    }.items():
        yield Case("construction", name, call.format("fh"), call.format("gym"), names=names)


def _other() -> Iterator[Case]:
    for name in ("Discrete", "Box 17, per-element", "Atari frame", "nested Dict", "Dict of 200"):
        subject = SUBJECTS[name]
        ours, theirs = subject.ours, subject.theirs
        [x], _ = subject.elements(1)
        names = {"ours": ours, "theirs": theirs, "x": x, "pickle": pickle, "fh": fh}
        names |= {"our_copy": pickle.loads(pickle.dumps(ours)), "their_copy": copy.deepcopy(theirs)}
        for group, our_call, their_call in [
            ("equality", "ours == our_copy", "theirs == their_copy"),
            ("check, beside contains", "ours.check(x)", "theirs.contains(x)"),
            (
                "pickling a space",
                "pickle.loads(pickle.dumps(ours))",
                "pickle.loads(pickle.dumps(theirs))",
            ),
        ]:
            yield Case(group, name, our_call, their_call, names=names)
