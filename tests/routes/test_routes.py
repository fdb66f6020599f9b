"""Through every route, an element of a typed space comes back the same, or is refused."""

import dataclasses
from typing import NamedTuple, TypedDict

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from fehu_py.testing import elements
from tests.routes import routes
from tests.routes.annotations import annotated_types
from tests.routes.typed_spaces import KINDS, SORTS, generated, same, typed_spaces

every_route = pytest.mark.parametrize("route", routes.ROUTES)

# The share of generated cases that a route must carry. The others it may refuse: a space may have
# no bounded size or no leaves, and Gymnasium has no form for some.
LEAST_CARRIED = {
    routes.flat_vectors: 0.55,
    routes.shared_memory: 0.55,
    routes.bridge: 0.7,
    routes.batches: 0.85,
    routes.vector: 0.85,
}


@st.composite
def cases(draw, spaces):
    space = draw(spaces)
    return space, [draw(elements(space)), draw(elements(space))]


@pytest.fixture(scope="module")
def typed_cases():
    # Left to itself, Hypothesis dwells on a few kinds.
    count = settings().max_examples
    # A Struct that is in no module is refused by a worker. Those of `typed_spaces` are in one.
    found = generated(
        cases(annotated_types(with_structs=False).map(lambda pair: fh.space_of(pair[0]))), count
    )
    for kind in dict.fromkeys(KINDS):
        found += generated(cases(typed_spaces(kind=kind)), count * KINDS.count(kind) // 4)
    return found


def is_carried(route, space, rows):
    before = repr(rows)
    try:
        arrived = route(space, rows)
    except fh.FehuError:
        arrived = None
    assert repr(rows) == before, f"the route changed its input, in {space!r}"
    assert arrived is None or same(arrived, rows), f"{rows} became {arrived}, in {space!r}"
    return arrived is not None


@every_route
def test_a_typed_element_comes_back_the_same_and_most_are_carried(route, typed_cases):
    refused = [space for space, rows in typed_cases if not is_carried(route, space, rows)]
    if len(typed_cases) < 100 and route in LEAST_CARRIED:
        return  # The few cases of a quick run say little about a share.
    assert len(refused) <= (1 - LEAST_CARRIED.get(route, 1)) * len(typed_cases), refused[:5]


@pytest.mark.slow
def test_the_cases_reach_every_sort_of_record(typed_cases):
    spelled = "".join(repr(space) for space, _ in typed_cases)
    assert len([sort for sort in SORTS if f"record({sort}_" in spelled]) >= len(SORTS) - 2


@pytest.mark.slow
def test_typed_elements_come_back_from_workers(typed_cases):
    # A worker is slow to start, so all the spaces travel together.
    spaces, rows = zip(*[case for case in typed_cases if has_leaves(case[0].spec)], strict=True)
    sent = list(zip(*rows, strict=True))
    arrived = routes.vector(fh.Tuple(spaces), sent, workers=2)
    for position, space in enumerate(spaces):
        assert same([row[position] for row in arrived], rows[position]), space


@pytest.mark.slow
def test_a_typed_dict_made_by_a_call_goes_to_a_worker_by_value():
    reading = TypedDict("reading", {"air speed": int})
    space = fh.space_of(dataclasses.make_dataclass("Probe", [("reading", reading)]))
    sent = [space.sample() for _ in range(2)]
    assert routes.vector(space, sent, workers=1) == sent


@dataclasses.dataclass
class Coarse:
    x: int

    def __post_init__(self):
        self.x //= 16


@dataclasses.dataclass(init=False)
class Scaled:
    x: float

    def __init__(self, x):
        self.x = x / 255


class Pair(NamedTuple):
    x: int


class Halved(Pair):
    def __new__(cls, x):
        return super().__new__(cls, x // 2)


@dataclasses.dataclass
class Plain:
    x: int


@dataclasses.dataclass
class Special(Plain):
    extra: int = 0


@dataclasses.dataclass
class Counted:
    x: int
    visits: int = dataclasses.field(default=0, init=False)


def visited(x):
    counted = Counted(x)
    counted.visits = 3
    return counted


@every_route
@pytest.mark.parametrize(
    ("space", "x"),
    [
        (fh.record(Coarse, x=fh.Discrete(256)), Coarse(37 * 16)),
        (fh.record(Scaled, x=fh.Float(0, 255)), Scaled(37.0)),
        (fh.record(Halved, x=fh.Discrete(256)), Halved(74)),
        (fh.record(Plain, x=fh.Discrete(256)), Special(37, extra=1)),
        (fh.record(Counted, x=fh.Discrete(256)), visited(37)),
    ],
    ids=lambda x: type(x).__name__,
)
@pytest.mark.parametrize("nested", [False, True])
def test_an_instance_that_its_class_would_rebuild_otherwise_is_kept_or_refused(
    route, space, x, nested
):
    if nested:
        space, x = fh.Dict(items=fh.Sequence(fh.Optional(space), max_length=2)), {"items": (x,)}
    is_carried(route, space, [x, x])


@pytest.mark.parametrize("x", [np.array([2**24 + 1]), [2**24 + 1], [np.int64(2**24 + 1)]])
@pytest.mark.parametrize("route", [routes.flat_vectors, routes.batches])
def test_an_integer_never_rounds_into_a_float_box(route, x):
    space = fh.Box(0, 2**25, (1,))
    with pytest.raises(fh.ElementError, match="16777217 would round"):
        route(space, [x])
    assert route(space, [np.array([2**24 + 2])])[0].tolist() == [2**24 + 2]
