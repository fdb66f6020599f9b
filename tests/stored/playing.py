"""How environments are pickled and played, both by a release's writer and by today's tests."""

import base64
import io
import pickle
import zlib
from pathlib import Path

import numpy as np


def frozen(x, folder=None):
    """Return a compressed pickle as text, with a placeholder where it names `folder`."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part):
            if isinstance(part, str | Path) and str(part) == folder:
                return "path" if isinstance(part, Path) else "text"
            return None

    Pickler(file := io.BytesIO()).dump(x)
    return base64.b64encode(zlib.compress(file.getvalue(), 9)).decode()


def thawed(text, folder=None):
    """Undo `frozen`, with `folder` in the placeholder."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, kind):
            return Path(folder) if kind == "path" else str(folder)

    return Unpickler(io.BytesIO(zlib.decompress(base64.b64decode(text)))).load()


def play(env, actions):
    """Return what each step gives, and each reset that an episode's end calls for."""
    results = []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)[:5]
        results.append((observation, reward, terminated, truncated, _each_repeatable(info)))
        resets_itself = hasattr(env, "num_envs") and getattr(env, "autoreset", "") != "disabled"
        if np.any(terminated | truncated) and not resets_itself:
            observation, info = env.reset()
            results.append((observation, _each_repeatable(info)))
    return results


def _each_repeatable(infos):
    return _repeatable(infos) if isinstance(infos, dict) else [_repeatable(own) for own in infos]


def _repeatable(x):
    """Return infos in plain containers, which compare by content, and without any duration."""
    if isinstance(x, dict):
        return {key: _repeatable(item) for key, item in x.items() if key != "t"}
    return x.tolist() if isinstance(x, np.ndarray) and x.dtype == object else x
