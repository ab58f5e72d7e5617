import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import linalg

import autoprotocol
from autoprotocol.design.bound import cramer_rao_bound
from tests import examples, reference

SCHEDULE = examples.schedule(
    [0, 1, 2, 4, 6, 1, 3, 0], [0.2, 4, 3, 2, 1, 3, 2, 1], [3, 3, 3, 3, 2, 2.5, -3, 3], 80, 2
)
KNOWN = "m0: known\nknown: {water.t2_s: , water.t1_s: {relative_error: 0.02}}\nnoise:"


def textbook_bound(scenario, values, schedule):
    """Inverts the Fisher matrix of the independent simulator, in float64."""
    priors, variances = scenario.model.priors, []
    names = [*scenario.estimate, *(n for n in values if n not in scenario.estimate)]
    if scenario.known:
        names.remove("water.t2_s")
    for row in zip(*values.values()):
        voxel = dict(zip(values, row))
        signal = reference.fingerprint(scenario, schedule, voxel)
        moved = [voxel | {n: voxel[n] + 1e-4 * priors[n].width} for n in names]
        columns = [(reference.fingerprint(scenario, schedule, m) - signal) / 1e-4 for m in moved]
        precision = [12.0] * len(names)
        if scenario.known:
            precision[names.index("water.t1_s")] += (0.8 / (0.02 * voxel["water.t1_s"])) ** 2
        else:
            columns, precision = [*columns, signal], [*precision, 0]
        fisher = np.inner(columns, columns) / scenario.noise**2 + np.diag(precision)
        variances.append(np.diag(np.linalg.inv(fisher))[:2])
    return np.sqrt(np.mean(variances, axis=0))


@pytest.mark.parametrize("pairs", [(), ("noise:", KNOWN)])
@pytest.mark.parametrize(("solver", "tolerance"), [("analytical", 0.02), ("numerical", 0.06)])
def test_is_the_inverse_of_the_fisher_matrix(pairs, solver, tolerance):
    scenario = examples.scenario(examples.TWO_POOLS, *pairs)
    values = examples.tissues(scenario, 8)
    found = jax.jit(cramer_rao_bound, static_argnums=(0, 3))(
        scenario.model, SCHEDULE, values, solver
    )
    assert_allclose(found, textbook_bound(scenario, values, SCHEDULE), rtol=tolerance)


def test_its_gradient_matches_finite_differences(float64):
    scenario = examples.scenario()
    values = examples.tissues(scenario, 4)
    errors = jax.jit(
        lambda schedule: cramer_rao_bound(scenario.model, schedule, values, "analytical")
    )
    check_grads(errors, (SCHEDULE,), order=1, modes=["rev"], eps=1e-5, atol=0, rtol=1e-4)


def test_it_uses_a_formulas_gradient_a_tables_covariance_and_a_map_of_a_formula():
    keys = examples.ph_scenario(known={"r1_hz": {"absolute_error": 0.01}}, m0="known")
    keys["variables"]["r1_hz"] = "1 / water.t1_s"
    scenario = autoprotocol.load_scenario(keys)
    values = examples.tissues(scenario, 6)
    table = examples.correlated_times()
    names = ["ph", "amine.f", *table]
    prior = linalg.block_diag(1 / 12, 2.5e-3**2 / 12, np.cov(list(table.values())))

    def fingerprint(x):
        voxel = dict(zip(names, x)) | {"amine.k_hz": 400 * 10 ** (x[0] - 7)}
        return reference.fingerprint(scenario, SCHEDULE, voxel)

    variances = []
    for x in np.transpose([values[name] for name in names]):
        jacobian = np.array(
            [(fingerprint(x + h) - fingerprint(x)) / h.sum() for h in np.diag(x / 1e6)]
        )
        fisher = jacobian @ jacobian.T / scenario.noise**2 + np.linalg.inv(prior)
        fisher[2, 2] += (x[2] ** -2 / 0.01) ** 2
        k_hz = 400 * 10 ** (x[0] - 7)
        gradients = np.array(
            [[1, 0, 0, 0, 0], [x[1] * k_hz * np.log(10), k_hz, 0, 0, 0], np.eye(5)[4]]
        )
        variances.append(np.diag(gradients @ np.linalg.solve(fisher, gradients.T)))
    widths = [scenario.model.priors[name].width for name in scenario.estimate]
    bound = jax.jit(cramer_rao_bound, static_argnums=(0, 3))(
        scenario.model, SCHEDULE, values, "analytical"
    )
    ratios = bound * np.array(widths) / np.sqrt(np.mean(variances, axis=0))
    assert_allclose(ratios[:2], 1, rtol=0.02)
    # Smoothing the table loosens a correlation of 0.98 a little.
    assert 1 < ratios[2] < 1.08
