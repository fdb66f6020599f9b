"""A migration matches by name, keeps every member that still fits, and changes no number."""

import dataclasses
import enum
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.testing import elements, specs
from tests.sample_spaces import Even, same_element


class OldItem(enum.Enum):
    BOX = enum.auto()
    CRATE = enum.auto()
    PALLET = enum.auto()


class Item(enum.Enum):
    BAG = enum.auto()
    BOX = enum.auto()
    PALLET = enum.auto()


@dataclasses.dataclass
class Shelf:
    item: Item | None
    count: int
    note: str = "none"
    seen: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Drop:
    height: float = 0.5


@dataclasses.dataclass
class Wait:
    pass


OLD_SHELF = fh.Dict(item=fh.Choice(OldItem), count=fh.Discrete(9)).spec
SHELF = fh.space_of(Shelf)


def migrated(old, new, x, **options):
    return fh.migration(old.spec, new, **options)(x)


def test_options_go_by_name_and_new_fields_take_their_defaults():
    migrate = fh.migration(OLD_SHELF, SHELF)
    first, second = (migrate({"item": index, "count": 4}).unwrap() for index in (0, 2))
    assert (first, second) == (Shelf(Item.BOX, 4), Shelf(Item.PALLET, 4))
    assert first.seen is not second.seen


def test_a_removed_option_fails_only_its_elements_unless_it_is_renamed():
    crate = {"item": 1, "count": 0}
    assert fh.migration(OLD_SHELF, SHELF)(crate) == fh.Err(
        ("item",), "the option 'CRATE' was removed"
    )
    merged = fh.migration(OLD_SHELF, SHELF, renames={("item", "CRATE"): "BOX"})
    assert merged(crate) == fh.Ok(Shelf(Item.BOX, 0))


def test_branches_go_by_label_and_paths_by_old_names():
    old = fh.OneOf(fh.Dict(), fh.Dict(h=fh.Float()), fh.Dict(), labels=["Wait", "Put", "Quit"])
    renames = {"Put": "Drop", ("Put", "h"): "height"}
    migrate = fh.migration(old.spec, fh.space_of(Drop | Wait), renames=renames)
    assert [migrate(x) for x in [(0, {}), (1, {"h": 2.0}), (2, {})]] == [
        *(fh.Ok(Wait()), fh.Ok(Drop(2.0))),
        fh.Err((), "the branch 'Quit' was removed"),
    ]


def test_two_fields_may_swap_their_names():
    space = fh.Dict(a=fh.Int(), b=fh.Int())
    swapped = migrated(space, space, {"a": 1, "b": 2}, renames={"a": "b", "b": "a"})
    assert swapped == fh.Ok({"a": 2, "b": 1})


@pytest.mark.parametrize(
    ("old", "new", "x", "expected"),
    [
        (fh.Discrete(3, start=5), fh.Int(), 6, 6),
        (fh.Discrete(3), fh.Float(), 2, 2.0),
        (fh.Discrete(2), fh.Bool(), 1, True),
        (fh.Box(0, 1, ()), fh.Float(), np.array(0.1, np.float32), float(np.float32(0.1))),
        (fh.Float(), fh.Int(), 3.0, 3),
        (fh.Int(), fh.Optional(fh.Int()), 3, 3),
        (fh.Optional(fh.Int()), fh.Optional(fh.Float()), None, None),
        (fh.Optional(fh.Int()), fh.Int(), 3, 3),
        (fh.Text(3), fh.Text(None, charset=None), "abc", "abc"),
        (fh.Sequence(fh.Int()), fh.space_of(list[float]), (1, 2), [1.0, 2.0]),
        (fh.Sequence(fh.Int()), fh.Sequence(fh.Int(), stack=True), (1, 2), np.array([1, 2])),
        (
            fh.Sequence(fh.Choice(OldItem), stack=True),
            fh.Sequence(fh.Choice(Item)),
            [0],
            (Item.BOX,),
        ),
    ],
)
def test_a_kind_changes_by_value(old, new, x, expected):
    assert same_element(migrated(old, new, x).unwrap(), expected)


@dataclasses.dataclass
class Clamped:
    x: int

    def __post_init__(self):
        self.x = min(self.x, 5)


