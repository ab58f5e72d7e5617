import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from autoprotocol.estimators.likelihood import Likelihood, one_scale
from autoprotocol.estimators.sampling import langevin
from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import simulator
from tests import examples, reference

SIZE, RATE = "amine.concentration_mm", "amine.k_hz"


def test_a_curved_ridge_is_the_one_that_the_independent_simulator_gives_on_a_grid():
    """Under slow exchange the signal shows little more than concentration times rate."""
    scenario = examples.scenario(
        examples.TWO_POOLS,
        *("[2.5, 3.3]", "2.8", "[0.6, 1.2]", "0.9", "[100, 1400]", "[10, 150]", "field:", "#"),
    )
    schedule, noise = examples.schedule([0, 1.5, 2, 3]), 0.002
    # The signals are smooth, so a coarse grid of the slow simulator is enough to interpolate.
    axes = np.linspace(10, 120, 14), np.linspace(10, 150, 14)
    coarse = dict(zip((SIZE, RATE), (x.ravel() for x in np.meshgrid(*axes, indexing="ij"))))
    table = reference.fingerprints(scenario, schedule, coarse).reshape(14, 14, -1)
    signals_at = RegularGridInterpolator(axes, table, "cubic")
    grid = np.stack(np.mgrid[10:120:300j, 10:150:300j], axis=-1).reshape(-1, 2)
    measured, simulated = signals_at([[40, 40]]), signals_at(grid)
    simulated *= (simulated @ measured.T) / (simulated**2).sum(axis=1, keepdims=True)
    weights = np.exp(-((simulated - measured) ** 2).sum(axis=1) / (2 * noise**2))
    mean, covariance = np.average(grid, 0, weights), np.cov(grid.T, aweights=weights)
    sds = np.sqrt(np.diag(covariance))

    copies, model = 24, scenario.model
    voxels = Voxels(np.tile(measured, (copies, 1)), {}, np.full(copies, noise), np.arange(copies))
    likelihood = Likelihood(model, simulator(model, schedule), one_scale(schedule.images))
    found = langevin(likelihood, voxels, dict.fromkeys((SIZE, RATE), np.full(copies, 60.0)), 1)
    for name, values, centre, sd in zip((SIZE, RATE), grid.T, mean, sds):
        ends = np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")
        assert found.value[name].mean() == pytest.approx(centre, abs=0.1 * sd)
        assert found.sd[name].mean() == pytest.approx(sd, rel=0.1)
        assert [found.extras[name + x].mean() for x in ("_low", "_high")] == pytest.approx(
            ends, abs=0.3 * sd
        )
        assert ends[1] - centre > 1.3 * (centre - ends[0])  # no Gaussian is so skewed
    correlation = found.extras["amine.correlation"].mean()
    assert correlation == pytest.approx(covariance[0, 1] / sds.prod(), abs=0.03)
    assert np.median(found.extras["r_hat"]) < 1.2
