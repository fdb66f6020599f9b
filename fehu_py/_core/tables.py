"""Tables of text, laid out for a terminal or for a notebook. Every cell stays text in both."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from fehu_py._core.errors import printable

Row: TypeAlias = Sequence[str]

# Spaces indent a tree and stand for a histogram's empty bins, so they keep their width.
# Notebooks align cells to the right unless told.
_STYLE = "font-family: monospace; white-space: pre; text-align: left; padding: 0.2em 0.6em"


def text_table(header: Row, rows: Iterable[Row]) -> str:
    """Line up the columns for a terminal. A column with nothing under its header is left out.

    >>> print(text_table(["part", "shape", "kind"], [["gear", "", "Discrete"]]))
    part  kind
    gear  Discrete
    """
    shown = _printable_rows(header, rows)
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in shown)


def html_table(header: Row, rows: Iterable[Row], caption: str = "") -> str:
    """Return the same table for `_repr_html_`, with a caption beneath it."""
    names, *body = _printable_rows(header, rows)
    caption_style = f"caption-side: bottom; {_STYLE}"
    caption_text = "\n".join(map(printable, caption.split("\n")))
    return (
        # These classes stop MathJax 2 and 3 from reading the text between two `$` as TeX.
        '<table class="tex2jax_ignore mathjax_ignore">'
        + (_element("caption", caption_text, caption_style) if caption else "")
        + f"<thead>{_html_row('th', names)}</thead>"
        + f"<tbody>{''.join(_html_row('td', row) for row in body)}</tbody></table>"
    )


def _printable_rows(header: Row, rows: Iterable[Row]) -> list[list[str]]:
    """Return the header and the rows, with no empty column and no control character."""
    body = list(rows)
    kept = [index for index in range(len(header)) if any(row[index] for row in body)]
    return [[printable(row[index]) for index in kept] for row in [header, *body]]


def _html_row(tag: str, row: Row) -> str:
    return f"<tr>{''.join(_element(tag, cell, _STYLE) for cell in row)}</tr>"


def _element(tag: str, text: str, style: str) -> str:
    import html  # It is slow to import, and only a notebook needs it.

    return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'
