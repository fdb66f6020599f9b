"""All that is known about the pickles of earlier releases, so that they keep opening.

There are two kinds of rule. A name that has moved is looked up in the tables here. An object whose
state has changed passes that state through a function here, which leaves today's form as it is.
"""

import importlib
import sys
import types
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any

from fehu_py._core.arguments import DTYPES
from fehu_py._core.frozen_arrays import from_little_endian, stretch
from fehu_py._core.numbers import Array, Shape

# For each old module, the one that now has its classes. None stands for machinery that a
# bridge or a vector environment held, and that it now builds again.
_MOVED = {
    "fehu_py.errors": "fehu_py",
    "fehu_py.result": "fehu_py",
    "fehu_py.frozen_arrays": "fehu_py",
    "fehu_py.rng": "fehu_py",
    "fehu_py.spaces.choice": "fehu_py",
    "fehu_py.spaces.derived": "fehu_py",
    "fehu_py.spaces.multi_binary": "fehu_py",
    "fehu_py.spaces.multi_discrete": "fehu_py",
    "fehu_py.spec.subspec": "fehu_py",
    "fehu_py.spaces.from_spec": "fehu_py",
    "fehu_py.spaces.option_indices": "fehu_py",
    "fehu_py.spaces.record": "fehu_py",
    "fehu_py.spaces.record_spaces": "fehu_py",
    "fehu_py.transforms.flat_vectors": "fehu_py",
    "fehu_py.transforms.columns": None,
    "fehu_py.vector.actions": None,
    "fehu_py.vector.group": None,
    "fehu_py.vector.ray_env": "fehu_py.vector",
    "fehu_py.vector.transport": None,
    "fehu_py.vector.vector_env": "fehu_py.vector",
    "fehu_py.wire.writing": "fehu_py.wire",
    "fehu_py.interop.gymnasium_envs": "fehu_py.interop.gymnasium",
    "fehu_py.interop.gymnasium_vector": "fehu_py.interop.gymnasium",
    "fehu_py.interop.gymnasium_elements": None,
    "fehu_py.interop.gymnasium_stand_ins": None,
    "fehu_py.wrappers.arcade": "fehu_py.wrappers.atari.arcade",
    "fehu_py.wrappers.images": "fehu_py.wrappers.atari.images",
    "fehu_py.wrappers.opencv": "fehu_py.wrappers.atari.opencv",
}
_RENAMED = {"GuardedRecord": "Record", "OptionIndices": "Discrete"}

# A vector environment from before `indices=` existed counts as having been given it.
WAS_GIVEN_INDICES = True


def _restore_array(data: bytes, dtype: str, core_shape: Shape, shape: Shape) -> Array:
    """Read a bound of a space, which a function named `_restore` used to do."""
    return stretch(from_little_endian(data, DTYPES[dtype], core_shape), shape)


class _Machinery:
    """Keeps the attributes of an object whose class is gone. Each of its methods is None."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("__"):
            raise AttributeError(name)


class _OldModule(types.ModuleType):
    """Stands for a module under its old name."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "_restore":
            return _restore_array
        if (module := _MOVED[self.__name__]) is None:
            return _Machinery
        return getattr(importlib.import_module(module), _RENAMED.get(name, name))


class _OldModuleFinder:
    """Makes an old module only when a pickle imports it.

    To save some objects, such as `msgspec.UNSET`, pickle searches all of `sys.modules`. An old
    module there would import its successor in the middle of that search, which then fails.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> types.ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        """There is nothing to run."""


def pool_rows(space: Any, rows: list[Any]) -> list[Any]:
    """Return the latest observations that a pool saved, as today's rows, which are tuples.

    Release 0.2 kept each leaf as bytes, alone or in a list: its numbers, or else a `Codec` message.
    """
    from fehu_py.spaces.leaves import columns_of
    from fehu_py.spaces.numeric.numbers import Numbers
    from fehu_py.wire import Codec

    def read(leaf: Any, data: bytes) -> Any:
        if not isinstance(leaf, Numbers):
            return Codec(leaf, out_of_bounds="warn").decode(data).unwrap()
        return from_little_endian(data, leaf.dtype, ()).item() if leaf.python_type else data

    leaves = columns_of(space)
    return [
        row
        if type(row) is tuple
        else tuple(map(read, leaves.spaces, [row] if leaves.is_single else row))
        for row in rows
    ]


def pool_state(state: Any, make_pool: Callable[..., Any]) -> Any:
    """Return a pool's state in today's form: its attributes, and what each of its groups saved.

    Release 0.1 pickled the attributes alone, with one group among them and no observations.
    """
    if not isinstance(state, dict):
        return state
    group, indices = state["_transport"]._group, range(state["num_envs"])
    factories = [partial(group._envs.__getitem__, index) for index in indices]
    attributes, _ = make_pool(factories, autoreset=state["autoreset"], indices=True).__getstate__()
    attributes |= {name: state[name] for name in ("observation_space", "action_space")}
    if state["_has_been_reset"]:
        attributes.update(_has_been_reset=True, _BaseVectorEnv__phase="running")
    episodes: object = [], group._due_for_reset, dict.fromkeys(indices)
    return attributes, [(group._envs, indices, state["autoreset"], episodes)]


def restore_report(report: Any, state: dict[str, Any], coverage: Callable[..., object]) -> None:
    """Build a `Report` from the attributes that release 0.1 pickled. It had no coverage."""
    from fehu_py.spaces.tuple import Tuple

    report.__init__(**state, coverage=coverage(Tuple(), Tuple()))


def env_phase(refusal: str) -> str:
    """Read a phase of release 0.1, which was pickled as the words in which it refused a step."""
    return {
        "has not been reset: call reset() before step()": "new",
        "has ended its episode: call reset() before step()": "ended",
        "failed in its last reset, or gave a bad step: call reset() before step()": "failed",
        "is closed": "closed",
    }.get(refusal, "running")


# Early releases of Python 3.11 pickled a phase as an attribute of its class.
vars(env_phase).update(
    NEW="new", RUNNING="running", ENDED="ended", BROKEN="failed", CLOSED="closed"
)


def restore_clip_action(wrapper: Any, state: dict[str, Any]) -> None:
    """Give a `ClipAction` its attributes. Release 0.1 kept no function and no inner space."""
    vars(wrapper).update(state)
    if "_f" not in state:
        wrapper._f, wrapper._target = wrapper.env.action_space.clip, None


def restore_stack_frames(wrapper: Any, state: dict[str, Any]) -> None:
    """Give a `StackFrames` its attributes. Release 0.1 kept no function."""
    vars(wrapper).update({"_f": wrapper._new_leaf, **state})


def statistics_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a `RecordEpisodeStatistics`. Release 0.1 kept no seconds."""
    renamed = {"stats_key" if name == "_key" else name: x for name, x in state.items()}
    return {"_seconds": 0.0, **renamed}


def bridge_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return a Gymnasium bridge's attributes. In release 0.2 only its actions followed a seed."""
    if "_followed_stream" in state:
        state["_followed"] = {"action_space": state.pop("_followed_stream")}
    return state


def install() -> None:
    """Register the old names."""
    sys.meta_path.append(_OldModuleFinder())
