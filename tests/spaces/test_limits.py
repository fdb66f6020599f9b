"""Each stated limit, just under and just over, and memory that grows in proportion."""

import copy
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import value
from tests.spaces.test_laws import assert_member


def nested(wrap, core, depth):
    for _ in range(depth):
        core = wrap(core)
    return core


@pytest.mark.parametrize(
    "wrap",
    [
        fh.Tuple,
        fh.OneOf,
        lambda s: fh.Dict(a=s),
        lambda s: fh.Sequence(s, max_length=2),
        lambda s: fh.Sequence(s, min_length=1, max_length=1, stack=True),
    ],
)
def test_spaces_nest_to_32_levels(wrap):
    space = nested(wrap, fh.Discrete(2), 32)
    assert_member(space, space.sample(rng=np.random.default_rng(0)))
    assert all(space.unpack(v).unwrap() in space for v in space.boundary_values(thorough=True))
    assert all(isinstance(space.unpack(v), fh.Err) for v in space.near_misses())
    assert pickle.loads(pickle.dumps(space)) == copy.deepcopy(space) == fh.from_spec(space.spec)
    assert "Discrete(2)" in repr(space)
    with pytest.raises(fh.ArgumentError, match="32 levels"):
        wrap(space)


def test_graphs_nest_to_32_levels():
    space = nested(fh.Graph, fh.Discrete(2), 32)
    x = nested(lambda g: fh.GraphInstance((g,)), fh.GraphInstance(np.array([1])), 31)
    assert_member(space, x)
    with pytest.raises(fh.ArgumentError, match="32 levels"):
        fh.Graph(space)


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"a": x}])
def test_values_nest_to_128_levels(wrap):
    plain = nested(wrap, 1, 128)
    deep = value.of(plain)
    assert pickle.loads(pickle.dumps(deep)) == copy.deepcopy(deep) == deep
    assert (hash(deep), repr(deep)) == (hash(value.of(plain)), repr(value.of(plain)))
    assert value.to_python(deep) == plain
    for too_deep in (wrap(plain), wrap(deep), nested(wrap, 1, 5000)):
        with pytest.raises(fh.ArgumentError, match="128 levels"):
            value.of(too_deep)


UNDER_A_CAP = """
import pickle, resource, numpy as np, fehu_py as fh
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
many = lambda n: np.broadcast_to(np.int8(3), n)
assert many(2**31) not in fh.Choice([(3, 3)])
for make in [
    lambda n: fh.Box(0, 1, (n,)),
    lambda n: fh.Box(0, many((2, -(-n // 2))), dtype=np.uint8),
    lambda n: fh.Box(0, np.broadcast_to(np.inf, n), dtype=np.uint8),
    lambda n: fh.Box(0, 1, (0, n)),
    fh.MultiBinary,
    lambda n: fh.MultiDiscrete(many(n)),
    fh.Text,
    lambda n: fh.Sequence(fh.Discrete(2), max_length=n),
]:
    space = make(2**31)
    twin = pickle.loads(pickle.dumps(space))
    assert twin == fh.from_spec(space.spec) and len(repr(twin)) < 200
    assert len(fh.fingerprint(twin.spec)) == 32 and np.zeros(3, np.float32) not in twin
    try:
        make(2**31 + 1)
    except fh.ArgumentError as error:
        print("2**31" in str(error) or str(2**31) in str(error))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc to set the cap")
def test_2_to_the_31_items_are_described_without_allocating_them():
    output = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP], text=True, timeout=120)
    assert output.split() == ["True"] * 8


def test_arrays_have_up_to_32_axes():
    space = fh.Box(0, 1, (1,) * 32)
    assert_member(space, space.sample())
    with pytest.raises(fh.ArgumentError, match="limit is 32"):
        fh.Box(0, 1, (1,) * 33)


def test_a_value_that_claims_too_large_a_batch_is_an_err():
    claim = value.of({"nodes": [None] * 4096, "edges": None, "edge_links": None})
    assert isinstance(fh.Graph(fh.Box(0, 1, (2**20,))).unpack(claim), fh.Err)


@pytest.mark.parametrize(
    "space", [fh.Text(2**31), fh.MultiBinary(2**27 + 1), fh.Sequence(fh.Text(), max_length=10**6)]
)
def test_a_count_that_would_take_hours_is_refused(space):
    with pytest.raises(fh.UnsupportedSpaceError, match="limit"):
        space.cardinality()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: fh.Dict({str(i): fh.Discrete(2) for i in range(n)}),
        lambda n: fh.Tuple([fh.Discrete(2)] * n),
        lambda n: fh.Sequence(fh.Tuple([fh.Discrete(2)] * n), min_length=n),
    ],
)
def test_near_misses_take_memory_in_proportion(make):
    def peak(space):
        tracemalloc.start()
        try:
            space.near_misses()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(make(1000)) < 20 * peak(make(100))


def test_a_tree_that_shares_its_parts_is_not_walked_to_build_a_graph():
    space = fh.Discrete(2)
    for _ in range(30):
        space = fh.Tuple(space, space)
    assert fh.Graph(space).spec.depth == fh.Sequence(space, stack=True).spec.depth == 31
