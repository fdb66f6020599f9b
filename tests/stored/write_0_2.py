"""Write what users of 0.2.0 would have stored: `python -m tests.stored.write_0_2`.

It runs only with that release installed, and is kept to show what the files hold.
"""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

import fehu_py as fh
from fehu_py import episodes, testing, wrappers
from fehu_py.interop.gymnasium import from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv
from fehu_py.vector import wrappers as vector_wrappers
from tests.stored import subjects, subjects_0_2
from tests.stored.playing import frozen, play
from tests.stored.subjects_0_2 import Camera, Dice, Game, Gearbox, Noisy, Patchy, Robot
from tests.stored.write import stored_space

HERE = Path(__file__).parent
STEPS = 7  # Enough for two episodes to end.


def pool(factory=Camera, **options):
    return VectorEnv([factory] * 2, **options)


def noisy_pool(**options):
    return pool(partial(Noisy, np.random.default_rng(5)), **options)


def normalized(envs):
    return vector_wrappers.NormalizeReward(vector_wrappers.NormalizeObservation(envs), gamma=0.9)


def single_stacks(folder):
    point = fh.Box(0, 1, (2,))
    return {
        "no wrapper": Robot,
        "ClipAction": lambda: wrappers.ClipAction(Camera()),
        "RescaleAction": lambda: wrappers.RescaleAction(Camera()),
        "RescaleAction with an Optional": lambda: wrappers.RescaleAction(Patchy()),
        "ClipObservation": lambda: wrappers.ClipObservation(Camera(), 0.2, 0.8, at="at"),
        "ClipObservation with an Optional": lambda: wrappers.ClipObservation(Patchy(), 0.2, 0.8),
        "ClipReward": lambda: wrappers.ClipReward(Camera()),
        "TimeLimit": lambda: wrappers.TimeLimit(Robot(), 3),
        "FlattenObservation": lambda: wrappers.FlattenObservation(Camera()),
        "Grayscale": lambda: wrappers.Grayscale(Camera(), at="frame"),
        "Resize": lambda: wrappers.Resize(Camera(), 2, 2, at="frame"),
        "StackFrames": lambda: wrappers.StackFrames(Camera(), 3, at="frame"),
        "MaxAndSkip": lambda: wrappers.MaxAndSkip(Camera(), 1, at="frame"),
        "MapAction": lambda: wrappers.MapAction(Camera(), point, subjects_0_2.turn),
        "MapObservation": lambda: wrappers.MapObservation(Camera(), point, subjects_0_2.position),
        "MapReward": lambda: wrappers.MapReward(Camera(), subjects_0_2.halved),
        "RecordEpisodeStatistics": lambda: wrappers.RecordEpisodeStatistics(Camera()),
        "RecordVideo": lambda: wrappers.RecordVideo(Camera(render_mode="rgb_array"), folder),
        "several wrappers": lambda: wrappers.RecordEpisodeStatistics(
            wrappers.FlattenObservation(
                wrappers.ClipAction(wrappers.RescaleAction(wrappers.TimeLimit(Camera(), 3)))
            )
        ),
        "arcade wrappers": lambda: wrappers.AtariFrames(
            wrappers.FireReset(wrappers.EpisodicLife(wrappers.Noop(wrappers.AtariEnv(Game()), 3))),
            2,
        ),
        "from_gymnasium": lambda: from_gymnasium(gymnasium.make("CartPole-v1")),
        "to_gymnasium": lambda: to_gymnasium(Robot()),
        "Recorder": lambda: episodes.Recorder(Robot(), folder),
    }


