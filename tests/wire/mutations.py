"""Seeded damage to bytes and to plain data."""

BYTES = [b"\0", b"\xff", b"\xff" * 8, b"\x80", b"\xdd\x7f\xff\xff\xff", b"\xc6", b"[", b'"', b"e9"]
ATOMS = [
    *(None, True, False, 0, 1, -1, 2, 33, 255, 2**31, 2**31 + 1, 2**63, 2**64 - 1, -(2**63)),
    *(0.5, -0.0, 1e300, "", "inf", "-inf", "nan", "0xff", "\0", "bool", "uint64", "float16"),
    *("Box", "Dict", "Graph", "Sequence", "MultiDiscrete", "List", "IntArray", "Float"),
    *("Scalar", "Optional", "OneOf", "Text", "LEFT", "True", 1.0, "\n", {"int": 1}),
    *([], {}, [0], [[]], [2**31], [0, 2**31], [1] * 33, {"shape": [1], "data": [1]}),
]
KEYS = ["shape", "dtype", "start", "stack", "min_length", "max_length", "labels", "edge_space", "x"]
KEYS += ["charset", "low", "high", "base", "version"]


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([rng.randbytes(1), rng.choice(BYTES), data[other : other + 8], b""])
        data[at : at + rng.choice([len(piece), len(piece), 0, 3])] = piece
    return bytes(data)


def mutated_tree(node, rng, atoms=ATOMS):
    """Copy plain data, with one part replaced, dropped, added or wrapped."""
    if not isinstance(node, list | dict) or not node or rng.random() < 0.1:
        return rng.choice([rng.choice(atoms), rng.choice(atoms), [node]])
    node = node.copy()
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    move = rng.random()
    if move < 0.8:
        node[key] = mutated_tree(node[key], rng, atoms)
    elif move < 0.9:
        del node[key]
    elif isinstance(node, dict):
        node[rng.choice(KEYS)] = rng.choice(atoms)
    else:
        node.append(node[key])
    return node
