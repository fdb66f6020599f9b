"""Property tests draw the same examples on every run, and nothing times them."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

# The tests start hundreds of processes. In each, importing NumPy would start threads that spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("quick", settings.get_profile("repeatable"), max_examples=10)
# For a long hunt: pytest --hypothesis-profile=long
settings.register_profile(
    "long", settings.get_profile("repeatable"), derandomize=False, max_examples=1500
)
settings.load_profile("repeatable")


def pytest_collection():
    """Thousands of tests and their modules last all run, so searching them for garbage is waste."""
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many slow tests wait for a timeout, so one more process keeps every core busy."""
    return (yield) + 1
