"""Checks on what a pool is given, and on the environments that it makes."""

from collections.abc import Sequence
from itertools import pairwise

from fehu_py._core.arguments import function_argument, ordered_argument
from fehu_py._core.errors import ArgumentError
from fehu_py.spec.diff import require_equal_specs
from fehu_py.vector.pool.group import Description, Factory


def factories_argument(x: object) -> tuple[Factory, ...]:
    """Return one or more things that can be called."""
    factories = ordered_argument("factories", x)
    if not factories:
        raise ArgumentError("factories must hold at least one factory")
    for index, factory in enumerate(factories):
        function_argument(f"factories[{index}]", factory, "a function that makes an Env")
    return factories


def shares_of(n: int, workers: int) -> list[range]:
    """Split `n` environments into runs whose lengths differ by at most one. None is empty."""
    count = min(max(workers, 1), n)
    return [range(*ends) for ends in pairwise(-(-n * i // count) for i in range(count + 1))]


def common_description(descriptions: Sequence[Description | None]) -> Description:
    """Return the first, and refuse an environment that has other specs or `out_of_bounds`.

    None stands for an environment that its group has found to be like an earlier one.
    """
    (_, model), *others = [(index, own) for index, own in enumerate(descriptions) if own]
    for index, other in others:
        if other.out_of_bounds != model.out_of_bounds:
            raise ArgumentError(
                f"environment {index} has out_of_bounds={other.out_of_bounds!r}, and "
                f"environment 0 has {model.out_of_bounds!r}: give all of them the same"
            )
        for name in ("observation_space", "action_space"):
            heading = f"the {name} of environment {index} differs from environment 0's:"
            require_equal_specs(heading, getattr(model, name).spec, getattr(other, name).spec)
    return model
