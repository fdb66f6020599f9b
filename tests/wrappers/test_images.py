import cv2
import numpy as np
import pytest

import fehu_py as fh
from fehu_py.wrappers import Grayscale, Resize
from fehu_py.wrappers.atari.opencv import SCREEN, ScreenResize
from tests.sample_spaces import same_element
from tests.wrappers.sample_envs import OneBufferFilm, episode, still

every_dtype = pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])


def shown(env):
    first = env.reset()[0]
    assert same_element(env.step(0).observation, first)
    return first


def by_area(frame, width, height):
    return cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)


@every_dtype
def test_grey_pixels_are_unchanged(dtype):
    top = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    grey = np.linspace(0, top, 256).astype(dtype).reshape(8, 32)
    env = Grayscale(still(fh.Box(0, top, (8, 32, 3), dtype), np.dstack([grey] * 3)))
    assert env.observation_space == fh.Box(0, top, (8, 32), dtype)
    assert same_element(shown(env), grey)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_the_luma_is_opencvs(dtype):
    inner = still(fh.Box(0, 255, (9, 7, 3), dtype))
    expected = cv2.cvtColor(inner.frames[0], cv2.COLOR_RGB2GRAY)
    np.testing.assert_allclose(shown(Grayscale(inner)), expected, rtol=1e-6)


@every_dtype
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,), (5,), (9,)])
@pytest.mark.parametrize("source", [(50, 90), (20, 30)], ids=["shrunk", "enlarged"])
def test_resize_gives_height_by_width_and_keeps_the_channels(dtype, channels, source):
    inner = still(fh.Box(0, 255, (*source, *channels), dtype))
    env = Resize(inner, width=64, height=32)
    assert env.observation_space == fh.Box(0, 255, (32, 64, *channels), dtype)
    planes = np.atleast_3d(inner.frames[0]).transpose(2, 0, 1)
    expected = np.dstack([by_area(plane.copy(), 64, 32) for plane in planes])
    np.testing.assert_allclose(np.atleast_3d(shown(env)), expected, rtol=1e-5)


@every_dtype
@pytest.mark.parametrize("size", [(84, 84), (33, 7), (301, 255)])
def test_a_frame_at_its_bounds_stays_in_the_space(dtype, size):
    space = fh.Box(3, np.broadcast_to([101, 7, 200], (210, 160, 3)), dtype=dtype)
    for frame in (space.low, space.high):
        env = Resize(still(space, frame), *size)
        np.testing.assert_allclose(shown(env)[-1, -1], frame[0, 0], rtol=1e-5)
        assert env.observation_space.high[0, 0].tolist() == [101, 7, 200]


def test_frames_may_be_views_in_any_order():
    space = fh.Box(0, 255, (12, 10, 3), np.uint8)
    frame = space.sample(rng=np.random.default_rng(0))
    expected = by_area(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), 4, 5)
    for view in (np.asfortranarray(frame), frame[::-1, :, ::-1].copy()[::-1, :, ::-1]):
        assert same_element(shown(Resize(Grayscale(still(space, view)), 4, 5)), expected)
        assert same_element(shown(Resize(still(space, view), 4, 5)), by_area(frame, 4, 5))


def test_resampling_only_what_changed_gives_what_resize_gives():
    rng = np.random.default_rng(0)
    screens = [np.zeros(SCREEN.shape, np.uint8)]
    for n_rows in rng.permutation([0, 1, 1, 210, *range(200)]):
        screen, rows = screens[-1].copy(), rng.choice(210, n_rows, replace=False)
        columns = slice(rng.integers(160), None) if n_rows > 1 else slice(1)
        screen[rows, columns] = SCREEN.sample(rng=rng)[rows, columns]
        screens.append(screen)
    env = ScreenResize(OneBufferFilm(SCREEN, screens))
    for _ in range(2):
        frames = [env.reset()[0], *(step.observation for step in episode(env))]
        assert same_element(frames, [by_area(screen, 84, 84) for screen in screens])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [(8, 8), (7, 5), (3, 3), (2, 2)])
def test_an_infinite_pixel_gives_no_nan(dtype, size):
    frame = np.ones((4, 4), dtype)
    frame[0, 0], frame[3, 2:] = np.inf, (np.inf, -np.inf)
    resized = shown(Resize(still(fh.Box(-np.inf, np.inf, (4, 4), dtype), frame), *size))
    assert resized[0, 0] == np.inf
    np.testing.assert_allclose(resized[0, -1], 1, rtol=1e-6)


def test_both_infinities_in_one_pixel_give_no_nan():
    pixel = still(fh.Box(-np.inf, np.inf, (1, 1, 3)), [[[-np.inf, np.inf, 0]]])
    assert shown(Grayscale(pixel)).item() == np.inf


def test_resize_does_not_hide_what_warn_lets_pass():
    inner = still(fh.Box(0, 1, (4, 4)), np.full((4, 4), 3, np.float32))
    inner.out_of_bounds = "warn"
    with pytest.warns(fh.BoundsWarning):
        assert shown(Resize(inner, 2, 2)).tolist() == [[3, 3], [3, 3]]
