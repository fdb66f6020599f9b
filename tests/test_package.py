"""What `import fehu_py` gives, and what it leaves alone."""

import importlib
import inspect
import subprocess
import sys

import pytest
import re

PUBLIC_MODULES = [
    *("", ".value", ".wire", ".wrappers", ".testing", ".vector", ".vector.wrappers", ".remote"),
    *(".episodes", ".interop.gymnasium"),
]


def test_importing_loads_no_extra_and_no_serializer():
    program = "import sys, fehu_py; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"gymnasium", "ale_py", "cv2", "ray", "hypothesis", "cattrs", "msgspec", "cloudpickle"}
    heavy |= {"annotated_types", "array_api_compat", "imageio", "pyarrow", "pydantic", "websockets"}
    assert heavy.isdisjoint(loaded)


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
