"""What a source on the command line names: a file, a folder, a URL, `module:name` or `gym:ID`."""

import ast
import contextlib
import functools
import importlib
import inspect
import math
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from fehu_py._core.errors import ArgumentError, FehuError, describe, describe_exception, under
from fehu_py._core.extras import import_extra, is_gymnasiums
from fehu_py.env import Env
from fehu_py.spaces.base import Space
from fehu_py.spec import Spec
from fehu_py.wire import EnvSpecs
from fehu_py.wire.documents import read_as
from fehu_py.wire.documents.writing import specs_of
from fehu_py.wire.syntax import parse_json, parse_messagepack

# As text, `--arg slippery=false` would be true.
_WORDS = {
    "true": True,
    "false": False,
    "none": None,
    "null": None,
    "inf": math.inf,
    "+inf": math.inf,
    "-inf": -math.inf,
    "nan": math.nan,
}


def parse_keywords(pairs: Iterable[str]) -> dict[str, object]:
    """Read each value as a Python literal, or else as text. Nothing is run.

    >>> parse_keywords(["size=8", "goal=(1, 2)", "slippery=false", "map=8x8", "name='8'"])
    {'size': 8, 'goal': (1, 2), 'slippery': False, 'map': '8x8', 'name': '8'}
    """
    keywords: dict[str, object] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.isidentifier():
            raise ArgumentError(f"--arg takes NAME=VALUE, as in size=8, and got {describe(pair)}")
        if name in keywords:
            raise ArgumentError(f"--arg {name} is given twice")
        keywords[name] = _value(name, text)
    return keywords


def _value(name: str, text: str) -> object:
    word = text.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    try:
        # In brackets, `level=1#2` is no number with a comment, but text.
        return ast.literal_eval(f"({text})") if word else text
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if word.startswith(("[", "(", "{", "'", '"')):
            raise ArgumentError(
                f"--arg {name}: {describe(text)} is no Python literal; write one such as "
                "[1, 'a', True], or for text put the whole value in quotes that the shell keeps"
            ) from None
        return text


# The constructor's arguments, from --arg.
Keywords: TypeAlias = Mapping[str, object]

_GYM = "gym:"
_GYM_ID = re.compile(r"-v\d+$")
_MODULE_AND_NAME = re.compile(r"[\w.]+:[\w.]+")
_URL = re.compile(r"\w+://")


def load_specs(source: str, keywords: Keywords) -> Spec | EnvSpecs:
    """Return the spec of a source, or both specs if it is an environment."""
    with _blaming(source):
        if _is_path(source):
            _require_none(keywords, "a file or a folder")
            return _read_folder(source) if os.path.isdir(source) else _read_file(source)
        x = _load(source, keywords)
        if not _is_env(x) and not _is_vector_env(x):
            return x if isinstance(x, Spec | EnvSpecs) else our_space(x).spec
        prefix = "single_" if _is_vector_env(x) else ""
        with contextlib.closing(x):
            return EnvSpecs(*[_spec_at(x, prefix + name) for name in EnvSpecs._fields])


def open_env(source: str, keywords: Keywords) -> contextlib.closing[Any]:
    """Return the environment of a source, of either library, for a `with` block to close."""
    with _blaming(source):
        env: Any = None if _is_path(source) else _load(source, keywords)
        if not _is_env(env) and not _is_vector_env(env):
            raise ArgumentError("this needs an environment, as module:name, gym:ID or a URL")
        return contextlib.closing(env)


def env_factory(source: str, keywords: Keywords) -> Callable[[], Env[Any, Any]]:
    """Return a function that makes a new environment of ours. None is made yet."""
    with _blaming(source):
        if _is_path(source) or not _is_maker(make := _resolve(source)):
            raise ArgumentError(
                "each client needs a new environment, so name a class or a function that makes "
                "one, as module:name, or gym:ID"
            )
        _require_fit(make, keywords)
    return lambda: our_env(make(**keywords))


def our_space(x: Any) -> Space[Any]:
    """Return our space, or convert Gymnasium's."""
    if not isinstance(x, Space) and not is_gymnasiums(x, "Space"):
        raise ArgumentError(f"expected a space or an environment, got {describe(x)}")
    space: Space[Any] = x if isinstance(x, Space) else _from_gymnasium(x)
    return space


