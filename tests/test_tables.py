"""What a notebook shows: tables in which users' text stays text."""

from xml.etree import ElementTree

import fehu_py as fh
from fehu_py.testing import check_env

MARKUP = "<img src=x onerror=\"alert('&')\"></td>\x1b"
SHOWN = MARKUP.replace("\x1b", r"\x1b")


def rows_of(x):
    """Parse strictly, and return the text of each cell. Only a table's own elements may occur."""
    page = ElementTree.fromstring(f"<div>{x._repr_html_()}</div>")
    assert {node.tag for node in page.iter()} <= {
        "div",
        "table",
        "caption",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    return [[cell.text or "" for cell in row] for row in page.iter("tr")]


def test_a_space():
    space = fh.Dict([("<b>", fh.Choice(["<i>", "&"])), ("speed", fh.Optional(fh.Float(0, 1)))])
    assert rows_of(space) == [
        ["", "kind", "dtype", "values"],
        ["space", "Dict", "", ""],
        ["  ['<b>']", "Discrete", "int64", "0 to 1: '<i>', '&'"],
        ["  speed", "Optional", "", "None, or its base"],
        ["    base", "Float", "float64", "0.0 to 1.0"],
    ]


def test_a_diff():
    old, new = (fh.Dict({"<b>": fh.Discrete(n)}).spec for n in (2, 3))
    assert rows_of(fh.diff_spec(old, new))[1:] == [["['<b>']", "wider", "n changed from 2 to 3"]]
    assert "no differences" in fh.diff_spec(old, old)._repr_html_()


class Crashing(fh.Env):
    def __init__(self):
        labels = fh.Choice(["seen", MARKUP])
        super().__init__(observation_space=fh.Dict({MARKUP: labels}), action_space=labels)

    def _reset(self, seed, options):
        return {MARKUP: "seen"}, {}

    def _step(self, action):
        raise RuntimeError(MARKUP)


def test_a_report():
    cells = [cell for row in rows_of(check_env(Crashing())) for cell in row]
    assert any(f"RuntimeError: {SHOWN}" in cell for cell in cells)