def vector_stacks(folder):
    return {
        "pool": lambda: pool(Robot),
        "pool, next_step": lambda: pool(autoreset="next_step"),
        "pool, disabled": lambda: pool(autoreset="disabled"),
        "pool of threads": lambda: pool(threads=True),
        "pool of workers": lambda: pool(Robot, workers=2),
        "pool with integer options": lambda: pool(Gearbox),
        "pool of workers with integer options": lambda: pool(Gearbox, workers=1),
        "pool that keeps its reset options": pool,
        "pool that drops its reset options": pool,
        "pool with a shared generator": noisy_pool,
        "pool of workers with a shared generator": lambda: noisy_pool(workers=2),
        "BatchEnv": Dice,
        "BatchEnv, next_step": lambda: Dice(autoreset="next_step"),
        "BatchEnv with integer options": lambda: Dice(fh.Choice([1, 2, 4])),
        "BatchEnv that keeps its reset options": Dice,
        "BatchEnv that drops its reset options": Dice,
        "vector ClipAction": lambda: vector_wrappers.ClipAction(pool()),
        "vector RescaleAction": lambda: vector_wrappers.RescaleAction(Dice()),
        "vector RescaleAction with an Optional": lambda: vector_wrappers.RescaleAction(
            pool(Patchy)
        ),
        "vector FlattenObservation": lambda: vector_wrappers.FlattenObservation(pool()),
        "vector RecordEpisodeStatistics": lambda: vector_wrappers.RecordEpisodeStatistics(Dice()),
        "vector wrapper over integer options": lambda: vector_wrappers.RecordEpisodeStatistics(
            pool(Gearbox)
        ),
        "ConvertArrays": lambda: vector_wrappers.ConvertArrays(Dice(), np),
        "NormalizeObservation": lambda: vector_wrappers.NormalizeObservation(pool()),
        "NormalizeObservation with an Optional": lambda: vector_wrappers.NormalizeObservation(
            pool(Patchy)
        ),
        "NormalizeReward": lambda: vector_wrappers.NormalizeReward(Dice()),
        "NormalizeReward, next_step": lambda: vector_wrappers.NormalizeReward(
            Dice(autoreset="next_step")
        ),
        "both normalizers": lambda: normalized(pool()),
        "vector from_gymnasium": lambda: from_gymnasium(gymnasium.make_vec("CartPole-v1", 2)),
        "vector from_gymnasium, sync": lambda: from_gymnasium(
            gymnasium.vector.SyncVectorEnv([partial(gymnasium.make, "CartPole-v1")] * 2)
        ),
        "vector to_gymnasium": lambda: to_gymnasium(pool(autoreset="next_step")),
        "vector to_gymnasium with integer options": lambda: to_gymnasium(pool(Gearbox)),
        "VectorRecorder": lambda: episodes.VectorRecorder(pool(Robot), folder),
    }


def actions_for(env, count):
    env.action_space.seed(0)
    return [env.action_space.sample() for _ in range(count)]


def stored_environment(name, env, folder):
    """Pickle an environment two steps into an episode, with what it went on to return."""
    arguments = {"options": {"top": 0.5}} if "reset options" in name else {}
    if "keeps" in name:
        arguments["keep_options"] = True
    env.reset(seed=1, **arguments)
    actions = actions_for(env, 2 + STEPS)
    play(env, actions[:2])
    entry = {"pickle": frozen(env, folder), "actions": frozen(actions[2:])}
    entry["next_steps"] = frozen(play(env, actions[2:]))
    env.close()
    return entry


def stored_environments():
    found = {}
    for stacks in (single_stacks, vector_stacks):
        for name in stacks(None):
            with tempfile.TemporaryDirectory() as folder:
                found[name] = stored_environment(name, stacks(folder)[name](), folder)
    return found


def stored_states():
    """Save each normaliser's state, with what a frozen one that loads it returns."""
    found = {}
    for name, make in subjects_0_2.NORMALIZERS.items():
        with make() as trained, make() as loaded:
            actions = actions_for(trained, STEPS)
            trained.reset(seed=1)
            play(trained, actions)
            loaded.load_state_dict(trained.state_dict())
            loaded.frozen = True
            loaded.reset(seed=2)
            found[name] = {"state": trained.state_dict(), "actions": frozen(actions)}
            found[name]["next_steps"] = frozen(play(loaded, actions))
    return found


def stored_episodes():
    """Leave a folder as a crash would: a Parquet file, and a journal of two more episodes."""
    with tempfile.TemporaryDirectory() as folder:
        with episodes.Recorder(Robot(), folder) as env:
            env.reset(seed=1, options={"level": 2})
            play(env, actions_for(env, 6))
        with episodes.Recorder(Robot(), folder) as env:
            env.reset(seed=2)
            play(env, actions_for(env, 9))
            shutil.copytree(folder, HERE / "0.2.0-episodes")
            return frozen(list(episodes.load(folder, **subjects_0_2.ROBOT_SPACES)))


def main():
    assert fh.__version__ == "0.2.0"
    new_spaces = {name: subjects_0_2.spaces()[name] for name in subjects_0_2.spaces()}
    old_spaces = {name: subjects.spaces()[name] for name in subjects.spaces()}
    report = testing.check_env(Robot(), episodes=2)
    stored = {
        "spaces": {name: stored_space(space) for name, space in new_spaces.items()},
        "specs": frozen({name: space.spec for name, space in new_spaces.items()}),
        "older_spaces": frozen(old_spaces),
        "objects": frozen(subjects.objects()),
        "errors": frozen(subjects.errors()),
        "report": frozen(report),
        "environments": stored_environments(),
        "states": stored_states(),
        "episodes": stored_episodes(),
    }
    with (HERE / "0.2.0.json").open("x", encoding="utf-8") as file:
        print(json.dumps(stored, indent=1), file=file)


if __name__ == "__main__":
    main()
