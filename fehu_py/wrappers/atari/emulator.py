"""An Atari game on the Arcade Learning Environment. Importing this module loads the emulator."""

import difflib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fehu_py._core.errors import ArgumentError, describe
from fehu_py._core.extras import import_extra
from fehu_py.env import Env, Info, Step
from fehu_py.spaces.box import Box
from fehu_py.spaces.discrete import Discrete

ale_py = import_extra("ale_py", "atari")
AtariEnv = import_extra("ale_py.env", "atari").AtariEnv
gymnasium = import_extra("gymnasium", "atari")


class Emulator(Env[NDArray[np.uint8], int]):
    """A game's greyscale screen, with no-op starts and frames skipped and pooled.

    It does the work of `MaxAndSkip(Noop(...))`, but those wrappers must be given every frame, and
    reading one costs a fifth as much as emulating it. This reads only the last two of a step.
    `ale` is the emulator itself.
    """

    def __init__(
        self,
        game: str,
        *,
        noop_max: int,
        frame_skip: int,
        sticky_actions: float,
        render_mode: str | None,
    ) -> None:
        settings: dict[str, Any] = _settings_of(game) | {
            "obs_type": "grayscale",
            "frameskip": 1,
            "repeat_action_probability": sticky_actions,
            "render_mode": render_mode,
        }
        # The game sets this too, but only after the emulator has printed its banner.
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._game = AtariEnv(**settings)
        self.metadata: dict[str, Any] = dict(self._game.metadata)
        self._name: str = settings["game"]
        self.ale = self._game.ale
        self._actions = self.ale.getMinimalActionSet()
        self._noop_max, self._frame_skip = noop_max, frame_skip
        self._is_seeded = False
        super().__init__(
            observation_space=Box(0, 255, self.ale.getScreenDims(), np.uint8),
            action_space=Discrete(len(self._actions)),
            render_mode=render_mode,
        )

    def get_action_meanings(self) -> list[str]:
        """Name each action, as in `["NOOP", "FIRE", "RIGHT", "LEFT"]`."""
        return list(self._game.get_action_meanings())

    def __repr__(self) -> str:
        return f"Emulator({self._name!r})"

    def _reset(self, seed: int | None, options: Info | None) -> tuple[NDArray[np.uint8], Info]:
        if seed is None and not self._is_seeded:
            seed = int(self.rng.integers(2**63))
        self._game.reset(seed=seed)
        self._is_seeded = True
        # Drawn from the game's own stream, so that a seed starts where it does in Gymnasium.
        noops = self._game.np_random.integers(1, self._noop_max + 1) if self._noop_max else 0
        for _ in range(noops):
            self.ale.act(ale_py.Action.NOOP)
            if self.ale.game_over():
                self.ale.reset_game()
        return self.ale.getScreenGrayscale(), self._info()

    def _step(self, action: int) -> Step[NDArray[np.uint8]]:
        ale, joystick = self.ale, self._actions[action]
        reward, previous = 0, None
        for frames_left in reversed(range(self._frame_skip)):
            reward += ale.act(joystick)
            if ale.game_over():
                break
            if frames_left == 1:
                previous = ale.getScreenGrayscale()
        frame = ale.getScreenGrayscale()
        if previous is not None:
            np.maximum(previous, frame, out=frame)
        terminated = ale.game_over(with_truncation=False)
        return Step(frame, reward, terminated, ale.game_truncated(), self._info())

    def _render(self) -> Any:
        return None if self.render_mode is None else self._game.render()

    def _info(self) -> Info:
        return {
            "lives": self.ale.lives(),
            "episode_frame_number": self.ale.getEpisodeFrameNumber(),
            "frame_number": self.ale.getFrameNumber(),
        }


def _settings_of(game: str) -> dict[str, Any]:
    """Return what `ALE/<Game>-v5` is registered with. The wheel's other ROMs need two players."""
    games = {
        spec.name.lower(): spec.kwargs
        for spec in gymnasium.registry.values()
        if spec.namespace == "ALE" and spec.version == 5
    }
    name = game.removeprefix("ALE/").removesuffix("-v5").replace("_", "").lower()
    if name not in games:
        nearest = difflib.get_close_matches(name.partition("noframeskip")[0][:100], games, n=1)
        hint = f"; did you mean {games[nearest[0]]['game']!r}?" if nearest else ""
        raise ArgumentError(f"game must name an Atari game, got {describe(game)}{hint}")
    return dict(games[name])
