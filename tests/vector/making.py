"""Making vector environments that are closed when the test ends."""

import contextlib


def maker(kind, **defaults):
    """The body of a `make` fixture."""
    with contextlib.ExitStack() as stack:
        yield lambda factories, **options: stack.enter_context(
            kind(factories, **defaults | options)
        )
