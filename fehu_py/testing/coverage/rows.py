"""`CoverageRow`: one line of the coverage table, and how it is spelled."""

import math
from typing import Any, NamedTuple, TypeAlias, final

import attrs

Range: TypeAlias = tuple[float, float]

HEADER = ["part", "count", "declared", "seen", "histogram", "remark"]

_BARS = " ▁▂▃▄▅▆▇█"


class Histogram(NamedTuple):
    """The `counts` in bins of equal width, from `low` to `high`."""

    low: float
    high: float
    counts: tuple[int, ...]


@final
@attrs.frozen
class CoverageRow:
    """What was seen of one part.

    Args:
        part: Its place, such as `observation.items[*].size` or `observation.items (length)`.
        count: How many times it was seen.
        declared: The smallest and the largest number that the space allows, if it says.
        seen: The smallest and the largest number that came, if any did.
        histogram: How the numbers were spread. Past 65,536 numbers it counts a random sample.
        names: For options and branches, the name of each number in `declared`.
        missing: The options, branches or lengths that never came, such as `3 to 8`.
        remark: What stands out, or "".
    """

    part: str
    count: int
    declared: Range | None = None
    seen: Range | None = None
    histogram: Histogram | None = None
    names: tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()
    remark: str = ""

    def cells(self) -> list[str]:
        """Return the text under each heading of the table."""
        declared, seen = spell_range(self.declared), spell_range(self.seen)
        bars = ""
        if self.histogram is not None:
            low, high, counts = self.histogram
            heights = (math.ceil(count * (len(_BARS) - 1) / (max(counts) or 1)) for count in counts)
            bars = f"|{''.join(_BARS[height] for height in heights)}|"
            if self.names is None:
                bars = f"{spell_number(low)} {bars} {spell_number(high)}"
        if self.names is not None:
            declared = spell_names(self.names)
            seen = f"{len(self.names) - len(self.missing)} of {len(self.names)}"
            if self.histogram is not None and len(self.histogram.counts) == len(self.names):
                counted = zip(self.histogram.counts, self.names, strict=True)
                seen = spell_names(tuple(f"{count} {name}" for count, name in counted if count))
        return [self.part, str(self.count), declared, seen, bars, self.remark]

    def to_plain(self) -> dict[str, Any]:
        """Return the fields as data for JSON, with None in place of an infinity."""
        plain = attrs.asdict(self, recurse=False)
        for name in ("declared", "seen"):
            plain[name] = plain[name] and [x if math.isfinite(x) else None for x in plain[name]]
        plain["histogram"] = self.histogram and self.histogram._asdict()
        return plain


def spell_number(x: float) -> str:
    """Spell an integer in full, and a float to four digits."""
    return f"{x + 0.0:.4g}" if isinstance(x, float) else str(int(x))  # Adding mends a -0.0.


def spell_range(ends: Range | None) -> str:
    """Spell a range, or its only number."""
    if ends is None:
        return ""
    low, high = ends
    return spell_number(low) if low == high else f"{spell_number(low)} to {spell_number(high)}"


def spell_names(names: tuple[str, ...], most: int = 4) -> str:
    """List the first few names, each cut to a width that suits a table."""
    shown = [name if len(name) <= 24 else name[:21] + "..." for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")