@pytest.mark.parametrize(
    ("old", "new", "x", "words"),
    [
        (fh.Float(), fh.Float(dtype=np.float32), 0.1, "0.1 would change"),
        (fh.Int(), fh.Float(), 2**53 + 1, "would round"),
        (fh.Float(), fh.Int(), 0.5, "expected an integer"),
        (fh.Int(), fh.Int(dtype=np.uint8), -1, "does not fit"),
        (fh.Float(), fh.Float(0, 1), 1 + 2**-52, "above the upper bound"),
        (fh.Optional(fh.Int()), fh.Int(), None, "None is no longer allowed"),
        (fh.Text(5), fh.Text(2), "abc", "length"),
        (fh.Discrete(10), Even(), 3, "odd"),
        (fh.Dict(x=fh.Int()), fh.space_of(Clamped), {"x": 9}, "x: .* would turn 9 into 5"),
        (fh.Discrete(3), fh.Discrete(9), 7, "above the upper bound 2"),
        (
            fh.Dict(a=fh.Sequence(fh.Float())),
            fh.Dict(a=fh.Sequence(fh.Int())),
            {"a": (1.0, 0.5)},
            r"a\[1\]",
        ),
    ],
)
def test_an_element_that_would_change_or_no_longer_fits_is_an_err(old, new, x, words):
    assert re.search(words, str(result := migrated(old, new, x)))
    assert isinstance(result, fh.Err)


def test_a_graph_migrates_its_rows():
    old = fh.Graph(fh.Choice(OldItem), fh.Discrete(2))
    graph = fh.GraphInstance(np.array([0, 2]), np.array([1]), np.int32([[0, 1]]))
    new = migrated(old, fh.Graph(fh.Choice(Item), fh.Bool()), graph).unwrap()
    assert [part.tolist() for part in new] == [[1, 2], [True], [[0, 1]]]
    assert migrated(old, fh.Graph(fh.Choice(Item)), graph, drop=["edges"]).unwrap().edges is None


def test_the_result_shares_nothing_with_the_old_element():
    space, x = fh.Box(0, 1, (2,)), np.zeros(2, np.float32)
    assert not np.shares_memory(migrated(space, space, x).unwrap(), x)


def test_what_warn_let_through_passes_only_under_warn():
    space = fh.Float(0, 1)
    assert migrated(space, space, 1.5, out_of_bounds="warn") == fh.Ok(1.5)
    assert isinstance(migrated(space, space, 1.5, out_of_bounds="clip"), fh.Err)


def test_every_place_that_can_never_be_matched_is_listed_at_once():
    old = fh.Dict(
        pos=fh.Box(0, 1, (2,)), gone=fh.Int(), gear=fh.Choice([1, 2]), item=fh.Choice(Item)
    )
    new = fh.Dict(pos=fh.Box(0, 1, (3,)), come=fh.Int(), gear=fh.Int(), item=fh.Choice(["a"]))
    with pytest.raises(fh.UnsupportedSpaceError) as caught:
        fh.migration(old.spec, new)
    places = [line.split(":")[0].strip() for line in str(caught.value).split("\n")[1:]]
    assert sorted(places) == ["come", "gear", "gone", "item", "pos"]


@pytest.mark.parametrize(
    ("old", "new", "x", "expected"),
    [
        (fh.Dict(a=fh.Dict(b=fh.Int())), fh.Dict(a=fh.Dict()), {"a": {"b": 1}}, {"a": {}}),
        (fh.Tuple(fh.Int(), fh.Bool()), fh.Tuple(fh.Int()), (1, True), (1,)),
        (fh.Dict(a=fh.Discrete(1)), fh.Dict(a=fh.Choice(Item)), {"a": 0}, {"a": Item.BAG}),
        (fh.OneOf([fh.Dict()]), fh.space_of(Drop | Wait), (0, {}), Drop()),
        (fh.Tuple(fh.Float()), fh.space_of(Drop), (2.0,), Drop(2.0)),
    ],
)
def test_the_advice_in_a_refusal_works(old, new, x, expected):
    with pytest.raises(fh.UnsupportedSpaceError) as caught:
        fh.migration(old.spec, new)
    advice = re.search(r"drop=\[.*?\]|renames=\{.*?\}", str(caught.value))[0]
    assert migrated(old, new, x, **eval(f"dict({advice})")) == fh.Ok(expected)


