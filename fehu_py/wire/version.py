"""The version of the wire format, which every document and message carries."""

from typing import Final, assert_never

from fehu_py._core.errors import ElementError, describe
from fehu_py.spec import (
    BoxSpec,
    DictSpec,
    DiscreteSpec,
    GraphSpec,
    JsonSpec,
    MapSpec,
    MultiBinarySpec,
    MultiDiscreteSpec,
    OmittableSpec,
    OneOfSpec,
    OptionalSpec,
    ScalarSpec,
    SequenceSpec,
    Spec,
    TextSpec,
    TupleSpec,
)
from fehu_py.spec.composites import children_of
from fehu_py.value import Value

NEWEST_VERSION: Final = 3


def version_of(x: Spec | Value | tuple[Spec, ...]) -> int:
    """Return the oldest version that can express `x`, so that the most readers can read it."""
    if isinstance(x, Value):
        return 1
    match x:
        case tuple():
            return max(map(version_of, x), default=1)
        case DiscreteSpec() | MultiDiscreteSpec() | BoxSpec() | MultiBinarySpec():
            return 1
        case MapSpec() | JsonSpec() | OmittableSpec() | TextSpec(format=str()):
            return 3
        case ScalarSpec() | OptionalSpec() | OneOfSpec(labels=tuple()):
            return max(2, version_of(tuple(child for _, child in children_of(x))))
        case TextSpec():
            return 2 if x.max_length is None or x.charset is None else 1
        case TupleSpec() | DictSpec() | OneOfSpec() | SequenceSpec() | GraphSpec():
            return version_of(tuple(child for _, child in children_of(x)))
        case _:
            assert_never(x)


def unreadable_version(found: object) -> ElementError:
    """Say why something of another version is refused."""
    if type(found) is not int:
        return ElementError(f"expected the integer 1, 2 or 3, got {describe(found)}", ("version",))
    return ElementError(
        f"the version is {describe(found)}, but this release of fehu_py reads versions 1 to 3"
        + ("; a newer release may read it" if found > NEWEST_VERSION else "")
    )
