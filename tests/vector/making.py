"""Making vector environments that are closed when the test ends."""

import contextlib

from tests.leaks import interruptible


def maker(kind, **defaults):
    """The body of a `make` fixture."""
    with interruptible(), contextlib.ExitStack() as stack:
        yield lambda factories, **options: stack.enter_context(
            kind(factories, **defaults | options)
        )