@pytest.mark.parametrize("n", [3, 2**60])
def test_numbers_that_gained_labels_need_a_name_each(n):
    with pytest.raises(fh.UnsupportedSpaceError, match="gained labels"):
        fh.migration(fh.DiscreteSpec(n), fh.Choice(Item), renames={0: "BOX", 1: "BAG"})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"renames": {"itme": "item"}}, r"renames has the path \('itme',\), which is none of"),
        ({"renames": {("item", "BOX"): "BOKS"}}, "'BOKS', which is none of 'BAG'"),
        ({"renames": {"item": "count"}}, "another field also becomes 'count'"),
        ({"drop": ["weight"]}, "drop has the path"),
        ({"drop": "count"}, "drop must be a list"),
        ({"renames": ["item"]}, "renames must be a dict"),
        ({"renames": {"item": 3}}, "each new name"),
    ],
)
def test_a_mistake_in_the_arguments_is_refused(options, words):
    with pytest.raises(fh.FehuError, match=words):
        fh.migration(OLD_SHELF, SHELF, **options)


def test_a_new_key_that_may_be_absent_needs_no_default():
    old = fh.Dict(id=fh.Int(), note=fh.Omittable(fh.Text()))
    new = fh.Dict(id=fh.Int(), note=fh.Json(), limit=fh.Omittable(fh.Int()))
    migrate = fh.migration(old.spec, new)
    assert migrate({"id": 1, "note": "hi"}) == fh.Ok({"id": 1, "note": "hi"})
    assert migrate({"id": 1}) == fh.Err(("note",), "ABSENT is no longer allowed")


def test_a_maps_keys_are_matched_by_label_and_never_merged():
    old = fh.Map(fh.Choice(["a", "b"]), fh.Int()).spec
    new = fh.Map(fh.Choice(["c", "b"]), fh.Int())
    assert fh.migration(old, new, renames={("key", "a"): "c"})({1: 5, 0: 6}).value == {
        "b": 5,
        "c": 6,
    }
    merged = fh.migration(old, new, renames={("key", "a"): "b"})({1: 5, 0: 6})
    assert "repeated" in merged.reason


# The laws, over a generated spec and a changed copy of it.

_DTYPES = st.sampled_from(["float16", "float32", "float64", "int8", "int64", "uint64"])


@st.composite
def changed(draw, spec):
    """Make a spec with the same tree, in which orders, dtypes, bounds and kinds may differ."""
    match spec:
        case fh.DiscreteSpec(labels=tuple(labels)):
            names = draw(st.permutations([*labels, "a new option"]) | st.just(labels))
            new = fh.DiscreteSpec(len(names), labels=names)
        case fh.DiscreteSpec() | fh.ScalarSpec():
            new = draw(_DTYPES.map(lambda dtype: fh.ScalarSpec(dtype=dtype)))
        case fh.BoxSpec() | fh.MultiBinarySpec() | fh.MultiDiscreteSpec():
            new = fh.BoxSpec(-np.inf, np.inf, spec.shape, draw(_DTYPES))
        case fh.TextSpec():
            new = fh.TextSpec(draw(st.sampled_from([None, 2])), charset=None)
        case fh.TupleSpec(children):
            new = fh.TupleSpec([draw(changed(child)) for child in children])
        case fh.DictSpec(fields):
            new = fh.DictSpec(
                {k: draw(changed(fields[k])) for k in draw(st.permutations([*fields]))}
            )
        case fh.SequenceSpec(base, stack=stack):
            new = fh.SequenceSpec(draw(changed(base)), stack=stack)
        case fh.OneOfSpec(branches, labels):
            order = range(len(branches))
            order = draw(st.permutations(order)) if labels else order
            parts = [draw(changed(branches[i])) for i in order]
            new = fh.OneOfSpec(parts, labels and [labels[i] for i in order])
        case fh.OptionalSpec(base) | fh.OmittableSpec(base):
            new = draw(changed(base))
        case fh.JsonSpec():
            new = spec
        case fh.MapSpec(key, value):
            is_labelled = getattr(key, "labels", None)
            new_key = fh.DiscreteSpec(key.n, labels=key.labels[::-1]) if is_labelled else key
            new = fh.MapSpec(new_key, draw(changed(value)))
        case fh.GraphSpec(nodes, edges):
            new = fh.GraphSpec(draw(changed(nodes)), edges and draw(changed(edges)))
    optional = new if new.kind in ("Optional", "Omittable", "Json") else fh.OptionalSpec(new)
    omittable = new if new.kind == "Omittable" else fh.OmittableSpec(new)
    return draw(st.sampled_from([new, new, optional, omittable, spec]))


