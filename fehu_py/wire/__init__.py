"""Specs, values and elements as JSON, MessagePack and raw bytes: see docs/wire-format.md.

The readers return a `Result`. They run no code from their input, and never raise on it.
"""

from fehu_py._core.pickling import name_publicly
from fehu_py.wire.codec import Codec
from fehu_py.wire.documents import (
    configure,
    env_specs_from_json,
    spec_from_bytes,
    spec_from_json,
    to_bytes,
    to_json,
    value_from_bytes,
    value_from_json,
)
from fehu_py.wire.documents.writing import EnvSpecs
from fehu_py.wire.plain import from_plain, to_plain
from fehu_py.wire.plain.schema import json_schema
from fehu_py.wire.plain.tools import tool_schemas

__all__ = [
    "Codec",
    "EnvSpecs",
    "configure",
    "env_specs_from_json",
    "from_plain",
    "json_schema",
    "spec_from_bytes",
    "spec_from_json",
    "to_bytes",
    "to_json",
    "to_plain",
    "tool_schemas",
    "value_from_bytes",
    "value_from_json",
]

name_publicly(__name__)
