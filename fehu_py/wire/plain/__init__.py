"""Elements as untagged numbers, strings, lists and dicts, and the JSON Schema of that form."""

# Pickles of release 0.1 look for these here.
from fehu_py.wire.plain.api import from_plain as from_plain
from fehu_py.wire.plain.api import to_plain as to_plain
