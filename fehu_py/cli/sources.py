"""What a source on the command line names: a file, `module:name` or `gym:ID`."""

import contextlib
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fehu_py._core.errors import ArgumentError, FehuError, describe, describe_exception, under
from fehu_py._core.extras import is_gymnasiums, needs_extra
from fehu_py.env.base import Env
from fehu_py.spaces.base import Space
from fehu_py.spec import Spec
from fehu_py.wire import EnvSpecs
from fehu_py.wire.documents.api import read_as
from fehu_py.wire.documents.json_text import parse_json

_GYM = "gym:"
_GYM_ID = re.compile(r"-v\d+$")
_MODULE_AND_NAME = re.compile(r"[\w.]+:[\w.]+")


def load_specs(source: str) -> Spec | EnvSpecs:
    """Return the spec of a source, or both specs if it is an environment."""
    with _blaming(source):
        if _is_file(source):
            return _read_file(source)
        x = _load(source)
        if not _is_env(x):
            return x if isinstance(x, Spec | EnvSpecs) else space_of(x).spec
        with contextlib.closing(x):
            return EnvSpecs(*[_spec_at(x, name) for name in EnvSpecs._fields])


def open_env(source: str) -> contextlib.closing[Any]:
    """Return the environment of a source, ours or Gymnasium's, for a `with` block to close."""
    with _blaming(source):
        if _is_file(source) or not _is_env(env := _load(source)):
            raise ArgumentError("check needs an environment, as module:name or gym:ID")
        return contextlib.closing(env)


def space_of(x: Any) -> Space[Any]:
    """Return our space, or convert Gymnasium's."""
    if isinstance(x, Space):
        return x
    if not is_gymnasiums(x, "Space"):
        raise ArgumentError(f"expected a space or an environment, got {describe(x)}")
    from fehu_py.interop.gymnasium import from_gymnasium

    space: Space[Any] = from_gymnasium(x)
    return space


def _spec_at(env: object, name: str) -> Spec:
    with under(name):
        return space_of(getattr(env, name)).spec


def _is_file(source: str) -> bool:
    names_code = source.startswith(_GYM) or _MODULE_AND_NAME.fullmatch(source)
    return not names_code or os.path.exists(source)


def _read_file(source: str) -> Spec | EnvSpecs:
    from fehu_py.wire.documents.messagepack import (
        parse_messagepack,  # Only a file needs msgspec and cattrs.
    )

    try:
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        hint = "; name a module as in package.module:name" if ".py" in source else ""
        if _GYM_ID.search(source):
            hint = f"; name a Gymnasium environment as in {_GYM}CartPole-v1"
        raise ArgumentError(f"cannot read the file: {error.strerror}{hint}") from None
    parse = parse_messagepack if source.endswith(".msgpack") else parse_json
    specs: Spec | EnvSpecs = read_as(Spec | EnvSpecs, parse, data).unwrap()
    return specs


def _load(source: str) -> Any:
    # As with `python -m`, modules in the current directory can be imported.
    sys.path.insert(0, os.getcwd())
    if source.startswith(_GYM):
        return _make_registered(source.removeprefix(_GYM))
    x = pkgutil.resolve_name(source)
    # An action adapter is a space that can also be called.
    return x() if callable(x) and not isinstance(x, Space) and not _is_env(x) else x


def _make_registered(name: str) -> object:
    with needs_extra("gymnasium"):
        import gymnasium
    if name.startswith("ALE/"):
        with needs_extra("atari"):
            importlib.import_module("ale_py")  # Importing it registers the games.
    return gymnasium.make(name, disable_env_checker=True)


def _is_env(x: object) -> bool:
    return isinstance(x, Env) or is_gymnasiums(x, "Env")


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Put the source in front of any error, since `diff` has two of them."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, FehuError) else describe_exception(error)
        raise ArgumentError(f"{source}: {cause}") from error
