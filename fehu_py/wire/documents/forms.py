"""The keys, types and defaults of each kind and variant in a document, and what each builds."""

from typing import Any, Final, NewType, Protocol

import attrs

from fehu_py import spec as specs
from fehu_py import value
from fehu_py._core.arguments import DTYPE_NAMES, DTYPES
from fehu_py._core.errors import ElementError, under
from fehu_py._core.numbers import MEMBER, DType
from fehu_py.spec import Spec
from fehu_py.spec.bounds import read_numbers
from fehu_py.spec.leaves import DEFAULT_CHARSET
from fehu_py.value import Value
from fehu_py.wire.documents.bound_forms import read_bound, require_proportion
from fehu_py.wire.documents.number_forms import read_items
from fehu_py.wire.documents.writing import EnvSpecs

# The types that have more than one spelling, and so a hook of their own.
Bound = NewType("Bound", object)
Sizes = NewType("Sizes", tuple[int, ...])
AnyInteger = NewType("AnyInteger", int)
AnyFloat = NewType("AnyFloat", float)
NamedSpecs = NewType("NamedSpecs", list[tuple[str, Spec]])


class Form(Protocol):
    """One object of a document, with its fields already structured."""

    def build(self) -> Any:
        """Make the spec or the value, whose constructor has the last word on what is valid."""


@attrs.frozen
class _Discrete:
    n: int
    start: int = 0
    dtype: DType = DTYPES["int64"]
    labels: list[str] | None = None

    def build(self) -> Spec:
        return specs.DiscreteSpec(self.n, self.start, self.dtype, self.labels)


@attrs.frozen
class _Box:
    low: Bound
    high: Bound
    shape: Sizes | None = None
    dtype: DType = DTYPES["float32"]

    def build(self) -> Spec:
        low = read_bound("low", self.low, self.dtype, self.shape)
        high = read_bound("high", self.high, self.dtype, self.shape)
        require_proportion(low, high)
        return specs.BoxSpec(low, high, self.shape, self.dtype)


@attrs.frozen
class _MultiBinary:
    n: Sizes

    def build(self) -> Spec:
        return specs.MultiBinarySpec(self.n)


@attrs.frozen
class _MultiDiscrete:
    nvec: Bound
    start: Bound = attrs.field(default=Bound(0))
    shape: Sizes | None = None
    dtype: DType = DTYPES["int64"]

    def build(self) -> Spec:
        nvec = read_bound("nvec", self.nvec, DTYPES["uint64"], self.shape)
        if self.shape is not None:
            nvec = read_numbers("nvec", nvec, DTYPES["uint64"], self.shape, MEMBER)
        start = read_bound("start", self.start, self.dtype, self.shape)
        require_proportion(nvec, start)
        return specs.MultiDiscreteSpec(nvec, start, self.dtype)


@attrs.frozen
class _Text:
    max_length: int = 64
    min_length: int = 0
    charset: str = DEFAULT_CHARSET

    def build(self) -> Spec:
        return specs.TextSpec(self.max_length, self.min_length, self.charset)


@attrs.frozen
class _Tuple:
    spaces: list[Spec]

    def build(self) -> Spec:
        return specs.TupleSpec(self.spaces)


@attrs.frozen
class _Dict:
    spaces: NamedSpecs

    def build(self) -> Spec:
        return specs.DictSpec(self.spaces)


@attrs.frozen
class _Sequence:
    base: Spec
    min_length: int = 0
    max_length: int | None = None
    stack: bool = False

    def build(self) -> Spec:
        return specs.SequenceSpec(self.base, self.min_length, self.max_length, self.stack)


@attrs.frozen
class _OneOf:
    spaces: list[Spec]

    def build(self) -> Spec:
        return specs.OneOfSpec(self.spaces)


@attrs.frozen
class _Graph:
    node_space: Spec
    edge_space: Spec | None = None

    def build(self) -> Spec:
        return specs.GraphSpec(self.node_space, self.edge_space)


@attrs.frozen
class EnvForm:
    """The two specs of an environment."""

    observation_space: Spec
    action_space: Spec

    def build(self) -> EnvSpecs:
        """Make the pair."""
        return EnvSpecs(self.observation_space, self.action_space)


def _form(cls: type[Value], **types: Any) -> type[Form]:
    """Make the form of a variant whose keys are its constructor's arguments."""
    fields = {name: attrs.field(type=annotation) for name, annotation in types.items()}
    body = {"build": lambda form: cls(*[getattr(form, name) for name in types])}
    return attrs.make_class(cls.__name__, fields, class_body=body, frozen=True)


@attrs.frozen
class _Array:
    dtype: DType
    shape: Sizes
    data: object

    def _build(self, kinds: str) -> Value:
        if self.dtype.kind not in kinds:
            raise ElementError(f"this variant cannot hold {DTYPE_NAMES[self.dtype]}", ("dtype",))
        with under("data"):
            return value.of_array(read_items(self.data, self.dtype, self.shape))


class _IntArray(_Array):
    def build(self) -> Value:
        return self._build("iu")


class _FloatArray(_Array):
    def build(self) -> Value:
        return self._build("f")


class _BoolArray(_Array):
    def build(self) -> Value:
        return self._build("b")


KINDS: Final[dict[str, type[Form]]] = {
    "Discrete": _Discrete,
    "Box": _Box,
    "MultiBinary": _MultiBinary,
    "MultiDiscrete": _MultiDiscrete,
    "Text": _Text,
    "Tuple": _Tuple,
    "Dict": _Dict,
    "Sequence": _Sequence,
    "OneOf": _OneOf,
    "Graph": _Graph,
}

VARIANTS: Final[dict[str, type[Form]]] = {
    "Null": _form(value.Null),
    "Bool": _form(value.Bool, value=bool),
    "Int": _form(value.Int, value=AnyInteger),
    "Float": _form(value.Float, value=AnyFloat),
    "String": _form(value.String, value=str),
    "IntArray": _IntArray,
    "FloatArray": _FloatArray,
    "BoolArray": _BoolArray,
    "List": _form(value.List, items=list[Value]),
    "Dict": _form(value.Dict, fields=dict[str, Value]),
}
