"""Folders of episodes to and from Minari's local data sets. It needs the `minari` extra."""

import os
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from fehu_py._core.arguments import DTYPES, bool_argument, text_argument
from fehu_py._core.errors import (
    ArgumentError,
    ArgumentTypeError,
    ElementError,
    UnsupportedSpaceError,
    describe,
    explaining,
    under,
)
from fehu_py._core.extras import import_extra
from fehu_py._core.numbers import COPY, FIT, PASS, Policy, first_index, to_array
from fehu_py.env import Info
from fehu_py.env.step import refuse_nan_rewards
from fehu_py.episodes import Episode, load, save
from fehu_py.episodes.infos import info_text, options_text
from fehu_py.interop.gymnasium.elements import converter
from fehu_py.interop.gymnasium.specs import build_space, read_space
from fehu_py.spaces.base import (
    Space,
    space_argument,
)
from fehu_py.spaces.compiler import Convert
from fehu_py.spaces.kinds import from_spec, underlying
from fehu_py.spaces.leaves import columns_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.product import Product
from fehu_py.spaces.stacking import validate_batch
from fehu_py.spaces.text import Text

__all__ = ["from_minari", "to_minari"]

_minari = import_extra("minari", "minari")
_LARGEST_SEED = 2**64 - 1


def from_minari(
    dataset: Any,
    folder: str | os.PathLike[str],
    *,
    observation_space: Space[Any] | None = None,
    action_space: Space[Any] | None = None,
) -> None:
    """Add the episodes of a Minari data set to a folder. If one is refused, none is added.

    As with `from_gymnasium`, observations may lie past the bounds of Minari's space.

    Args:
        dataset: A `MinariDataset`, or the id of a local one. Nothing is downloaded.
        folder: Where the files go, as for `Recorder`.
        observation_space: The space to store observations in: a typed one, or one for a data set
            whose numbers do not fit its own space. Its bounds hold.
        action_space: The same for actions.
    """
    if isinstance(dataset, str):
        try:
            dataset = _minari.load_dataset(dataset, download=False)
        except FileNotFoundError:
            raise ArgumentError(
                f"Minari has no local data set {describe(dataset)}: see minari.list_local_datasets"
            ) from None
    if not isinstance(dataset, _minari.MinariDataset):
        raise ArgumentTypeError(
            f"dataset must be a MinariDataset or an id, got {describe(dataset)}"
        )
    policy = PASS if observation_space is None else COPY
    observations = _our_space("observation_space", observation_space, dataset.observation_space)
    actions = _our_space("action_space", action_space, dataset.action_space)
    # Files cannot be taken back from a shared folder, so a first pass only checks.
    for episode in _imported(dataset, observations, actions, policy):
        for info in episode.infos:
            info_text(info)
    save(filter(len, _imported(dataset, observations, actions, policy)), folder)


def _our_space(name: str, given: Space[Any] | None, theirs: Any) -> Space[Any]:
    return from_spec(read_space(theirs)) if given is None else space_argument(name, given)


def _imported(
    dataset: Any, observation_space: Space[Any], action_space: Space[Any], policy: Policy
) -> Iterator[Episode[Any, Any]]:
    starts = dataset.storage.get_episode_metadata(dataset.episode_indices)
    for data, start in zip(dataset.iterate_episodes(), starts, strict=True):
        n, seed = len(data), start.get("seed")
        with explaining(f" (in Minari's episode {data.id})", kind=ElementError):
            options_text(start.get("options"))
            episode = Episode(
                observation_space,
                action_space,
                _validated_batch(
                    "observation", observation_space, data.observations, n + 1, policy
                ),
                _validated_batch("action", action_space, data.actions, n, COPY),
                _rewards(data.rewards),
                [_info_at(data.infos or {}, row, n) for row in range(n + 1)],
                _last_flag("terminated", data.terminations),
                _last_flag("truncated", data.truncations),
                None if seed is None else int(seed),
                start.get("options"),
                out_of_bounds="warn" if policy.bounds == "warn" else "raise",
            )
        yield episode


