import pickle

import cv2
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.wrappers import RecordVideo
from tests.wrappers.sample_envs import episode, started


class Dawn(fh.Env[int, int]):
    """Grows brighter for three steps, on one canvas of odd height and width."""

    def __init__(self, render_mode="rgb_array"):
        super().__init__(render_mode=render_mode)
        self.canvas, self.metadata = np.zeros((15, 21, 3), np.uint8), {"render_fps": 12}

    def _reset(self, seed, options):
        self.time = 0
        return 0, {}

    def _step(self, action):
        self.time += 1
        return fh.Step(self.time, terminated=self.time == 3)

    def _render(self):
        self.canvas[...] = 60 * self.time
        return self.canvas


def watched(path):
    """Return the time that each frame shows."""
    video, times = cv2.VideoCapture(str(path)), []
    assert video.get(cv2.CAP_PROP_FPS) == 12
    while (frame := video.read()[1]) is not None:
        assert frame.shape == (16, 22, 3)
        times.append(round(frame.mean() / 60))
    return times


@pytest.mark.slow
def test_one_episode_in_every_few_is_saved_whole_when_it_ends(tmp_path):
    env = started(RecordVideo(Dawn(), tmp_path / "new" / "-my videos", every=2))
    for _ in range(4):
        episode(started(env))
    started(env)
    assert [path.name for path in env.paths] == ["episode-000000.mp4", "episode-000002.mp4"]
    assert [watched(path) for path in env.paths] == [[0, 1, 2, 3]] * 2
    env.close()
    assert sorted(tmp_path.rglob("*.mp4")) == env.paths


@pytest.mark.slow
def test_a_reset_or_a_close_keeps_what_it_cuts_off(tmp_path):
    with RecordVideo(Dawn(), tmp_path) as env:
        started(env).step(0)
        started(env).step(0), env.step(0)
    assert [watched(path) for path in env.paths] == [[0, 1], [0, 1, 2]]


@pytest.mark.slow
def test_no_file_is_overwritten_and_a_copy_writes_its_own(tmp_path):
    (tmp_path / "episode-000000.mp4").write_text("mine")
    env = started(RecordVideo(Dawn(), tmp_path))
    env.step(0)
    twin = pickle.loads(pickle.dumps(env))
    episode(twin), episode(env)
    assert (tmp_path / "episode-000000.mp4").read_text() == "mine"
    assert [watched(path) for path in env.paths + twin.paths] == [[0, 1, 2, 3], [2, 3]]


def test_bad_arguments_and_frames_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(fh.ArgumentError, match=r'Dawn is None: make it with render_mode="rgb_a'):
        RecordVideo(Dawn(None), tmp_path)
    for bad in ({"folder": 3}, {"folder": tmp_path / "file"}, {"every": 0}, {"fps": np.nan}):
        with pytest.raises(fh.FehuError, match=f"^{next(iter(bad))} must"):
            RecordVideo(Dawn(), **{"folder": tmp_path, **bad})
    with started(RecordVideo(Dawn(), tmp_path)) as env:
        env.env.canvas = np.zeros((4, 4, 3), np.uint8)
        with pytest.raises(fh.ElementError, match="frames of one shape"):
            env.step(0)
        env.env.canvas = np.zeros((4, 4, 3))
        with pytest.raises(fh.ElementError, match="Dawn rendered an array of float64"):
            env.reset()
