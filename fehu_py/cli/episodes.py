"""What `show` and `replay` do with a folder of episodes."""

import math
from typing import Any

from fehu_py._core.errors import (
    ArgumentError,
    Err,
    UnsupportedSpaceError,
    format_problem,
    printable,
)
from fehu_py.cli.output import Outcome, format_specs, progress_bar
from fehu_py.env import Env
from fehu_py.episodes import Episodes, load, replay
from fehu_py.testing import Coverage
from fehu_py.wire.documents.writing import specs_of, write_document
from fehu_py.wire.syntax import format_json

_ENDINGS = "terminated", "truncated", "cut_off"


def show_folder(folder: str, as_json: bool) -> Outcome:
    """Give a folder's specs, its counts and returns, and how much of the spaces it covers."""
    episodes = load(folder)
    specs = specs_of(episodes)
    coverage = Coverage(episodes.observation_space, episodes.action_space)
    counts, returns = _survey(episodes, coverage)
    if as_json:
        plain = {
            "specs": write_document(specs, binary=False),
            "out_of_bounds": episodes.out_of_bounds,
            **counts,
            "returns": {name: x if math.isfinite(x) else str(x) for name, x in returns.items()},
            "coverage": coverage.to_plain(),
        }
        return Outcome(format_json(plain))
    endings = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in _ENDINGS)
    spread = ", ".join(f"{name} {x:g}" for name, x in returns.items())
    lines = [
        f"episodes: {counts['episodes']:,} ({endings}), {counts['seeded']:,} with a seed",
        f"steps: {counts['steps']:,}",
        f"returns: {spread or 'none, since no episode ended'}",
        f"out_of_bounds: {episodes.out_of_bounds}",
    ]
    if counts["in_journals"]:
        lines.append(f"in journals, which `*.parquet` leaves out: {counts['in_journals']:,}")
    return Outcome("\n\n".join([format_specs(specs), "\n".join(lines), str(coverage)]))


def _survey(
    episodes: Episodes[Any, Any], coverage: Coverage
) -> tuple[dict[str, int], dict[str, float]]:
    """Add each episode to `coverage`. Return the counts, and the spread of any returns."""
    counts = dict.fromkeys(["episodes", "steps", *_ENDINGS, "seeded", "in_journals"], 0)
    returns: list[float] = []
    with progress_bar() as on_progress:
        for episode in episodes:
            ending = "truncated" if episode.truncated else "cut_off"
            counts["terminated" if episode.terminated else ending] += 1
            counts["episodes"] += 1
            counts["steps"] += len(episode)
            counts["seeded"] += episode.seed is not None
            counts["in_journals"] += episode.number is None
            if episode.terminated or episode.truncated:  # One that was cut off has no return yet.
                returns.append(sum(episode.rewards.tolist()))
            coverage.add_episode(len(episode), episode.terminated, episode.truncated)
            coverage.add_rewards(episode.rewards)
            coverage.add_observations(episode.observations)
            coverage.add_actions(episode.actions)
            on_progress(counts["episodes"], len(episodes))
    if not returns:
        return counts, {}
    return counts, {"min": min(returns), "mean": sum(returns) / len(returns), "max": max(returns)}


def _in_spaces_of(env: Env[Any, Any], folder: str) -> Episodes[Any, Any]:
    try:
        return load(folder, observation_space=env.observation_space, action_space=env.action_space)
    except UnsupportedSpaceError as error:
        raise error.explained(
            "\nThis command takes no renames or drop: record the folder again, or "
            "call load and replay of fehu_py.episodes"
        ) from None


def replay_folder(env: Env[Any, Any], folder: str, as_json: bool) -> Outcome:
    """Replay each episode that has a seed, in the environment's spaces, up to the first change."""
    episodes = _in_spaces_of(env, folder)
    replayed = steps = unseeded = 0
    difference: dict[str, Any] | None = None
    with progress_bar() as on_progress:
        for position, episode in enumerate(episodes):
            on_progress(position, len(episodes))
            if episode.seed is None:
                unseeded += 1
            elif isinstance(result := replay(env, episode), Err):
                number = position if episode.number is None else episode.number
                step, *path = result.path
                difference = {"episode": number, "seed": episode.seed, "step": step}
                difference |= {"path": path, "reason": result.reason}
                problem = format_problem(tuple(path), result.reason)
                text = f"episode {number} (seed {episode.seed}) differs: {problem}"
                break
            else:
                replayed, steps = replayed + 1, steps + len(episode)
        else:
            if not replayed:
                raise ArgumentError(
                    f"no episode in {printable(folder)} has a seed, so none can be replayed: "
                    "record with reset(seed=...) or collect(..., seed=...)"
                )
            text = f"no differences in {replayed:,} episodes, {steps:,} steps"
    if as_json:
        counts = {"episodes": replayed, "steps": steps, "without_seed": unseeded}
        text = format_json({"equal": difference is None, **counts, "difference": difference})
    elif unseeded:
        text += f"\nnot replayed, since they have no seed: {unseeded:,} episodes"
    return Outcome(text, difference is None)
