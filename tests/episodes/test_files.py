"""The files: version 1 opens for ever, other engines read them, and bad ones are named."""

import json
import shutil

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fehu_py as fh
from fehu_py.episodes import EpisodeFileError, Recorder, load
from fehu_py.episodes.parquet import footer_checksum
from tests.episodes import golden
from tests.episodes.scripts import Scripted, counting, play

NAME = "episodes-000000000-000000001.parquet"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(golden.FOLDER, tmp_path / "run")


def rewrite(path, change_rows=None, **fields):
    """Write a file anew with other rows or footer fields, and with checksums that match."""
    footer = {k.decode(): v.decode() for k, v in pq.read_metadata(path).metadata.items()}
    del footer["ARROW:schema"]
    footer |= {f"fehu_py.{name}": text for name, text in fields.items()}
    footer["fehu_py.checksum"] = footer_checksum(footer)
    table = pq.read_table(path)
    if change_rows:
        change_rows(rows := table.to_pylist())
        table = pa.Table.from_pylist(rows, table.schema)
    pq.write_table(table.replace_schema_metadata(footer), path)


def test_the_golden_files_open():
    robot = golden.Robot()
    spaces = {"observation_space": robot.observation_space, "action_space": robot.action_space}
    episodes = list(load(golden.FOLDER, **spaces))
    assert episodes == golden.played()
    assert [episode.number for episode in episodes] == [0, 1, None]
    assert [action for action, _ in episodes[0].steps()][1] == golden.Say("Hello, wörld.")


def test_a_recorder_folds_the_golden_journal_and_writes_the_same_table(folder, tmp_path):
    Recorder(golden.Robot(), folder).close()
    golden.record(tmp_path / "new").close()
    for path in folder.glob("*.parquet"):
        assert pq.read_table(tmp_path / "new" / path.name) == pq.read_table(path)
    assert list(load(folder)) == golden.played()


def test_the_rows_are_as_the_manual_says():
    first, second, third, last = pq.read_table(golden.FOLDER / NAME).to_pylist()[:4]
    assert second["observation"].pop("camera")[:34] == b"\1" + bytes(32) + b"\1"
    assert second == {
        "episode": 0,
        "step": 1,
        "observation": {
            "battery": 0.75,
            "carrying": "PALLET",
            "cell": {"0": -1, "1": True},
            "route": [0],
            "lidar": [1, 0.0999755859375, 2, 3],
            "shelves": {"nodes": [[1], [1]], "edges": [1], "edge_links": [0, 1]},
            "trail": [[1, 1]],
            "gear": {"label": "1", "0": None, "1": [1, 2]},
        },
        "action": {"label": "Say", "Move": None, "Say": {"text": "Hello, wörld."}, "Wait": None},
        "reward": 1.0,
        "terminated": False,
        "truncated": False,
        "info": '{"t":1,"mask":{"$array":["|b1",[2],"AQA="]}}',
        "seed": None,
        "options": None,
    }
    assert (first["seed"], first["observation"]["carrying"]) == ("10", None)
    assert (third["action"]["Wait"], third["terminated"]) == (True, True)
    assert {last[name] for name in ("action", "reward", "terminated", "truncated")} == {None}


def test_duckdb_polars_and_pandas_read_a_closed_folder(tmp_path):
    golden.record(tmp_path).close()
    files = f"{tmp_path}/*.parquet"
    assert duckdb.sql(f"select avg(observation.battery) from '{files}'").fetchall() == [(0.625,)]
    query = f"""select observation.carrying, action.label, observation.lidar[1], info->>'t'
                from '{files}' where episode = 2 and step = 1"""
    assert duckdb.sql(query).fetchall() == [("PALLET", "Say", 1.0, "1")]
    for frame in (pl.read_parquet(files), pl.read_parquet(tmp_path)):
        assert (
            frame["observation"].struct["carrying"].to_list() == [None, "PALLET", "BOX", None] * 3
        )
        assert frame["action"].struct["Move"].struct["dx"].sum() == -1.5
    frame = pd.read_parquet(tmp_path)
    assert frame.groupby("episode").reward.sum().to_dict() == {0: 3, 1: 3, 2: 3}
    assert frame.action[1]["Say"] == {"text": "Hello, wörld."}


def change(row, *path, to):
    def apply(rows):
        target = rows[row]
        for step in path[:-1]:
            target = target[step]
        target[path[-1]] = to

    return apply


