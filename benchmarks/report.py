"""Turning timings into the tables of the manual, the README and benchmarks/README.md."""

import html
import importlib.metadata
import math
import os
import platform
import re
from collections.abc import Container
from pathlib import Path

from benchmarks.targets import mean_speedup, target_of
from benchmarks.timing import Timing

ROOT = Path(__file__).parent.parent

_PEERS = (
    *("numpy", "gymnasium", "ale-py", "pydantic", "stable-baselines3", "envpool", "torch", "jax"),
    *("pyarrow", "minari", "pettingzoo", "supersuit"),
)
_STEPPING = ("guards", "wrappers", "BatchEnv", "vector, in process", "vector, 2 workers")
_STEPPING_PREFIXES = ("serving", "SB3", "games", "native game")

# The groups that the manual shows, in a user's words. The README repeats those marked True.
_FOR_USERS = {
    ("contains", "Gymnasium"): ("`contains`", True),
    ("sample", "Gymnasium"): ("`sample`", True),
    ("unseen spaces", "Gymnasium"): ("`contains` and `sample`, on spaces drawn at random", False),
    ("transforms, composites", "Gymnasium"): ("Flattening and batching Dicts and Tuples", False),
    ("transforms, annotated records", "Gymnasium"): ("Flattening and batching records", False),
    ("transforms, leaves", "Gymnasium"): ("Flattening and batching single arrays", False),
    ("transforms, batches of ragged kinds", "Gymnasium"): ("Batching elements of any size", False),
    ("construction", "Gymnasium"): ("Making a space", False),
    ("Codec, small arrays", "pickle"): ("Sending small arrays with `Codec`", True),
    ("Codec, records of scalars", "pickle"): ("Sending a record of numbers", False),
    ("Codec, no arrays", "pickle"): ("Sending one integer, a text or a short list", False),
    ("from_plain, tool calls", "pydantic"): ("Reading a tool call", True),
    ("from_plain, a map and a date", "pydantic"): ("Reading a record with a map and a date", False),
    ("contains, a megabyte of JSON", "json.dumps"): ("Checking a megabyte of JSON", False),
    ("wrappers", "Gymnasium"): ("A stack of five wrappers, light or on images", False),
    ("wrappers of vectors", "Gymnasium"): ("A wrapper of a vector environment", False),
    ("make_atari", "Gymnasium"): ("Atari with the usual preprocessing", False),
    ("vector, in process", "SyncVectorEnv"): ("A vector environment in one process", True),
    ("vector, 2 workers", "AsyncVectorEnv"): ("A vector environment on two workers", True),
    ("typed vector, in process", "SyncVectorEnv"): ("Records and unions in one process", False),
    ("typed vector, 2 workers", "AsyncVectorEnv"): ("Records and unions on two workers", False),
    ("padded vector, in process", "SyncVectorEnv"): ("Padded entities in one process", False),
    ("padded vector, 2 workers", "AsyncVectorEnv"): ("Padded entities on two workers", False),
    ("BatchEnv", "Gymnasium"): ("16 to 65,536 batched CartPoles", False),
    ("BatchEnv", "EnvPool"): ("16 to 65,536 batched CartPoles", False),
    ("games as rows, in process", "SuperSuit"): ("PettingZoo's games in one process", False),
    ("games as rows, 2 workers", "SuperSuit"): ("PettingZoo's games on two workers", False),
    ("SB3 PPO.learn", "SubprocVecEnv"): ("Stable-Baselines3's PPO on two workers", False),
    ("SB3 PPO.learn", "DummyVecEnv"): ("Stable-Baselines3's PPO in one process", False),
    ("serving, small", "OpenEnv"): ("A served step", True),
    ("serving, image", "OpenEnv"): ("A served step with an image", False),
    ("serving, small", "OpenEnv, async and uncompressed"): ("A served step", False),
    ("serving, image", "OpenEnv, async and uncompressed"): ("A served step with an image", False),
    ("episodes, recording", "Minari Arrow"): ("Recording episodes", True),
    ("episodes, reading", "Minari Arrow"): ("Reading episodes", False),
    ("episodes, minibatches", "Minari Arrow"): ("A pass of shuffled minibatches", False),
    ("import", "Gymnasium"): ("`import`", False),
}
# A speed-up within this factor of 1 is within the noise of a run.
_LEVEL = 1.1

Groups = dict[tuple[str, str], list[Timing]]


def grouped(timings: list[Timing]) -> Groups:
    groups: Groups = {}
    for timing in timings:
        groups.setdefault((timing.group, timing.peer_name), []).append(timing)
    return groups


def ratio(x: float) -> str:
    return f"{x:,.0f}x" if x >= 100 else f"{x:.3g}x" if x >= 1 else f"{x:.2g}x"


def amounts(timing: Timing) -> str:
    unit = timing.unit.replace("us", "µs")
    return f"{_amount(timing.ours)} against {_amount(timing.peer)} {unit}"