def our_env(x: Any) -> Env[Any, Any]:
    """Return our environment, or convert Gymnasium's or PettingZoo's."""
    if not _is_env(x := _seated(x)):
        raise ArgumentError(f"expected a single environment, got {describe(x)}")
    env: Env[Any, Any] = x if isinstance(x, Env) else _from_gymnasium(x)
    return env


def _from_gymnasium(x: object) -> Any:
    return import_extra("fehu_py.interop.gymnasium", "gymnasium").from_gymnasium(x)


def _seated(x: Any) -> Any:
    """Convert a PettingZoo environment to a game, and leave anything else as it is."""
    pettingzoo = sys.modules.get("pettingzoo")  # Whoever made one has imported it.
    if pettingzoo is not None and isinstance(x, pettingzoo.AECEnv | pettingzoo.ParallelEnv):
        return import_extra("fehu_py.interop.pettingzoo", "pettingzoo").from_pettingzoo(x)
    return x


def _spec_at(env: object, name: str) -> Spec:
    with under(name):
        return our_space(getattr(env, name)).spec


def _is_path(source: str) -> bool:
    is_other = source.startswith(_GYM) or _MODULE_AND_NAME.fullmatch(source) or _URL.match(source)
    return not is_other or os.path.exists(source)


def _read_folder(source: str) -> EnvSpecs:
    from fehu_py.episodes import load  # It needs an extra.

    return specs_of(load(source))


def _read_file(source: str) -> Spec | EnvSpecs:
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


def _load(source: str, keywords: Keywords) -> Any:
    if _URL.match(source):
        _require_none(keywords, "a URL: give it to fehu serve")
    x = _resolve(source)
    if not _is_maker(x):
        _require_none(keywords, "what is made already: name its class")
        return _seated(x)
    _require_fit(x, keywords)
    return _seated(x(**keywords))


def _resolve(source: str) -> Any:
    """Return the object that a source names, or a function that makes it."""
    if _URL.match(source):
        from fehu_py.remote import connect

        return lambda: connect(source, indices=True)
    # As with `python -m`, modules in the current directory can be imported.
    sys.path.insert(0, os.getcwd())
    if source.startswith(_GYM):
        return _registered_maker(source.removeprefix(_GYM))
    module, _, name = source.partition(":")
    if module.endswith(".py") and os.path.isfile(module):
        raise ArgumentError(f"name the module, not its file: {module.removesuffix('.py')}:{name}")
    return pkgutil.resolve_name(source)


def _registered_maker(name: str) -> Callable[..., object]:
    gymnasium = import_extra("gymnasium", "gymnasium")
    if name.startswith("ALE/"):
        import_extra("ale_py", "atari")  # Importing it registers the games.
    package, _, registered = name.rpartition(":")
    if package:
        importlib.import_module(package)
    # A server makes nothing until a client comes, and must not wait so long to refuse a typo.
    # An id with no version is left to `make`, which looks for the latest one.
    if _GYM_ID.search(registered):
        gymnasium.spec(registered)
    return functools.partial(gymnasium.make, registered, disable_env_checker=True)


def _is_maker(x: object) -> bool:
    # An action adapter is a space that can also be called.
    return callable(x) and not isinstance(x, Space) and not _is_env(x)


def _is_env(x: object) -> bool:
    return isinstance(x, Env) or is_gymnasiums(x, "Env")


def _is_vector_env(x: object) -> bool:
    return hasattr(x, "single_action_space")  # Ours and Gymnasium's both have it.


def _require_fit(make: Callable[..., object], keywords: Keywords) -> None:
    try:
        signature = inspect.signature(make)
    except ValueError:  # A compiled class may have none.
        return
    try:
        signature.bind(**keywords)
    except TypeError as error:
        names = ", ".join(signature.parameters) or "none"
        raise ArgumentError(f"{error}; its arguments, for --arg NAME=VALUE, are: {names}") from None


def _require_none(keywords: Keywords, what: str) -> None:
    if keywords:
        raise ArgumentError(f"--arg does not apply to {what}")


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    """Put the source in front of any error, since `diff` has two of them."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if _URL.match(source) and isinstance(error, FehuError):  # It names its address.
            raise
        cause = error if isinstance(error, FehuError) else describe_exception(error)
        raise ArgumentError(f"{source}: {cause}") from error
