"""How many examples a property gets, in proportion to the Hypothesis profile that is in use."""

from hypothesis import settings

_USUAL_EXAMPLES = 100  # Hypothesis's default, which `make test` keeps.


def scaled(count):
    """Return `count` under `make test`, fewer under `make quick`, and more in a long hunt."""
    return max(1, count * settings().max_examples // _USUAL_EXAMPLES)


def examples(count):
    """Use this where `@settings(max_examples=count)` would ignore the profile."""
    return settings(max_examples=scaled(count))
