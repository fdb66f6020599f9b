"""`batches` gives every transition or window once, and `lengths` and `returns` agree with it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

import fehu_py as fh
from fehu_py.episodes import Episode, Recorder, buffer, journal, load, parquet, save, writer
from fehu_py.wire import Codec
from tests.episodes import golden

Count = Annotated[int, fh.Int(0, 999)]
LENGTHS = [1, 30, 4, 8, 2, 1, 13, 4, 9, 3, 21, 5]


@dataclass(frozen=True)
class View:
    code: Count  # The episode times 50, plus the step.
    seen: Annotated[tuple[Count, ...], fh.Sequence(fh.Int(0, 999), max_length=2)]


def view(code):
    return View(code, (code,) * (code % 3))


class Counter(fh.Env[View, Count | None]):
    """Episodes terminate, are truncated, do both, and are cut off, by turns."""

    def _reset(self, seed, options):
        self.episode, self.t = seed, 0
        return view(50 * seed), {}

    def _step(self, action):
        self.t += 1
        code, is_last = 50 * self.episode + self.t, self.t == LENGTHS[self.episode]
        flags = is_last and self.episode % 4 in (0, 2), is_last and self.episode % 4 in (1, 2)
        return fh.Step(view(code), code / 2, *flags)


def action_at(code):
    return code if code % 2 else None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Several files and an open journal, in groups so small that episodes span many."""
    path = tmp_path_factory.mktemp("counted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "_ROWS_A_GROUP", 4)
        patch.setattr(buffer, "_MOST_STEPS_A_CHUNK", 4)
        patch.setattr(writer, "BYTES_A_JOURNAL", 1500)
        with Recorder(Counter(), path) as first, Recorder(Counter(), path) as second:
            for seed, length in enumerate(LENGTHS):
                env = first if seed < 9 else second
                env.reset(seed=seed)
                for t in range(length):
                    env.step(action_at(50 * seed + t))
                if seed == 8:
                    first.close()
                    patch.setattr(writer, "BYTES_A_JOURNAL", 10**9)
            second.reset(seed=0)
            assert load(path)[-1].number is None and len(list(path.glob("*.parquet"))) > 1
            yield path


def starts_of(batches):
    return [code for batch in batches for code in batch.observations["code"].tolist()]


@pytest.mark.parametrize("memory", [1, 8000, 2**30])
@pytest.mark.parametrize(
    ("window", "part"),
    [(None, slice(None)), (1, slice(1, 7)), (3, slice(None, None, -3)), (9, slice(None))],
)
def test_every_window_comes_once(folder, window, part, memory):
    episodes = load(folder, observation_space=fh.space_of(View))[part]
    batches = list(episodes.batches(7, window=window, seed=0, memory=memory))
    k, starts = window or 1, []
    assert {len(batch.rewards) for batch in batches[:-1]} == {7}
    for batch in batches:
        codes = batch.observations["code"]
        assert codes.shape[1:] == (() if window is None else (k,))
        assert (np.diff(codes.reshape(-1, k)) == 1).all()
        assert (batch.next_observations["code"] == codes + 1).all()
        assert (batch.rewards == (codes + 1) / 2).all()
        is_last, ending = codes % 50 + 1 == np.take(LENGTHS, codes // 50), codes // 50 % 4
        assert (batch.terminated == is_last & (ending % 2 == 0)).all()
        assert (batch.truncated == is_last & (ending != 0)).all()
        for column, expected in [
            (batch.actions, action_at),
            (batch.observations["seen"], lambda code: view(code).seen),
            (batch.next_observations["seen"], lambda code: view(code + 1).seen),
        ]:
            rows = [tuple(map(expected, x)) if window else expected(x) for x in codes.tolist()]
            assert column == tuple(rows)
        starts += codes.reshape(-1, k)[:, 0].tolist()
    wanted = sorted(range(len(LENGTHS))[part])
    assert sorted(starts) == [50 * i + t for i in wanted for t in range(LENGTHS[i] - k + 1)]


@pytest.mark.parametrize("memory", [1, 2**30])
def test_a_seed_repeats_its_order(folder, memory):
    episodes = load(folder)
    first, again, other = (starts_of(episodes.batches(9, seed=s, memory=memory)) for s in (1, 1, 2))
    assert first == again != other and first != sorted(first)


def test_padded_windows_are_arrays(folder, monkeypatch):
    monkeypatch.setattr(parquet, "_ROWS_A_PIECE", 3)
    [batch] = load(folder).batches(999, window=2, pad=True)
    codes, seen = batch.observations["code"], batch.observations["seen"]
    assert (seen["mask"] == (np.arange(2) < codes[..., None] % 3)).all()
    assert (seen["value"] == seen["mask"] * codes[..., None]).all()
    assert (batch.actions["present"] == codes % 2).all()


def test_every_kind_gives_the_rows_of_its_episodes(monkeypatch):
    episodes = load(golden.FOLDER)
    observations, actions = episodes.observation_space, episodes.action_space

    def messages(space, batch):
        return list(map(Codec(space, out_of_bounds="warn").encode, fh.iterate(space, batch)))

    expected = []
    for episode in episodes:
        seen = messages(observations, episode.observations)
        expected += zip(seen[:-1], messages(actions, episode.actions), seen[1:], strict=True)
    monkeypatch.setattr(parquet, "_ROWS_A_PIECE", 2)
    found = []
    for batch in episodes.batches(3, memory=1):
        before, after = (
            messages(observations, x) for x in (batch.observations, batch.next_observations)
        )
        found += zip(before, messages(actions, batch.actions), after, strict=True)
    assert sorted(found) == sorted(expected) != []


def test_a_list_with_no_largest_length_cannot_be_padded(tmp_path):
    lists = fh.Dict(cars=fh.Sequence(fh.Discrete(2)))
    columns = {"cars": ((), (1,))}, np.array([0]), np.zeros(1), [{}, {}]
    save([Episode(lists, fh.Discrete(2), *columns)], tmp_path)
    with pytest.raises(fh.UnsupportedSpaceError, match=r"observation\.cars"):
        load(tmp_path).batches(1, pad=True)


def test_batches_are_migrated(folder):
    @dataclass(frozen=True)
    class Renamed:
        number: Annotated[int, fh.Int(0, 560)]

    @dataclass(frozen=True)
    class Narrow:
        number: Annotated[int, fh.Int(0, 552)]

    changes = {"renames": {("observation", "code"): "number"}, "drop": [("observation", "seen")]}
    [batch] = load(folder, observation_space=fh.space_of(Renamed), **changes).batches(999)
    assert (batch.next_observations["number"] == 2 * batch.rewards).all()
    with pytest.raises(fh.ElementError, match="without the spaces") as caught:
        list(load(folder, observation_space=fh.space_of(Narrow), **changes).batches(999))
    assert caught.value.path[:2] in [("observation", step) for step in (3, 4, 5)]


@pytest.mark.parametrize("part", [slice(None), slice(9, 2, -2), slice(0)])
def test_lengths_and_returns_read_no_element(folder, part, monkeypatch):
    episodes = load(folder)[part]
    returns = [episode.rewards.sum() for episode in episodes]
    for kind in (parquet.ParquetFile, journal.Journal):
        monkeypatch.setattr(kind, "read_group", None)
    assert (episodes.lengths.tolist(), episodes.returns.tolist()) == (LENGTHS[part], returns)


def test_bad_arguments_are_refused_at_the_call(folder):
    episodes = load(folder)
    with pytest.raises(fh.ArgumentError, match=f"{folder.name}.*at most 30"):
        episodes.batches(4, window=31)
    assert [batch.rewards.shape for batch in episodes.batches(4, window=30)] == [(1, 30)]
    assert list(episodes[:0].batches(4, window=2)) == []
    for name, x in [("size", 0), ("window", 0), ("memory", 0.5), ("seed", -1), ("pad", "yes")]:
        with pytest.raises(fh.FehuError, match=name):
            episodes.batches(**{"size": 4, name: x})


@pytest.mark.parametrize("window", [None, 2])
def test_changing_a_ragged_element_of_one_minibatch_changes_no_other(tmp_path, window):
    class Ones(fh.Env):
        def _reset(self, seed, options):
            return (np.ones(1, np.float32),), {}

        def _step(self, action):
            return fh.Step((np.ones(1, np.float32),))

    lists = fh.Sequence(fh.Box(0, 1, (1,)))
    with Recorder(Ones(observation_space=lists, action_space=fh.Bool()), tmp_path) as env:
        env.reset(seed=0)
        for _ in range(5):
            env.step(True)
    seen = []
    for batch in load(tmp_path).batches(1, window=window, seed=0):
        for [row] in (batch.observations, batch.next_observations):
            for [array] in row if window else [row]:
                seen.append(array.item())
                array[:] = 0
    assert seen == [1] * (16 if window else 10)
