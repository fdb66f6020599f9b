"""Wrappers that combine the Box observations of several steps.

They copy each frame that they keep, since an environment may draw the next one over it.
"""

from collections import deque
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.arguments import int_argument, shape_argument
from fehu_py._core.numbers import Array
from fehu_py.env.base import Act, Env, Info, Step, Wrapper, step_of
from fehu_py.spaces.box import Box
from fehu_py.wrappers.copies import copy_of
from fehu_py.wrappers.maps import Scalar
from fehu_py.wrappers.needs import box_of


class MaxAndSkip(Wrapper[NDArray[Scalar], Act], Generic[Scalar, Act]):
    """Repeats an action `skip` times, and gives the maximum of the last two frames.

    The rewards are summed, and the info is the last frame's. An episode that ends cuts the
    repeats short, and only frames of this step count.
    """

    observation_space: Box[Scalar]

    def __init__(self, env: Env[NDArray[Scalar], Act], skip: int = 4) -> None:
        box_of(self, env)
        super().__init__(env)
        self._skip = int_argument("skip", skip, 1)

    def _step(self, action: Act) -> Step[NDArray[Scalar]]:
        frame, total, terminated, truncated, info = self._repeat(action)
        previous = None
        for _ in range(self._skip - 1):
            if terminated or truncated:
                break
            previous = frame.copy()
            frame, reward, terminated, truncated, info = self._repeat(action)
            total += reward
        pooled = frame.copy() if previous is None else np.maximum(previous, frame, out=previous)
        return step_of((pooled, total, terminated, truncated, info))

    def _repeat(self, action: Act) -> Step[Array]:
        """Step with a copy of the action, since an environment may change its argument."""
        return self.env.step(copy_of(self.action_space, action))


class StackFrames(Wrapper[NDArray[Scalar], Act], Generic[Scalar, Act]):
    """Gives the last `n_frames` observations along a new `axis`, the oldest first.

    An episode starts with its first frame in every place. Each stack is a new array.
    """

    observation_space: Box[Scalar]

    def __init__(self, env: Env[NDArray[Scalar], Act], n_frames: int, axis: int = -1) -> None:
        box = box_of(self, env)
        n_axes = len(box.shape) + 1
        axis = int_argument("axis", axis, -n_axes, n_axes - 1) % n_axes
        self._n_frames = int_argument("n_frames", n_frames, 1)
        self._shape = shape_argument(
            "the stack's shape", (*box.shape[:axis], self._n_frames, *box.shape[axis:])
        )
        low, high = (
            np.broadcast_to(np.expand_dims(bound, axis), self._shape)
            for bound in (box.low, box.high)
        )
        super().__init__(env, observation_space=Box(low, high, self._shape, box.dtype))
        self._frames_first = (axis, *(other for other in range(n_axes) if other != axis))
        self._frames: deque[NDArray[Scalar]] = deque(maxlen=self._n_frames)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[NDArray[Scalar], Info]:
        frame, info = self.env.reset(seed=seed, options=options)
        self._frames.extend([frame.copy()] * self._n_frames)
        return self._stacked(), info

    def _step(self, action: Act) -> Step[NDArray[Scalar]]:
        frame, reward, terminated, truncated, info = self.env.step(action)
        self._frames.append(frame.copy())
        return step_of((self._stacked(), reward, terminated, truncated, info))

    def _stacked(self) -> NDArray[Scalar]:
        # This is `np.stack`, less the checks that take most of its time on small frames.
        stack = np.empty(self._shape, self._frames[0].dtype)
        places = stack.transpose(self._frames_first)
        for position, frame in enumerate(self._frames):
            places[position] = frame
        return stack
