"""`GymnasiumVectorEnv`, beside Gymnasium's own vector environment and under its wrappers."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation, RecordEpisodeStatistics

import fehu_py as fh
from fehu_py.interop.gymnasium import GymnasiumVectorEnv, from_gymnasium, to_gymnasium
from fehu_py.vector import VectorEnv
from tests.sample_spaces import SPACES, same_element
from tests.vector.envs import Counter, Sampler

MODES = {"same_step": AutoresetMode.SAME_STEP, "next_step": AutoresetMode.NEXT_STEP}


def pair(name, autoreset, workers=0):
    factories = [lambda: from_gymnasium(gymnasium.make(name))] * 3
    ours = to_gymnasium(VectorEnv(factories, autoreset=autoreset, workers=workers))
    return ours, SyncVectorEnv([lambda: gymnasium.make(name)] * 3, autoreset_mode=MODES[autoreset])


def trajectory(envs):
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(80, 3))
    results = [envs.reset(seed=5), *map(envs.step, actions)]
    envs.close()
    for *_, info in results:
        info.get("episode", {}).pop("t", None)  # Seconds on the clock.
        if "final_obs" in info:
            info["final_obs"] = list(info["final_obs"])
    return results


@pytest.mark.parametrize("autoreset", MODES)
def test_cartpole_is_as_in_gymnasium_under_its_statistics(autoreset):
    ours, theirs = pair("CartPole-v1", autoreset)
    assert ours.metadata == theirs.metadata
    assert ours.metadata["autoreset_mode"] is MODES[autoreset]
    for name in ("observation_space", "action_space"):
        assert getattr(ours, name) == getattr(theirs, name)
        assert getattr(ours, f"single_{name}") == getattr(theirs, f"single_{name}")
    got, expected = (trajectory(RecordEpisodeStatistics(envs)) for envs in (ours, theirs))
    assert sum("episode" in info for *_, info in got) > 3
    np.testing.assert_equal(got, expected)
    with pytest.raises(fh.StateError, match="is closed"):
        ours.fehu_env.reset()


@pytest.mark.slow
def test_workers_are_as_in_gymnasium_under_its_normalisation():
    got, expected = (
        trajectory(RecordEpisodeStatistics(NormalizeObservation(envs)))
        for envs in pair("CartPole-v1", "next_step", workers=2)
    )
    np.testing.assert_equal(got, expected)


@pytest.mark.parametrize("autoreset", MODES)
def test_infos_have_gymnasiums_layout(autoreset):
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    got, expected = map(trajectory, pair(name, autoreset))
    assert got[1][-1]["action_mask"].shape == (3, 6)
    np.testing.assert_equal(got, expected)


class Reporting(Counter):
    def __init__(self, info):
        super().__init__()
        self.info = info

    def _reset(self, seed, options):
        return self.total, self.info


def test_no_number_in_an_info_is_changed_to_fit_another():
    infos = [
        {"score": 0, "id": 2**60 + 1, "path": np.ones(2), "deep": {"a": 1}},
        {"score": 0.5, "id": 0.5, "path": np.ones(3), "name": "b"},
    ]
    envs = to_gymnasium(
        VectorEnv([lambda info=info: Reporting(info) for info in infos], autoreset="same_step")
    )
    _, info = envs.reset()
    assert same_element(info["score"], np.array([0, 0.5]))
    assert info["id"].tolist() == [2**60 + 1, 0.5]
    assert (info["name"].tolist(), info["_name"].tolist()) == ([None, "b"], [False, True])
    np.testing.assert_equal(DictInfoToList(envs).reset()[1], infos)


@pytest.mark.parametrize(
    "name", ["record_nested", "choice_enum", "multi_discrete", "tuple", "one_of_typed", "graph"]
)
def test_elements_are_members_of_the_gymnasium_spaces(name):
    envs = to_gymnasium(
        VectorEnv([lambda: Sampler(SPACES[name])] * 2, autoreset="same_step", indices=True)
    )
    envs.action_space.seed(0)
    assert envs.reset(seed=0)[0] in envs.observation_space
    finals = []
    for _ in range(8):
        observations, *_, info = envs.step(envs.action_space.sample())
        assert observations in envs.observation_space
        finals += list(info["final_obs"][info["_final_obs"]]) if "final_obs" in info else []
    assert finals
    assert all(final in envs.single_observation_space for final in finals)


def test_call_render_and_refusals():
    envs = to_gymnasium(VectorEnv([Counter] * 2, autoreset="same_step"))
    envs.reset(seed=[3, 4])
    assert envs.call("scaled", 2, plus=1) == (11, 11)
    assert envs.get_attr("goal") == (5, 5)
    assert envs.metadata["render_modes"] == [envs.render_mode] == ["rgb_array"]
    assert same_element(envs.render(), (np.zeros(1, np.float32),) * 2)
    envs.set_attr("goal", 7)
    assert envs.get_attr("goal") == (7, 7)
    with pytest.raises(fh.ArgumentTypeError, match="vector environment"):
        GymnasiumVectorEnv(Counter())


def test_dropping_the_bridge_leaves_our_environment_open():
    with VectorEnv([Counter], autoreset="same_step") as envs:
        to_gymnasium(envs)
        assert envs.call("goal") == [5]
