import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from tests import examples, reference

pytestmark = pytest.mark.usefixtures("float64")

SUPER = ("lineshape: lorentzian", "lineshape: super-lorentzian")


@pytest.mark.parametrize("shape", ["lorentzian", "gaussian", "super-lorentzian"])
def test_the_reference_lines_have_unit_area(shape):
    offsets = np.geomspace(1e-5, 1e4, 300)
    heights = np.array([reference.line(shape, offset, 1.0) for offset in offsets])
    assert_allclose(2 * np.trapezoid(heights * offsets, np.log(offsets)), 1, rtol=1e-3)


def test_the_super_lorentzian_has_no_step_kink_or_pole_near_its_centre():
    scenario = examples.scenario(examples.THREE_POOLS, *SUPER)

    @jax.jit
    @jax.value_and_grad
    def signal(offset_ppm):
        schedule = examples.schedule(b1_ut=1)._replace(offset_ppm=offset_ppm[None])
        return autoprotocol.simulate(scenario, schedule, solver="numerical")[0, 0]

    inside, outside, centre = (signal(np.float64(x)) for x in (-3.5 + 1e-7, -3.5 - 1e-7, -2.5))
    assert_allclose(inside, outside, atol=1e-6)
    assert np.isfinite(centre).all()