def _validated_batch(name: str, space: Space[Any], batch: Any, n: int, policy: Policy) -> Any:
    """Check one of Minari's batches, which have the layout of ours. No number may change."""
    leaves = columns_of(space)
    if name == "observation" and _count_rows(batch) == n - 1:
        raise ElementError(
            f"{n - 1} actions need {n} observations, and the one after the last action is "
            "missing: add it to the data set, or leave out each episode's last action",
            (name, n - 1),
        )
    with under(name), explaining(f"; give an {name}_space that holds the data", kind=ElementError):
        batch = leaves.join(list(map(_as_our_column, leaves.spaces, leaves.split(batch))))
        return validate_batch(space, validate_batch(space, batch, n, FIT), n, policy)


def _count_rows(batch: Any) -> int:
    """Return the length of the first column in one of Minari's batches."""
    while isinstance(batch, dict | tuple) and batch:
        batch = next(iter(batch.values() if isinstance(batch, dict) else batch))
    return len(batch)


def _as_our_column(leaf: Space[Any], column: Any) -> Any:
    """Read a Float, an Int or a Bool from the arrays of one number that Gymnasium has for it."""
    if not (isinstance(leaf, Numbers) and leaf.python_type and np.shape(column)[1:] == (1,)):
        return column
    is_binary = leaf.python_type is bool and np.isin(column, (0, 1)).all()
    return column[:, 0].astype(bool) if is_binary else column[:, 0]


def _rewards(rewards: Any) -> Any:
    if np.ndim(rewards) != 1:
        raise ElementError("vector rewards are not supported", ("reward",))
    rewards = to_array(rewards, DTYPES["float64"], (len(rewards),), FIT)
    refuse_nan_rewards(rewards)
    return rewards


def _last_flag(name: str, flags: Any) -> bool:
    if np.any(flags[:-1]):
        raise ElementError("the episode goes on after its end", (name, *first_index(flags)))
    return bool(np.any(flags))


def _info_at(columns: Mapping[str, Any], row: int, n: int) -> Info:
    """Return one info of an episode of `n` steps. A column of `n` has nothing for the reset."""
    info: Info = {}
    for key, column in columns.items():
        if isinstance(column, Mapping):
            info[key] = _info_at(column, row, n)
        elif np.shape(column)[:1] not in ((n,), (n + 1,)):
            raise ElementError("it has no value for each step", ("info", key))
        elif (own_row := row - (len(column) == n)) >= 0:
            item = column[own_row]
            # HDF5 gives text back as bytes.
            info[key] = item.decode() if type(item) is bytes else item
    return info


def to_minari(
    folder: str | os.PathLike[str], dataset_id: str, *, infos: bool = True, **metadata: Any
) -> Any:
    """Write a folder's episodes as a new local data set, and return that `MinariDataset`.

    It uses HDF5, with exact images. Spaces take the form that `to_gymnasium` gives them. What
    Minari cannot hold is refused with its path, and then no data set is left.

    Args:
        folder: What a recorder was given.
        dataset_id: Minari's name for it, such as "warehouse/random-v0".
        infos: Whether to export the infos. Minari needs the same keys at every step.
        **metadata: Passed on to `minari.create_dataset_from_buffers`, such as `author`,
            `description` or `env`.
    """
    episodes, keeps_infos = load(folder), bool_argument("infos", infos)
    observation_space, export_observations = _export_plan("observation", episodes.observation_space)
    action_space, export_actions = _export_plan("action", episodes.action_space)
    place = _new_place(dataset_id)

    def buffers() -> Iterator[Any]:
        for position, episode in enumerate(episodes):
            with explaining(f" (in episode {position})"):
                observations = export_observations(episode.observations)
                actions = export_actions(episode.actions)
                buffer = _minari_episode(episode, observations, actions, keeps_infos)
            yield buffer

    try:
        with warnings.catch_warnings():
            # Minari warns of each piece of metadata that was left out.
            warnings.filterwarnings("ignore", r"`\w+` is set to None|env_spec is None")
            return _minari.create_dataset_from_buffers(
                dataset_id,
                buffers(),
                observation_space=observation_space,
                action_space=action_space,
                data_format="hdf5",
                jpeg_encoding=False,
                **metadata,
            )
    except BaseException:
        shutil.rmtree(place, ignore_errors=True)
        raise


