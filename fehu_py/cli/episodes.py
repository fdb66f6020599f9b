"""What `show`, `diff` and `replay` do with a folder of episodes."""

import math
from typing import Any

from fehu_py._core.errors import ArgumentError, format_problem, printable
from fehu_py._core.result import Err
from fehu_py.cli.outcome import Outcome
from fehu_py.cli.progress import progress_bar
from fehu_py.cli.tree import format_specs
from fehu_py.env import Env
from fehu_py.episodes import Episodes, load, replay
from fehu_py.testing import Coverage
from fehu_py.wire import EnvSpecs
from fehu_py.wire.documents.json_text import format_json
from fehu_py.wire.documents.writing import write_document

_EPISODES_A_REDRAW = 16


def folder_specs(folder: str) -> EnvSpecs:
    """Return the specs that a folder was recorded with."""
    return _specs(load(folder))


def _specs(episodes: Episodes[Any, Any]) -> EnvSpecs:
    return EnvSpecs(episodes.observation_space.spec, episodes.action_space.spec)


def show_folder(folder: str, as_json: bool) -> Outcome:
    """Give a folder's specs, its counts and returns, and how much of the spaces it covers."""
    episodes = load(folder)
    coverage = Coverage(episodes.observation_space, episodes.action_space)
    endings = dict.fromkeys(["terminated", "truncated", "cut_off"], 0)
    steps = seeded = in_journals = 0
    returns = []
    with progress_bar() as on_progress:
        for done, episode in enumerate(episodes):
            if on_progress and done % _EPISODES_A_REDRAW == 0:
                on_progress(done, len(episodes))
            coverage.add_observations(episode.observations)
            coverage.add_actions(episode.actions)
            coverage.add_rewards(episode.rewards)
            coverage.add_episode(len(episode), episode.terminated, episode.truncated)
            ending = "truncated" if episode.truncated else "cut_off"
            endings["terminated" if episode.terminated else ending] += 1
            steps += len(episode)
            seeded += episode.seed is not None
            in_journals += episode.number is None
            if episode.terminated or episode.truncated:  # One that was cut off has no return yet.
                returns.append(sum(episode.rewards.tolist()))
    summary = {}
    if returns:
        summary = {"min": min(returns), "mean": sum(returns) / len(returns), "max": max(returns)}
    if as_json:
        report = {
            "specs": write_document(_specs(episodes), binary=False),
            "out_of_bounds": episodes.out_of_bounds,
            "episodes": len(episodes),
            "steps": steps,
            **endings,
            "seeded": seeded,
            "in_journals": in_journals,
            "returns": {name: x if math.isfinite(x) else str(x) for name, x in summary.items()},
            "coverage": coverage.to_plain(),
        }
        return Outcome(format_json(report))
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in endings.items())
    spelled = ", ".join(f"{name} {number:g}" for name, number in summary.items())
    lines = [
        f"episodes: {len(episodes):,} ({counts}), {seeded:,} with a seed",
        f"steps: {steps:,}",
        f"returns: {spelled or 'none, since no episode ended'}",
        f"out_of_bounds: {episodes.out_of_bounds}",
    ]
    if in_journals:
        lines.append(f"in journals, which `*.parquet` leaves out: {in_journals:,}")
    return Outcome("\n\n".join([format_specs(_specs(episodes)), "\n".join(lines), str(coverage)]))


def replay_folder(env: Env[Any, Any], folder: str, as_json: bool) -> Outcome:
    """Replay each episode that has a seed, in the environment's spaces, up to the first change."""
    episodes = load(folder, observation_space=env.observation_space, action_space=env.action_space)
    replayed = steps = unseeded = 0
    difference: dict[str, Any] | None = None
    with progress_bar() as on_progress:
        for position, episode in enumerate(episodes):
            if on_progress:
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
