"""Through every route, an element of every space comes back the same, or is refused."""

import dataclasses
from typing import NamedTuple, TypedDict

import msgspec
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.spec.composites import has_leaves
from tests.routes import routes
from tests.routes.cases import cases_of, every_family, spaces_of
from tests.routes.typed_spaces import SORTS, same

every_route = pytest.mark.parametrize(
    "route",
    [
        pytest.param(route, marks=[pytest.mark.slow] if route in routes.SLOW else [])
        for route in routes.ROUTES
    ],
)


def refusal_of(route, space, rows):
    """Return the route's error, or None if the rows came back the same."""
    before, refusal = repr(rows), None
    try:
        arrived = route(space, rows)
    except fh.FehuError as error:
        refusal = error
    else:
        assert same(arrived, rows), f"{rows} became {arrived}, in {space!r}"
    assert repr(rows) == before, f"the route changed its input, in {space!r}"
    return refusal


@every_route
@every_family
def test_elements_come_back_the_same(route, family):
    cases = cases_of(family)
    if route in routes.SLOW and family != "named":
        cases = cases[:: 2 if route is routes.recording else 5]
    refused = []
    for space, rows in cases:
        if (error := refusal_of(route, space, rows)) is not None:
            assert routes.ROUTES[route](space, error), f"{error!r}, in {space!r}"
            refused.append(space)
    # A route must not pass by refusing all. About half of the annotations have no largest size,
    # and the share varies, since Hypothesis draws on the constants in the source.
    assert len(cases) < 50 or len(refused) < 0.85 * len(cases), refused[:5]


@pytest.mark.slow
def test_the_cases_reach_every_sort_of_record():
    spelled = "".join(map(repr, spaces_of("typed")))
    assert len([sort for sort in SORTS if f"record({sort}_" in spelled]) >= len(SORTS) - 2


def holds_a_struct(space):
    x = space.sample(rng=np.random.default_rng(0))
    return isinstance(x, msgspec.Struct) or any(map(holds_a_struct, space._subspaces))


@pytest.mark.slow
@every_family
def test_elements_come_back_from_workers(family):
    # A worker is slow to start, so all the spaces travel together.
    cases = [(space, rows[:2]) for space, rows in cases_of(family) if has_leaves(space.spec)]
    if family == "annotated":  # Its Structs are in no module, so a worker refuses them.
        cases = [case for case in cases if not holds_a_struct(case[0])]
    spaces, rows = zip(*cases, strict=True)
    arrived = routes.vector(fh.Tuple(spaces), list(zip(*rows, strict=True)), workers=2)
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
    refusal_of(route, space, [x, x])


@pytest.mark.parametrize("x", [np.array([2**24 + 1]), [2**24 + 1], [np.int64(2**24 + 1)]])
@pytest.mark.parametrize("route", [routes.flat_vectors, routes.batches])
def test_an_integer_never_rounds_into_a_float_box(route, x):
    space = fh.Box(0, 2**25, (1,))
    with pytest.raises(fh.ElementError, match="16777217 would round"):
        route(space, [x])
    assert route(space, [np.array([2**24 + 2])])[0].tolist() == [2**24 + 2]
