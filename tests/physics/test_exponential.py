import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.linalg import expm

from autoprotocol.physics.exponential import expm1
from autoprotocol.physics.kernels import sin_cos

pytestmark = pytest.mark.usefixtures("float64")


def damped_rotations(size, count, scale, seed=0):
    a = np.random.default_rng(seed).normal(size=(count, size, size))
    return scale * (a - a.swapaxes(1, 2)) + 0.1 * a - np.eye(size)


@given(st.sampled_from([2, 5, 8]), st.floats(-6, 4), st.integers(0, 1000))
def test_matches_scipy_over_ten_decades_and_across_blocks(size, decade, seed):
    a = damped_rotations(size, 75, 10**decade, seed)
    found = expm1(jnp.asarray(a.transpose(1, 2, 0))).transpose(2, 0, 1)
    assert_allclose(found + np.eye(size), expm(a), atol=1e-9)


def test_derivative_is_scipys_frechet_derivative():
    a, direction = damped_rotations(4, 2, 30)
    _, found = jax.jvp(expm1, (a[..., None],), (direction[..., None],))
    # The corner of this block exponential is the derivative; `expm_frechet` warns on NumPy 2.6.
    expected = expm(np.block([[a, direction], [np.zeros_like(a), a]]))[:4, 4:]
    assert_allclose(found[..., 0], expected, atol=1e-9)


def test_every_mix_of_modes_matches_finite_differences():
    a = jnp.asarray(damped_rotations(3, 2, 2).transpose(1, 2, 0))
    check_grads(expm1, (a,), order=2, modes=("fwd", "rev"), eps=1e-5)


def test_vmap_is_one_more_batch_axis():
    a = jnp.asarray(damped_rotations(3, 6, 5).transpose(1, 2, 0)).reshape(3, 3, 2, 3)
    assert_allclose(jax.vmap(expm1, 3, 3)(a), expm1(a), atol=1e-12)


def test_a_nan_matrix_spoils_only_itself():
    a = damped_rotations(4, 3, 100)
    a[1, 0, 0] = np.nan
    found = np.asarray(expm1(jnp.asarray(a.transpose(1, 2, 0)))).transpose(2, 0, 1)
    assert np.isnan(found[1]).any()
    assert_allclose(found[::2] + np.eye(4), expm(a[::2]), atol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
def test_sine_and_cosine_are_exact_to_rounding(dtype, tolerance):
    angle = np.linspace(-10, 10, 999, dtype=dtype)
    assert_allclose(sin_cos(jnp.asarray(angle)), (np.sin(angle), np.cos(angle)), atol=tolerance)
