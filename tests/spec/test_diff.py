"""`diff_spec` and `is_subspec`, by example and against brute force."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import fehu_py as fh
from fehu_py.testing.strategies import elements, specs
from tests.effort import examples

D = fh.Discrete
small = st.integers(0, 2)
integer_dtypes = st.sampled_from([np.int64, np.uint8])


@st.composite
def int_boxes(draw):
    low = np.array(draw(st.lists(st.integers(0, 1), min_size=1, max_size=2)))
    return fh.Box(low, low + draw(st.integers(0, 1)), dtype=draw(integer_dtypes))


@st.composite
def lengths(draw):
    shortest, longest = sorted([draw(small), draw(small)])
    return {"min_length": shortest, "max_length": longest}


LEAVES = [
    st.builds(D, st.integers(1, 3), start=st.integers(0, 1), dtype=integer_dtypes),
    st.builds(fh.Int, st.integers(0, 1), st.integers(1, 2), integer_dtypes),
    st.one_of(
        int_boxes(),
        st.builds(fh.MultiBinary, st.integers(1, 2)),
        st.builds(fh.MultiDiscrete, st.lists(st.integers(1, 2), min_size=1, max_size=2)),
    ),
    st.builds(
        lambda charset, sizes: fh.Text(charset=charset, **sizes),
        st.sampled_from(["a", "b", "ab", "ba"]),
        lengths(),
    ),
]


@st.composite
def related_pairs(draw, depth=2):
    """Two small finite spaces with one tree of kinds."""
    kind = draw(
        st.sampled_from(["leaf", "Tuple", "Dict", "OneOf", "Sequence"] if depth else ["leaf"])
    )
    if kind == "leaf":
        leaves = draw(st.sampled_from(LEAVES))
        first = draw(leaves)
        return first, first if draw(st.booleans()) else draw(leaves)
    if kind == "Sequence":
        stack = draw(st.booleans())
        bases = draw(related_pairs(depth - 1))
        return tuple(fh.Sequence(base, stack=stack, **draw(lengths())) for base in bases)
    sides = list(
        zip(*draw(st.lists(related_pairs(depth - 1), min_size=1, max_size=2)), strict=True)
    )
    if draw(st.integers(0, 5)) == 5:
        sides[1] = sides[1][:1]
    if kind == "Dict":
        return tuple(fh.Dict(draw(st.permutations([*zip("ab", s, strict=False)]))) for s in sides)
    return tuple(getattr(fh, kind)(side) for side in sides)


def overall_kind(differences):
    kinds = {difference.kind for difference in differences} - {"layout"}
    return "layout" if not kinds else kinds.pop() if len(kinds) == 1 else "incompatible"


@examples(600)
@given(related_pairs())
def test_against_brute_force(pair):
    old, new = pair
    assume(old.cardinality() + new.cardinality() < 400)
    old_fits, new_fits = (all(x in b for x in a.elements()) for a, b in (pair, pair[::-1]))
    assert fh.is_subspec(old.spec, new.spec) == old_fits
    assert fh.is_subspec(new.spec, old.spec) == new_fits
    differences = fh.diff_spec(old.spec, new.spec)
    assert (not differences) == (old.spec == new.spec)
    assert all(difference.reason for difference in differences)
    assert (
        overall_kind(differences)
        == {
            (True, True): "layout",
            (True, False): "wider",
            (False, True): "narrower",
            (False, False): "incompatible",
        }[old_fits, new_fits]
    )


@examples(200)
@given(specs(max_depth=1), specs(max_depth=1), st.data())
def test_any_two_specs(a, b, data):
    assert fh.is_subspec(a, a)
    assert fh.diff_spec(a, a) == []
    assert bool(fh.diff_spec(a, b)) == (a != b)
    if fh.is_subspec(a, b):
        assert data.draw(elements(fh.from_spec(a))) in fh.from_spec(b)


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (
            fh.Box(0, 1),
            fh.Box(0, 1, dtype=np.float64),
            "dtype changed from float32 to float64 (wider)",
        ),
        (D(3), D(3, dtype=np.uint8), "dtype changed from int64 to uint8 (layout)"),
        (fh.Box(0, [1, 2]), fh.Box(0, 1, (2,)), "high[1] changed from 2.0 to 1.0 (narrower)"),
        (fh.Box(0, 1, (2,)), fh.Box(0, 1, (3,)), "shape changed from (2,) to (3,) (incompatible)"),
        (fh.MultiBinary(2), fh.MultiDiscrete([2, 2]), "MultiBinary became MultiDiscrete (layout)"),
        (
            fh.Choice(["a", "b"]),
            fh.Choice(["b", "a"]),
            "labels[0] changed from 'a' to 'b' (incompatible)",
        ),
        (fh.Choice(["a"]), fh.Choice(["a", "b"]), "n changed from 1 to 2 (wider)"),
        (D(1), fh.Choice(["a"]), "labels changed from None to ('a',) (incompatible)"),
        (fh.Text(charset="ab"), fh.Text(charset="ba"), "charset changed its order (layout)"),
        (fh.Text(charset="a"), fh.Text(charset="a\x1b"), "charset gained '\\x1b' (wider)"),
        (
            fh.Sequence(D(2)),
            fh.Sequence(D(2), stack=True),
            "stack changed from False to True (incompatible)",
        ),
        (
            fh.Sequence(D(2)),
            fh.Sequence(D(2), max_length=3),
            "max_length changed from None to 3 (narrower)",
        ),
        (
            fh.Dict(a=fh.Sequence(D(2))),
            fh.Dict(a=fh.Sequence(D(3))),
            "a.base: n changed from 2 to 3 (wider)",
        ),
        (fh.Dict(a=D(2)), fh.Dict(), "a: was removed (incompatible)"),
        (
            fh.Dict(a=D(2), b=D(2)),
            fh.Dict(b=D(2), a=D(2)),
            "key order changed from ['a', 'b'] to ['b', 'a'] (layout)",
        ),
        (fh.Int(0, 3), fh.Int(0, 4), "high changed from 3 to 4 (wider)"),
        (fh.Float(0, 0.3, "f4"), fh.Float(0, 0.1, "f4"), "high changed from 0.3 to 0.1 (narrower)"),
        (fh.Bool(), fh.Int(0, 1), "dtype changed from bool to int64 (incompatible)"),
        (fh.Int(0, 3), D(4), "Scalar became Discrete (layout)"),
        (fh.Bool(), fh.Optional(fh.Bool()), "Scalar became Optional (wider)"),
        (fh.Optional(D(3)), fh.Optional(D(2)), "base: n changed from 3 to 2 (narrower)"),
        (fh.Text(), fh.Text(charset=None), "charset opened to any character (wider)"),
        (fh.Text(None), fh.Text(5), "max_length changed from None to 5 (narrower)"),
        (fh.OneOf(D(2)), fh.OneOf(D(2), D(2)), "[1]: was added (wider)"),
        (fh.Graph(D(2)), fh.Graph(D(2), D(2)), "edge_space: was added (wider)"),
        (fh.Graph(D(3)), fh.Graph(D(2)), "node_space: n changed from 3 to 2 (narrower)"),
    ],
)
def test_one_difference(old, new, text):
    [difference] = fh.diff_spec(old.spec, new.spec)
    assert str(difference) == text
    assert fh.is_subspec(old.spec, new.spec) == (difference.kind in ("wider", "layout"))
    assert fh.is_subspec(new.spec, old.spec) == (difference.kind in ("narrower", "layout"))


@pytest.mark.parametrize(
    ("a", "b", "fits"),
    [
        (fh.Box(0, 2**63 - 1, dtype=np.int64), fh.Box(0, 2**63 - 2, dtype=np.uint64), False),
        (fh.Box(0, 2**24, dtype=np.int32), fh.Box(0, 2**24), True),
        (fh.Box(0, 10**5, dtype=np.int32), fh.Box(0, np.inf, dtype=np.float16), False),
        (fh.Box(0, 0.1), fh.Box(0, 0.1, dtype=np.float64), False),
        (fh.Box(0, 0), fh.Box(0, 1, dtype=np.int8), False),
    ],
)
def test_dtypes_are_judged_as_membership_judges_them(a, b, fits):
    assert fh.is_subspec(a.spec, b.spec) == fits == (a.high in b)


def test_an_integer_that_would_round_is_another_value():
    assert not fh.is_subspec(fh.BoxSpec(0, 2**24 + 1, dtype=np.int32), fh.BoxSpec(0, np.inf))
    assert not fh.is_subspec(fh.Int().spec, fh.Float().spec)


def tools(**branches):
    return fh.OneOf(list(branches.values()), labels=list(branches))


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        (tools(a=D(2), b=D(2)), tools(a=D(2), b=D(3)), ["b: n changed from 2 to 3 (wider)"]),
        (tools(a=D(2), b=D(2)), tools(a=D(2)), ["b: was removed (narrower)"]),
        (
            tools(b=D(2)),
            tools(a=D(2), b=D(2)),
            ["a: was added (wider)", "b: index changed from 0 to 1 (incompatible)"],
        ),
        (
            tools(a=D(2), b=D(2)),
            tools(b=D(2), a=D(2)),
            [
                "a: index changed from 0 to 1 (incompatible)",
                "b: index changed from 1 to 0 (incompatible)",
            ],
        ),
        (fh.OneOf(D(2)), tools(a=D(2)), ["labels were added (incompatible)"]),
    ],
)
def test_branches_are_matched_by_label(old, new, lines):
    differences = fh.diff_spec(old.spec, new.spec)
    assert list(map(str, differences)) == lines
    assert fh.is_subspec(old.spec, new.spec) == (overall_kind(differences) == "wider")


def test_a_notebook_shows_differences_as_a_table_of_text():
    differences = fh.diff_spec(fh.Dict({"<b>": D(2)}).spec, fh.Dict().spec)
    assert "&lt;b&gt;" in differences._repr_html_()
    assert "no differences" in fh.diff_spec(D(2).spec, D(2).spec)._repr_html_()


def test_huge_specs_are_compared_without_allocating_them():
    steps = np.arange(40_000.0)
    by_row = fh.Box(0, np.broadcast_to(steps[:, None], (40_000, 40_000)))
    by_column = fh.Box(0, np.broadcast_to(steps + 40_000, (40_000, 40_000)))
    assert [str(d) for d in fh.diff_spec(by_row.spec, by_column.spec)] == ["high changed (wider)"]
