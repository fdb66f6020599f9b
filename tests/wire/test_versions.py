"""Each version is what its page says, and never changes.

If a test of a golden file fails, files that users have saved would break: mend the code.
"""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py import wire
from fehu_py.testing.strategies import elements, specs
from tests.wire import page_reader

GOLDEN = [
    json.loads(Path(__file__).with_name(f"version_{n}.json").read_text("utf-8")) for n in (1, 2, 3)
]


def every(section):
    entries = {name: entry for file in GOLDEN for name, entry in file.get(section, {}).items()}
    return pytest.mark.parametrize("entry", entries.values(), ids=entries)


@given(st.data())
def test_a_reader_written_from_the_page_agrees(data):
    spec = data.draw(specs())
    space = fh.from_spec(spec)
    x = data.draw(elements(space))
    for node in (json.loads(wire.to_json(spec)), msgspec.msgpack.decode(wire.to_bytes(spec))):
        assert page_reader.digest(node)[:16].hex() == fh.fingerprint(spec)
        assert page_reader.decode(node, wire.Codec(space).encode(x)) == wire.to_plain(
            space, x, indices=True
        )


@every("specs")
def test_golden_specs_and_elements(entry):
    spec = wire.spec_from_json(json.dumps(entry["json"])).unwrap()
    assert wire.spec_from_bytes(bytes.fromhex(entry["messagepack"])).unwrap() == spec
    assert json.loads(wire.to_json(spec)) == entry["json"]
    assert wire.to_bytes(spec).hex() == entry["messagepack"]
    assert fh.fingerprint(spec) == entry["fingerprint"]
    space, message = fh.from_spec(spec), bytes.fromhex(entry["message"])
    codec = wire.Codec(space)
    assert codec.encode(wire.from_plain(space, entry["plain"], indices=True).unwrap()) == message
    assert wire.to_plain(space, codec.decode(message).unwrap(), indices=True) == entry["plain"]
    assert page_reader.decode(entry["json"], message) == entry["plain"]
    if "by_name" in entry:
        assert codec.encode(wire.from_plain(space, entry["by_name"]).unwrap()) == message
        assert wire.to_plain(space, codec.decode(message).unwrap()) == entry["by_name"]


def test_the_spec_of_open_text_is_small():
    assert len(wire.to_json(fh.TextSpec(None, charset=None))) < 100


def test_a_file_says_the_version_that_either_of_its_specs_needs():
    old, new = fh.DiscreteSpec(2), fh.TupleSpec([fh.ScalarSpec()])
    for both, version in [
        ((old, old), 1),
        ((old, new), 2),
        ((new, old), 2),
        ((new, fh.JsonSpec()), 3),
    ]:
        text = wire.to_json(wire.EnvSpecs(*both))
        assert json.loads(text)["version"] == version
        assert wire.env_specs_from_json(text).unwrap() == both


@every("values")
def test_golden_values(entry):
    from_json = wire.value_from_json(json.dumps(entry["json"])).unwrap()
    assert wire.to_bytes(from_json).hex() == entry["messagepack"]
    from_bytes = wire.value_from_bytes(bytes.fromhex(entry["messagepack"])).unwrap()
    assert wire.to_json(from_bytes) == json.dumps(entry["json"])
