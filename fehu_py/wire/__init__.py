"""Specs, values and elements as JSON, MessagePack and raw bytes: see docs/wire-format.md."""

from fehu_py.wire.codec import Codec

__all__ = ["Codec"]
