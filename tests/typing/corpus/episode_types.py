"""Episodes keep the types of the environment that played them, or of the spaces that load them."""

from typing import Any, assert_type

import fehu_py as fh
from fehu_py.episodes import Episode, Recorder, VectorRecorder, collect, load
from fehu_py.vector import BaseVectorEnv


def episodes_are_typed(env: fh.Env[str, int], envs: BaseVectorEnv[str, int]) -> None:
    assert_type(Recorder(env, "run"), Recorder[str, int])
    assert_type(VectorRecorder(envs, "run"), VectorRecorder[str, int])
    action, step = next(next(collect(env, len, episodes=1)).steps())
    assert_type(action, int)
    assert_type(step.observation, str)
    episodes = load("run", observation_space=env.observation_space, action_space=env.action_space)
    assert_type(episodes[1:][0], Episode[str, int])
    assert_type(load("run", action_space=env.action_space)[0], Episode[Any, int])
    assert_type(load("run")[0], Episode[Any, Any])
