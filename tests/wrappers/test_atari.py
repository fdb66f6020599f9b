"""On the real emulator."""

import copy
import subprocess
import sys
from pathlib import Path

import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TransformObservation

import fehu_py as fh
from fehu_py import wrappers as w
from fehu_py.interop.gymnasium import to_gymnasium
from tests.sample_spaces import same_element
from tests.wrappers.sample_envs import episode, started

gymnasium.register_envs(ale_py)

EXAMPLE = Path(__file__).parents[2] / "examples" / "atari_frames.py"


def gymnasiums_chain(game, noop_max, frame_skip=4, sticky_actions=0.25):
    env = gymnasium.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=sticky_actions)
    return FrameStackObservation(AtariPreprocessing(env, noop_max, frame_skip), 4)


def small(screen):
    return cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA)


def play(env, rng):
    """Take random actions until the episode ends, and return its steps."""
    steps = [env.step(env.action_space.sample(rng=rng))]
    while not (steps[-1].terminated or steps[-1].truncated):
        steps.append(env.step(env.action_space.sample(rng=rng)))
    return steps


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "settings", "least_games"),
    [
        ("Breakout", {"noop_max": 0}, 2),
        ("Pong", {"noop_max": 0}, 0),
        ("AirRaid", {"noop_max": 0}, 0),
        ("SpaceInvaders", {"noop_max": 0, "sticky_actions": 0}, 0),
        ("MsPacman", {"noop_max": 0, "frame_skip": 1}, 0),
        ("Breakout", {"noop_max": 30, "frame_skip": 3}, 1),
    ],
)
def test_frames_and_rewards_are_gymnasiums(game, settings, least_games):
    ours, theirs = w.make_atari(game, **settings), gymnasiums_chain(game, **settings)
    assert ours.observation_space == fh.Box(0, 255, (4, 84, 84), np.uint8)
    assert ours.action_space == fh.Discrete(theirs.action_space.n)
    assert same_element(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])
    games, scored = 0, False
    for action in np.random.default_rng(0).integers(ours.action_space.n, size=500):
        step, (frames, *rest, info) = ours.step(action), theirs.step(action)
        assert list(step[1:4]) == rest
        assert info.items() <= step.info.items()
        scored |= step.reward != 0
        if step.terminated:
            games += 1
            assert same_element(step.observation[:-1], frames[:-1])
            assert same_element(ours.reset()[0], theirs.reset()[0])
        else:
            assert same_element(step.observation, frames)
    assert scored
    assert games >= least_games


@pytest.mark.parametrize("n_frames", [201, 202, 203, 204])
def test_the_frame_that_ends_an_episode_is_fresh(n_frames):
    env = w.make_atari("pong", noop_max=0, sticky_actions=0)
    ale = env.get_wrapper_attr("ale")
    ale.setInt("max_num_frames_per_episode", n_frames)
    last = episode(started(env))[-1]
    assert (last.terminated, last.truncated) == (False, True)
    assert last.info["episode_frame_number"] == n_frames
    expected = ale.getScreenGrayscale()
    if n_frames % 4 == 0:
        env.reset(seed=0)
        for _ in range(n_frames - 1):
            ale.act(ale_py.Action.NOOP)
        expected = np.maximum(expected, ale.getScreenGrayscale())
    assert same_element(last.observation[-1], small(expected))


def test_the_chain_is_what_the_separate_wrappers_give():
    game = w.AtariEnv(gymnasium.make("ALE/Pong-v5", frameskip=1, obs_type="grayscale"))
    separate = w.StackFrames(w.Resize(w.MaxAndSkip(game), 84, 84), 4, axis=0)
    chain = w.make_atari("pong", noop_max=0)
    assert same_element(chain.reset(seed=1)[0], separate.reset(seed=1)[0])
    for action in np.random.default_rng(0).integers(6, size=100):
        assert same_element(chain.step(action), separate.step(action))


def test_grayscale_then_resize_gives_opencvs_frames():
    raw = gymnasium.make("ALE/MsPacman-v5")
    env = started(w.Resize(w.Grayscale(w.AtariEnv(raw)), 84, 84))
    for _ in range(20):
        frame = env.step(2).observation
        screen = raw.unwrapped.ale.getScreenRGB()
        assert same_element(frame, small(cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)))


def test_noops_follow_the_seed_or_else_the_scope():
    def starts(env, seed=None):
        return [env.reset(seed=s)[1]["episode_frame_number"] for s in (seed, *[None] * 7)]

    env = w.make_atari("pong")
    first = starts(env, 0)
    assert starts(env, 0) == first != starts(env, 1)
    assert all(1 <= frame <= 30 for frame in first)
    with fh.rng_scope(0):
        scoped = starts(w.make_atari("pong"))
    with fh.rng_scope(0):
        assert starts(w.make_atari("pong")) == scoped


