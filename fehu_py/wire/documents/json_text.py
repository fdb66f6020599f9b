"""JSON's syntax: a strict parser, and a layout for people."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NoReturn

from fehu_py._core.errors import ElementError, describe

_LONGEST_LINE = 80


def parse_json(text: object) -> object:
    """Parse JSON, and refuse what Python's parser would guess at."""
    if isinstance(text, str):
        text = text.removeprefix("\N{BYTE ORDER MARK}")
    elif not isinstance(text, bytes | bytearray):
        raise ElementError(f"expected JSON as a string or bytes, got {describe(text)}")
    try:
        return json.loads(
            text, object_pairs_hook=distinct_keys, parse_float=_finite, parse_constant=_bare_word
        )
    except ElementError:
        raise
    except json.JSONDecodeError as error:
        raise ElementError(_explain(error)) from None
    except UnicodeDecodeError as error:
        raise ElementError(f"not valid JSON: byte {error.start} is not {error.encoding}") from None
    except ValueError:
        raise ElementError('an integer has too many digits: write it as "0x..."') from None


def _explain(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "not valid JSON: the text is empty"
    if found := error.doc[error.pos :].strip().partition("\n")[0].rstrip():
        cause = f"{error.msg.removesuffix(' at')}, at {describe(found)}"
    else:
        cause = "the text is cut short"
    return f"not valid JSON at line {error.lineno}, column {error.colno}: {cause}"


def distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict, and refuse a key that would overwrite another."""
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ElementError(f"the key {describe(key)} appears twice in one object")
    return fields


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ElementError(f"the number {describe(digits)} is too large for float64")
    return number


def _bare_word(word: str) -> NoReturn:
    raise ElementError(f'not valid JSON: for {word}, write the string "{float(word)}"')


def format_json(data: object, indent: str = "") -> str:
    """Write what is short, and any list of numbers, on one line. Indent the rest."""
    inner = indent + "  "
    if isinstance(data, dict):
        items = [f"{json.dumps(key)}: {format_json(item, inner)}" for key, item in data.items()]
        return _bracketed("{}", items, indent)
    if isinstance(data, list) and list(map(type, data[:3])) == [str, dict]:  # A Dict's field.
        return f"[{json.dumps(data[0])}, {format_json(data[1], indent)}]"
    if isinstance(data, list) and _has_containers(data):
        return _bracketed("[]", [format_json(item, inner) for item in data], indent)
    return json.dumps(data, allow_nan=False)


def _has_containers(items: Iterable[object]) -> bool:
    return not {list, dict}.isdisjoint(map(type, items))


def _bracketed(brackets: str, items: list[str], indent: str) -> str:
    line = ", ".join(items)
    if len(line) > _LONGEST_LINE or "\n" in line:
        line = ",".join(f"\n{indent}  {item}" for item in items) + f"\n{indent}"
    return brackets[0] + line + brackets[1]
