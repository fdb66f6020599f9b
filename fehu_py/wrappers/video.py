"""`RecordVideo`: episodes as MP4 files."""

import contextlib
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from fehu_py._core.arguments import int_argument, real_argument
from fehu_py._core.errors import ArgumentError, ArgumentTypeError, ElementError, describe
from fehu_py._core.extras import import_extra
from fehu_py._core.numbers import Array
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs, metadata_of

_USUAL_FPS = 30


class RecordVideo(Wrapper[Obs, Act]):
    """Saves what `render` draws as one MP4 file for each episode. It needs the `video` extra.

    Frames go to the encoder as they come, and a file is whole once its episode has ended, or
    `reset` or `close` has cut it off. `paths` lists those files. None is ever overwritten: if
    `episode-000003.mp4` exists, the next is `episode-000003-2.mp4`.

    Args:
        env: An environment with `render_mode="rgb_array"`.
        folder: Where the files go. It is made if it is missing.
        every: Records the first episode, and from there one in this many.
        fps: Frames a second. By default it is `metadata["render_fps"]`, or else 30.
    """

    def __init__(
        self,
        env: Env[Obs, Act],
        folder: str | os.PathLike[str],
        every: int = 1,
        *,
        fps: float | None = None,
    ) -> None:
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise ArgumentError(
                f"RecordVideo needs frames, but the render_mode of {env!r} is "
                f'{describe(env.render_mode)}: make it with render_mode="rgb_array"'
            )
        if not isinstance(folder, str | os.PathLike):
            raise ArgumentTypeError(f"folder must be a path, got {describe(folder)}")
        self._every = int_argument("every", every, 1)
        fps = (metadata_of(env).get("render_fps") or _USUAL_FPS) if fps is None else fps
        self._fps = real_argument("fps", fps, "finite and at least 0.01", 0.01, sys.float_info.max)
        import_extra("imageio_ffmpeg", "video")
        self._folder = Path(folder).expanduser().absolute()
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ArgumentError(f"folder must be one that can be made: {error}") from error
        self.paths: list[Path] = []
        self._episode, self._has_stepped = 0, False
        self._first_frame: Array | None = None
        self._video: _Video | None = None

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        self._finish()
        start = self.env.reset(seed=seed, options=options)
        # A reset that no step follows, as the last automatic one, makes no episode and no file.
        self._episode, self._has_stepped = self._episode + self._has_stepped, False
        self._first_frame = None if self._episode % self._every else self._frame().copy()
        return start

    def _step(self, action: Act) -> Step[Obs]:
        step = self.env.step(action)
        self._has_stepped = True
        if self._episode % self._every == 0:
            if self._video is None:
                self._video = _Video(self._folder, f"episode-{self._episode:06}", self._fps)
            if self._first_frame is not None:
                self._video.add(self._first_frame)
                self._first_frame = None
            self._video.add(self._frame())
            if step.terminated or step.truncated:
                self._finish()
        return step

    def _close(self) -> None:
        try:
            self._finish()
        finally:
            self.env.close()

    def __getstate__(self) -> dict[str, Any]:
        # An encoder cannot be copied, so a copy puts the rest of the episode in a file of its own.
        return {**vars(self), "_video": None}

    def _frame(self) -> Array:
        frame = self.env.render()
        is_image = isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.size
        if not is_image or frame.dtype != np.uint8 or frame.shape[2] != 3:
            raise ElementError(
                f"RecordVideo needs an array of uint8 with shape (height, width, 3), "
                f"but {self.env!r} rendered {describe(frame)}"
            )
        return np.asarray(frame)

    def _finish(self) -> None:
        video, self._video = self._video, None
        if video is not None:
            video.close()
            self.paths.append(video.path)


class _Video:
    """One file that is being written."""

    def __init__(self, folder: Path, name: str, fps: float) -> None:
        self.path = _claimed_path(folder, name)
        self._writer = import_extra("imageio.v2", "video").get_writer(
            self.path, format="FFMPEG", fps=fps, macro_block_size=1
        )
        self._shape: tuple[int, ...] | None = None

    def add(self, frame: Array) -> None:
        self._shape = self._shape or frame.shape
        if frame.shape != self._shape:
            raise ElementError(
                f"RecordVideo needs frames of one shape, got {frame.shape} after {self._shape}"
            )
        # Players need an even height and width. Repeating an edge leaves the picture sharp.
        height, width, _ = frame.shape
        if height % 2 or width % 2:
            frame = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        self._writer.append_data(frame)

    def close(self) -> None:
        self._writer.close()
        # The encoder is another program, and imageio does not look at how it ended.
        if not self.path.stat().st_size:
            raise OSError(f"ffmpeg wrote nothing to {self.path}: is the disk full?")


def _claimed_path(folder: Path, name: str) -> Path:
    """Create an empty file with a name that is free, though other processes look for one too."""
    path, attempts = folder / f"{name}.mp4", itertools.count(2)
    while True:
        with contextlib.suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path
        path = folder / f"{name}-{next(attempts)}.mp4"
