"""Wrappers that combine the Box observations of several steps."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from fehu_py import old_pickles
from fehu_py._core.arguments import int_argument, shape_argument
from fehu_py._core.numbers import COPY, Array
from fehu_py.env import Env, Info, Step, Wrapper
from fehu_py.env.environment import Act, Obs
from fehu_py.env.leaf_maps import At
from fehu_py.env.step import step_of
from fehu_py.spaces.box import Box
from fehu_py.spaces.leaves import leaves_of
from fehu_py.wrappers.maps import MapLeaves
from fehu_py.wrappers.parts import Part, Scalar, map_leaves

if TYPE_CHECKING:
    from fehu_py.wrappers.parts import BoxForObservations


class MaxAndSkip(Wrapper[Obs, Act]):
    """Repeats an action `skip` times, and gives the maximum of the last two frames.

    The rewards are summed, and the info is the last frame's. An episode that ends cuts the
    repeats short, and only frames of this step count.

    Args:
        env: The inner environment.
        skip: How many inner steps make one.
        at: The key or path of the frame, in a composite. The other parts are the last step's.
    """

    observation_space: BoxForObservations
    _position = 0  # That of the frame among the leaves.

    @overload
    def __init__(
        self: MaxAndSkip[NDArray[Scalar], Act], env: Env[NDArray[Scalar], Act], skip: int = 4
    ) -> None: ...
    @overload
    def __init__(self, env: Env[Obs, Act], skip: int = 4, *, at: At) -> None: ...
    def __init__(self, env: Env[Any, Act], skip: int = 4, *, at: At = None) -> None:
        self._position = Part(self, env, at).position
        super().__init__(env)
        self._skip = int_argument("skip", skip, 1)

    def _step(self, action: Act) -> Step[Obs]:
        last, total, terminated, truncated, info = self.env.step(action)
        previous = last
        for _ in range(self._skip - 1):
            if terminated or truncated:
                break
            previous = last
            last, reward, terminated, truncated, info = self.env.step(action)
            total += reward
        space = self.env.observation_space
        earlier = leaves_of(space).split(previous)[self._position]
        pooled = map_leaves(space, space, np.maximum, {self._position: (earlier,)}, last)
        return step_of((pooled, total, terminated, truncated, info))


class StackFrames(MapLeaves[Obs, Act]):
    """Gives the last `n_frames` observations along a new `axis`, the oldest first.

    An episode starts with its first frame in every place.

    Args:
        env: The inner environment.
        n_frames: How many frames a stack holds.
        axis: Where the new axis goes.
        at: The key or path of the frame, in a composite. The other parts are the last step's.
    """

    _inner_policy = COPY  # It keeps each frame.

    @overload
    def __init__(
        self: StackFrames[NDArray[Scalar], Act],
        env: Env[NDArray[Scalar], Act],
        n_frames: int,
        axis: int = -1,
    ) -> None: ...
    @overload
    def __init__(self, env: Env[Obs, Act], n_frames: int, axis: int = -1, *, at: At) -> None: ...
    def __init__(self, env: Env[Any, Act], n_frames: int, axis: int = -1, *, at: At = None) -> None:
        part = Part(self, env, at)
        box = part.box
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
        super().__init__(env, part.becoming(Box(low, high, self._shape, box.dtype)))
        self._frames_first = (axis, *(other for other in range(n_axes) if other != axis))
        self._frames: deque[Array] = deque(maxlen=self._n_frames)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Obs, Info]:
        self._frames.clear()
        return super()._reset(seed, options)

    def _new_leaf(self, frame: Array) -> Array:
        self._frames.extend([frame] * (1 if self._frames else self._n_frames))
        # This is `np.stack`, less the checks that take most of its time on small frames.
        stack = np.empty(self._shape, frame.dtype)
        places = stack.transpose(self._frames_first)
        for position, kept in enumerate(self._frames):
            places[position] = kept
        return stack

    __setstate__ = old_pickles.restore_stack_frames
