"""What `import fehu_py` gives, and what it leaves alone."""

import enum
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

PUBLIC_MODULES = [
    *("", ".value", ".wire", ".wrappers", ".testing", ".vector", ".vector.wrappers", ".remote"),
    *(".agents", ".episodes", ".interop.gymnasium", ".interop.pettingzoo"),
]


@pytest.mark.slow
def test_importing_loads_no_extra_and_no_serializer():
    program = "import sys, fehu_py; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"gymnasium", "ale_py", "cv2", "ray", "hypothesis", "cattrs", "msgspec", "cloudpickle"}
    heavy |= {"annotated_types", "array_api_compat", "imageio", "pyarrow", "pydantic", "websockets"}
    assert heavy.isdisjoint(loaded)


@pytest.mark.slow
def test_pickles_search_for_an_objects_module_imports_nothing():
    program = (
        "import pickle, sys, fehu_py, msgspec; before = set(sys.modules); "
        "pickle.dumps(msgspec.UNSET); print(sorted(set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def public_items(suffix):
    """Map each public name of a module, and each public member of its classes, to its object."""
    module = importlib.import_module(f"fehu_py{suffix}")
    public = {name: getattr(module, name) for name in module.__all__}
    for name, item in list(public.items()):
        if inspect.isclass(item):
            members = inspect.getmembers(item, lambda x: callable(x) or isinstance(x, property))
            public |= {f"{name}.{key}": x for key, x in members if not key.startswith("_")}
    return public


@pytest.mark.parametrize("suffix", PUBLIC_MODULES)
def test_every_public_class_function_and_method_has_a_docstring(suffix):
    documented = (type, property, type(lambda: None))
    items = public_items(suffix).items()
    assert [k for k, x in items if isinstance(x, documented) and not inspect.getdoc(x)] == []


@pytest.mark.parametrize("suffix", PUBLIC_MODULES)
def test_every_argument_is_explained(suffix):
    unexplained = []
    for name, item in public_items(suffix).items():
        if isinstance(item, enum.EnumType):
            continue
        function = (
            vars(item).get("__init__", vars(item).get("__new__")) if inspect.isclass(item) else item
        )
        function = getattr(function, "__func__", function)
        if not inspect.isfunction(function) or not item.__module__.startswith("fehu_py"):
            continue
        for argument in inspect.signature(function).parameters.keys() - {"self", "cls", "_cls"}:
            if not re.search(
                rf"`\*{{0,2}}{argument}\b|^ *\*{{0,2}}{argument}:", inspect.getdoc(item), re.M
            ):
                unexplained.append(f"{name}({argument})")
    assert sorted(unexplained) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "is_refused"),
    [
        ("def f(x): return x._admit", True),
        ("def _admit(space): return space._admit", True),
        ("from fehu_py.spaces.base import _admit", True),
        ("def _own(x): return x._own, x._step", False),
    ],
)
def test_the_linter_refuses_another_packages_private_names(source, is_refused, tmp_path):
    (tmp_path / "spaces.py").write_text("def _admit(): ...")
    (tmp_path / "wire.py").write_text(source)
    linter = Path(__file__).parents[1] / "tools" / "private_names.py"
    done = subprocess.run([sys.executable, linter, tmp_path], capture_output=True, text=True)
    assert (done.returncode, "wire.py:1" in done.stdout) == (is_refused, is_refused)
