import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoprotocol.schedule.power import worst_b1_rms_ut
from tests import examples


@given(st.integers(1, 12), st.integers(0, 1000))
def test_the_worst_10_s_is_that_of_a_sliding_window(images, seed):
    limits = examples.scenario().schedule.limits(1)._replace(images=images)
    schedule = examples.schedule(*np.round(examples.random_schedule(limits, seed), 1))
    levels = np.column_stack([schedule.b1_ut, np.zeros(images)]).ravel()
    tenths = np.round(10 * np.column_stack([schedule.tsat_s, schedule.trec_s]).ravel()).astype(int)
    power = np.convolve(np.repeat(levels, tenths) ** 2, np.ones(100) / 100)
    assert worst_b1_rms_ut(schedule, 10) == pytest.approx(np.sqrt(power.max()))
