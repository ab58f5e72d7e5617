import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp

from autoprotocol.inference.curvature import curvature_covariance
from autoprotocol.inference.least_squares import Gaussian, by_differences, levenberg_marquardt
from autoprotocol.inference.variational import NOISE_SHAPE, variational_bayes

TIMES = np.linspace(0, 3, 25)


def decay(points):
    return (
        40 * (0.2 + points[..., :1]) * np.exp(-2 * points[..., 1:2] * TIMES) + 9 * points[..., 2:]
    )


def prior(count, size, precision):
    return Gaussian(np.full((count, size), 0.5), np.tile(precision * np.eye(size), (count, 1, 1)))


@given(st.integers(0, 1000))
@example(389)  # it passes close to a saddle
@example(612)  # it follows a curved valley
def test_bounded_fits_end_where_scipy_finds_nothing_better_and_never_leave_the_box(seed):
    rng = np.random.default_rng(seed)
    data = decay(rng.uniform([-0.1, 0.2, -0.3], 1.3, (6, 3))) + rng.normal(size=(6, 25))

    def residuals(points, which):
        assert np.all((points >= 0) & (points <= 1))
        return decay(points) - data[which]

    start = np.full((6, 3), 0.5)
    found, _ = levenberg_marquardt(by_differences(residuals, 1e-6), start, prior(6, 3, 1e-5))
    for own, end, misfit in zip(data, found.x, found.chi2):
        best = optimize.least_squares(lambda x, y=own: decay(x) - y, end, bounds=(0, 1))
        assert misfit == pytest.approx(2 * best.cost, abs=0.5**2)  # half a standard deviation


@pytest.mark.parametrize("weight", [1, 0.25])
@pytest.mark.parametrize("bend", [0, 1, 4])
def test_a_curved_ridge_has_the_mean_squared_error_of_the_exact_posterior(bend, weight):
    """The data fix y - bend·x², and only the prior holds x."""

    def residuals(points, which=None):
        x, y = np.moveaxis(points - 0.5, -1, 0)
        return ((y - bend * x**2) / 0.004)[..., None]

    middle = np.full((1, 2), 0.5)
    precision = np.diag([0.08**-2, 1e-3])
    fit = by_differences(residuals, 1e-6)(middle, np.arange(1)).weighted(np.array([weight]))
    linear = np.linalg.inv(fit.hessian + precision)
    covariance = linear + curvature_covariance(residuals, 1e-6, middle, linear, weight)

    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 1601)] * 2), axis=-1).reshape(-1, 2)
    cost = weight * residuals(grid + 0.5)[:, 0] ** 2 + grid**2 @ np.diag(precision)
    exact = np.average(grid**2, axis=0, weights=np.exp(-cost / 2))
    assert_allclose(np.diag(covariance[0]), exact, rtol=0.02)
    assert (linear[0, 1, 1] < 0.4 * exact[1]) == (bend > 0)


@pytest.mark.parametrize("noise", [0.4, 1, 3])
def test_variational_bayes_matches_a_linear_models_exact_posterior_and_evidence(noise):
    rng = np.random.default_rng(0)
    design = rng.normal(0, 20, (80, 2))
    data = design @ [0.3, 0.6] + noise * rng.normal(size=80)
    linearize = by_differences(lambda points, _: points @ design.T - data, 1e-4)
    found = variational_bayes(linearize, np.full((1, 2), 0.5), prior(1, 2, 12), 80)

    phis = np.geomspace(0.02, 30, 150)
    marginals = [design @ design.T / 12 + np.eye(80) / phi for phi in phis]
    logs = [stats.multivariate_normal(design.sum(axis=1) / 2, x).logpdf(data) for x in marginals]
    logs += stats.gamma(NOISE_SHAPE, scale=1 / NOISE_SHAPE).logpdf(phis) + np.log(np.gradient(phis))
    evidence, weights = logsumexp(logs), np.exp(logs - logsumexp(logs))
    covariances = np.linalg.inv(phis[:, None, None] * (design.T @ design) + 12 * np.eye(2))
    means = np.matvec(covariances, phis[:, None] * (design.T @ data) + 6)

    assert evidence - 0.1 < found.free_energy[0] <= evidence + 1e-3
    assert found.noise[0] == pytest.approx((weights @ phis) ** -0.5, rel=0.01)
    assert_allclose(found.linearization.x[0], weights @ means, atol=1e-3)
    variance = np.diag(np.tensordot(weights, covariances, 1))
    assert_allclose(found.linearization.posterior(prior(1, 2, 12)).variance[0], variance, rtol=0.05)
