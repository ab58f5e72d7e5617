import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from autoprotocol.design.space import DesignSpace
from autoprotocol.scenario.constraints import affordable_limits
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.bounds import Bound
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.power import scan_rms_ut
from tests import examples

IMAGES = 6
PLAIN = Acquisition(3)


def bounds(low, high):
    number = st.integers(round(low * 100), round(high * 100)).map(lambda n: n / 100)
    return st.one_of(
        st.tuples(number, number, st.booleans()).map(lambda x: Bound(*sorted(x[:2]), x[2])),
        number.map(lambda x: Bound(x, x)),
        st.tuples(*[number] * IMAGES).map(lambda x: Bound(x, x)),
    )


@st.composite
def possible_limits(draw):
    fields = [(0, 6), (0.01, 6), (-50, 50), (5, 90), (0.1, 10)]
    limits = Limits(PLAIN, IMAGES, tuple(draw(bounds(*ends)) for ends in fields), np.inf)
    spare = st.sampled_from([1.0, 1.0001]) | st.floats(1, 3)
    limits = limits._replace(max_time_s=PLAIN.time_s(limits.low) * draw(spare))
    limits = limits._replace(
        max_b1_rms_ut=max(scan_rms_ut(limits.gentlest(), PLAIN) * draw(spare), 0.01)
    )
    assume(not limits.breaches(limits.gentlest()))
    return limits


def slope(space, point):
    return jax.jit(jax.grad(lambda p: sum(x.sum() for x in space.schedule(p))))(point)


@settings(max_examples=8)
@given(possible_limits(), st.integers(0, 1000))
def test_any_point_is_written_within_any_possible_limits(limits, seed):
    point = np.random.default_rng(seed).uniform(-0.2, 1.2, (5, IMAGES)).clip(0, 1)
    space = DesignSpace(limits)
    b1, tsat, _, _, trec = schedule = space.rounded(point)
    assert np.all((np.array(limits.low) <= schedule) & (schedule <= np.array(limits.high)))
    assert sum(tsat + trec) <= limits.max_time_s + 1e-9
    assert np.sqrt(sum(b1**2 * tsat) / sum(tsat + trec)) <= limits.max_b1_rms_ut + 1e-9
    assert all(np.ptp(x) == 0 for x, bound in zip(schedule, limits.bounds) if bound.shared)
    assert_allclose(np.array([tsat, trec]) * 1e5, np.round(np.array([tsat, trec]) * 1e5), atol=1e-6)
    assert np.isfinite(slope(space, point)).all()


def test_a_greedy_point_spends_both_budgets():
    schedule = DesignSpace(examples.limits(8)).rounded(np.ones((5, 8)))
    assert 29.99 < PLAIN.time_s(schedule) < 30
    assert 1.995 < scan_rms_ut(schedule, PLAIN) < 2


def test_a_schedule_within_the_limits_is_its_own_point():
    space = DesignSpace(examples.limits(8))
    schedule = examples.schedule(np.linspace(0, 3, 8), 1.5, np.linspace(-6, 6, 8), 45, 2)
    assert np.array(space.schedule(space.locate(schedule))) == pytest.approx(
        np.array(schedule), abs=1e-4
    )


SEQUENCES = [
    ("preset: siemens-3t", "saturation: {pulse: gaussian}\nreadout: {kind: epi, dummy_images: 2}"),
    ("preset: siemens-7t", "saturation: {pulse: spin-lock}\nreadout: {kind: gre-train}"),
    ("max_duty_cycle: 0.3, max_pulse_s: 2, max_b1_peak_ut: 3.5, max_offset_ppm: 4", ""),
    ("max_b1_rms_10s_ut: 1, raster_s: 16e-6", "readout: {dummy_images: 1, delay_s: 0.008}"),
    ("max_b1_rms_10s_ut: 1.5", "saturation: {pulse: block}\nreadout: {steady_state: true}"),
]


@pytest.mark.parametrize(("scanner", "sequence"), SEQUENCES)
@pytest.mark.parametrize("b1_ut", ["[0, 6]", "{shared: [0, 6]}", "[0.8, 6]"])
def test_any_point_is_written_within_the_scanners_limits(scanner, sequence, b1_ut):
    scenario = examples.scenario(
        examples.TWO_POOLS + sequence,
        *("b0_t: 9.4", f"b0_t: 3, {scanner}", "[0, 6]", b1_ut),
        *("max_time_s: 30", f"max_time_s: {330 if 'steady' in sequence else 40}"),
        *("  tsat_s", "  m0_recovery_s: 5\n  tsat_s"),
    )
    (limits,) = affordable_limits(scenario)
    space, rng = DesignSpace(limits), np.random.default_rng(0)
    for point in (np.ones((5, 9)), *rng.uniform(-0.2, 1.2, (2, 5, 9)).clip(0, 1)):
        schedule, smooth = space.rounded(point), space.schedule(point)
        assert limits.breaches(schedule) == []
        assert (schedule.b1_ut[0], schedule.flip_deg[0], schedule.trec_s[0]) == (
            0,
            limits.high.flip_deg.max(),
            5,
        )
        counts = scenario.protocol.segments[0].saturation.pulses(schedule.tsat_s)
        assert_allclose(counts, np.round(counts), atol=1e-9)
        assert scenario.acquisition.hardware.is_on_raster(schedule.trec_s)
        # Rounding keeps the schedule that was learned.
        assert_allclose(schedule.tsat_s, smooth.tsat_s, atol=0.21)
        assert_allclose(schedule.b1_ut, smooth.b1_ut, rtol=0.2, atol=0.01)
    if b1_ut == "[0.8, 6]":  # which takes every branch
        assert np.isfinite(slope(space, point)).all()
