import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, stats

from autoprotocol.inference.diagnostics import summary
from autoprotocol.inference.langevin import Dense, Point, chain, in_box, stable_step
from autoprotocol.inference.least_squares import Gaussian, by_differences

CHAINS = 500


def drawn(target, unknowns, steps, **keys):
    rng = np.random.default_rng(0)
    positions = chain(target, rng.random((CHAINS, unknowns)), rng, 100, **keys)
    return np.array(list(itertools.islice(positions, steps))).swapaxes(0, 1)


def boxed(residuals, unknowns):
    flat = Gaussian(np.zeros((1, unknowns)), np.zeros((1, unknowns, unknowns)))
    return in_box(by_differences(residuals, 1e-6), flat, np.zeros(CHAINS, int))


@given(st.floats(-0.2, 1.2), st.floats(0.02, 2))
def test_a_gaussian_cut_off_by_the_box_is_scipys(centre, sd):
    places = drawn(boxed(lambda x, _: (x - centre) / sd, 1), 1, 60)
    exact = stats.truncnorm(-centre / sd, (1 - centre) / sd, centre, sd)
    assert places.mean() == pytest.approx(exact.mean(), abs=0.1 * exact.std())
    assert places.std() == pytest.approx(exact.std(), rel=0.1)


def test_a_curved_ridge_is_as_on_a_grid():
    def residuals(x, _=None):
        return (x[..., :1] * x[..., 1:] - 0.1) / 0.01

    places = drawn(boxed(residuals, 2), 2, 1000)
    grid = np.stack(np.mgrid[0:1:900j, 0:1:900j], -1).reshape(-1, 2)
    exact = np.cov(grid.T, aweights=np.exp(-(residuals(grid)[:, 0] ** 2) / 2))
    assert_allclose(np.cov(places.reshape(-1, 2).T), exact, rtol=0.1)


def test_minibatches_give_a_regressions_posterior_at_the_automatic_step():
    rng = np.random.default_rng(1)
    design = rng.normal(size=(400, 3)) @ [[30, 29, 0], [0, 6, 0], [0, 0, 0.1]]
    precision = design.T @ design
    rough = Dense.of(np.tile(np.diag(np.diag(precision)) / 10, (CHAINS, 1, 1)))

    def minibatch(x):
        rows = design[rng.choice(400, 100, replace=False)]
        return Point(4 * x @ rows.T @ rows, rough)

    step = stable_step(lambda x: Point(x @ precision, rough), np.zeros((CHAINS, 3)), rng)
    positions = chain(minibatch, np.zeros((CHAINS, 3)), rng, 400, step)
    draws = np.concatenate(list(itertools.islice(positions, 2000)))
    assert_allclose(draws.var(axis=0), np.diag(np.linalg.inv(precision)), rtol=0.08)


@pytest.mark.parametrize("kept", [0.0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression_is_its_closed_form(kept):
    draws = signal.lfilter([1], [1, -kept], np.random.default_rng(2).normal(size=(4, 4000, 30)), 1)
    found = summary(draws)
    assert np.mean(found.ess) == pytest.approx(16000 * (1 - kept) / (1 + kept), rel=0.08)
    assert found.r_hat.max() < 1.02
    assert_allclose(found.high, 1.96 * found.sd, rtol=0.15)


def test_r_hat_sees_a_chain_apart_and_chains_that_drift_together():
    draws = np.random.default_rng(3).normal(size=(4, 500))
    assert summary(draws + np.array([[0], [0], [0], [3]])).r_hat > 1.5
    assert summary(draws + np.linspace(0, 5, 500)).r_hat > 1.3