def _amount(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"


def _figures(timings: list[Timing]) -> tuple[str, str]:
    """Spell the geometric mean and the range."""
    speedups = [timing.speedup for timing in timings]
    span = f"{ratio(min(speedups))} to {ratio(max(speedups))}" if len(timings) > 1 else ""
    return ratio(mean_speedup(timings)), span


def summary(groups: Groups) -> str:
    """Sort the manual's groups into the faster, the level and the slower ones."""
    sections: dict[str, list[str]] = {"Faster": [], "About level": [], "Slower": []}
    for (group, peer), (words, _) in _FOR_USERS.items():
        if (group, peer) not in groups:  # Its peer is not installed.
            continue
        mean = mean_speedup(timings := groups[group, peer])
        verdict = "Faster" if mean > _LEVEL else "Slower" if mean < 1 / _LEVEL else "About level"
        sections[verdict].append(f"| {' | '.join([words, peer, *_figures(timings)])} |")
    header = "| Work | Beside | Speed-up | Range of its cases |\n|---|---|--:|--:|"
    tables = (f"## {title}\n\n" + "\n".join([header, *rows]) for title, rows in sections.items())
    return "\n\n".join([*tables, machine()])


def headline(groups: Groups) -> str:
    lines = ["| Work | Beside | Speed-up |", "|---|---|--:|"]
    for (group, peer), (words, is_headline) in _FOR_USERS.items():
        if is_headline and (group, peer) in groups:
            lines.append(f"| {words} | {peer} | {ratio(mean_speedup(groups[group, peer]))} |")
    return "\n".join(lines)


def table(groups: Groups, leaving_out: Container[tuple[str, str]] = ()) -> str:
    """Say which groups meet their targets. Those in `leaving_out` get no figures."""
    lines = [
        "| Work | Peer | Cases | Geometric mean | Range | Target | Met |",
        "|---|---|--:|--:|--:|---|---|",
    ]
    for (group, peer), timings in groups.items():
        target, mean = target_of(timings[0]), mean_speedup(timings)
        faults = ["not the mean"] if mean < target.mean else []
        if missed := sum(not target.each(timing) for timing in timings):
            faults.append(f"not in {missed} of {len(timings)}")
        verdict = "" if target.words == "none" else "; ".join(faults) or "yes"
        figures = ("", "") if (group, peer) in leaving_out else _figures(timings)
        cells = group, peer, len(timings), *figures, target.words, verdict
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def misses(groups: Groups) -> str:
    lines = []
    for (group, peer), timings in groups.items():
        if missed := [timing for timing in timings if not target_of(timing).each(timing)]:
            lines.append(f"- **{group}**, beside {peer}")
            lines += [f"  - {t.name}: {amounts(t)} ({ratio(t.speedup)})" for t in missed]
    return "\n".join(lines) or "None."


def steps(groups: Groups) -> str:
    """List each case that steps an environment, since a mean hides how they differ."""
    lines = [
        "| Work | Case | Peer | Our µs | Its µs | Speed-up |",
        "|---|---|---|--:|--:|--:|",
    ]
    for (group, peer), timings in groups.items():
        for t in timings if group in _STEPPING or group.startswith(_STEPPING_PREFIXES) else ():
            cells = group, t.name, peer, _amount(t.ours), _amount(t.peer), ratio(t.speedup)
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else []
    installed = {
        d.name.lower().replace("_", "-"): d.version for d in importlib.metadata.distributions()
    }
    versions = ", ".join(f"{name} {installed[name]}" for name in _PEERS if name in installed)
    return (
        f"Measured on {os.cpu_count()} cores of {models[0] if models else platform.machine()}, "
        f"{platform.system()}, Python {platform.python_version()}, {versions}."
    )


def chart(groups: Groups) -> str:
    """Draw a dot for each case and a bar for each mean, on a log scale from 0.01x to 1000x."""
    left, decade, row_height, top = 400, 95, 20, 46
    width, height = left + 5 * decade + 30, top + row_height * len(groups) + 10

    def x_of(speedup: float) -> float:
        return round(left + decade * (min(max(math.log10(speedup), -2), 3) + 2), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{left}" y="14">Dot: a case (orange if it misses). Bar: the mean.</text>',
    ]
    for tick in (0.01, 0.1, 1, 10, 100, 1000):
        x, colour = x_of(tick), "#444" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x} {top - 8}V{height - 6}" stroke="{colour}"/>')
        parts.append(f'<text x="{x}" y="{top - 12}" text-anchor="middle">{tick}x</text>')
    for row, ((group, peer), timings) in enumerate(groups.items()):
        y, label = top + row_height * row + 8, html.escape(f"{group} ({peer})")
        parts.append(f'<text x="{left - 12}" y="{y + 4}" text-anchor="end">{label}</text>')
        for timing in timings:
            colour = "#1f6fb2" if target_of(timing).each(timing) else "#d95f02"
            x = x_of(timing.speedup)
            parts.append(f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}" opacity=".5"/>')
        x = x_of(mean_speedup(timings))
        parts.append(f'<path d="M{x} {y - 8}v16" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])


def write_docs(groups: Groups) -> None:
    """Replace each marked section of the pages, and the chart."""
    for file, name, body in [
        ("benchmarks/README.md", "table", table(groups, _FOR_USERS)),
        ("benchmarks/README.md", "steps", steps(groups)),
        ("benchmarks/README.md", "misses", misses(groups)),
        ("docs/performance.md", "summary", summary(groups)),
        ("README.md", "headline", headline(groups)),
    ]:
        before, start, rest = (ROOT / file).read_text("utf-8").partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition(f"<!-- /{name} -->")
        (ROOT / file).write_text(f"{before}{start}{body}\n{end}{after}", "utf-8")
    (ROOT / "benchmarks/speedups.svg").write_text(chart(groups), "utf-8")
