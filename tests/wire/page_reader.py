"""A second implementation of docs/wire-format.md, written from the page. It imports no fehu_py."""

import hashlib
import json
import math
import string
import struct

import numpy as np

CHARSET = string.ascii_lowercase + string.ascii_uppercase + string.digits + " "


def shape_of(node):
    shape = node["n"] if node["kind"] == "MultiBinary" else node.get("shape")
    if shape is None:
        return np.shape(node["nvec"])
    return (shape,) if isinstance(shape, int) else tuple(shape)


def dtype_of(node):
    default = {"Box": "float32", "MultiBinary": "int8", "Scalar": "float64"}.get(
        node["kind"], "int64"
    )
    return node.get("dtype", default)


def bound(data, dtype, shape):
    """Return a bound in the space's shape, as Python numbers."""
    if isinstance(data, dict):
        items = data["data"]
        if isinstance(items, bytes):
            items = np.frombuffer(items, np.dtype(dtype).newbyteorder("<")).tolist()
        data = np.array(items, object).reshape(data["shape"])
    return np.broadcast_to(np.array(data, object), shape)


def limits(dtype):
    if dtype.startswith("float"):
        return -math.inf, math.inf
    return (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def core_parts(numbers, dtype):
    if dtype.startswith("float"):
        numbers = np.array([float(x) for x in numbers.flat]).reshape(numbers.shape)
    core = np.array(numbers, np.dtype(dtype).newbyteorder("<"))
    core[core == 0] = 0
    for axis in range(core.ndim if core.size else 0):
        if (core == core.take([0], axis)).all():
            core = core.take([0], axis)
    return [core.shape, core.tobytes()]


def parts(node):
    kind = node["kind"]
    if kind == "Discrete":
        return [node["n"], node.get("start", 0), dtype_of(node), *node.get("labels", [])]
    if kind in ("Box", "MultiDiscrete"):
        dtype, shape = dtype_of(node), shape_of(node)
        if kind == "Box":
            low, high = bound(node["low"], dtype, shape), bound(node["high"], dtype, shape)
        else:
            low = bound(node.get("start", 0), dtype, shape)
            high = np.array(low + bound(node["nvec"], "uint64", shape) - 1, object)
        return [dtype, shape, *core_parts(low, dtype), *core_parts(high, dtype)]
    if kind == "MultiBinary":
        return [shape_of(node)]
    if kind == "Text":
        given = node.get("min_length", 0), node.get("max_length", 64), node.get("charset", CHARSET)
        return ["" if part is None else part for part in given] + [node.get("format")] * (
            "format" in node
        )
    if kind == "Map":
        lengths = node.get("min_length", 0), node.get("max_length", "")
        return [digest(node["key"]), digest(node["value"]), *lengths]
    if kind == "Scalar":
        dtype = dtype_of(node)
        ends = zip(("low", "high"), limits(dtype), strict=True)
        bounds = (bound(node.get(key, limit), dtype, ()) for key, limit in ends)
        return [dtype, *(core_parts(numbers, dtype)[1] for numbers in bounds)]
    if kind in ("Optional", "Omittable"):
        return [digest(node["base"])]
    if kind in ("Tuple", "OneOf"):
        labels = ["labels", *node["labels"]] if "labels" in node else []
        return [*map(digest, node["spaces"]), *labels]
    if kind == "Dict":
        return [part for key, child in node["spaces"] for part in (key, digest(child))]
    if kind == "Sequence":
        lengths = node.get("min_length", 0), node.get("max_length", "")
        return [digest(node["base"]), *lengths, int(node.get("stack", False))]
    return [digest(node[key]) for key in ("node_space", "edge_space") if key in node]


def digest(node):
    hashed = b""
    for part in [node["kind"], *parts(node)]:
        part = ",".join(map(str, part)) if isinstance(part, tuple) else part
        part = part if isinstance(part, bytes) else str(part).encode()
        hashed += struct.pack("<Q", len(part)) + part
    return hashlib.sha256(hashed).digest()


def takes_no_bytes(node):
    if node["kind"] in ("Tuple", "Dict"):
        return all(takes_no_bytes(c[1] if node["kind"] == "Dict" else c) for c in node["spaces"])
    return node["kind"] in ("Box", "MultiBinary", "MultiDiscrete") and 0 in shape_of(node)


class Message:
    """Reads a Codec message as plain data, by index."""

    def __init__(self, data):
        self.rest = data

    def take(self, size):
        assert size <= len(self.rest)
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def count(self):
        return int.from_bytes(self.take(8), "little")

    def row_count(self, row):
        n = self.count()
        assert not takes_no_bytes(row) or self.take(n) == bytes(n)
        return n

    def array(self, dtype, shape):
        dtype = np.dtype(dtype).newbyteorder("<")
        items = np.frombuffer(self.take(math.prod(shape) * dtype.itemsize), dtype).tolist()
        items = [str(x) if x in (math.inf, -math.inf) else x for x in items]
        return np.array(items, object).reshape(shape).tolist()

    def element(self, node):
        kind = node["kind"]
        if kind in ("Discrete", "Scalar"):
            return self.array(dtype_of(node), ())
        if kind == "Optional":
            return self.element(node["base"]) if self.take(1)[0] else None
        if kind in ("Box", "MultiBinary", "MultiDiscrete"):
            return self.array(dtype_of(node), shape_of(node))
        if kind == "Text":
            return self.take(self.count()).decode()
        if kind == "Json":
            return json.loads(self.take(self.count()))
        if kind == "Omittable":
            return self.rows(node["base"], self.take(1)[0])
        if kind == "Map":
            entries = range(self.count())
            return {str(self.element(node["key"])): self.element(node["value"]) for _ in entries}
        if kind == "Tuple":
            return [self.element(child) for child in node["spaces"]]
        if kind == "Dict":
            return {key: x for key, child in node["spaces"] for x in self.unless_absent(child)}
        if kind == "OneOf":
            return [index := self.count(), self.element(node["spaces"][index])]
        if kind == "Sequence":
            n = self.row_count(node["base"])
            return (self.batch if node.get("stack") else self.rows)(node["base"], n)
        nodes = self.batch(node["node_space"], self.row_count(node["node_space"]))
        n = self.row_count(node["edge_space"]) if "edge_space" in node else self.count()
        edges = self.batch(node["edge_space"], n) if n else None
        return {"nodes": nodes, "edges": edges, "edge_links": self.array("int32", (n, 2)) or None}

    def unless_absent(self, node):
        return self.element(node) if node["kind"] == "Omittable" else [self.element(node)]

    def rows(self, node, n):
        return [self.element(node) for _ in range(n)]

    def batch(self, node, n):
        if node["kind"] == "Tuple":
            return [self.batch(child, n) for child in node["spaces"]]
        if node["kind"] == "Dict":
            return {key: self.batch(child, n) for key, child in node["spaces"]}
        return self.rows(node, n)


def decode(node, data):
    message = Message(data)
    assert message.take(8) == bytes([node["version"]]) + digest(node)[:7]
    element = message.element(node)
    assert not message.rest
    return element
