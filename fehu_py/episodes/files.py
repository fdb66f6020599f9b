"""What a journal and a Parquet file have in common: a header, chunks, a name, and their errors."""

import abc
import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

import attrs
import msgspec

from fehu_py._core.errors import ElementError, FehuError, describe, describe_exception, printable
from fehu_py._core.frozen_arrays import from_little_endian
from fehu_py._core.numbers import Array, Policy
from fehu_py.episodes.columns import ArrowTable, pa
from fehu_py.spaces.base import Space
from fehu_py.spaces.kinds import from_spec
from fehu_py.spaces.leaves import leaves_of
from fehu_py.spaces.numeric.numbers import Numbers
from fehu_py.spaces.out_of_bounds import OutOfBounds, inherited_setting, out_of_bounds_argument
from fehu_py.spaces.stacking import validate_batch
from fehu_py.spec import diff_spec
from fehu_py.transforms.batches import Column
from fehu_py.wire import Codec, EnvSpecs, env_specs_from_json, to_json
from fehu_py.wire.version import version_of


class EpisodeFileError(ElementError):
    """A file in a folder of episodes is damaged, or does not belong there. The error names it."""


def bad_file(path: Path, problem: str) -> EpisodeFileError:
    """Make the error for a file. `problem` follows its name in a sentence."""
    return EpisodeFileError(
        f"{printable(str(path))} {problem}. To use the other episodes, move it out of the folder"
    )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame the file at `path` for whatever is refused while it is read."""
    try:
        yield
    except (EpisodeFileError, MemoryError):
        raise
    except FehuError as error:
        raise bad_file(path, f"is damaged: {error}") from None
    except (pa.ArrowException, msgspec.DecodeError, OSError, ValueError) as error:
        # pyarrow reports bad data as an OSError too, but only the system's own has a number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise bad_file(path, f"is damaged: {describe_exception(error)}") from error


# The version of a file, by that of its specs: only new kinds need the newer one.
_FORMAT_VERSIONS: Final = {1: "1", 2: "1", 3: "2"}

# A random name that a journal is made with, and that its Parquet file keeps.
JOURNAL_ID: Final = "fehu_py.journal"

_VERSION, _SPECS, _OUT_OF_BOUNDS = "fehu_py.version", "fehu_py.specs", "fehu_py.out_of_bounds"


@attrs.frozen(slots=False)
class Header:
    """Both specs, and the setting that says whether observations may lie past their bounds."""

    specs: EnvSpecs
    out_of_bounds: OutOfBounds

    @cached_property
    def observation_space(self) -> Space[Any]:
        """The built-in space of the observations."""
        return from_spec(self.specs.observation_space)

    @cached_property
    def action_space(self) -> Space[Any]:
        """The built-in space of the actions."""
        return from_spec(self.specs.action_space)

    @cached_property
    def fields(self) -> Mapping[str, str]:
        """The header as a file holds it."""
        version, specs = _FORMAT_VERSIONS[version_of(self.specs)], to_json(self.specs)
        return {_VERSION: version, _SPECS: specs, _OUT_OF_BOUNDS: self.out_of_bounds}


def read_header(path: Path, fields: Mapping[str, str]) -> Header:
    """Invert `Header.fields`, for the file at `path`."""
    if _VERSION not in fields:
        raise bad_file(path, "was not written by a fehu_py recorder")
    if fields[_VERSION] not in _FORMAT_VERSIONS.values():
        raise bad_file(
            path,
            f"has the format version {describe(fields[_VERSION])}, and this fehu_py reads "
            "versions 1 and 2: a newer fehu_py may read it",
        )
    if _SPECS not in fields:
        raise ElementError("it holds no specs")
    return _parsed_header(fields[_SPECS], fields.get(_OUT_OF_BOUNDS))


# The files of a folder share one header, and so one pair of spaces with their cached plans.
@functools.lru_cache(maxsize=4)
def _parsed_header(specs: str, out_of_bounds: str | None) -> Header:
    return Header(env_specs_from_json(specs).unwrap(), out_of_bounds_argument(out_of_bounds))


def spec_changes(old: EnvSpecs, new: EnvSpecs) -> list[str]:
    """Put each difference between two pairs of specs into words."""
    return [
        str(attrs.evolve(difference, path=(side, *difference.path)))
        for side, before, after in zip(("observation", "action"), old, new, strict=True)
        for difference in diff_spec(before, after)
    ]


# The bytes of a numeric leaf's column, or a `Codec` message for each row of any other leaf.
PackedColumn: TypeAlias = bytes | list[bytes]


class Chunk(msgspec.Struct, array_like=True, gc=False):
    """`steps` steps from `first_step` on, each with the observation that it started from.

    The last chunk of an episode has its `ending`, the two flags, and one more observation and
    info. Only the first has the seed and the options. Those and the infos are text already.
    """

    first_step: int
    steps: int
    observations: list[PackedColumn]
    actions: list[PackedColumn]
    rewards: bytes
    infos: list[str] | None
    seed: str | None
    options: str | None
    ending: tuple[bool, bool] | None

    @property
    def rows(self) -> int:
        """The number of observations."""
        return self.steps + (self.ending is not None)


def unpacked_batch(
    space: Space[Any],
    out_of_bounds: OutOfBounds,
    packed: Sequence[Sequence[PackedColumn]],
    n: int,
) -> Any:
    """Join the packed columns of several chunks into one checked batch of `n` members."""
    leaves = leaves_of(space)
    if any(len(columns) != len(leaves.spaces) for columns in packed):
        raise ElementError("a chunk does not have one column for each leaf")
    unpack = functools.partial(_unpacked_column, inherited_setting(out_of_bounds), n)
    return leaves.join(leaves.each(repeat(unpack), leaves.spaces, *packed))


def _unpacked_column(out_of_bounds: OutOfBounds, n: int, leaf: Space[Any], *parts: Any) -> Column:
    if set(map(type, parts)) != {bytes if isinstance(leaf, Numbers) else list}:
        raise ElementError("its column has the form of another kind of space")
    if isinstance(leaf, Numbers):
        array = from_little_endian(b"".join(parts), leaf.dtype, (n, *leaf.array_shape))
        validate_batch(leaf, array, n, Policy(bounds=out_of_bounds))
        return array
    decode = Codec(leaf, out_of_bounds=out_of_bounds).decode
    # A leaf such as an optional Enum has few different messages. Their rows share one element.
    decoded = functools.cache(lambda message: decode(message).unwrap())
    return tuple(map(decoded, chain.from_iterable(parts)))


class Span(NamedTuple):
    """The episodes from `first` to `last`, both included."""

    first: int
    last: int


def parquet_name(numbers: Span) -> str:
    """Name the Parquet file of these episodes."""
    return f"episodes-{numbers.first:09}-{numbers.last:09}.parquet"


def sealed_name(numbers: Span) -> str:
    """Name the journal that has been given these numbers, and is to become that file."""
    return f".episodes-{numbers.first:09}-{numbers.last:09}.journal"


def numbers_in(name: str) -> Span | None:
    """Invert either of the two. None for any other name, such as that of an open journal."""
    if found := re.search(r"-([0-9]{9,18})-([0-9]{9,18})\.", name):
        numbers = Span(int(found[1]), int(found[2]))
        if name in (parquet_name(numbers), sealed_name(numbers)):
            return numbers
    return None


class StoredFile(abc.ABC):
    """Whole episodes, whose rows are read a group at a time. An episode may span several groups.

    `groups` holds the episodes that each group has rows of, by the values of the column `episode`.
    Those count from 0 in a journal that has no `numbers` yet. Files with one `journal_id` are
    states of one journal.
    """

    path: Path
    header: Header
    journal_id: str | None
    numbers: Span | None
    groups: list[Span]

    @property
    def episodes(self) -> range:
        """The values of the column `episode`."""
        return range(self.groups[0].first, self.groups[-1].last + 1) if self.groups else range(0)

    @abc.abstractmethod
    def read_group(self, index: int) -> ArrowTable:
        """Return the rows of one group, with the schema of the header."""

    @abc.abstractmethod
    def read_rewards(self, index: int) -> tuple[Array, Array]:
        """Return the episode and the reward of each step in one group, and read no element."""
