"""Each compiled job agrees with the plain definition of membership, and is quick on a member."""

import dataclasses
import gc
import inspect
import itertools
import random
import sys
import weakref

import numpy as np
import pytest

import fehu_py as fh
from fehu_py._core.numbers import CAST, COPY, MEMBER, PASS, SNAP, Policy
from fehu_py.spaces import compiler
from fehu_py.spaces.base import builtin_of, is_builtin, is_partial, unseeded_copy, validate
from fehu_py.spaces.leaves import leaves_of
from fehu_py.wire import Codec, from_plain, to_plain
from tests.routes.cases import spaces_of
from tests.routes.typed_spaces import Offset, Parcels, same
from tests.wire.mutations import mutated_bytes

POLICIES = [MEMBER, CAST, COPY, SNAP, PASS, Policy(bounds="clip"), Policy(True, True, "ignore")]


@pytest.fixture(scope="module")
def spaces():
    return spaces_of("named") + spaces_of("typed")[::2]


def members(space):
    rng = np.random.default_rng(0)
    edges = [space.unpack(edge).unwrap() for edge in space.boundary_values()[:4]]
    return [*edges, space.sample(rng=rng), space.sample(rng=rng)]


def near_misses(space):
    """Typed elements that are wrong in one place, and objects of another shape altogether."""
    misses = [None, (), {}, "?", [0, 0]]
    for miss in space.near_misses()[:12]:
        try:
            misses.append(compiler.from_builtin(space)(fh.value.to_python(miss)))
        except (fh.ElementError, TypeError):
            continue
    return misses


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except fh.ElementError as error:
        return fh.Err.of(error)


def test_contains_and_the_guards_agree_with_the_definition(spaces):
    for space in spaces:
        for x in members(space) + near_misses(space):
            assert compiler.membership_test(space)(x) is fh.Space.contains(space, x), (space, x)
            for policy in POLICIES:
                expected = outcome(validate, space, x, policy)
                if policy.bounds != "ignore" or not is_partial(space):
                    found = outcome(compiler.validator(space, policy), x)
                    assert same(found, expected) or repr(found) == repr(expected), (space, x)


def test_writers_refuse_what_the_definition_does_in_its_words(spaces):
    for space in spaces + spaces_of("generated"):
        writers = [Codec(space).encode, compiler.to_builtin(space, MEMBER)]
        writers += [compiler.row_maker(space, MEMBER), lambda x, space=space: to_plain(space, x)]
        for x, write in itertools.product(near_misses(space), writers):
            expected, found = space.check(x), outcome(write, x)
            if is_partial(space):  # A class may refuse first, or refuse a member too.
                assert isinstance(expected, fh.Ok) or isinstance(found, fh.Err), (space, x)
            else:
                assert isinstance(found, fh.Err) is isinstance(expected, fh.Err), (space, x)
                assert isinstance(expected, fh.Ok) or found == expected, (space, x)


def test_readers_give_what_unpack_does(spaces):
    for space in spaces:
        builtin = builtin_of(space)
        for x in members(space):
            plain = builtin.unpack(space.pack(x)).unwrap()
            assert same(compiler.to_builtin(space, COPY)(x), plain), space
            assert same(compiler.from_builtin(space, COPY)(plain), x), space
            assert same(compiler.joiner(space)(compiler.splitter(space)(x)), x), space


def test_a_damaged_message_is_refused_or_holds_exactly_a_member(spaces):
    rng = random.Random(0)
    for space in spaces:
        codec = Codec(builtin_of(space))
        for x in members(builtin_of(space)):
            message = codec.encode(x)
            assert all(
                isinstance(codec.decode(message[:n]), fh.Err)
                for n in {8, len(message) - 1} - {len(message)}
            )
            for _ in range(4):
                damaged = message[:8] + bytes(mutated_bytes(message[8:] or b"\0", rng))
                if isinstance(found := codec.decode(damaged), fh.Ok):
                    assert fh.Space.contains(codec.space, found.value), space
                    is_exact = codec.encode(found.value) == damaged
                    assert is_exact or "Json" in repr(space), space  # JSON has many spellings.
                if isinstance(typed := Codec(space).decode(damaged), fh.Ok):
                    assert isinstance(found, fh.Ok) and fh.Space.contains(space, typed.value)


# The plain functions that take over when a quick test fails.
SLOW_WAYS = {"_validate", "contains", "_split", "_split_mapping", "split", "choose", "_index"}
SLOW_WAYS |= {"items_of", "_parts", "_items", "_by_label", "_numbers", "_of_type"}


def slow_ways_in(function, *arguments):
    found = []

    def note(frame, event, _):
        if event == "call" and not frame.f_code.co_filename.startswith("<"):
            found.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return SLOW_WAYS.intersection(found)


def has_a_quick_way(space):
    """Batches, Json and the user's own code go by the definition, and a Phasor gives a list.

    So does the copy of a typed element that a user's `_to_base` gave.
    """
    if isinstance(space, Parcels) and not is_builtin(space.base):
        return False
    is_batch = space.spec.kind in ("Graph", "Json") or getattr(space.spec, "stack", False)
    is_quick = not (is_batch or is_partial(space) or "Phasor" in repr(space))
    return is_quick and all(map(has_a_quick_way, space._subspaces))


