import jax
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from autoprotocol.design.space import Space
from autoprotocol.schedule.limits import Bound, Limits
from tests import examples

IMAGES = 6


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
    limits = Limits(IMAGES, tuple(draw(bounds(*ends)) for ends in fields), np.inf)
    spare = st.sampled_from([1.0, 1.0001]) | st.floats(1, 3)
    limits = limits._replace(max_time_s=float(limits.low.time_s) * draw(spare))
    limits = limits._replace(max_b1_rms_ut=max(limits.gentlest().b1_rms_ut * draw(spare), 0.01))
    assume(limits.fits_power(limits.gentlest()))
    return limits


@given(possible_limits(), st.integers(0, 1000))
def test_any_point_is_written_within_any_possible_limits(limits, seed):
    point = np.random.default_rng(seed).uniform(-0.2, 1.2, (5, IMAGES)).clip(0, 1)
    space = Space(limits)
    b1, tsat, _, _, trec = schedule = space.rounded(point)
    assert np.all((np.array(limits.low) <= schedule) & (schedule <= np.array(limits.high)))
    assert sum(tsat + trec) <= limits.max_time_s + 1e-9
    assert np.sqrt(sum(b1**2 * tsat) / sum(tsat + trec)) <= limits.max_b1_rms_ut + 1e-9
    assert all(np.ptp(x) == 0 for x, bound in zip(schedule, limits.bounds) if bound.shared)
    assert_allclose(np.array([tsat, trec]) * 1e5, np.round(np.array([tsat, trec]) * 1e5), atol=1e-6)
    assert np.isfinite(jax.grad(lambda p: sum(x.sum() for x in space.schedule(p)))(point)).all()


def test_a_greedy_point_spends_both_budgets():
    schedule = Space(examples.scenario().schedule.limits(8)).rounded(np.ones((5, 8)))
    assert 29.99 < schedule.time_s < 30
    assert 1.995 < schedule.b1_rms_ut < 2


def test_a_schedule_within_the_limits_is_its_own_point():
    space = Space(examples.scenario().schedule.limits(8))
    schedule = examples.schedule(np.linspace(0, 3, 8), 1.5, np.linspace(-6, 6, 8), 45, 2)
    assert np.array(space.schedule(space.locate(schedule))) == pytest.approx(
        np.array(schedule), abs=1e-4
    )
