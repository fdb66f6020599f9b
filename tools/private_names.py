"""Refuse a private name that is used outside its package. `make lint` runs this.

Ruff's own rule would also refuse them between two classes of one package.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# The hooks that the manual documents, which any subclass may define and call.
HOOKS = {"_reset", "_step", "_render", "_close", "_observe", "_to_base", "_from_base"}
HOOKS |= {"_map_actions", "_map_observations", "_after_reset", "_after_step"}
# Public names of the standard library.
STANDARD = {"_asdict", "_exit", "_field_defaults", "_fields", "_getframe", "_make", "_replace"}
# A hot path may read a space's cache of plans itself, which saves it a call.
SHARED = {"_plans"}


def is_private(name: str) -> bool:
    return name.startswith("_") and not name.startswith("__") and name != "_core"


def definitions(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                yield name


def trespasses(tree: ast.AST, package: str, own: set[str], of_spaces: set[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name) if (
                is_private(name) and name not in HOOKS | STANDARD | SHARED
            ):
                # A package may happen to define a name that a space has too.
                may_be_a_space = "space" in ast.unparse(owner).rpartition(".")[2]
                if name not in own or (may_be_a_space and name in of_spaces):
                    yield f"{node.lineno}: {ast.unparse(node)}"
            case ast.ImportFrom(str(module), aliases) if package_of(module.split(".")) != package:
                for alias in aliases:
                    if is_private(alias.name):
                        yield f"{node.lineno}: {module}.{alias.name}"


def package_of(parts: list[str]) -> str:
    return parts[1] if len(parts) > 1 else ""


def main(root: Path) -> int:
    trees = {path: ast.parse(path.read_bytes()) for path in sorted(root.rglob("*.py"))}
    trees.pop(root / "old_pickles.py", None)  # Old pickles hold every package's private names.
    packages = {
        path: package_of([root.name, *path.relative_to(root).with_suffix("").parts])
        for path in trees
    }
    defined: dict[str, set[str]] = defaultdict(set)
    for path, tree in trees.items():
        defined[packages[path]].update(definitions(tree))
    found = []
    for path, tree in trees.items():
        package = packages[path]
        of_spaces = set() if package == "spaces" else defined["spaces"]
        for place in trespasses(tree, package, defined[package], of_spaces):
            found.append(f"{path}:{place} is private to another package")
    print("\n".join(found) or "No package uses another's private names.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
