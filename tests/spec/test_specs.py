"""Specs: equality, fingerprints, immutability and repr."""

import copy
import os
import pickle
import subprocess
import sys

import attrs
import numpy as np
import pytest
from hypothesis import given

import fehu_py as fh
from fehu_py.testing.strategies import specs
from tests.routes.cases import spaces_of
from tests.sample_spaces import SPACES

TWO, THREE = fh.Discrete(2), fh.Discrete(3)
ROW = np.array([0, 1, 2], np.float32)


def respelled(spec):
    """Build the same spec again, with every array as dense nested lists."""

    def plain(x):
        if isinstance(x, np.ndarray):
            return x.tolist() if x.size else x
        if isinstance(x, fh.Spec):
            return respelled(x)
        if hasattr(x, "items"):
            return [(key, plain(item)) for key, item in x.items()]
        return list(map(plain, x)) if isinstance(x, tuple) else x

    return type(spec)(**{f.name: plain(getattr(spec, f.name)) for f in attrs.fields(type(spec))})


def test_equal_specs_share_hash_and_fingerprint():
    for spec in (space.spec for space in spaces_of("generated")):
        for twin in (respelled(spec), pickle.loads(pickle.dumps(spec)), fh.from_spec(spec).spec):
            assert fh.equal_spec(twin, spec)
            assert (hash(twin), fh.fingerprint(twin)) == (hash(spec), fh.fingerprint(spec))


def test_repr_is_the_constructor_call():
    for spec in (space.spec for space in spaces_of("generated")):
        for x in (spec, fh.from_spec(spec)):
            if "..." not in repr(x):
                assert eval(repr(x), {"np": np, **vars(fh)}) == x


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (fh.Box(0, 1, (2, 2)), fh.Box(np.zeros((2, 2)), [[1, 1], [1, 1]])),
        (fh.Box(-0.0, 1), fh.Box(0.0, 1)),
        (fh.Box([-0.0, 1], 1), fh.Box([0.0, 1], 1)),
        (fh.Box(np.broadcast_to(ROW, (4, 3)), 5), fh.Box(np.asfortranarray([ROW] * 4), 5)),
        (fh.Box(ROW.astype(">f4"), 5, dtype=">f4"), fh.Box(ROW, 5)),
        (fh.Box(-np.inf, np.inf, 2, np.int8), fh.Box(-128, 127, [2], "int8")),
        (fh.MultiBinary(3), fh.MultiBinary([3])),
        (fh.MultiDiscrete([3, 3], start=1), fh.MultiDiscrete.from_ranges([[1, 3], [1, 3]])),
        (fh.Text(charset={"b", "a"}), fh.Text(charset="aba")),
        (fh.Dict({"b": TWO, "a": THREE}), fh.Dict(a=THREE, b=TWO)),
    ],
    ids=repr,
)
def test_spelling_does_not_count(a, b):
    assert a == b
    assert fh.fingerprint(a.spec) == fh.fingerprint(b.spec)


def test_every_difference_counts():
    spaces = [
        *(TWO, THREE, fh.Discrete(2, start=1), fh.Discrete(2, dtype=np.int32)),
        *(fh.Discrete(2, labels=labels) for labels in (["a", "b"], ["b", "a"], ["ab", ""])),
        *(fh.Box(0, high, (2,), np.int64) for high in (1, 1000000, 1000009, [1, 2], [2, 1])),
        *(fh.Box(0, 1, (2,), dtype) for dtype in (np.float32, np.float64, np.int8, np.bool_)),
        *(fh.Box(0, 1, shape) for shape in ((), (1,), (1, 2), (2, 1), (0,), (0, 0))),
        *(fh.Box(low, 1) for low in ([[0, 1], [0, 1]], [[0, 0], [1, 1]])),
        *(fh.MultiBinary(2), fh.MultiDiscrete([2, 2]), fh.MultiDiscrete([2, 2], dtype=np.int8)),
        *(fh.Text(charset="ab"), fh.Text(charset="ba"), fh.Text(), fh.Text(min_length=1)),
        *(fh.Tuple(), fh.Tuple(TWO), fh.Tuple(TWO, THREE), fh.Tuple(THREE, TWO), fh.OneOf(TWO)),
        *(fh.Dict(), fh.Dict(a=TWO, b=TWO), fh.Dict(b=TWO, a=TWO), fh.Graph(TWO)),
        *(fh.Graph(TWO, TWO), fh.Sequence(TWO), fh.Sequence(TWO, stack=True)),
        *(fh.Sequence(TWO, max_length=0), fh.Sequence(TWO, min_length=1)),
    ]
    assert len({space.spec for space in spaces}) == len(spaces)
    assert len({fh.fingerprint(space.spec) for space in spaces}) == len(spaces)


@pytest.mark.slow
def test_hashes_and_fingerprints_are_the_same_in_another_process():
    seen = [space.spec for space in SPACES.values()]
    given(specs())(lambda spec: seen.append(spec))()
    program = (
        "import pickle, sys, fehu_py as fh\n"
        "specs = [*pickle.load(sys.stdin.buffer), fh.TextSpec(charset=set('abcdefg'))]\n"
        "for spec in specs: print(hash(spec), fh.fingerprint(spec))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(seen),
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        capture_output=True,
        check=True,
    )
    seen.append(fh.TextSpec(charset=set("abcdefg")))
    assert done.stdout.decode().splitlines() == [f"{hash(s)} {fh.fingerprint(s)}" for s in seen]


@given(specs(max_depth=1))
def test_specs_are_frozen_also_after_copy_and_pickle(spec):
    for twin in (spec, copy.deepcopy(spec), pickle.loads(pickle.dumps(spec))):
        for field in attrs.fields(type(twin)):
            with pytest.raises(AttributeError):
                setattr(twin, field.name, None)
            held = getattr(twin, field.name)
            assert not isinstance(held, list | dict | set)
            if isinstance(held, np.ndarray):
                assert not held.flags.writeable


def test_repeating_bounds_are_stored_once():
    image = fh.BoxSpec(np.zeros((224, 224, 3)), np.tile([1, 2, 3], (224, 224, 1)))
    assert len(pickle.dumps(image)) < 400
    assert len(repr(image)) < 200


@pytest.mark.parametrize(
    "call", [fh.fingerprint, fh.from_spec, fh.SequenceSpec, lambda x: fh.equal_spec(x, x)]
)
def test_a_space_in_place_of_a_spec_gets_a_hint(call):
    with pytest.raises(fh.ArgumentTypeError, match=r"pass its \.spec"):
        call(TWO)
