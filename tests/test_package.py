"""What `import fehu_py` gives, and what it leaves alone."""

import importlib
import inspect
import subprocess
import sys

import pytest

PUBLIC_MODULES = ["", ".value", ".wire", ".wrappers", ".testing", ".vector", ".interop.gymnasium"]


def test_importing_loads_no_extra_and_no_serializer():
    program = "import sys, fehu_py; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"gymnasium", "ale_py", "cv2", "ray", "hypothesis", "cattrs", "msgspec", "cloudpickle"}
    assert heavy.isdisjoint(loaded)


@pytest.mark.parametrize("suffix", PUBLIC_MODULES)
def test_every_public_class_function_and_method_has_a_docstring(suffix):
    module = importlib.import_module(f"fehu_py{suffix}")
    public = {name: getattr(module, name) for name in module.__all__}
    for name, item in list(public.items()):
        if inspect.isclass(item):
            members = inspect.getmembers(item, lambda x: callable(x) or isinstance(x, property))
            public |= {f"{name}.{key}": x for key, x in members if not key.startswith("_")}
    documented = (type, property, type(lambda: None))
    assert [
        k for k, x in public.items() if isinstance(x, documented) and not inspect.getdoc(x)
    ] == []
