"""Batched environments and vector wrappers on JAX's arrays, which have 32 bits by default."""

import jax
import jax.numpy as jnp
import numpy as np

import fehu_py as fh
from tests.batch import library_cases as cases
from tests.batch.envs import Puppet


class TestJax(cases.DeviceCases, cases.NarrowCases):
    xp = jnp


class TestConformance(cases.BatchEnvConformance):
    xp = jnp


class TestStack(cases.StackConformance):
    xp = jnp


def test_with_64_bits_enabled_wide_numbers_pass_unchanged():
    jax.config.update("jax_enable_x64", True)
    try:
        envs = Puppet(fh.Tuple(fh.Float(), fh.Int()), xp=jnp)
        envs.show((np.full(3, 0.1), np.full(3, 2**40 + 3)))
        assert [column[0].item() for column in envs.reset()[0]] == [0.1, 2**40 + 3]
    finally:
        jax.config.update("jax_enable_x64", False)
