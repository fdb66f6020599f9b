"""OLD-HOOK."""

from fehu_py.spaces.graph import Graph
from fehu_py.spaces.sequence import Sequence
from fehu_py.spaces.sum import SumSpace
from fehu_py.spaces.text import Text

Ragged = Text | Sequence | SumSpace | Graph  # type: ignore[type-arg]