def meaning(spec, x):
    """Spell an element with labels and Python's exact numbers, whatever its layout."""
    match spec:
        case _ if x is None or x is fh.ABSENT:
            return x
        case fh.MapSpec(key, value):
            return [(meaning(key, k), meaning(value, item)) for k, item in x.items()]
        case fh.DiscreteSpec(labels=tuple(labels)):
            return labels[x - spec.start]
        case fh.TupleSpec(children):
            return list(map(meaning, children, x))
        case fh.DictSpec(fields):
            return {key: meaning(child, x.get(key, fh.ABSENT)) for key, child in fields.items()}
        case fh.SequenceSpec(base, stack=stack):
            return [
                meaning(base, item) for item in (fh.iterate(fh.from_spec(base), x) if stack else x)
            ]
        case fh.OneOfSpec(branches, labels):
            return labels[x[0]] if labels else x[0], meaning(branches[x[0]], x[1])
        case fh.OptionalSpec(base) | fh.OmittableSpec(base):
            return meaning(base, x)
        case fh.GraphSpec(nodes, edges):
            sides = [(nodes, x.nodes), (edges or nodes, x.edges)]
            rows = [meaning(fh.SequenceSpec(side, stack=True), batch) for side, batch in sides]
            return rows, np.asarray(x.edge_links).tolist()
    return x.tolist() if isinstance(x, np.ndarray) else x


def test_a_migration_keeps_every_member_of_a_subspec_and_changes_no_number_or_label():
    outcomes = []

    @settings(max_examples=4 * settings().max_examples)
    @given(specs(max_depth=2), st.data())
    def law(old, data):
        new, x = fh.from_spec(data.draw(changed(old))), data.draw(elements(fh.from_spec(old)))
        result, is_subspec = fh.migration(old, new)(x), fh.is_subspec(old, new.spec)
        if isinstance(result, fh.Ok):
            assert same_element(new.check(result.value).unwrap(), result.value)
            assert meaning(new.spec, result.value) == meaning(old, x)
        else:
            assert not is_subspec, result
        outcomes.append((isinstance(result, fh.Ok), is_subspec and old != new.spec))

    law()
    assert set(outcomes) == {(True, True), (True, False), (False, False)}


@settings(max_examples=3 * settings().max_examples)
@given(specs(max_depth=1), specs(max_depth=1), st.data())
def test_between_unrelated_specs_it_refuses_or_keeps_the_meaning(old, new, data):
    x = data.draw(elements(fh.from_spec(old)))
    try:
        result = fh.migration(old, fh.from_spec(new))(x)
    except fh.UnsupportedSpaceError as error:
        result = fh.Err.of(error)
    if isinstance(result, fh.Ok):
        assert meaning(new, result.value) == meaning(old, x)
    else:
        assert not fh.is_subspec(old, new), result


@dataclasses.dataclass
class Drive:
    dx: int
    is_slow: bool = False


@dataclasses.dataclass
class Speak:
    text: str


def test_a_part_becomes_the_branch_that_renames_gives():
    old, new = fh.Dict(order=fh.Dict(x=fh.Int())).spec, fh.Dict(order=fh.space_of(Speak | Drive))
    with pytest.raises(fh.UnsupportedSpaceError, match=r"renames=\{\('order', 0\): 'Drive'\}"):
        fh.migration(old, new)
    migrate = fh.migration(old, new, renames={("order", 0): "Drive", ("order", 0, "x"): "dx"})
    assert migrate({"order": {"x": 3}}) == fh.Ok({"order": Drive(3)})


def test_a_union_becomes_the_branch_that_drop_leaves():
    old, new = fh.space_of(Speak | Drive).spec, fh.space_of(Drive)
    with pytest.raises(fh.UnsupportedSpaceError, match=r"drop=\[\('Speak',\)\]"):
        fh.migration(old, new)
    migrate = fh.migration(old, new, drop=[("Speak",)])
    assert migrate((0, {"dx": 3, "is_slow": True})) == fh.Ok(Drive(3, True))
    assert migrate((1, {"text": "hi"})).reason == "the branch 'Speak' was removed"
