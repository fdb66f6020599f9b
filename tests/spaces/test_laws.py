"""The laws that every space obeys, over every family of spaces."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest

import fehu_py as fh
from tests.routes.cases import cases_of, every_family, spaces_of
from tests.routes.typed_spaces import same


class KeepsClasses:
    """Stands in for `pickle`. A generated class has no name to be found by, so it is kept here."""

    def __init__(self):
        self.classes = []

    def dumps(self, x):
        pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": self.number})
        pickler(file := io.BytesIO()).dump(x)
        return file.getvalue()

    def number(self, x):
        if isinstance(x, type) and x.__name__ in ("Item", "Say", "Drop"):
            self.classes.append(x)
            return len(self.classes) - 1
        return None

    def loads(self, data):
        unpickler = type(
            "Unpickler", (pickle.Unpickler,), {"persistent_load": self.classes.__getitem__}
        )
        return unpickler(io.BytesIO(data)).load()


def assert_member(space, x):
    """`x` is a member in its declared type."""
    assert space.contains(x) is True
    assert same(space.check(x).unwrap(), x)
    assert same(space.check(x, cast=True).unwrap(), x)


def samples_are_members(space):
    rng = np.random.default_rng(0)
    for _ in range(3):
        assert_member(space, space.sample(rng=rng))


def edge_values_are_distinct_members(space):
    plain, thorough = space.boundary_values(), space.boundary_values(thorough=True)
    assert plain
    assert thorough[: len(plain)] == plain
    assert len(set(thorough)) == len(thorough)
    assert copy.deepcopy(space).boundary_values(thorough=True) == thorough
    for edge in thorough:
        x = space.unpack(edge).unwrap()
        assert x in space
        assert space.pack(x) == edge


def near_misses_are_distinct_and_refused(space):
    misses = space.near_misses()
    assert misses
    assert len(set(misses)) == len(misses)
    for miss in misses:
        assert isinstance(space.unpack(miss), fh.Err)


def contains_and_check_agree_near_the_edges(space):
    for v in space.near_misses() + space.boundary_values():
        x = fh.value.to_python(v)
        assert space.contains(x) is isinstance(space.check(x), fh.Ok)


def a_copy_of_a_generator_gives_the_same_samples(space):
    rng = np.random.default_rng(1)
    space.sample(rng=rng)
    twin = copy.deepcopy(rng)
    first = [space.sample(rng=rng) for _ in range(2)]
    assert same([space.sample(rng=twin) for _ in range(2)], first)


def copies_are_equal_and_hold_no_numpy_internals(space):
    x = space.sample(rng=np.random.default_rng(2))
    assert x in space  # Fills the caches, which must stay out of the pickle.
    pickler = KeepsClasses()
    data = pickler.dumps(space)
    assert b"numpy." not in data
    for twin in (pickler.loads(data), copy.copy(space), copy.deepcopy(space)):
        assert twin == space
        assert hash(twin) == hash(space)
        assert fh.fingerprint(twin.spec) == fh.fingerprint(space.spec)
        assert same(twin.sample(rng=np.random.default_rng(2)), x)


def the_space_of_its_spec_takes_its_values(space):
    rebuilt = fh.from_spec(space.spec)
    assert rebuilt.spec == space.spec
    assert (rebuilt.shape, rebuilt.dtype) == (space.shape, space.dtype)
    v = space.pack(space.sample(rng=np.random.default_rng(3)))
    assert rebuilt.pack(rebuilt.unpack(v).unwrap()) == v


every_law = pytest.mark.parametrize(
    "law",
    [
        samples_are_members,
        edge_values_are_distinct_members,
        near_misses_are_distinct_and_refused,
        contains_and_check_agree_near_the_edges,
        a_copy_of_a_generator_gives_the_same_samples,
        copies_are_equal_and_hold_no_numpy_internals,
        the_space_of_its_spec_takes_its_values,
    ],
)


@every_law
@every_family
def test_the_laws(law, family):
    for space in spaces_of(family):
        try:
            law(space)
        except AssertionError as error:
            error.add_note(f"in {space!r}")
            raise


@every_family
def test_the_elements_of_the_cases_are_members(family):
    for space, rows in cases_of(family):
        for x in rows:
            assert_member(space, x)


def test_another_spaces_data_gets_a_verdict_and_no_exception():
    for space, other in itertools.pairwise(spaces_of("generated")):
        assert_verdicts(space, other)


def assert_verdicts(space, other):
    x = other.sample(rng=np.random.default_rng(0))
    assert space.contains(x) is isinstance(space.check(x), fh.Ok)
    for v in (other.pack(x), *other.near_misses()):
        match space.unpack(v):
            case fh.Ok(element):
                assert element in space
            case fh.Err(_, reason):
                assert reason
