import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from autoprotocol.forward.draws import measure_known
from tests import examples


@pytest.mark.parametrize(
    ("written", "distribution"),
    [
        ("[100, 1400]", stats.uniform(100, 1300)),
        ("{log: [100, 1400]}", stats.loguniform(100, 1400)),
        ("{normal: {mean: 500, sd: 50}}", stats.truncnorm(-3, 3, 500, 50)),
        ("{normal: {mean: 100, sd: 100}}", stats.truncnorm(-1, 3, 100, 100)),
    ],
)
def test_draws_and_their_spread_follow_the_written_distribution(written, distribution):
    scenario = examples.scenario(examples.TWO_POOLS, "[100, 1400]", written)
    assert (
        stats.kstest(examples.tissues(scenario, 5000)["amine.k_hz"], distribution.cdf).pvalue > 0.01
    )
    assert_allclose(scenario.model.priors["amine.k_hz"].spread, distribution.std(), rtol=1e-6)


def test_t2_above_t1_is_drawn_again_and_not_clipped():
    scenario = examples.scenario(examples.TWO_POOLS, "[2.5, 3.3]", "[1, 2]", "[0.6, 1.2]", "[1, 2]")
    values = examples.tissues(scenario, 20_000)
    assert np.all(values["water.t2_s"] <= values["water.t1_s"])
    # The centroid of the triangle.
    assert_allclose(
        [values["water.t1_s"].mean(), values["water.t2_s"].mean()], [5 / 3, 4 / 3], 0.005
    )


def test_known_maps_are_exact_unless_given_an_error():
    known = "known: [water.t2_s, {water.t1_s: {relative_error: 0.05}}]\nnoise:"
    scenario = examples.scenario(examples.TWO_POOLS, "noise:", known)
    values = examples.tissues(scenario, 5000)
    measured = measure_known(scenario.model, dict(values), jax.random.key(0))
    assert np.array_equal(measured["water.t2_s"], values["water.t2_s"])
    assert_allclose(np.std(measured["water.t1_s"] / values["water.t1_s"]), 0.05, rtol=0.05)


def test_known_maps_errors_are_as_correlated_as_stated():
    t1 = "{relative_error: 0.05, correlation: {water.t2_s: -0.7}}"
    errors = f"{{water.t2_s: {{absolute_error: 0.1}}, water.t1_s: {t1}}}"
    scenario = examples.scenario(examples.TWO_POOLS, "noise:", f"known: {errors}\nnoise:")
    values = examples.tissues(scenario, 5000)
    measured = measure_known(scenario.model, dict(values), jax.random.key(0))
    found = [
        measured["water.t2_s"] - values["water.t2_s"],
        measured["water.t1_s"] / values["water.t1_s"],
    ]
    assert_allclose(np.cov(found), [[0.01, -0.0035], [-0.0035, 0.0025]], rtol=0.08)
