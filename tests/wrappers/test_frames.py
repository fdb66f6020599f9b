import numpy as np
import pytest

import fehu_py as fh
from fehu_py.wrappers import MaxAndSkip, StackFrames, TimeLimit
from tests.sample_spaces import same_element
from tests.wrappers.sample_envs import Film, OneBufferFilm, episode, started

either_film = pytest.mark.parametrize("film", [Film, OneBufferFilm])


def lamps(film, n_steps):
    """Frame `t` lights lamp `t` alone, so a maximum shows which frames went into it."""
    return film(fh.Box(0, 1, (n_steps + 1,), np.uint8), np.eye(n_steps + 1, dtype=np.uint8))


@either_film
@pytest.mark.parametrize(
    ("skip", "n_steps", "lit", "rewards"),
    [
        (4, 8, [[3, 4], [7, 8]], [10, 26]),
        (4, 7, [[3, 4], [6, 7]], [10, 18]),
        (4, 6, [[3, 4], [5, 6]], [10, 11]),
        (4, 5, [[3, 4], [5]], [10, 5]),
        (2, 3, [[1, 2], [3]], [3, 3]),
        (1, 3, [[1], [2], [3]], [1, 2, 3]),
    ],
)
def test_max_and_skip_pools_the_last_frames_of_this_step_only(film, skip, n_steps, lit, rewards):
    env = MaxAndSkip(lamps(film, n_steps), skip)
    for _ in range(2):
        steps = episode(started(env), action=2)
        assert [np.flatnonzero(step.observation).tolist() for step in steps] == lit
        assert [step.reward for step in steps] == rewards
        assert [step.info["time"] for step in steps] == [frames[-1] for frames in lit]
    assert env.unwrapped.actions == [2] * n_steps * 2


def test_max_and_skip_stops_at_a_truncation():
    step = started(MaxAndSkip(TimeLimit(lamps(Film, 8), 3))).step(0)
    assert step[1:] == (6.0, False, True, {"time": 3})


@either_film
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((), -1), ((2,), 0), ((2, 4), -1), ((2, 4), 0), ((2, 4), 1), ((2, 4, 5), -2)],
)
def test_a_stack_is_numpys_and_is_never_overwritten(film, shape, axis):
    rng = np.random.default_rng(0)
    space = fh.Box(-rng.random(shape), rng.random(shape), shape)
    frames = [space.sample(rng=rng) for _ in range(5)]
    env = StackFrames(film(space, frames), 3, axis)
    padded = [frames[0]] * 2 + frames
    expected = [np.stack(padded[t : t + 3], axis) for t in range(5)]
    for _ in range(2):
        stacks = [env.reset()[0], *(step.observation for step in episode(env))]
        assert same_element(stacks, expected)
    low, high = (np.stack([bound] * 3, axis) for bound in (space.low, space.high))
    assert env.observation_space == fh.Box(low, high)


def test_writing_to_a_stack_changes_no_later_one():
    env = StackFrames(lamps(Film, 2), 2, axis=0)
    env.reset()[0][...] = 0
    assert env.step(0).observation.tolist() == [[1, 0, 0], [0, 1, 0]]


def test_each_repeat_gets_the_action_as_it_was_given():
    class Damping(fh.Env):
        def __init__(self):
            super().__init__(observation_space=fh.Box(0, 1), action_space=fh.Dict(a=fh.Box(1, 2)))

        def _reset(self, seed, options):
            return [0], {}

        def _step(self, action):
            action["a"] *= 0.5
            return fh.Step([0], reward=action["a"][0])

    env = MaxAndSkip(Damping(), 4)
    env.reset()
    assert env.step({"a": np.float32([2])}).reward == 4
