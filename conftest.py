"""The examples in docstrings may use `np` and `fh`, as every page of the manual does."""

import numpy as np
import pytest

import fehu_py as fh


@pytest.fixture(autouse=True, scope="session")
def _usual_imports(doctest_namespace):
    doctest_namespace.update(np=np, fh=fh)
