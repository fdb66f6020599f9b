"""Maps, Json, dates and absent keys in episode files."""

import shutil

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from fehu_py.episodes import EpisodeFileError, Recorder, load
from tests.episodes import golden
from tests.episodes.golden_2 import FOLDER, PATCHES, SHELVES, Shop, record
from tests.episodes.test_files import change, rewrite
from tests.routes.typed_spaces import same

NAME = "episodes-000000000-000000000.parquet"
SPACES = {"observation_space": Shop().observation_space, "action_space": Shop().action_space}


def test_the_golden_files_open():
    episodes = list(load(FOLDER, **SPACES))
    assert [episode.number for episode in episodes] == [0, None]
    for episode in episodes:
        actions, steps = zip(*episode.steps(), strict=True)
        assert same([episode.first_observation, *(step.observation for step in steps)], SHELVES)
        assert same(list(actions), PATCHES)


def test_a_recorder_folds_the_golden_journal_and_writes_the_same_table(tmp_path):
    Recorder(Shop(), shutil.copytree(FOLDER, tmp_path / "old")).close()
    record(tmp_path / "new").close()
    assert pq.read_table(tmp_path / "new") == pq.read_table(tmp_path / "old")


def test_only_a_file_that_needs_it_has_the_new_version(tmp_path):
    record(tmp_path / "2").close()
    golden.record(tmp_path / "1").close()
    for path in tmp_path.glob("*/*.parquet"):
        assert pq.read_metadata(path).metadata[b"fehu_py.version"].decode() == path.parent.name


def test_other_engines_read_a_map_by_key_and_json_by_path():
    query = f"""select observation.stock['NUT'], observation.bins[-1], observation.prices['nut'],
                observation.result->'order'->>'id', action.due::date::text,
                action."limit" is null, action."limit".value
                from '{FOLDER / NAME}' where step < 3"""
    assert duckdb.sql(query).fetchall() == [
        (None, None, None, None, None, True, None),
        (2, "b", None, None, None, False, None),
        (None, None, "1.10", "é", "2024-03-01", False, 0),
    ]
    assert pd.read_parquet(FOLDER / NAME).observation[1]["bins"] == [(7, "a"), (-1, "b")]
    assert pl.read_parquet(FOLDER / NAME)["observation"].struct["result"][1] == "[1,1.0,true]"


def test_minibatches_take_rows_from_anywhere_in_a_file():
    [batch] = load(FOLDER).batches(6, seed=0)
    assert sorted(map(len, batch.observations["bins"])) == [0, 0, 0, 0, 2, 2]
    pairs = set(zip(map(repr, batch.observations["result"]), batch.actions["limit"], strict=True))
    assert {("[1, 1.0, True]", None), (repr(SHELVES[2].result), 0)} < pairs


@pytest.mark.parametrize(
    ("field", "cell", "words"),
    [
        ("bins", [(7, "a"), (7, "b")], "repeated"),
        ("result", '{"a": 1, "a": 2}', "appears twice"),
        ("result", "[NaN]", "not valid JSON"),
        ("result", "[" * 100 + "]" * 100, "64 levels"),
        ("result", "[" * 10**5, "at most 64 levels"),
        ("seen", "2023-02-29T12:00:00", "that exist"),
    ],
    ids=lambda x: str(x)[:12],
)
def test_a_bad_cell_is_refused_with_its_place(field, cell, words, tmp_path):
    shutil.copy(FOLDER / NAME, tmp_path)
    rewrite(tmp_path / NAME, change(1, "observation", field, to=cell))
    with pytest.raises(EpisodeFileError, match=f"{field}.*{words}"):
        list(load(tmp_path))
