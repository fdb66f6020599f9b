"""What `show`, `diff`, `check`, `serve` and `replay` do."""

import contextlib
import json
import math
import os
import signal
import ssl
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import attrs

from fehu_py._core.errors import (
    ArgumentError,
    Err,
    UnsupportedSpaceError,
    format_problem,
    printable,
)
from fehu_py.cli.output import Outcome, format_specs, progress_bar
from fehu_py.cli.sources import (
    env_factory,
    load_specs,
    open_env,
    our_env,
    our_space,
    parse_keywords,
)
from fehu_py.env import Env
from fehu_py.spaces.base import Space
from fehu_py.spec import diff_spec
from fehu_py.testing import Coverage, Finding, check_env
from fehu_py.wire import EnvSpecs, to_json, to_plain
from fehu_py.wire.documents.writing import specs_of, write_document
from fehu_py.wire.syntax import format_json

if TYPE_CHECKING:
    from fehu_py.episodes import Episodes

_ENDINGS = "terminated", "truncated", "cut_off"


def show(arguments: Namespace) -> Outcome:
    """Describe a source's specs, and for a folder its episodes too."""
    if os.path.isdir(arguments.source) and not arguments.arg:
        return _show_folder(arguments.source, arguments.json)
    specs = load_specs(arguments.source, parse_keywords(arguments.arg))
    return Outcome(to_json(specs) if arguments.json else format_specs(specs))


def _show_folder(folder: str, as_json: bool) -> Outcome:
    """Give a folder's specs, its counts and returns, and how much of the spaces it covers."""
    from fehu_py.episodes import load  # It needs an extra.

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
    episodes: "Episodes[Any, Any]", coverage: Coverage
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


def diff(arguments: Namespace) -> Outcome:
    """Compare two spaces, or two environments."""
    old, new = load_specs(arguments.old, {}), load_specs(arguments.new, {})
    if isinstance(old, EnvSpecs) and isinstance(new, EnvSpecs):
        differences = [
            attrs.evolve(difference, path=(name, *difference.path))
            for name, before, after in zip(EnvSpecs._fields, old, new, strict=True)
            for difference in diff_spec(before, after)
        ]
    elif isinstance(old, EnvSpecs) or isinstance(new, EnvSpecs):
        names = arguments.old, arguments.new
        env, space = names if isinstance(old, EnvSpecs) else reversed(names)
        raise ArgumentError(f"{env} has an environment's two spaces, but {space} is one space")
    else:
        differences = diff_spec(old, new)
    if arguments.json:
        listed = [{"path": list(d.path), "kind": d.kind, "reason": d.reason} for d in differences]
        text = format_json({"equal": not differences, "differences": listed})
    else:
        text = "\n".join(printable(str(d)) for d in differences) or "no differences"
    return Outcome(text, not differences)


def check(arguments: Namespace) -> Outcome:
    """Run `check_env`."""
    keywords = parse_keywords(arguments.arg)
    with open_env(arguments.source, keywords) as env, progress_bar() as on_progress:
        report = check_env(
            env,
            seed=arguments.seed,
            episodes=arguments.episodes,
            max_steps=arguments.max_steps,
            on_progress=on_progress,
        )
        actions = our_space(env.action_space)
    if arguments.json:
        findings = [_plain_finding(finding, actions) for finding in report.findings]
        played = {"ok": report.ok, "episodes": report.episodes, "steps": report.steps}
        seen = {"remarks": list(report.remarks), "coverage": report.coverage.to_plain()}
        return Outcome(format_json({**played, "findings": findings, **seen}), report.ok)
    tracebacks = [finding.traceback for finding in report.findings if arguments.traceback]
    sections = [str(report.coverage), *tracebacks, str(report)]
    return Outcome("\n\n".join(text.rstrip() for text in sections if text), report.ok)


def _plain_finding(finding: Finding, action_space: Space[Any]) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "path": list(finding.path),
        "reason": finding.reason,
        "seed": finding.seed,
        "actions": [to_plain(action_space, action) for action in finding.actions],
        "traceback": finding.traceback,
    }


def replay(arguments: Namespace) -> Outcome:
    """Replay each episode that has a seed, in the environment's spaces, up to the first change."""
    from fehu_py.episodes import replay  # It needs an extra.

    replayed = steps = unseeded = 0
    difference: dict[str, Any] | None = None
    source = open_env(arguments.source, parse_keywords(arguments.arg))
    with source as opened, progress_bar() as on_progress:
        env = our_env(opened)
        episodes = _in_spaces_of(env, arguments.folder)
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
                    f"no episode in {printable(arguments.folder)} has a seed, so none can be "
                    "replayed: record with reset(seed=...) or collect(..., seed=...)"
                )
            text = f"no differences in {replayed:,} episodes, {steps:,} steps"
    if arguments.json:
        counts = {"episodes": replayed, "steps": steps, "without_seed": unseeded}
        text = format_json({"equal": difference is None, **counts, "difference": difference})
    elif unseeded:
        text += f"\nnot replayed, since they have no seed: {unseeded:,} episodes"
    return Outcome(text, difference is None)


def _in_spaces_of(env: Env[Any, Any], folder: str) -> "Episodes[Any, Any]":
    from fehu_py.episodes import load  # It needs an extra.

    try:
        return load(folder, observation_space=env.observation_space, action_space=env.action_space)
    except UnsupportedSpaceError as error:
        raise error.explained(
            "\nThis command takes no renames or drop: record the folder again, or "
            "call load and replay of fehu_py.episodes"
        ) from None


def serve(arguments: Namespace) -> Outcome:
    """Print the URL, and serve until Ctrl-C or SIGTERM."""
    from fehu_py import remote
    from fehu_py.remote.handshake import token_from_environment

    server = remote.serve(
        env_factory(arguments.source, parse_keywords(arguments.arg)),
        host=arguments.host,
        port=arguments.port,
        ssl=_tls_context(arguments.certificate, arguments.key),
        insecure=arguments.insecure,
        max_clients=arguments.max_clients,
        expose=arguments.expose,
        debug=arguments.debug,
    )
    with server, contextlib.suppress(KeyboardInterrupt):
        # A shell starts its background jobs with SIGINT ignored, so that one is set too.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        # Whoever set the variable knows the token, and a service's output often goes to a log.
        url = server.address if token_from_environment() else server.url
        line = json.dumps({"url": url}) if arguments.json else url
        print(line, file=sys.__stdout__, flush=True)  # `sys.stdout` leads to standard error here.
        server.serve_forever()
    return Outcome("")


def _tls_context(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise ArgumentError("--key needs --certificate")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise ArgumentError(
            f"cannot load the certificate {certificate} with the key in {key or 'the same file'}: "
            f"{error}; --certificate and --key each take a PEM file"
        ) from None
    return context
