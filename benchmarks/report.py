"""Turning timings into the table, the list of misses and the chart of docs/performance.md."""

import html
import importlib.metadata
import math
import os
import platform
import re
from pathlib import Path

from benchmarks.targets import mean_speedup, target_of
from benchmarks.timing import Timing

DOCS = Path(__file__).parent.parent / "docs"

_PEERS = (
    *("numpy", "gymnasium", "ale-py", "pydantic", "stable-baselines3", "envpool", "torch", "jax"),
    *("pyarrow", "minari", "pettingzoo", "supersuit"),
)
_STEPPING = ("guards", "wrappers", "BatchEnv", "vector, in process", "vector, 2 workers")
_STEPPING_PREFIXES = ("serving", "SB3", "games", "native game")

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


def table(groups: Groups) -> str:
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
        speedups = [timing.speedup for timing in timings]
        span = f"{ratio(min(speedups))} to {ratio(max(speedups))}" if len(timings) > 1 else ""
        cells = group, peer, len(timings), ratio(mean), span, target.words, verdict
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
    """Replace each marked section of the page, and the chart."""
    page = DOCS / "performance.md"
    text = page.read_text("utf-8")
    for name, body in {
        "table": f"{table(groups)}\n\n{machine()}",
        "steps": steps(groups),
        "misses": misses(groups),
    }.items():
        before, start, rest = text.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition(f"<!-- /{name} -->")
        text = f"{before}{start}{body}\n{end}{after}"
    page.write_text(text, "utf-8")
    (DOCS / "performance.svg").write_text(chart(groups), "utf-8")
