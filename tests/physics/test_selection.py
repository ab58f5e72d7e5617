import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol.forward.signals import inexact_images
from tests import examples

SCENARIO = examples.scenario()
VALUES = examples.tissues(SCENARIO, 500)
HARD = {
    "water line": examples.schedule([2, 0.05, 2], 0.3, [3, 0, 3]),
    "short pulse": examples.schedule([2, 3.7, 2], [2, 0.005, 2], [3, 0.4, 3]),
}


@pytest.mark.parametrize("name", HARD)
def test_auto_is_right_where_the_analytical_solver_is_not(name):
    auto, quick, exact = (
        autoprotocol.simulate(SCENARIO, HARD[name], VALUES, solver)
        for solver in ("auto", "analytical", "numerical")
    )
    assert np.abs(quick - exact).max() > 0.01
    assert_allclose(auto, exact, atol=3e-4)


@pytest.mark.parametrize("name", HARD)
def test_only_the_images_that_need_it_get_the_numerical_solver(name):
    assert inexact_images(SCENARIO.model, HARD[name], VALUES).tolist() == [False, True, False]


def test_one_voxel_on_the_water_line_among_many_is_found():
    b0_ppm = np.where(np.arange(500) % 2, -1.0, 1.0)
    b0_ppm[123] = 0.0
    values = VALUES | {"field.b0_shift_ppm": b0_ppm}
    auto, exact = (
        autoprotocol.simulate(SCENARIO, HARD["water line"], values, solver)
        for solver in ("auto", "numerical")
    )
    assert_allclose(auto, exact, atol=3e-4)


def test_auto_has_the_numerical_solvers_gradient_under_jit():
    def gradient(solver):
        def mean(schedule):
            return autoprotocol.simulate(SCENARIO, schedule, VALUES, solver).mean()

        return np.array(jax.jit(jax.grad(mean))(HARD["short pulse"]))

    assert_allclose(gradient("auto"), gradient("numerical"), rtol=0.01, atol=3e-4)
