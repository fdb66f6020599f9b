"""What users stored with release 0.1.0 opens whole. If a test fails, mend the code."""

import base64
import copy
import importlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wire
from tests.sample_spaces import same_element
from tests.stored import subjects

STORED = json.loads(Path(__file__).with_name("0.1.0.json").read_text("utf-8"))

every_space = pytest.mark.parametrize("name", STORED["spaces"])


def opened(text):
    return pickle.loads(base64.b64decode(text))


def assert_same_space(found, space):
    assert type(found) is type(space)
    assert (found, hash(found), repr(found)) == (space, hash(space), repr(space))
    for name in subjects.OWN_ATTRIBUTES:
        assert getattr(found, name, None) == getattr(space, name, None)
    x = space.sample(rng=np.random.default_rng(0))
    assert same_element(found.sample(rng=np.random.default_rng(0)), x)
    assert found.boundary_values() == space.boundary_values()
    assert same_element(fh.concatenate(found, [x]), fh.concatenate(space, [x]))
    assert not space.is_np_flattenable or same_element(fh.flatten(found, x), fh.flatten(space, x))
    assert not callable(space) or same_element(found(x), space(x))


@every_space
@pytest.mark.parametrize("state", ["new", "used", "seeded"])
def test_a_pickled_space(name, state):
    found, space = opened(STORED["spaces"][name][state]), subjects.spaces()[name]
    assert_same_space(found, space)
    assert_same_space(pickle.loads(pickle.dumps(found)), space)
    assert fh.fingerprint(found.spec) == STORED["spaces"][name]["fingerprint"]


@pytest.mark.parametrize(
    "entry", [*STORED["spaces"].values(), STORED["twin_records"]], ids=[*STORED["spaces"], "twins"]
)
def test_a_seeded_space_goes_on_with_its_stream(entry):
    found, draws = opened(entry["seeded"]), opened(entry["next_draws"])
    for space in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found), found):
        assert same_element([space.sample() for _ in draws], draws)


def test_a_seeded_part_keeps_its_own_stream():
    part = opened(STORED["spaces"]["tuple"]["new"])[0]
    assert part.np_random.bit_generator.state == np.random.default_rng(11).bit_generator.state


@every_space
def test_messages_and_a_pickled_codec(name):
    entry, space = STORED["spaces"][name], subjects.spaces()[name]
    assert_same_space(opened(entry["codec"]).space, space)
    for codec in (wire.Codec(space), opened(entry["codec"])):
        for x, message in zip(opened(entry["elements"]), entry["messages"], strict=True):
            assert same_element(codec.decode(bytes.fromhex(message)).unwrap(), x)
            assert codec.encode(x).hex() == message


@every_space
def test_plain_data(name):
    entry, space = STORED["spaces"][name], subjects.spaces()[name]
    for x, data in zip(opened(entry["elements"]), entry["plain"], strict=True):
        assert same_element(wire.from_plain(space, data, indices=True).unwrap(), x)
        assert json.dumps(wire.to_plain(space, x, indices=True)) == json.dumps(data)


@pytest.mark.parametrize("state", ["new", "used", "seeded", "codec", "labelled"])
def test_a_one_of_of_records_with_equal_specs(state):
    entry = STORED["twin_records"]
    if state == "labelled":
        space = subjects.twin_records(labels=["drop", "wait"])
    else:
        space = opened(entry[state]).space if state == "codec" else opened(entry[state])
        assert fh.fingerprint(space.spec) == entry["fingerprint"]
    elements = opened(entry["elements"])
    assert {type(item) for _, item in elements} == {subjects.Drop, subjects.Wait}
    for x, message, data in zip(elements, entry["messages"], entry["plain"], strict=True):
        assert wire.Codec(space).decode(bytes.fromhex(message)) == fh.Ok(x)
        assert wire.from_plain(space, data, indices=True) == fh.Ok(x)


@pytest.mark.parametrize("name", STORED["objects"])
def test_a_pickled_spec_value_or_result(name):
    found, x = opened(STORED["objects"][name]), subjects.objects()[name]
    assert same_element(found, x) if name == "graph_instance" else found == x
    assert (type(found), repr(found)) == (type(x), repr(x))


@pytest.mark.parametrize("name", STORED["errors"])
def test_a_pickled_error(name):
    found, error = opened(STORED["errors"][name]), subjects.errors()[name]
    assert (type(found), str(found), found.path) == (type(error), str(error), error.path)
    assert vars(found).items() <= vars(error).items()


def test_a_pickle_of_any_public_class_or_function():
    # A factory such as `partial(make_atari, name)` is pickled with its function's old module.
    lines = Path(__file__).with_name("0.1.0-names.txt").read_text("utf-8").splitlines()[1:]
    assert len(lines) > 100
    for package, name, old_module in map(str.split, lines):
        found = pickle.loads(f"c{old_module}\n{name}\n.".encode())
        assert found is getattr(importlib.import_module(package), name)
