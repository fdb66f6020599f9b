"""Environments that release 0.1.0 pickled go on as they would have. If not, mend the code."""

import base64
import json
import pickle
from pathlib import Path

import pytest

import fehu_py as fh
from tests.sample_spaces import same_element
from tests.wrappers.sample_envs import episode, started
from tests.wrappers.write_stored import stacks

STORED = json.loads(Path(__file__).with_name("0.1.0.json").read_text("utf-8"))

every_stack = pytest.mark.parametrize("name", STORED)


def opened(name, what):
    return pickle.loads(base64.b64decode(STORED[name][what]))


def without_seconds(steps):
    steps[-1].info.get("game", {}).pop("t", None)
    return steps


@every_stack
def test_a_running_environment_finishes_its_episode_and_starts_the_next(name):
    old, (_, action) = opened(name, "running"), stacks()[name]
    for env in (pickle.loads(pickle.dumps(old)), old):
        steps = episode(env, action)
        assert same_element(without_seconds(steps), without_seconds(opened(name, "steps")))
        assert same_element(env.reset(), opened(name, "next_start"))


@every_stack
def test_a_new_environment_is_as_one_made_today(name):
    today, action = stacks()[name]
    old, new = (episode(started(env), action) for env in (opened(name, "new"), today))
    assert same_element(without_seconds(old), without_seconds(new))


@every_stack
@pytest.mark.parametrize(
    ("phase", "reason"), [("new", "not been reset"), ("ended", "has ended"), ("closed", "closed")]
)
def test_the_phase_is_kept(name, phase, reason):
    with pytest.raises(fh.StateError, match=reason):
        opened(name, phase).step(stacks()[name][1])


def test_a_phase_that_was_pickled_by_name_opens():
    assert pickle.loads(b"cbuiltins\ngetattr\n(cfehu_py.env\n_Phase\nVBROKEN\ntR.") == "failed"


def test_the_figures_of_past_episodes_are_kept():
    env = opened("episodes", "ended")
    assert (env.stats_key, list(env.return_queue), list(env.length_queue)) == ("game", [-8], [4])
