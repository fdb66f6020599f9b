"""`Code`: the source of one function while it is written, and the constants that it uses."""

import contextlib
import functools
import itertools
import linecache
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

_file_numbers = itertools.count()


class Code:
    """A spec may come from a stranger, so whatever it holds must enter through `constant`."""

    def __init__(self, name: str, parameters: str) -> None:
        self._lines = [f"def {name}({parameters}):"]
        self._indent = "    "
        self._numbers = itertools.count()
        self._constants: dict[str, object] = {}
        self._names_by_id: dict[int, str] = {}

    def variable(self, stem: str = "x") -> str:
        """Return the name of a new variable."""
        return f"{stem}{next(self._numbers)}"

    def constant(self, value: object, stem: str) -> str:
        """Return the name by which the function knows an object."""
        if (name := self._names_by_id.get(id(value))) is None:
            name = self._names_by_id[id(value)] = self.variable(stem)
            self._constants[name] = value
        return name

    def add(self, *lines: str) -> None:
        """Add lines to the open block."""
        for line in lines:
            self._lines.append(self._indent + line)

    def add_first(self, line: str) -> None:
        """Add a line at the start of the function."""
        self._lines.insert(1, f"    {line}")

    def let(self, expression: str, stem: str = "x") -> str:
        """Evaluate an expression here, and return the new variable that holds its value."""
        name = self.variable(stem)
        self.add(f"{name} = {expression}")
        return name

    def when(self, condition: str, *lines: str) -> None:
        """Add an `if` statement."""
        with self.block(f"if {condition}:"):
            self.add(*lines)

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Put the lines that are added meanwhile beneath `header`."""
        self.add(header)
        outer, length = self._indent, len(self._lines)
        self._indent += "    "
        yield
        if len(self._lines) == length:
            self.add("pass")
        self._indent = outer

    def build(self) -> Callable[..., Any]:
        """Make the function."""
        shared = _compile("\n".join(self._lines) + "\n")
        # Python tunes a code object to one set of globals, so each function gets its own copy.
        # It holds on to the original too, with which the source would leave `linecache`.
        return FunctionType(shared.replace(), self._constants | {"__shared_code__": shared})


def listed(expressions: Iterable[str]) -> str:
    """Spell a tuple, or the targets of an assignment that unpacks one."""
    return f"({''.join(f'{expression}, ' for expression in expressions).rstrip()})"


@functools.lru_cache(maxsize=512)
def _compile(source: str) -> CodeType:
    """Compile a function. Spaces of the same structure share this, and it holds no user's class."""
    file_name = f"<fehu_py generated {next(_file_numbers)}>"
    constants = compile(source, file_name, "exec").co_consts
    code = next(constant for constant in constants if isinstance(constant, CodeType))
    linecache.cache[file_name] = len(source), None, source.splitlines(keepends=True), file_name
    weakref.finalize(code, linecache.cache.pop, file_name, None)
    return code
