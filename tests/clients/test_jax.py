"""Batched environments and vector wrappers on JAX's arrays, which have 32 bits by default."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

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


@pytest.mark.parametrize("sign", [1, -1])
def test_an_open_bound_at_zero_leaves_zero_out(sign):
    low, high = sorted([0, sign])
    space = fh.Float(low, high, np.float32, low_open=sign > 0, high_open=sign < 0)
    zeros, small = np.zeros(3, np.float32), np.full(3, sign * 1e-37, np.float32)
    envs = Puppet(space, space, xp=jnp)
    envs.reset()
    with pytest.raises(fh.ElementError, match="bound"):
        envs.step(jnp.asarray(zeros))
    envs.step(jnp.asarray(small))
    assert np.array_equal(envs.actions, [small])
    envs.show(zeros)
    with pytest.raises(fh.ElementError, match="bound"):
        envs.reset()
    clipping = Puppet(space, xp=jnp, out_of_bounds="clip")
    clipping.show(zeros)
    assert np.asarray(clipping.reset()[0]) in clipping.observation_space