def _new_place(dataset_id: str) -> Any:
    """Return the folder that Minari will make for a data set, which must not exist yet."""
    try:
        _minari.dataset.minari_dataset.parse_dataset_id(text_argument("dataset_id", dataset_id))
    except (ValueError, TypeError):
        raise ArgumentError(
            f"dataset_id must be like 'name-v0' or 'group/name-v0', got {describe(dataset_id)}"
        ) from None
    place = _minari.storage.get_dataset_path(dataset_id)
    if os.path.lexists(place):
        raise ArgumentError(
            f"Minari has a data set {describe(dataset_id)} already: choose a new id"
        )
    return place


def _export_plan(name: str, space: Space[Any]) -> tuple[Any, Convert]:
    """Return Minari's space for the observations or the actions, and what converts a batch."""
    with under(name):
        _require_storable(space)
    theirs = build_space(space.spec, is_action=name == "action")
    convert = converter(space, theirs).batch_to_gymnasium
    # Minari takes any tuple for a Tuple's, so a column of text must be a list.
    as_lists = repeat(lambda column: _texts(column) if type(column) is tuple else column)

    def export(batch: Any) -> Any:
        with under(name):
            return columns_of(space).map_columns(as_lists, convert(batch))

    return theirs, export


def _require_storable(space: Space[Any]) -> None:
    match builtin := underlying(space):
        case Product() if not builtin.parts:
            what = f"an empty {builtin.spec.kind}"
        case Product():
            for step, part in zip(builtin.part_keys, builtin.parts, strict=True):
                with under(step):
                    if builtin.is_keyed and not _is_name(step):
                        raise UnsupportedSpaceError(_NO_NAME)
                    _require_storable(part)
            return
        case Numbers() if 0 in builtin.array_shape:
            what = "an empty array"
        case Text() if builtin.charset is None or builtin.max_length is None:
            what = "text with no charset or no max_length"
        case Numbers() | Text():
            return
        case _:
            what = f"the kind {builtin.spec.kind}"
    raise UnsupportedSpaceError(
        f"Minari cannot hold {what}: record through a wrapper that leaves this part out"
    )


_NO_NAME = "Minari cannot hold this key, since HDF5 takes it for a path"


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key not in ("", ".") and "/" not in key and "\0" not in key


def _texts(texts: Sequence[str]) -> list[str]:
    if any("\0" in text for text in texts):
        raise ElementError("Minari cannot hold text with the character NUL")
    return list(texts)


def _minari_episode(
    episode: Episode[Any, Any], observations: Any, actions: Any, keeps_infos: bool
) -> Any:
    if episode.seed is not None and episode.seed > _LARGEST_SEED:
        raise ElementError("Minari cannot hold a seed of more than 64 bits", ("seed",))
    with under("options"):
        _info_columns([episode.options or {}])
    with under("info"), explaining(": pass infos=False"):
        infos = _info_columns(episode.infos) if keeps_infos else None
    is_last = np.arange(len(episode)) == len(episode) - 1
    return _minari.data_collector.EpisodeBuffer(
        seed=episode.seed,
        options=episode.options,
        observations=observations,
        actions=actions,
        rewards=episode.rewards,
        terminations=is_last & episode.terminated,
        # Readers find an episode's end by its flags, so one that was cut off counts as truncated.
        truncations=is_last & (episode.truncated or not episode.terminated),
        infos=infos,
    )


def _info_columns(infos: Sequence[Info]) -> dict[str, Any]:
    """Turn one dict for each row into one dict of columns."""
    columns = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        with under(key if isinstance(key, str) else describe(key)):
            if not _is_name(key):
                raise ElementError(_NO_NAME)
            if not all(key in info for info in infos):
                raise ElementError("Minari cannot hold a key that only some steps have")
            columns[key] = _info_column([info[key] for info in infos])
    return columns


def _info_column(items: list[Any]) -> Any:
    if all(isinstance(item, dict) for item in items):
        return _info_columns(items)
    if all(isinstance(item, str) for item in items):
        return _texts(items)
    try:
        column = np.array(items)
        if column.dtype.kind in "biuf" and column.size:
            for item in items:  # An integer among floats must not round.
                to_array(item, column.dtype, column.shape[1:], FIT)
            return column
    except ValueError:
        pass
    raise ElementError("Minari holds only text, or numbers and arrays of one shape")
