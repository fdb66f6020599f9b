"""Three tools of a robot, as a language model would be offered them."""

import dataclasses
import itertools
from typing import Annotated

from annotated_types import Interval, MaxLen
from typing_extensions import Doc

import fehu_py as fh
from tests.sample_spaces import Move


@dataclasses.dataclass(frozen=True)
class Drive:
    """Drive along the aisle."""

    dx: Annotated[float, fh.Float(-1, 1)]


@dataclasses.dataclass(frozen=True)
class Say:
    text: Annotated[str, MaxLen(20), Doc("What to tell the operator.")]
    urgent: bool = False


@dataclasses.dataclass
class Pick:
    move: Move
    count: Annotated[int, Interval(ge=1, le=5)] = 1
    shelves: list[int] = dataclasses.field(default_factory=list)
    note: Say | None = None


CALLS = fh.space_of(Drive | Say | Pick)


def subschemas(schema):
    """Yield a JSON Schema and all those inside it."""
    yield schema
    lists = (
        schema.get("properties", {}).values(),
        schema.get("anyOf", ()),
        schema.get("prefixItems", ()),
        [schema.get("items"), schema.get("additionalProperties")],
    )
    for child in itertools.chain(*lists):
        if isinstance(child, dict):
            yield from subschemas(child)
