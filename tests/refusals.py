"""An error is known by its class and its path. Its words matter only if they are the point."""

import contextlib

import pytest


@contextlib.contextmanager
def raises_at(error_class, *path, match=None):
    """Expect this class of error at exactly this path. `match` is for advice or a named cause."""
    with pytest.raises(error_class, match=match) as caught:
        yield
    assert caught.value.path == path
