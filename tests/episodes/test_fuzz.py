"""Seeded damage to what the readers take. For a long hunt: pytest --hypothesis-profile=long"""

import random
import shutil

import msgspec
import pytest
from hypothesis import settings

import fehu_py as fh
from fehu_py.episodes import EpisodeFileError, journal, load
from fehu_py.episodes.files import Chunk
from fehu_py.episodes.infos import read_info, write_info
from tests.episodes import golden
from tests.episodes.test_files import NAME, rewrite
from tests.episodes.test_round_trips import INFOS

ROUNDS = 3 * settings().max_examples
ODD_VALUES = [None, 0, -1, 2**31, 2**63 - 1, 0.5, True, "", "7", "BOX", "{}", b"", [], [0], [b""]]


def damaged_bytes(rng, data):
    data, at = bytearray(data), rng.randrange(len(data))
    match rng.randrange(5):
        case 0:
            data[at] = rng.choice([0, 1, 127, 255])
        case 1:
            data[at : at + 4] = rng.randbytes(len(data[at : at + 4]))
        case 2:
            data[at:at] = rng.randbytes(rng.randint(1, 4))
        case _:
            data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def damage_data(rng, data):
    """Change one place somewhere in nested lists and dicts."""
    while True:
        step = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
        if not (isinstance(data[step], dict | list) and data[step] and rng.random() < 0.85):
            break
        data = data[step]
    if isinstance(data[step], bytes) and data[step] and rng.random() < 0.7:
        data[step] = damaged_bytes(rng, data[step])
    elif isinstance(data, list) and rng.random() < 0.3:
        data[step : step + 1] = [data[step]] * rng.choice([0, 2])
    else:
        data[step] = rng.choice(ODD_VALUES)


def read_or_refused(path):
    """Return the episodes, whose elements must be members, or None if the file is named as bad."""
    try:
        episodes = list(load(path.parent))
    except EpisodeFileError as error:
        assert path.name in str(error)
        return None
    for episode in episodes:
        assert len(episode.infos) == len(episode) + 1
        for action, step in episode.steps():
            assert action in episode.action_space
            assert step.observation in episode.observation_space
    return episodes


@pytest.mark.parametrize("pattern", ["*.parquet", ".*.journal"])
def test_damaged_bytes_give_the_same_episodes_or_an_error(pattern, tmp_path):
    [source] = golden.FOLDER.glob(pattern)
    path, rng = tmp_path / source.name, random.Random(0)
    shutil.copy(source, path)
    original, refusals = list(load(tmp_path)), 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged_bytes(rng, source.read_bytes()))
        episodes = read_or_refused(path)
        assert episodes in (None, original)
        refusals += episodes is None
    assert refusals > ROUNDS / 3


def test_wrong_rows_under_right_checksums_give_members_or_an_error(tmp_path):
    path, rng, refusals = tmp_path / NAME, random.Random(0), 0
    for _ in range(ROUNDS):
        shutil.copy(golden.FOLDER / NAME, path)
        try:
            rewrite(path, lambda rows: damage_data(rng, rows))
        except (ValueError, TypeError, OverflowError, AttributeError):
            continue  # Arrow itself cannot put that value in that column.
        refusals += read_or_refused(path) is None
    assert refusals > ROUNDS / 10


def test_wrong_chunks_under_right_checksums_give_members_or_an_error(tmp_path):
    [source] = golden.FOLDER.glob(".*.journal")
    opened = journal.Journal(source)
    [chunk] = opened.read_chunks(0)
    path, rng, refusals = tmp_path / source.name, random.Random(0), 0
    for _ in range(ROUNDS):
        fields = msgspec.msgpack.decode(msgspec.msgpack.encode(chunk))
        damage_data(rng, fields)
        if (
            len(fields) == len(Chunk.__struct_fields__)
            and type(fields[1]) is int
            and fields[1] >= 0
        ):
            record, _ = journal.chunk_record(Chunk(*fields))
            path.write_bytes(journal.journal_start(opened.header) + record)
            refusals += read_or_refused(path) is None
    assert refusals > ROUNDS / 3


def test_a_damaged_info_gives_a_dict_or_an_error():
    rng, texts, refusals = random.Random(0), list(map(write_info, INFOS[1:])), 0
    for _ in range(10 * ROUNDS):
        text = rng.choice(texts)
        if rng.random() < 0.5:
            text = damaged_bytes(rng, text.encode()).decode(errors="replace")
        else:
            damage_data(rng, data := msgspec.json.decode(text))
            text = msgspec.json.encode(data).decode()
        try:
            assert repr(read_info(text)).startswith("{")
        except fh.ElementError:
            refusals += 1
    assert refusals > 2 * ROUNDS
    with pytest.raises(fh.ElementError):
        read_info('{"$list":' * 10**5 + "0" + "}" * 10**5)
