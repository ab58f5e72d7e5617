"""Blocks and segments, against the independent simulator and the manual's description of each."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol.forward import signals as forward
from tests import examples
from tests.reference import GAMMA, Voxel

TISSUE = """\
scanner: {b0_t: 3}
tissue:
  water: {t1_s: 1.2, t2_s: 0.08}
  pools:
    noe: {shift_ppm: -3.5, f: 0.01, k_hz: [10, 50], t1_s: 1, t2_s: 0.005}
    mt: {lineshape: lorentzian, shift_ppm: -2, f: 0.1, k_hz: 30, t1_s: 1, t2_s: 40e-6}
field: {b0_shift_ppm: [-0.3, 0.3], b1_scale: [0.8, 1.2]}
estimate: [noe.k_hz]
noise: 0.01
"""
VALUES = {"field.b0_shift_ppm": 0.2, "field.b1_scale": 0.9}
DEAD_S = 130e-6
SPOILER_S = 6e-3 + DEAD_S
DELAY_S = 0.008

pytestmark = pytest.mark.usefixtures("float64")


def hard(voxel, flip_deg, phase_deg):
    pulse_s = np.ceil(np.radians(flip_deg) / (12 * GAMMA) / 1e-5) * 1e-5
    voxel.evolve(pulse_s, np.radians(flip_deg) / pulse_s / GAMMA, 0, -np.radians(phase_deg))
    return pulse_s


def secant(voxel, pulse_s, last):
    """sech(x) from x = -4 to `last`, whose frequency is 600 Hz × tanh(x)."""
    x = -4 + (last + 4) * (np.arange(80) + 0.5) / 80
    phase = 2 * np.pi * 600 * pulse_s / (last + 4) * np.log(np.cosh(x))
    for b1_ut, angle in zip(12 * np.cosh(x).min() / np.cosh(x), phase):
        voxel.evolve(pulse_s / 80, b1_ut, 0, angle)


def inversion_recovery(voxel, tsat_s):
    secant(voxel, 0.01, 4)
    voxel.spoil()
    voxel.evolve(tsat_s - 0.01)
    return 0


def saturation_recovery(voxel, tsat_s):
    for wait_s in (SPOILER_S, SPOILER_S, tsat_s - 3 * 0.008 - 2 * SPOILER_S):
        secant(voxel, 0.008, 0)
        voxel.spoil()
        voxel.evolve(wait_s)
    return 0


def t2_preparation(voxel, tsat_s):
    quarter_s = (tsat_s - 2 * 0.49e-3 - 2 * 0.98e-3) / 4
    hard(voxel, 90, 0)
    for phase_deg in (90, -90):
        voxel.evolve(quarter_s)
        hard(voxel, 180, phase_deg)
        voxel.evolve(quarter_s)
    hard(voxel, 90, 180)
    return 0


def composite_fat_delay(voxel, tsat_s):
    """Returns the time that it takes out of Trec."""
    taken_s = 0.008 + SPOILER_S
    for flip_deg, phase_deg in ((90, 0), (180, 90), (90, 0)):
        taken_s += hard(voxel, flip_deg, phase_deg) + DEAD_S
        voxel.evolve(DEAD_S)
    t = (np.arange(40) + 0.5) / 40 - 0.5
    shape = np.cos(np.pi * t) ** 2 * np.exp(-0.04 * np.pi * t**2)
    for b1_ut in shape * np.radians(110) / (shape.mean() * 0.008 * GAMMA):
        voxel.evolve(0.008 / 40, b1_ut, -3.45)
    voxel.spoil()
    voxel.evolve(SPOILER_S + tsat_s)
    return taken_s


PREPARATIONS = {
    "inversion_recovery": inversion_recovery,
    "saturation_recovery": saturation_recovery,
    "t2_preparation": t2_preparation,
    "composite, fat_saturation, delay": composite_fat_delay,
}


def scenario_of(blocks, isochromats=1):
    segments = [
        f"{{blocks: [{x}], isochromats: {isochromats}, schedule: {{images: 2}}}}" for x in blocks
    ]
    return examples.scenario(f"{TISSUE}segments: [{', '.join(segments)}]")


def by_reference(scenario, blocks, schedule, values):
    voxel = Voxel(scenario, values)
    signals = []
    for name, (_, tsat_s, _, flip_deg, trec_s) in zip(np.repeat(blocks, 2), zip(*schedule)):
        taken_s = PREPARATIONS[name](voxel, tsat_s)
        voxel.spoil()
        voxel.evolve(DELAY_S)
        signals.append(voxel.excite(flip_deg))
        voxel.evolve(trec_s - DELAY_S - taken_s)
    return np.array(signals)


def test_segments_of_every_block_carry_their_magnetization_over():
    blocks = list(PREPARATIONS)
    scenario = scenario_of(blocks)
    tsat_s = [0.1, 1.5, 0.05, 0.8, 0.02, 0.07, 0.01, 0.3]
    schedule = examples.schedule(0, tsat_s, 0, 40, 0.4)
    expected = by_reference(scenario, blocks, schedule, VALUES)
    assert expected[0] < -0.3  # inverted, which a magnitude image does not show
    signals = autoprotocol.simulate(scenario, schedule, VALUES, "numerical")[0]
    assert_allclose(signals, expected, atol=1e-6)
    in_designs = forward.signals(
        scenario.model, schedule, jax.tree.map(np.ravel, VALUES), "numerical"
    )
    assert_allclose(in_designs[0], np.abs(expected), atol=1e-6)


def test_gradients_through_a_coherent_block_are_the_references_differences():
    blocks = ["t2_preparation"]
    scenario = scenario_of(blocks)

    def arguments(x):
        schedule = autoprotocol.Schedule(0 * x[:2], x[:2], 0 * x[:2], 0 * x[:2] + 40, x[2:4])
        return schedule, {"field.b0_shift_ppm": x[4], "field.b1_scale": x[5], "noe.k_hz": x[6]}

    def theirs(x):
        return by_reference(scenario, blocks, *arguments(x)).sum()

    x = np.array([0.02, 0.07, 0.4, 0.6, 0.2, 0.9, 30.0])
    gradient = jax.grad(lambda x: autoprotocol.simulate(scenario, *arguments(x)).sum())(x)
    differences = [(theirs(x + step) - theirs(x - step)) / 2e-6 for step in 1e-6 * np.eye(7)]
    assert_allclose(gradient, differences, rtol=1e-4, atol=1e-7)


def test_isochromats_of_a_coherent_block_give_the_average_over_a_voxel():
    """Two 90° pulses, 150 ms apart, make fringes that the spread of B0 wears down."""

    class Fringes(autoprotocol.Block):
        def events(self, schedule, scanner):
            pulse = autoprotocol.Rf(np.pi / 2 / 1e-3, 0.0, 1e-3)
            return pulse, autoprotocol.Delay(0.15), pulse

    scenario = examples.scenario(TISSUE, "t2_s: 0.08", "t2_s: 1", "f: 0.01", "f: 0.0001")
    segment = autoprotocol.Segment([Fringes(), autoprotocol.Readout(), autoprotocol.Recovery()])
    schedule = examples.schedule(0, 0, 0, 90, 1)
    values = {"field.b0_shift_ppm": 0.1, "field.b1_scale": 1.0}

    def one(b0, b1):
        voxel = Voxel(scenario, {"field.b0_shift_ppm": 0.1 + b0, "field.b1_scale": 1 + b1})
        for time_s, b1_ut in ((1e-3, 500 * np.pi / GAMMA), (0.15, 0), (1e-3, 500 * np.pi / GAMMA)):
            voxel.evolve(time_s, b1_ut)
        voxel.spoil()
        voxel.evolve(DELAY_S)
        return voxel.m[2]

    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    grid = np.array([[one(0.01 * a, 0.02 * b) for b in nodes] for a in nodes])
    average = weights @ grid @ weights / weights.sum() ** 2
    protocol = autoprotocol.Protocol([segment])
    signal = autoprotocol.simulate(scenario, schedule, values, protocol=protocol)[0, 0]
    assert abs(average - one(0, 0)) > 0.2
    assert signal == pytest.approx(average, abs=7e-3)  # their grid ends at 3 sd
