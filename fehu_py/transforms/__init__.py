"""Flat vectors, padded arrays, batches, shared memory and action adapters."""

from fehu_py.transforms.adapters import BoxToMultiDiscrete, DiscreteToMultiDiscrete
from fehu_py.transforms.batches import batch_space, concatenate, create_empty_array, iterate
from fehu_py.transforms.flat import (
    flat_names,
    flat_offsets,
    flatdim,
    flatten,
    flatten_batch,
    flatten_space,
    unflatten,
    unflatten_batch,
)
from fehu_py.transforms.migrations import migration
from fehu_py.transforms.padding import pad, pad_batch, pad_space, unpad
from fehu_py.transforms.shared_batch import SharedBatch

__all__ = [
    "BoxToMultiDiscrete",
    "DiscreteToMultiDiscrete",
    "SharedBatch",
    "batch_space",
    "concatenate",
    "create_empty_array",
    "flat_names",
    "flat_offsets",
    "flatdim",
    "flatten",
    "flatten_batch",
    "flatten_space",
    "iterate",
    "migration",
    "pad",
    "pad_batch",
    "pad_space",
    "unflatten",
    "unflatten_batch",
    "unpad",
]
