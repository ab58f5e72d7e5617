import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from autoprotocol.dce import inputs, kinetics
from autoprotocol.dce.protocol import Protocol
from autoprotocol.kspace.encoding import Frame, KSpace

TIME_S = np.r_[0:90:2.3, 90:600:31]
PROTOCOL = Protocol(TIME_S, np.full(len(TIME_S), 10.0), 2.3e-3, 4.5, 0.42, 0.1)
NAMES = ("ktrans_per_min", "ve", "vp", "arterial_fraction", "delay_s")


def arterial(time_s):
    """As Parker et al. print it, in minutes, 20 s late."""
    t = (time_s - 20) / 60
    passes = sum(
        a / (sd * np.sqrt(2 * np.pi)) * np.exp(-((t - centre) ** 2) / (2 * sd**2))
        for a, centre, sd in ((0.809, 0.17046, 0.0563), (0.330, 0.365, 0.132))
    )
    return (passes + 1.05 * np.exp(-0.1685 * t) / (1 + np.exp(-38.078 * (t - 0.483)))) / 0.58


def integrated(ktrans, ve, vp, share, delay_s):
    def slopes(t, y):
        t = t - delay_s
        entering = share * arterial(t) + (1 - share) * y[0]
        return [(arterial(t - 4) - y[0]) / 10, ktrans / 60 * (entering - y[1] / ve)]

    found = solve_ivp(
        slopes, (-30, 600), [0, 0], "LSODA", TIME_S, rtol=1e-9, atol=1e-11, max_step=2
    )
    return found.y[1] + vp * arterial(TIME_S - delay_s)


def concentrations(points):
    population = inputs.values_of(np.zeros(len(inputs.NAMES)), 20 + inputs.PARKER_PEAK_S)
    values = dict(zip(NAMES, points))
    return kinetics.concentration_mm(values, population, PROTOCOL, kinetics.fine_times(TIME_S))


@jax.jit
def computed(point):
    return concentrations(point[:, None])[:, 0]


@given(st.floats(-3, 1), st.floats(0.02, 1), st.floats(0, 0.6), st.floats(0, 1), st.floats(-20, 20))
def test_the_concentration_solves_its_differential_equations(log_ktrans, ve, vp, share, delay_s):
    point = np.array([10**log_ktrans, ve, vp, share, delay_s])
    exact = integrated(*point)
    assert_allclose(computed(point), exact, atol=exact.max() * 2e-3)


def test_its_gradient_is_that_of_the_differential_equations():
    point, step = np.array([0.7, 0.3, 0.05, 0.4, 2.6]), 1e-3
    exact = np.array([integrated(*point + x) - integrated(*point - x) for x in step * np.eye(5)])
    assert_allclose(jax.jacfwd(computed)(point).T, exact / (2 * step), rtol=5e-3, atol=3e-3)


@pytest.mark.parametrize("shape", [(12, 16), (15, 9)])
def test_k_space_and_its_gradient_are_the_fourier_sums(shape):
    rng, mask = np.random.default_rng(0), np.ones(shape, bool)
    points, image = rng.uniform(-np.pi, np.pi, (2, 40)), rng.normal(size=mask.size)
    coils, samples = (rng.normal(size=(3, *x, 2)) @ [1, 1j] for x in (shape, [40]))
    places = np.argwhere(mask) - np.array(shape) // 2
    matrix = np.vstack([np.exp(-1j * places @ points).T * coil.ravel() for coil in coils])
    residual = matrix @ image - samples.ravel()
    squares, gradient = KSpace([Frame(samples, points)], coils, mask).misfit(image[None], [0])
    assert squares[0] == pytest.approx(np.vdot(residual, residual).real, rel=3e-3)
    assert_allclose(
        gradient[0], (matrix.conj().T @ residual).real, atol=4e-3 * np.abs(gradient).max()
    )


def test_voxels_that_are_integrated_in_chunks_get_the_same_curves(monkeypatch):
    points = np.random.default_rng(0).uniform(0.1, 0.9, (len(NAMES), 7))
    whole = jax.jit(concentrations)(points)
    monkeypatch.setattr(kinetics, "_MAX_VALUES", 2000)
    assert_allclose(jax.jit(lambda x: concentrations(x))(points), whole, atol=1e-5)
