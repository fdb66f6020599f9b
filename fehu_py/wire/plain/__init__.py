"""Elements as untagged numbers, strings, lists and dicts, and the JSON Schema of that form."""