def test_the_score_is_the_whole_games_and_unclipped():
    plain = started(w.make_atari("space_invaders"))
    score = sum(step.reward for step in play(plain, np.random.default_rng(0)))
    env = started(w.make_atari("space_invaders", episodic_life=True, clip_reward=True))
    rng, lives = np.random.default_rng(0), []
    for _ in range(3):
        lives.append(play(env, rng))
        env.reset()
    assert ["episode" in life[-1].info for life in lives] == [False, False, True]
    assert lives[-1][-1].info["episode"]["r"] == score
    assert 0 < sum(step.reward for life in lives for step in life) < score


def test_fire_reset_serves_the_ball_after_every_life():
    env = w.make_atari("breakout", episodic_life=True, fire_reset=True, sticky_actions=0)
    env, lives = w.TimeLimit(env, 300), []
    for seed in (0, *[None] * 5):
        lives.append(env.reset(seed=seed)[1]["lives"])
        assert episode(env)[-1].terminated  # With no ball, no-ops would run into the limit.
    assert lives == [5, 4, 3, 2, 1, 5]


def test_games_without_fire_or_noop_start_all_the_same():
    freeway = w.make_atari("freeway", noop_max=0, fire_reset=True)
    assert freeway.reset(seed=0)[1]["episode_frame_number"] == 0
    with pytest.raises(fh.UnsupportedSpaceError, match="needs the action FIRE"):
        w.FireReset(freeway)
    backgammon = w.make_atari("backgammon")
    assert "NOOP" not in backgammon.get_wrapper_attr("get_action_meanings")()
    assert backgammon.reset(seed=0)[1]["episode_frame_number"] > 0


@pytest.mark.parametrize("name", ["ms_pacman", "ALE/MsPacman-v5"])
def test_a_game_has_several_spellings_and_renders(name):
    env = started(w.make_atari(name, render_mode="rgb_array"))
    assert repr(env.unwrapped) == "Emulator('ms_pacman')"
    assert (env.render_mode, env.render().shape) == ("rgb_array", (210, 160, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"game": "brakeout"}, "did you mean 'breakout'"),
        ({"game": "PongNoFrameskip-v4"}, "did you mean 'pong'"),
        ({"game": "warlords"}, "game must name an Atari game"),
        ({"game": None}, "game must be a string"),
        ({"noop_max": -1}, "noop_max"),
        ({"frame_skip": 0}, "frame_skip"),
        ({"sticky_actions": 1.5}, "sticky_actions"),
        ({"sticky_actions": float("nan")}, "sticky_actions"),
        ({"sticky_actions": True}, "sticky_actions"),
        ({"sticky_actions": 10**400}, "sticky_actions"),
        ({"clip_reward": "no"}, "clip_reward"),
        ({"render_mode": "ansi"}, "render_mode"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(fh.FehuError, match=message):
        w.make_atari(**{"game": "pong", **arguments})


def test_names_beneath_gymnasiums_map_of_actions_are_not_used():
    freeway = gymnasium.make("ALE/Freeway-v5")
    mapped = gymnasium.wrappers.TransformAction(freeway, int, gymnasium.spaces.Discrete(2))
    assert w.FireReset(w.AtariEnv(mapped)).reset()[1]["episode_frame_number"] == 4


def test_atari_env_turns_lazy_frames_into_arrays():
    class Lazy:
        def __init__(self, frame):
            self.frame = frame

        def __array__(self, dtype=None, copy=None):
            return self.frame

    raw = gymnasium.make("ALE/Pong-v5")
    env = w.AtariEnv(TransformObservation(raw, Lazy, raw.observation_space))
    assert same_element(env.reset(seed=0)[0], raw.unwrapped.ale.getScreenRGB())
    assert same_element(env.step(0).observation, raw.unwrapped.ale.getScreenRGB())


def test_atari_env_refuses_what_its_types_would_misname():
    with pytest.raises(fh.UnsupportedSpaceError, match="AtariEnv needs a Box of uint8"):
        w.AtariEnv(gymnasium.make("CartPole-v1"))
    with pytest.raises(fh.UnsupportedSpaceError, match="AtariEnv needs a Discrete"):
        w.AtariEnv(gymnasium.make("ALE/Pong-v5", continuous=True, full_action_space=True))


@pytest.mark.slow
def test_the_example_saves_a_picture_of_a_game_in_motion(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    picture = cv2.imread(str(tmp_path / "atari_frames.png"), cv2.IMREAD_UNCHANGED)
    assert picture.shape == (3 * 84, 4 * 84)
    tiles = [tile for row in np.vsplit(picture, 3) for tile in np.hsplit(row, 4)]
    assert len({tile.tobytes() for tile in tiles}) == 12


def test_the_score_cannot_be_replaced_and_the_game_cannot_be_copied():
    with w.make_atari("pong", clip_reward=True) as env:
        assert to_gymnasium(env).metadata["render_fps"] == 30
        with pytest.raises(fh.ArgumentError, match="stats_key"):
            w.RecordEpisodeStatistics(env)
        env.reset(seed=0)
        with pytest.raises(fh.StateError, match=r"Emulator\('pong'\) cannot be copied .* AtariEnv"):
            copy.deepcopy(env)
