import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from tests import examples, reference

WATER_ONLY = """\
scanner: {b0_t: 3}
tissue: {water: {t1_s: [1, 3], t2_s: 0.1}}
estimate: [water.t1_s]
noise: 0.01
"""
MORE_SOLUTES = """\
    a: {shift_ppm: 2, f: 1e-3, k_hz: 1100, t1_s: 1.3, t2_s: 0.17}
    b: {shift_ppm: 3, f: 2e-4, k_hz: 5500, t1_s: 1.3, t2_s: 0.2}
    c: {shift_ppm: -3.5, f: 5e-3, k_hz: 16, t1_s: 1.3, t2_s: 0.005}
    d: {shift_ppm: 50, f: 4e-4, k_hz: 2e4, t1_s: 0.1, t2_s: 0.01}
field:"""
TISSUES = {
    "water": (WATER_ONLY,),
    "slow decay at high power": (examples.TWO_POOLS, "[0.6, 1.2]", "2.5", "[10, 120]", "[0, 5]"),
    "two pools": (examples.TWO_POOLS,),
    "lorentzian": (examples.THREE_POOLS,),
    "gaussian at 9.4 T": (examples.THREE_POOLS, "lorentzian", "gaussian", "3.0}", "9.4}"),
    "super-lorentzian": (examples.THREE_POOLS, "lorentzian", "super-lorentzian"),
    "seven pools": (examples.THREE_POOLS, "field:", MORE_SOLUTES),
}


def extreme_schedule():
    offsets = [0, 0.1, 0.5, 1, 3, 3.5, -6, 20, 100, 300, -300]
    offset, tsat, b1 = (x.ravel() for x in np.meshgrid(offsets, [0.2, 3, 20], [0, 0.5, 10]))
    rng = np.random.default_rng(0)
    order = rng.permutation(len(b1))
    flip, trec = rng.uniform(10, 90, len(b1)), rng.uniform(0.05, 10, len(b1))
    return examples.schedule(b1[order], tsat[order], offset[order], flip, trec)


@pytest.mark.parametrize("name", TISSUES)
def test_matches_scipy_from_0_to_300_ppm_and_up_to_20_s(name):
    scenario, schedule = examples.scenario(*TISSUES[name]), extreme_schedule()
    values = examples.tissues(scenario, 6)
    expected = reference.fingerprints(scenario, schedule, values)
    assert_allclose(
        autoprotocol.simulate(scenario, schedule, values, "numerical"), expected, 0, 2e-4
    )
    with jax.enable_x64(True):
        found = autoprotocol.simulate(scenario, schedule, values, "numerical")
    assert_allclose(found, expected, 0, 1e-8)


@pytest.mark.parametrize("solver", ["numerical", "analytical"])
def test_water_recovers_with_t1_when_rf_is_off(solver):
    schedule = examples.schedule(b1_ut=[0, 0], tsat_s=0.5, offset_ppm=0, flip_deg=90, trec_s=1.5)
    found = autoprotocol.simulate(
        examples.scenario(WATER_ONLY), schedule, {"water.t1_s": 2}, solver
    )
    assert_allclose(found, [[1, 1 - np.exp(-1)]], atol=1e-6)


@pytest.mark.parametrize("solver", ["numerical", "analytical"])
def test_a_b0_shift_moves_every_pool_up_with_it(solver):
    scenario, offsets = examples.scenario(examples.THREE_POOLS), np.array([-2.5, 0.4, 3.5])
    shifted, centred = (
        autoprotocol.simulate(
            scenario,
            examples.schedule([1] * 3, 2, offsets + b0),
            {"field.b0_shift_ppm": b0},
            solver,
        )
        for b0 in (0.3, 0.0)
    )
    assert_allclose(shifted, centred, atol=2e-5)


@pytest.mark.parametrize("solver", ["numerical", "analytical"])
def test_b1_scale_scales_saturation_and_excitation_alike(solver):
    scenario = examples.scenario(examples.THREE_POOLS)
    scaled, nominal = (
        autoprotocol.simulate(
            scenario,
            examples.schedule(b1_ut=np.array([1, 3]) / x, flip_deg=60 / x),
            {"field.b1_scale": x},
            solver,
        )
        for x in (1.2, 1.0)
    )
    assert_allclose(scaled, nominal, atol=2e-5)
