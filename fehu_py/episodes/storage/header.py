"""`Header`: what every file says of its episodes, whether it is a journal or Parquet."""

import functools
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Final

import attrs

from fehu_py._core.errors import ElementError, describe
from fehu_py.episodes.storage.errors import bad_file
from fehu_py.spaces.base import Space
from fehu_py.spaces.kinds import from_spec
from fehu_py.spaces.out_of_bounds import OutOfBounds, out_of_bounds_argument
from fehu_py.spec import diff_spec
from fehu_py.wire import EnvSpecs, env_specs_from_json, to_json

FORMAT_VERSION: Final = "1"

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
        specs = to_json(self.specs)
        return {_VERSION: FORMAT_VERSION, _SPECS: specs, _OUT_OF_BOUNDS: self.out_of_bounds}


def read_header(path: Path, fields: Mapping[str, str]) -> Header:
    """Invert `Header.fields`, for the file at `path`."""
    if _VERSION not in fields:
        raise bad_file(path, "was not written by a fehu_py recorder")
    if fields[_VERSION] != FORMAT_VERSION:
        raise bad_file(
            path,
            f"has the format version {describe(fields[_VERSION])}, and this fehu_py reads "
            f"version {FORMAT_VERSION}: a newer fehu_py may read it",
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