@pytest.mark.parametrize(
    ("damage", "match"),
    [
        (
            change(5, "observation", "battery", to=1.5),
            r"observation\.battery: 1.5 .*episode 1, step 1",
        ),
        (change(4, "action", "Move", "dx", to=-2.0), r"action\.Move\.dx: -2.0 .*episode 1, step 0"),
        (change(1, "observation", "battery", to=None), r"battery: expected a value"),
        (change(1, "observation", "carrying", to="CRATE"), r"carrying: 'CRATE' is no label"),
        (change(1, "observation", "lidar", to=[1, 2, 3]), r"lidar: expected lists of 4"),
        (change(1, "observation", "lidar", to=[1, 2, 3, 0.1]), r"lidar.*would change as float16"),
        (change(1, "observation", "shelves", "edge_links", to=[0, 2]), r"no such node"),
        (change(1, "action", "Wait", to=True), r"action\.Wait: expected a null"),
        (change(1, "reward", to=float("nan")), "NaN is no reward"),
        (change(1, "terminated", to=True), "goes on after its end"),
        (change(1, "info", to='{"a": {"$pickle": "gAQu"}}'), r"info: .*'\$pickle' is no tag"),
        (change(1, "info", to='{"a": {"$array": ["|O", [1], "AAAAAAAAAAA="]}}'), "is no dtype"),
        (change(0, "seed", to="-1"), "seed: expected decimal digits"),
        (lambda rows: rows.pop(1), "not the steps of whole episodes"),
        (lambda rows: rows.pop(0), "episode 0 has no step 0"),
        (lambda rows: [rows.pop(), rows.pop()], "episode 1 has no end"),
        (lambda rows: rows.append(rows[-1] | {"episode": 2}), "does not hold the episodes"),
    ],
)
def test_reading_checks_the_rows(damage, match, folder):
    rewrite(folder / NAME, damage)
    with pytest.raises(EpisodeFileError, match=f"{NAME} is damaged: .*{match}"):
        list(load(folder))


def other_specs(path):
    with Recorder(Scripted(counting()), path.parent / "other") as env:
        for _ in range(2):
            play(env, counting())
    with Recorder(Scripted(counting()), path.parent / "other") as env:
        play(env, counting())
    shutil.copy(path.parent / "other" / "episodes-000000002-000000002.parquet", path.parent)


def overlapping(path):
    with Recorder(golden.Robot(), path.parent / "other") as env:
        env.reset()
        env.step(golden.Wait())
    shutil.copy(next((path.parent / "other").glob("*.parquet")), path.parent)


@pytest.mark.parametrize(
    ("spoil", "match"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-9]), f"{NAME} is damaged"),
        (lambda p: p.write_bytes(b""), f"{NAME} is damaged"),
        (lambda p: pq.write_table(pa.table({"a": [1]}), p.with_stem("sales")), "sales.* was not"),
        (lambda p: shutil.copy(p, p.with_stem("copy")), f"copy.parquet has been renamed.*{NAME}"),
        (lambda p: p.with_stem("gone").symlink_to("nothing"), "gone.parquet is a link to nothing"),
        (lambda p: p.with_stem("spark").mkdir(), "spark.parquet is a folder"),
        (lambda p: p.with_name(".my.journal").write_text("Dear"), r"\.my\.journal is no journal"),
        (lambda p: rewrite(p, version="3"), "version '3', and this fehu_py reads versions 1 and 2"),
        (lambda p: rewrite(p, row_groups="[[0, 0], [1, 1]]"), "list of row groups is wrong"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b"PALLET", b"MALLET")), "checksum"),
        (other_specs, "000000002.parquet has other specs than .*Dict became Box"),
        (overlapping, "repeats episode numbers"),
    ],
)
def test_a_bad_file_is_named_and_moving_it_out_helps(spoil, match, folder):
    spoil(folder / NAME)
    with pytest.raises(EpisodeFileError, match=match) as caught:
        load(folder)
    path = str(caught.value).partition(" ")[0]
    shutil.move(path, folder.parent)
    assert golden.played()[2] in load(folder)


def test_columns_that_are_not_those_of_the_specs_are_refused(folder):
    specs = json.loads(pq.read_metadata(folder / NAME).metadata[b"fehu_py.specs"])
    specs["action_space"] = {"kind": "Discrete", "n": 2}
    next(folder.glob(".*.journal")).unlink()
    rewrite(folder / NAME, specs=json.dumps(specs))
    with pytest.raises(EpisodeFileError, match="columns are not those of its specs"):
        load(folder)[0]


def test_a_sealed_journal_that_lost_its_end_is_damaged(folder):
    journal = next(folder.glob(".*.journal"))
    (folder / ".episodes-000000002-000000002.journal").write_bytes(journal.read_bytes()[:-1])
    for use in (load, lambda folder: Recorder(golden.Robot(), folder)):
        with pytest.raises(EpisodeFileError, match="as many episodes as its name says"):
            use(folder)


def test_other_files_may_lie_beside_the_episodes(folder):
    for name in ("README.md", f"._{NAME}", "._x.journal", ".DS_Store"):
        (folder / name).write_text("not ours")
    assert len(load(folder)) == 3


@pytest.mark.parametrize(
    ("name", "match"),
    [("nowhere", "does not exist"), (".", "holds no recorded episodes"), (f"run/{NAME}", "a file")],
)
def test_load_says_why_there_is_nothing_to_load(name, match, folder):
    with pytest.raises(fh.ArgumentError, match=match):
        load(folder.parent / name)
