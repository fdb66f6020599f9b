"""`Compiler`: the one walk over an element, from a source form through the checks to a target form.

The code that it writes takes the usual case at once: an exact `dict`, a `float` within its
bounds. Anything else goes to a plain function, which converts it or words the error.
"""

import contextlib
import keyword
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from fehu_py._core.errors import FehuError, Path, bad_key, call_at, key_step, repeated_key
from fehu_py._core.numbers import FIT, LARGEST_FLOATS, MEMBER, PASS, Policy
from fehu_py.spaces.base import Space, builtin_of
from fehu_py.spaces.compiler.code import Code, listed
from fehu_py.spaces.lengths import Lengths
from fehu_py.spaces.numeric.bounds import always, is_worth_packing, packed_bounds_test
from fehu_py.spaces.numeric.numbers import ArraySpace, Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.scalars import Float
from fehu_py.spaces.sum import Sum
from fehu_py.spaces.text import ANY_TEXT, Text
from fehu_py.spaces.typed.choice import Choice
from fehu_py.spaces.typed.derived import Derived, from_base, to_base, to_sent_base
from fehu_py.spaces.typed.formatted import Formatted
from fehu_py.spec import MapSpec, SequenceSpec

# A converted element: an expression that is not evaluated yet, or what `spell` makes one of.
Output: TypeAlias = Any

# Python allows 20 nested blocks in one function, and each loop takes two.
_MOST_LOOPS_A_FUNCTION = 6
# Up to here comparing each number of some arrays beats one test of all their bytes.
_MOST_NUMBERS_COMPARED = 12
_MOST_ROWS_UNROLLED = 4
# `match` tries its cases one by one, so more branches than this are searched in groups.
_MOST_CASES_TRIED = 32


class UntestedArray(NamedTuple):
    """An array of the right form, in the variable `name`. `rule` is the call that judges it."""

    space: ArraySpace[Any, Any]
    name: str
    rule: str


