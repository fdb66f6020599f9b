"""What the normalisers must do with padding, `clip` and stored batches, in every array library."""

import json
from collections import defaultdict

import numpy as np
import pytest

import fehu_py as fh
from fehu_py import wire
from fehu_py.vector.wrappers import NormalizeObservation, NormalizeReward
from tests.batch.envs import Puppet, moved, on_host
from tests.sample_spaces import same_element


def scene(number, pair):
    union = fh.OneOf([pair, number], labels=["walk", "jump"])  # The labels are not sorted.
    return fh.Dict(
        cars=fh.Sequence(fh.Dict(at=pair, aim=fh.Optional(number), move=union), max_length=3),
        lanes=fh.Optional(fh.Sequence(fh.Sequence(number, max_length=2), max_length=3)),
        last=union,
        either=fh.OneOf([number, fh.Optional(pair)]),
        time=number,
    )


# Zero is no member, so an unused slot holds a number that would spoil the statistics.
SCENE = scene(fh.Float(5, 9, dtype=np.float32), fh.Box(-30, -10, (2,)))
SCALED_SCENE = scene(fh.Float(dtype=np.float32), fh.Box(-np.inf, np.inf, (2,)))
PADDED = fh.pad_space(SCENE)
N = 64


def scenes(seed):
    rng = np.random.default_rng(seed)
    return [SCENE.sample(rng=rng) for _ in range(N)]


def padded(rows, space=SCENE):
    return fh.pad_batch(space, fh.concatenate(space, rows))


def map_floats(f, x, path=()):
    """Apply `f(path, leaf)` in an unpadded element. The path leaves out the places in lists."""
    match x:
        case dict():
            return {key: map_floats(f, item, (*path, key)) for key, item in x.items()}
        case (int() | str() as branch, item):
            return branch, map_floats(f, item, (*path, branch))
        case tuple():
            return tuple(map_floats(f, item, path) for item in x)
    return None if x is None else f(path, x)


def assert_scaled(batch, rows, seen, limit=np.inf):
    """Compare with rows that were scaled before they were padded, so by their own numbers only."""
    alike = defaultdict(list)
    map_floats(lambda path, x: alike[path].append(x), tuple(seen))
    moments = {path: (np.mean(xs, 0), np.std(xs, 0)) for path, xs in alike.items()}

    def scaled(path, x):
        mean, deviation = moments[path]
        return np.float32(np.clip((x - mean) / deviation, -limit, limit))

    expected = padded(map_floats(scaled, tuple(rows)), SCALED_SCENE)
    got, expected = (fh.flatten_batch(PADDED, each) for each in (batch, expected))
    np.testing.assert_allclose(got, expected, atol=2e-3)
    assert np.array_equal(got == 0, expected == 0)


class NormalizerCases:
    """A subclass gives `where`, the library and the device."""

    def showing(self, rows, space=PADDED, **options):
        puppet = Puppet(space, n=N, **self.where)
        puppet.show(padded(rows))
        return NormalizeObservation(puppet, **options)

    @pytest.mark.parametrize("clip", [None, 0.7])
    def test_only_the_slots_in_use_are_counted_and_the_others_give_zero(self, clip):
        first, second, third = scenes(0), scenes(1), scenes(2)
        served = fh.from_spec(wire.spec_from_json(wire.to_json(PADDED.spec)).unwrap())
        envs, limit = self.showing(first, served, clip=clip), clip or np.inf
        batch = on_host(envs, envs.reset()[0])
        assert_scaled(batch, first, first, limit)
        assert envs.observation_space.check(batch, cast=True).unwrap()
        envs.envs.show(padded(second))
        batch = on_host(envs, envs.step([0] * N).observations)
        assert_scaled(batch, second, first + second, limit)
        envs.envs.show(padded(third))
        batch = on_host(envs, envs.reset(mask=np.arange(N) < 5)[0])
        assert_scaled(batch, third[:5] + second[5:], first + second + third[:5], limit)

    def test_the_tags_above_at_count(self):
        whole = self.showing(scenes(0))
        part = self.showing(scenes(0), at=("cars", "value", "aim", "value"))
        whole, part = (on_host(envs, envs.reset()[0]) for envs in (whole, part))
        assert same_element(part["cars"]["value"]["aim"], whole["cars"]["value"]["aim"])
        assert same_element(part["time"], padded(scenes(0))["time"])

    def test_stored_observations_are_scaled_and_teach_nothing(self):
        envs, loaded, stored = self.showing(scenes(0)), self.showing(scenes(0)), scenes(1)[:7]
        envs.reset()
        loaded.load_state_dict(state := json.loads(json.dumps(envs.state_dict())))
        for batch in (padded(stored), moved(envs, padded(stored))):
            assert_scaled(on_host(envs, loaded.normalize(batch)), stored, scenes(0))
        assert loaded.state_dict() == state

    def test_rewards_are_clipped_after_they_are_scaled(self):
        results = []
        for clip in (None, 0.5):
            envs = NormalizeReward(Puppet(fh.Discrete(2), **self.where), clip=clip)
            envs.reset()
            envs.envs.give(np.float32([-90, 3, 100]), np.zeros(3, bool), np.zeros(3, bool))
            results.append(on_host(envs, envs.step([0] * 3).rewards).tolist())
        assert results[1] == [-0.5, results[0][1], 0.5]