def test_an_ordinary_member_never_takes_the_slow_way(spaces):
    assert slow_ways_in(compiler.validator(fh.Tuple(fh.Float()), COPY), [1]) == {
        "_split",
        "_validate",
    }
    for space in filter(has_a_quick_way, spaces):
        x, codec = space.sample(rng=np.random.default_rng(0)), Codec(space)
        calls = [(compiler.membership_test(space), x), (compiler.validator(space, SNAP), x)]
        calls += [(codec.encode, x), (codec.decode, codec.encode(x))]
        calls += [(compiler.row_maker(space, SNAP), x), (to_plain, space, x)]
        calls += [(compiler.joiner(space), compiler.splitter(space)(x))]
        if "Box" not in repr(space) and "Multi" not in repr(space):  # An array may have no axes.
            calls += [(from_plain, space, to_plain(space, x))]
        for function, *arguments in calls:
            function(*arguments)
            assert not slow_ways_in(function, *arguments), (space, function)


def test_contains_is_compiled_once_it_is_used_often():
    space = fh.Dict(a=fh.Discrete(2))
    assert "_validate" in slow_ways_in(space.contains, {"a": 1})
    assert all({"a": 1} in space for _ in range(200))
    assert not slow_ways_in(space.contains, {"a": 1})


def passes_every_job(space, x):
    codec = Codec(space)
    assert compiler.membership_test(space)(x) and not compiler.membership_test(space)(object())
    assert same(compiler.validator(space, COPY)(x), x)
    assert same(codec.decode(codec.encode(x)).unwrap(), x)
    assert same(from_plain(space, to_plain(space, x)).unwrap(), x)
    assert same(next(fh.iterate(space, fh.concatenate(space, [x]))), x)


def test_keys_and_labels_never_become_source():
    names = ["x'] or exit() or x['", '"""\nraise SystemExit', "{exit()}", "class", "x0", "\\", "ﬁ"]
    labelled = fh.Discrete(len(names), labels=names)
    choices = fh.OneOf([fh.Choice(names)] * len(names), labels=names)
    space = fh.Dict(dict.fromkeys(names, fh.Tuple(labelled, choices, fh.Text(3, charset="'\"\\"))))
    passes_every_job(space, space.sample())
    source = inspect.getsource(compiler.validator(space, COPY))
    assert source.startswith("def validate(x):") and "exit" not in source.lower()


def test_a_field_may_have_any_name():
    pydantic = pytest.importorskip("pydantic")
    model = pydantic.create_model("Odd", **dict.fromkeys(["a or exit()", "class", "ﬁ"], (int, ...)))
    space = fh.space_of(model)
    passes_every_job(space, space.sample())


NESTINGS = {
    "sequence": (lambda s: fh.Sequence(s, max_length=1), lambda x: (x,)),
    "one_of": (lambda s: fh.OneOf(fh.Bool(), fh.Bool(), s), lambda x: (2, x)),
    "dict": (lambda s: fh.Dict(a=s), lambda x: {"a": x}),
    "optional": (fh.Optional, lambda x: x),
}


@pytest.mark.parametrize("kinds", [*zip(list(NESTINGS)[:3]), ("sequence", "optional"), NESTINGS])
def test_32_levels(kinds):
    space, x, wrong = fh.Box(0, 1, (2,)), np.zeros(2, np.float32), np.full(2, 5, np.float32)
    for kind in itertools.islice(itertools.cycle(kinds), 32):
        nest_space, nest = NESTINGS[kind]
        space, x, wrong = nest_space(space), nest(x), nest(wrong)
    passes_every_job(space, x)
    assert not compiler.membership_test(space)(wrong)
    assert outcome(Codec(space).encode, wrong) == space.check(wrong)
    assert Codec(space).decode(Codec(space, out_of_bounds="warn").encode(wrong)) == space.check(
        wrong
    )


@pytest.mark.slow
def test_ten_thousand_leaves():
    leaves = [fh.Discrete(3), fh.Box(0, 1, (2,)), fh.Float(0, 1), fh.Bool()]
    space = fh.Dict({f"leaf{i}": leaves[i % 4] for i in range(10_000)})
    passes_every_job(space, space.sample())
    wide = fh.OneOf([fh.Discrete(i + 1) for i in range(3000)])
    passes_every_job(wide, (2999, 2999))


def test_spaces_of_one_structure_share_their_code_and_no_class_is_kept():
    def guard_of_a_new_class():
        cls = dataclasses.make_dataclass("Passing", ["n"])
        return compiler.validator(fh.record(cls, n=fh.Int(0, 9)), COPY), weakref.ref(cls)

    (first, cls), (second, _) = guard_of_a_new_class(), guard_of_a_new_class()
    assert first.__code__.co_filename == second.__code__.co_filename
    with pytest.raises(fh.ElementError, match="expected an instance"):
        second(cls()(1))
    del first
    gc.collect()
    assert cls() is None


def test_each_environment_gets_its_own_space_back_from_its_leaves():
    class Declared(fh.Env[bool, tuple[bool, int]]):
        def _reset(self, seed, options):
            return False, {}

        def _step(self, action):
            return fh.Step(False)

    first, second = Declared().action_space, Declared().action_space
    assert first is not second
    for space in (first, second):
        assert leaves_of(space).with_spaces([None, None]) is space


def test_a_derived_space_that_is_changed_on_a_copy_is_compiled_for_that_copy():
    original = Offset(0)
    assert compiler.to_builtin(original, MEMBER)(3) == 3
    changed = unseeded_copy(original)
    changed.offset = 2
    assert compiler.to_builtin(changed, MEMBER)(3) == 1
    assert compiler.to_builtin(original, MEMBER)(3) == 3