class Compiler:
    """Writes one function. As it stands, it reads and writes Python objects.

    A job overrides the `read_` methods for another source form, or the `write_` methods for
    another target form. Throughout, `x` is the name of the variable that holds a part, and `path`
    leads there from the element or, within a loop, from the item.

    Args:
        policy: How each leaf is checked. With None, leaves are passed on as they are.
    """

    name: ClassVar[str]
    parameters: ClassVar[str] = "x"
    # Whether that side holds the user's own objects. Otherwise a record is its fields, a Choice
    # its index, a Union its branch's index and item, and a `Derived` its base's element.
    reads_typed: ClassVar[bool] = True
    writes_typed: ClassVar[bool] = True
    # True for what was sent or stored, which a record's class may not change.
    restores: ClassVar[bool] = False
    # Declares the variables of the whole function that a loop may assign.
    shared_variables: ClassVar[Sequence[str]] = ()

    def __init__(self, policy: Policy | None) -> None:
        self.policy = policy
        self.code = Code(self.name, self.parameters)
        self._untested: list[UntestedArray] = []
        self._open_loops = 0
        # For an array whose bytes are at hand, the variable that holds them.
        self.bytes_of: dict[str, str] = {}

    def compile(self, space: Space[Any]) -> Callable[..., Any]:
        """Return the function."""
        self.write_body(space)
        return self.code.build()

    def write_body(self, space: Space[Any]) -> None:
        """Add the whole body."""
        self.code.add(f"return {self.evaluate(self.convert(space, 'x', ()))}")

    # The walk.

    def convert(self, space: Space[Any], x: str, path: Path) -> Output:
        """Add the code that checks one part, and return that part in the target form."""
        match space:
            case _ if self.policy is None and space._is_builtin:
                return x
            case Choice():
                return self._convert_choice(space, x, path)
            case Formatted():
                return self.convert_formatted(space, x, path)
            case Derived():
                output = self.convert(space.base, self.read_base(space, x, path), path)
                return self.write_derived(space, output, path)
            case Product() if _is_column(space):
                return self._convert_items(
                    space, Lengths(len(space.parts), len(space.parts)), x, path
                )
            case Product():
                return self.convert_product(space, x, path)
            case Sum():
                return self._convert_sum(space, x, path)
            case _ if isinstance(spec := space.spec, SequenceSpec) and not spec.stack:
                return self._convert_items(
                    space, Lengths(spec.min_length, spec.max_length), x, path
                )
            case _ if isinstance(space.spec, MapSpec):
                return self._convert_map(space, x, path)
            case _ if self.policy is None and not space._is_partial:
                return x  # A batch holds built-in elements already.
            case _:
                return self.write_leaf(space, self.read_leaf(space, x, path))

    def convert_product(self, space: Product, x: str, path: Path) -> Output:
        """Convert a Tuple, a Dict or a record."""
        outputs = self.convert_parts(space, self.read_parts(space, x, path), path)
        return self.write_product(space, outputs, path)

    def convert_parts(self, space: Product, items: Iterable[str], path: Path) -> list[Output]:
        """Convert each part of a product."""
        parts = zip(space.part_keys, space.parts, items, strict=True)
        return [self.convert(part, item, (*path, key)) for key, part, item in parts]

    def _convert_choice(self, space: Choice[Any], x: str, path: Path) -> Output:
        code, options = self.code, self.code.constant(space.options, "options")
        if not self.reads_typed:
            index = self.convert(space.base, x, path)
            refusal = self.call(path, space._from_base, index)
            return code.let(f"{options}[{index}] if 0 <= {index} < {space.n} else {refusal}")
        # Equal strings or integers need not be one object, as Enum members are.
        if space._element_classes() in ({str}, {int}):
            table = code.constant({option: i for i, option in enumerate(space.options)}, "indices")
            lookup = f"{table}.get({x}) if type({x}) is {type(space.options[0]).__name__} else None"
        else:
            lookup = f"{code.constant(space._by_identity, 'indices')}.get(id({x}))"
        index = code.let(lookup, "index")
        search = self.call(path, partial(space._index, policy=self.policy or MEMBER), x)
        code.when(f"{index} is None", f"{index} = {search}")
        return f"{options}[{index}]" if self.writes_typed else self.write_leaf(space.base, index)

    def convert_formatted(self, space: Formatted[Any], x: str, path: Path) -> Output:
        """Convert a date or the like. Either conversion checks it, so its Text need not."""
        if not self.reads_typed:
            return self._parse(space, self.read_text(x, path), path)
        code, form = self.code, space._format
        code.when(
            f"type({x}) is not {code.constant(space._class, 'Class')}",
            self.call(path, space._validate, x),
        )
        if form.check:
            code.add(self.call(path, form.check, x))
        if self.writes_typed:
            return x
        return self.write_leaf(ANY_TEXT, code.let(self.call((), form.spell, x), "text"))

    def _parse(self, space: Formatted[Any], text: str, path: Path) -> str:
        code, rule = self.code, self.call(path, space._from_base, text)
        if space._is_partial:  # A URL's class has a say too.
            return code.let(rule)
        convert = code.constant(space._format.convert, "convert")
        with code.block("try:"):
            parsed = code.let(f"{convert}({text}) if type({text}) is str else {rule}")
        with code.block("except Exception:"):
            code.add(f"{parsed} = {rule}")
        return parsed

    def _convert_sum(self, space: Sum, x: str, path: Path) -> Output:
        (index, item), result = self.read_branch(space, x, path), self.code.variable("chosen")

        def add_branch(header: str, position: int) -> None:
            branch, own_path = space.branches[position], path + space.branch_paths[position]
            with self.block(header):
                if space.is_optional and not position:
                    output = self.write_product(branch, [], own_path)  # type: ignore[arg-type]
                else:
                    output = self.convert(branch, item, own_path)
                self.assign(result, self.write_branch(space, position, output))

        if (count := len(space.branches)) == 2:
            add_branch(f"if {index}:", 1)
            add_branch("else:", 0)
        elif count <= _MOST_CASES_TRIED:
            with self.code.block(f"match {index}:"):
                for position in range(count):
                    add_branch(f"case {position}:", position)
        else:  # A deeper search, or long chains of `elif`, would not compile in a nested space.
            for start in range(0, count, size := math.isqrt(count)):
                with self.code.block(f"if {start} <= {index} < {start + size}:"):
                    for position in range(start, min(start + size, count)):
                        add_branch(f"if {index} == {position}:", position)
        return self.output_in(result)

    def _convert_items(self, space: Space[Any], lengths: Lengths, x: str, path: Path) -> Output:
        code, base, item = self.code, space._subspaces[0], self.code.variable()
        items = self.read_items(space, lengths, x, item, path)
        results = code.let("[]", "items")
        with self._loop(f"for {item} in {items}:", path, f"len({results})"):
            if expression := self.write_item(base, self.convert(base, item, ())):
                code.add(f"{results}.append({expression})")
        return self.write_items(space, results)

    def _convert_map(self, space: Any, x: str, path: Path) -> Output:
        code, key, item = self.code, self.code.variable("key"), self.code.variable()
        results = code.let("{}", "entries")
        header, step = self.read_entries(space, x, key, item, path)
        with self._loop(header, path, step or f"len({results})"):
            with code.block("try:"):
                new_key = self.convert_key(space.key, key)
            with code.block(f"except {code.constant(FehuError, 'FehuError')} as error:"):
                code.add(f"raise {self.call((), bad_key, 'error')} from None")
            new_item = self.evaluate(self.convert(space.value, item, ()))
            if new_key:  # `contains` builds nothing.
                code.when(f"{new_key} in {results}", f"raise {self.call((), repeated_key)}")
                code.add(f"{results}[{new_key}] = {new_item}")
        return self.write_entries(results)

    def convert_key(self, space: Space[Any], key: str) -> str:
        """Check a Map's key, and return the variable that holds it in the target form."""
        usual, self.policy = self.policy, self.policy and self.policy.for_keys()
        expression = self.evaluate(self.convert(space, self.code.let(key), ()))
        self.policy = usual
        return expression and self.code.let(expression, "key")

    @contextlib.contextmanager
    def _loop(self, header: str, path: Path, step: str) -> Iterator[None]:
        """Open a loop, in which an error lies under `path` and then the expression `step`."""
        with self._room_for_a_loop():
            with self.code.block("try:"), self.block(header):
                yield
            with self.code.block(f"except {self.code.constant(FehuError, 'FehuError')} as error:"):
                self.code.add(f"error.under(*{self.code.constant(path, 'path')}, {step})", "raise")

    @contextlib.contextmanager
    def _room_for_a_loop(self) -> Iterator[None]:
        """Put a loop that lies too deep into an inner function, which has a limit of its own."""
        self._open_loops += 1
        if self._open_loops % _MOST_LOOPS_A_FUNCTION:
            yield
        else:
            inner = self.code.variable("inner")
            with self.code.block(f"def {inner}():"):
                self.code.add(*self.shared_variables)
                yield
            self.code.when(f"{inner}() is False", "return False")  # That is how `contains` refuses.
        self._open_loops -= 1

    # Reading Python objects.

    def read_base(self, space: Derived[Any, Any], x: str, path: Path) -> str:
        """Return the variable that holds the base's element."""
        if not self.reads_typed:
            return x
        to_send = partial(to_sent_base, space, self.policy or FIT)
        conversion = partial(to_base, space) if self.writes_typed else to_send
        return self.code.let(self.call(path, conversion, x))

    def read_parts(self, space: Product, x: str, path: Path) -> Iterable[str]:
        """Return a variable for each part."""
        code, keys = self.code, space.part_keys
        source: Any = space if self.reads_typed else builtin_of(space)
        split = source._split if self.writes_typed else source.split
        items, fallback = [code.variable() for _ in keys], self.call(path, split, x)
        if source.absent_markers:
            test = f"type({x}) is dict and {code.constant(set(keys), 'keys')}.issuperset({x})"
            getters = [self._entry(x, key, source.absent_markers) for key in keys]
        elif source.record_class is None and source.is_keyed:
            test = f"type({x}) is dict and len({x}) == {len(keys)}"
            getters = [f"{x}[{code.constant(key, 'key')}]" for key in keys]
        elif source.record_class is None:
            test = f"type({x}) is tuple and len({x}) == {len(keys)}"
            getters = [f"{x}[{position}]" for position in range(len(keys))]
        elif source.record_class.is_plain or self.writes_typed:
            test = f"type({x}) is {code.constant(source._class, 'Class')}"
            if source.record_class.extras and not self.writes_typed:
                test += f" and not {code.constant(source.record_class.extras, 'extras')}({x})"
            getters = [self._attribute(x, str(key)) for key in keys]
        else:  # Its constructor is tried before it travels.
            code.add(f"{listed(items)} = {fallback}")
            return items
        self.take_apart(items, test, map("{} = {}".format, items, getters), fallback)
        return items

    def _entry(self, x: str, key: str | int, markers: Mapping[Any, object]) -> str:
        name = self.code.constant(key, "key")
        if key not in markers:
            return f"{x}[{name}]"
        return f"{x}.get({name}, {self.code.constant(markers[key], 'absent')})"

    def _attribute(self, x: str, name: str) -> str:
        """Read a field. Its name comes from a class and never from a spec, but may be any text."""
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return f"{x}.{name}" if is_plain else f"getattr({x}, {self.code.constant(name, 'key')})"

    def take_apart(self, items: list[str], test: str, lines: Iterable[str], fallback: str) -> None:
        """Fill `items` by `lines`. If `test` fails or a part is missing, `fallback` gives them."""
        code, otherwise = self.code, f"{listed(items)} = {fallback}"
        with code.block("try:"):
            code.when(test, *lines)
            with code.block("else:"):
                code.add(otherwise)
        with code.block("except (KeyError, AttributeError):"):
            code.add(otherwise)

    def read_branch(self, space: Sum, x: str, path: Path) -> tuple[str, str]:
        """Return the expression of the branch's index, and the variable that holds its item."""
        code = self.code
        source: Any = space if self.reads_typed else builtin_of(space)
        if space.is_optional:
            return f"{x} is not {self.nothing_of(source)}", x
        choose = self.call(path, partial(source.choose, policy=self.policy or FIT), x)
        if source._by_class is not None:
            index = code.let(
                f"{code.constant(source._by_class, 'indices')}.get(type({x}))", "index"
            )
            code.when(f"{index} is None", f"{index} = {choose}[0]")
            return index, x
        index, item = code.variable("index"), code.variable()
        is_pair = f"type({x}) is tuple and len({x}) == 2 and type({x}[0]) is int"
        is_usual = f"{is_pair} and 0 <= {x}[0] < {len(space.branches)}"
        code.add(f"{index}, {item} = {x} if {is_usual} else {choose}")
        return index, item

    def read_items(self, space: Space[Any], lengths: Lengths, x: str, item: str, path: Path) -> str:
        """Check the number of items, and return what the variable `item` is to loop over."""
        items_of: Any = partial(lengths.items_of, policy=self.policy or FIT)
        items_of = space._split if isinstance(space, Product) else items_of
        test = f"(type({x}) is list or type({x}) is tuple) and {self.has_length(x, lengths)}"
        return self.code.let(f"{x} if {test} else {self.call(path, items_of, x)}")

    def read_entries(self, space: Any, x: str, key: str, item: str, path: Path) -> tuple[str, str]:
        """Check a Map's length, and return the header of a loop that fills `key` and `item`.

        With it comes the expression of an entry's step in a path, or nothing for its position.
        """
        mapping_of = partial(space.lengths.mapping_of, policy=self.policy or FIT)
        test = f"type({x}) is dict and {self.has_length(x, space.lengths)}"
        mapping = self.code.let(f"{x} if {test} else {self.call(path, mapping_of, x)}")
        return f"for {key}, {item} in {mapping}.items():", self.call((), key_step, key)

    def read_text(self, x: str, path: Path) -> str:
        """Return the variable that holds what should be a string, unchecked."""
        return x

    def has_length(self, x: str, lengths: Lengths) -> str:
        """Return the test that the length of `x` is allowed."""
        test = f"{self.code.constant(lengths.shortest, 'shortest')} <= len({x})"
        if lengths.longest is None:
            return test if lengths.shortest else "True"
        return f"{test} <= {self.code.constant(lengths.longest, 'longest')}"

    def read_leaf(self, space: Space[Any], x: str, path: Path) -> str:
        """Check a number, an array, a string or a batch, and return the variable that holds it."""
        code, rule = self.code, self.call(path, self.rule_of(space), x)
        if isinstance(space, ArraySpace):
            array, dtype = code.constant(np.ndarray, "ndarray"), code.constant(space.dtype, "dtype")
            has_form = (
                f"{x}.dtype is {dtype} and {x}.shape == {code.constant(space.shape, 'shape')}"
            )
            code.when(f"not (type({x}) is {array} and {has_form})", *self.recheck(space, x, rule))
            self.test_bounds_later(space, x, rule)
        elif isinstance(space, Numbers):
            code.when(f"not ({self._number_test(space, x)})", *self.recheck(space, x, rule))
            if isinstance(space, Float) and space.dtype.itemsize < 8:
                with code.block("else:"):
                    code.add(f"{x} = {code.constant(space._rounded, 'rounded')}({x})")
        elif isinstance(space, Text):
            code.when(f"not ({self._text_test(space, x)})", *self.recheck(space, x, rule))
        else:
            code.add(*self.recheck(space, x, rule))
        return x

    def rule_of(self, space: Space[Any]) -> Callable[[Any], Any]:
        """Return the plain function that converts an unusual leaf, or says what is wrong."""
        policy = self.policy or FIT
        if space._is_partial and policy.bounds == "ignore":
            policy = PASS  # A batch's row may stand for no member, which only bounds can reveal.
        if isinstance(space, Numbers):
            policy = policy._replace(copy=False)  # `write_leaf` makes the copy.
        return partial(space._validate, policy=policy)

    def recheck(self, space: Space[Any], x: str, rule: str) -> list[str]:
        """Return the lines for a leaf that failed its quick test."""
        return [f"{x} = {rule}"]

    def _number_test(self, space: Numbers, x: str) -> str:
        assert space.python_type is not None
        test = f"type({x}) is {space.python_type.__name__}"
        return test if space.python_type is bool else f"{test} and {self.is_in_bounds(space, x)}"

    def is_in_bounds(self, space: Numbers, x: str) -> str:
        """Return the test that a Python number lies between its bounds."""
        low, high = space.lows.item(), space.highs.item()
        if space.python_type is float and space.dtype.itemsize < 8:
            largest = LARGEST_FLOATS[space.dtype]  # A larger float would overflow as it rounds.
            low, high = max(low, -largest), min(high, largest)
        return self._between(low, x, high)

    def _between(self, low: object, x: str, high: object) -> str:
        if (low, high) == (-math.inf, math.inf):
            return f"{x} == {x}"  # Only NaN is left out.
        return f"{self.code.constant(low, 'low')} <= {x} <= {self.code.constant(high, 'high')}"

    def _text_test(self, space: Text, x: str) -> str:
        if self.policy is None or self.policy.bounds == "ignore":
            return f"type({x}) is str"
        allows = f"{self.code.constant(space._allows, 'allows')}({x})"
        characters = allows if space.charset or space.format else f"({x}.isascii() or {allows})"
        return f"type({x}) is str and {self.has_length(x, space.lengths)} and {characters}"

    # The bounds of arrays. Those that lie side by side are tested together.

    def test_bounds_later(self, space: ArraySpace[Any, Any], x: str, rule: str) -> None:
        """Test an array before any output is evaluated. If it fails, `rule` decides."""
        if self.policy and self.policy.bounds != "ignore" and space._bounds_test() is not always:
            self._untested.append(UntestedArray(space, x, rule))

    def _test_bounds(self) -> None:
        code, small, self._untested, untested = self.code, [], [], self._untested
        for array in untested:
            if is_worth_packing(array.space.lows):
                small.append(array)
            else:
                test = code.constant(array.space._bounds_test(), "is_in_bounds")
                code.when(f"not {test}({array.name})", *self.past_bounds([array]))
        if sum(array.space.lows.size for array in small) > _MOST_NUMBERS_COMPARED:
            are_in_bounds = packed_bounds_test(
                [(array.space.lows, array.space.highs) for array in small]
            )
            pieces = [self.bytes_of.get(x.name, f"{x.name}.tobytes()") for x in small]
            packed = pieces[0] if len(pieces) == 1 else f"b''.join({listed(pieces)})"
            tests = [f"{code.constant(are_in_bounds, 'are_in_bounds')}({packed})"]
        else:
            tests = [test for array in small for test in self._comparisons(array)]
        if small:
            code.when(f"not ({' and '.join(tests)})", *self.past_bounds(small))

    def _comparisons(self, array: UntestedArray) -> Iterable[str]:
        space, lows = array.space, array.space.lows.ravel().tolist()
        numbers = [self.code.variable("number") for _ in lows]
        flat = array.name if len(space.shape) == 1 else f"{array.name}.ravel()"
        self.code.add(f"{listed(numbers)} = {flat}.tolist()")
        return map(self._between, lows, numbers, space.highs.ravel().tolist())

    def past_bounds(self, arrays: list[UntestedArray]) -> list[str]:
        """Return the lines for arrays of which at least one has a number past a bound."""
        return [f"{array.name} = {array.rule}" for array in arrays]

    # Writing Python objects.

    def write_derived(self, space: Derived[Any, Any], output: Output, path: Path) -> Output:
        """Make the element from its base's."""
        if not self.writes_typed:
            # The next `_to_base` may fill the same arrays. `to_base` has copied only a lone one.
            is_safe = isinstance(space._underlying, Numbers)
            return output if is_safe else self.output_in(self.code.let(self.evaluate(output)))
        # The user's `_to_base` has passed what was read, unless a guard has moved it since.
        is_new = not self.reads_typed or (space._is_partial and self.policy != MEMBER)
        conversion = partial(from_base, space, is_new=is_new)
        return self.code.let(self.call(path, conversion, self.evaluate(output)))

    def write_product(self, space: Product, outputs: list[Output], path: Path) -> Output:
        """Put the parts together."""
        code, record = self.code, space.record_class
        target: Any = space if self.writes_typed else builtin_of(space)
        if target.absent_markers:
            entries = code.let(self.evaluate(self.dict_of(space, outputs)), "entries")
            for key, marker in target.absent_markers.items():
                entry = f"{entries}[{code.constant(key, 'key')}]"
                code.when(f"{entry} is {code.constant(marker, 'absent')}", f"del {entry}")
            return entries
        if record is None or not self.writes_typed:
            return self.dict_of(space, outputs) if space.is_keyed else listed(outputs)
        parts, cls = list(map(self.evaluate, outputs)), code.constant(space._type_marker(), "Class")
        if record.is_plain and record.is_frozen and record.is_only_fields:
            # Its constructor would do the same, in twice the time.
            return self.instance_of(cls, "", space, parts)
        if record.is_plain and record.finish_model:  # pydantic would only check the fields again.
            instance = self.instance_of(cls, "", space, parts)
            code.add(f"{code.constant(record.finish_model, 'finish')}({instance})")
            return instance
        if record.is_plain and record.positional is not None:
            by_name = dict(zip(space.part_keys, parts, strict=True))
            return f"{cls}({', '.join(by_name[name] for name in record.positional)})"
        return code.let(
            self.call(path, space._restore if self.restores else space.join, listed(parts))
        )

    def dict_of(self, space: Product, parts: Sequence[str]) -> str:
        """Spell the dict of a keyed product."""
        keys = [self.code.constant(key, "key") for key in space.part_keys]
        return f"{{{', '.join(map('{}: {}'.format, keys, parts))}}}"

    def instance_of(self, cls: str, model: str, space: Product, parts: list[str]) -> str:
        """Fill the `__dict__` of a new instance with that of `model`, if any, and the parts."""
        code, by_name = self.code, dict(zip(space.part_keys, parts, strict=True))
        instance = code.let(f"{code.constant(object.__new__, 'new')}({cls})", "instance")
        fields = code.let(f"{instance}.__dict__", "fields")
        if model:
            code.add(f"{fields}.update({model}.__dict__)")
        assert space.record_class is not None
        for name in space.record_class.keywords:  # In the order that the constructor sets them.
            code.add(f"{fields}[{code.constant(name, 'key')}] = {by_name[name]}")
        return instance

    def write_branch(self, space: Sum, position: int, output: Output) -> Output:
        """Make the element from the item of one branch."""
        if space.is_optional:
            target = space if self.writes_typed else builtin_of(space)
            return output if position else self.nothing_of(target)
        is_bare = space._by_class is not None and self.writes_typed
        return output if is_bare else f"({position}, {output})"

    def write_item(self, base: Space[Any], output: Output) -> str:
        """Return what a loop collects for one item, or nothing."""
        return self.evaluate(output)

    def write_items(self, space: Space[Any], items: str) -> Output:
        """Make the element from the list that its loop collected."""
        return items if self.writes_typed and space._type_marker() is list else f"tuple({items})"

    def write_entries(self, entries: str) -> Output:
        """Make a Map's element from the dict that its loop filled."""
        return entries

    def write_leaf(self, space: Space[Any], x: str) -> Output:
        """Convert a leaf that has been checked."""
        is_copied = self.policy and self.policy.copy and isinstance(space, ArraySpace)
        return f"{x}.copy()" if is_copied else x

    # What the methods above share.

    def nothing_of(self, space: Any) -> str:
        """Spell the marker of an Optional or an Omittable."""
        return "None" if space.nothing is None else self.code.constant(space.nothing, "absent")

    def spell(self, output: Output) -> str:
        """Return the expression of an output."""
        return str(output)

    def output_in(self, variable: str) -> Output:
        """Invert `spell`, for a variable."""
        return variable

    def evaluate(self, output: Output) -> str:
        """Return the expression of an output, which may be evaluated from here on."""
        self._test_bounds()
        return self.spell(output)

    def assign(self, variable: str, output: Output) -> None:
        """Evaluate an output into a variable."""
        if expression := self.evaluate(output):
            self.code.add(f"{variable} = {expression}")

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Open a block that may be skipped, so the arrays from before it are tested outside it."""
        outer, self._untested = self._untested, []
        with self.code.block(header):
            yield
            self._test_bounds()
        self._untested = outer

    def call(self, path: Path, function: Callable[..., Any], *arguments: str) -> str:
        """Return the call of a plain function, whose errors are to lie under `path`."""
        located = partial(call_at, path, function) if path else function
        return f"{self.code.constant(located, 'rule')}({', '.join(arguments)})"


def _is_column(space: Product) -> bool:
    """Say whether a space is a long Tuple of one ragged leaf, as in a batch. That takes a loop."""
    parts = space.parts
    if space.is_keyed or len(parts) <= _MOST_ROWS_UNROLLED:
        return False
    is_ragged = not isinstance(parts[0]._underlying, Numbers | Product)
    return is_ragged and all(part is parts[0] for part in parts)
