"""Scenarios as users could write them, from the file to the sequence that is played."""

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import autoprotocol
from autoprotocol.design.methods import RandomSchedule
from autoprotocol.formats.schedules import write_schedule
from autoprotocol.training import silent
from autoprotocol.workflows.arguments import key_of
from autoprotocol.workflows.tasks import task_of
from tests.strategies import playable_scenario, section

FIELDS = autoprotocol.Schedule._fields


def number(low, high):
    return st.integers(round(10 * low), round(10 * high)).map(lambda n: n / 10)


def bound(low, high):
    ends = st.lists(number(low, high), min_size=2, max_size=2).map(sorted)
    return ends | number(low, high) | ends.map(lambda x: {"shared": x})


SECTIONS = section(
    {
        "scanner": section(
            {"b0_t": st.sampled_from([3, 7, 9.4])},
            max_b1_peak_ut=number(4, 20),
            max_b1_rms_ut=number(1, 4),
            max_b1_rms_10s_ut=number(1, 4),
            max_offset_ppm=number(4, 50),
            max_duty_cycle=number(0.5, 1),
        ),
        "schedule": section(
            {"images": st.integers(1, 5) | st.just([2, 6]), "max_time_s": number(8, 40)}
            | dict(zip(FIELDS, map(bound, (0, 0.1, -20, 5, 0.5), (6, 2, 20, 90, 6)))),
            max_b1_rms_ut=number(0.5, 3),
            m0_recovery_s=number(1, 4),
        ),
    },
    saturation=section({"pulse": st.sampled_from(["cw", "block", "gaussian", "spin-lock"])}),
    readout=section(
        {"kind": st.sampled_from(["single", "spin-echo", "gre-train"])},
        dummy_images=st.integers(0, 2),
    ),
)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(SECTIONS, st.integers(0, 1000))
def test_a_valid_scenario_gives_a_schedule_within_its_limits_and_its_files(tmp_path, given, seed):
    scenario = playable_scenario(given)
    task, asked = task_of(scenario, None, silent), given["schedule"]
    schedule = RandomSchedule().design(task, key_of(seed)).schedule
    assert task.space.limits.breaches(schedule) == []
    for name, values in zip(FIELDS, np.array(schedule)[:, int("m0_recovery_s" in asked) :]):
        is_shared = isinstance(asked[name], dict)
        ends = asked[name]["shared"] if is_shared else asked[name]
        assert np.min(ends) <= values.min() <= values.max() <= np.max(ends)
        assert not (is_shared and np.ptp(values))
    tr_s = schedule.tsat_s + schedule.trec_s
    assert tr_s.sum() + tr_s[0] * scenario.readout.dummy_images <= asked["max_time_s"] + 1e-9

    for name, kind in (("a.csv", "csv"), ("a.txt", "bruker"), ("a.seq", "pulseq")):
        write_schedule(tmp_path / name, schedule, scenario.acquisition, kind)
        back = autoprotocol.read_schedule(tmp_path / name, acquisition=scenario.acquisition)
        # An offset at no B1 plays nothing.
        played = (x._replace(offset_ppm=x.offset_ppm * x.is_saturated) for x in (back, schedule))
        np.testing.assert_allclose(*played, rtol=2e-5, atol=1e-7)
