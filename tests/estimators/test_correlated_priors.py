"""With a linear forward model and a Gaussian table, the posterior has a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from autoprotocol import KnownMap, Model, Prior, Voxels
from autoprotocol.estimators import fits, sampling
from autoprotocol.estimators.likelihood import Likelihood
from tests import examples

NAMES = ("x", "y", "z")
COVARIANCE = np.array([[1, 0.8, 0.5], [0.8, 1, 0.1], [0.5, 0.1, 1]])
ROWS = np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, 2000)
PRIOR = Prior(
    {"water.t1_s": 1, "water.t2_s": 0.1, "total": "x + 2 * y", "difference": "y - z"},
    samples=dict(zip(NAMES, ROWS.T)),
)
GRADIENTS = {"y": [0, 1, 0], "z": [0, 0, 1], "total": [1, 2, 0], "difference": [0, 1, -1]}
NOISE = 0.002
SLOPE = 0.005  # of the one image, which depends on x alone
FITS = {
    "least-squares": (fits.least_squares, 0.06),
    "bayes": (lambda *arguments: fits.bayes(*arguments, infers_noise=False), 0.06),
    "langevin": (lambda *arguments: sampling.langevin(*arguments, effort=0.3), 0.15),
}


def fitted(fit, known, maps, prior=PRIOR, targets=("y", "total")):
    model = Model(examples.scenario().acquisition, prior, targets, known, NOISE, m0_known=True)
    likelihood = Likelihood(model, lambda values: 1 + SLOPE * values["x"][:, None], None)
    count = 8
    maps = {name: np.full(count, x) for name, x in maps.items()}
    voxels = Voxels(np.full((count, 1), 1 + SLOPE), maps, np.full(count, NOISE), np.arange(count))
    return fit(likelihood, voxels, {name: np.zeros(count) for name in model.unknowns})


@pytest.mark.parametrize("method", FITS)
@pytest.mark.parametrize(
    "known",
    [None, KnownMap("z"), KnownMap("z", 0, 0.5), KnownMap("difference", 0, 0.3)],
    ids=["no map", "exact map", "inexact map", "map of a formula"],
)
def test_a_fit_gives_the_conditional_gaussian(method, known):
    fit, tolerance = FITS[method]
    estimate = fitted(fit, [known] if known else [], {known.name: -0.5} if known else {})
    # Kalman's update, for the observation x = 1 and for the map.
    count = 2 if known else 1
    rows = np.array([[1, 0, 0], GRADIENTS[known.name if known else "z"]])[:count]
    errors = np.diag([NOISE / SLOPE, known.absolute_error if known else 0][:count]) ** 2
    prior = np.cov(ROWS.T)
    gain = prior @ rows.T @ np.linalg.inv(rows @ prior @ rows.T + errors)
    mean = ROWS.mean(axis=0) + gain @ ([1, -0.5][:count] - rows @ ROWS.mean(axis=0))
    covariance = prior - gain @ rows @ prior
    for name in ("y", "total"):
        gradient = np.array(GRADIENTS[name])
        sd = np.sqrt(gradient @ covariance @ gradient)
        assert_allclose(estimate.value[name].mean(), gradient @ mean, atol=2 * tolerance * sd)
        assert_allclose(estimate.sd[name].mean(), sd, rtol=tolerance)


def test_a_map_beyond_the_domain_of_a_formula_gives_the_value_at_its_edge():
    values = {"water.t1_s": "2 + x / 4", "water.t2_s": 0.1, "x": (-4, 4), "z": (0, 1)}
    prior = Prior(values | {"total": "x + sqrt(z)"})
    estimate = fitted(fits.least_squares, ["z"], {"z": -0.01}, prior, ["total"])
    assert_allclose(estimate.value["total"], 1, atol=0.05)
