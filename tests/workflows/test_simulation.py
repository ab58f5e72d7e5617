import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from tests import examples, reference

SCENARIO = examples.scenario()
SCHEDULE = examples.schedule([1, 3, 0])


def test_what_is_left_out_takes_its_ranges_middle():
    middle = {"amine.k_hz": 750, "amine.concentration_mm": 65, "water.t1_s": 2.9, "water.t2_s": 0.9}
    expected = reference.fingerprint(SCENARIO, SCHEDULE, middle)
    compiled = jax.jit(autoprotocol.simulate, static_argnums=0)
    assert_allclose(compiled(SCENARIO, SCHEDULE), [expected], atol=1e-4)


@pytest.mark.parametrize("solver", ["numerical", "analytical", "auto"])
def test_many_voxels_a_grid_and_vmap_agree(solver):
    k_hz = np.linspace(100, 1400, 9001)

    def simulate(k_hz):
        return autoprotocol.simulate(SCENARIO, SCHEDULE, {"amine.k_hz": k_hz}, solver)

    many = simulate(k_hz)
    assert many.shape == (9001, 3)
    assert_allclose(jax.vmap(simulate)(k_hz[::1000])[:, 0], many[::1000], atol=1e-4)
    assert_allclose(simulate(k_hz[::1000].reshape(2, 5)), many[::1000].reshape(2, 5, 3), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SCHEDULE, {"amine.k": 1}), "Did you mean amine.k_hz"),
        ((SCHEDULE, {}, "exact"), "numerical, analytical or auto"),
        ((SCHEDULE, {"amine.k_hz": [1, 2], "water.t1_s": [1, 2, 3]}), "do not broadcast"),
        ((SCHEDULE._replace(b1_ut=np.ones(2)),), "one value for each image"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        autoprotocol.simulate(SCENARIO, *arguments)
