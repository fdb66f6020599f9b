"""We give the answers that OCaml Fehu gave. data/README.md says how they were recorded."""

import json
from pathlib import Path

import pytest

import fehu_py as fh

LINES = (Path(__file__).parent / "data" / "fehu-answers.jsonl").read_text("utf-8").splitlines()


def build(arguments):
    arguments = dict(arguments)
    match arguments.pop("kind"):
        case "Tuple":
            return fh.Tuple(map(build, arguments["items"]))
        case "Dict":
            return fh.Dict([(key, build(x)) for key, x in arguments["fields"]], sort_keys=True)
        case "Sequence":
            return fh.Sequence(build(arguments.pop("base")), **arguments)
        case leaf:
            return getattr(fh, leaf)(**arguments)


def read_value(tagged):
    match tagged:
        case ["Null", *_]:
            return fh.value.Null()
        case ["List", items]:
            return fh.value.List(map(read_value, items))
        case ["Dict", fields]:
            return fh.value.Dict([(key, read_value(item)) for key, item in fields])
        case [variant, payload]:
            return getattr(fh.value, variant)(payload)


def test_the_recording_is_whole():
    assert len(LINES) == 150


@pytest.mark.parametrize("line", LINES, ids=range(1, len(LINES) + 1))
def test_answers(line):
    answers = json.loads(line)
    space = build(answers["space"])
    assert space.shape == (answers["shape"] and tuple(answers["shape"]))
    assert fh.equal_spec(space.spec, build(answers["other"]).spec) == answers["equal_spec"]
    for case in answers["unpack"]:
        assert isinstance(space.unpack(read_value(case["value"])), fh.Ok) == case["ok"], case
    if not space.spec.depth:
        assert space.boundary_values() == list(map(read_value, answers["boundary_values"]))
