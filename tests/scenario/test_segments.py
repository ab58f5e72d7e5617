"""Segments, blocks and the forms of a bound, from a scenario's keys to its design space."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autoprotocol
from autoprotocol import Bound, DesignSpace, InputError, Protocol, Scanner, Segment
from autoprotocol.formats.schedules import write_schedule
from autoprotocol.scenario.file import dump_scenario
from autoprotocol.schedule.timeline import envelopes, plays
from tests import examples

THREE = """\
scanner: {preset: siemens-3t}
tissue:
  water: {t1_s: [0.8, 2], t2_s: 0.08}
estimate: [water.t1_s]
noise: 0.003
schedule: {max_time_s: 30, max_b1_rms_ut: 1.2, flip_deg: [10, 90], trec_s: [0.1, 6]}
segments:
  - name: fields
    schedule: {images: 4, b1_ut: {shared: [1, 5]}, tsat_s: 0.005, offset_ppm: [-2, 2]}
  - name: t1
    blocks: [inversion_recovery]
    schedule: {images: 3, tsat_s: [0.01, 3]}
  - name: cest
    saturation: {pulse: gaussian}
    blocks: [saturation, fat_saturation]
    schedule:
      images: 5
      b1_ut: {values: [0, [1, 3], [1, 3], 2, [0, 9]]}
      tsat_s: [0.1, 5.9]
      offset_ppm: {range: [-6, 6], exclude: [-1, 1.5]}
"""
SPACE = autoprotocol.design_space(examples.scenario(THREE))
POINTS = st.lists(st.sampled_from([0, 1]) | st.floats(0, 1), min_size=60, max_size=60)


@settings(max_examples=12)
@given(POINTS)
def test_every_point_keeps_each_segments_bounds_and_the_shared_budgets(coordinates):
    schedule = SPACE.rounded(np.reshape(coordinates, SPACE.shape))
    b1_ut, tsat_s, offset_ppm, _, trec_s = schedule
    assert (tsat_s + trec_s).sum() <= 30
    assert np.ptp(b1_ut[:4]) == 0
    assert_array_equal([*b1_ut[4:8], b1_ut[10]], [0, 0, 0, 0, 2])
    assert (tsat_s[4:7] >= 0.016).all()  # the inversion and its spoiler
    assert_allclose((tsat_s[7:] + 0.1) / 0.2, np.round((tsat_s[7:] + 0.1) / 0.2))
    assert not ((offset_ppm[7:] > -1) & (offset_ppm[7:] < 1.5)).any()
    pulses = [x for play in plays(schedule, SPACE.acquisition) for x in envelopes(play)]
    assert max(b1.max() for _, b1 in pulses) <= 15
    energy = sum(
        b1**2 @ np.diff(edges) for edges, b1 in pulses if len(b1) > 1 or np.ptp(edges) > 2e-3
    )
    assert np.sqrt(energy / (tsat_s + trec_s).sum()) <= 1.2


def test_time_that_one_segment_leaves_goes_to_the_others():
    def time_of_first(point):
        schedule = SPACE.schedule(point)
        return (schedule.tsat_s + schedule.trec_s)[:4].sum()

    gradient = jax.jit(jax.grad(time_of_first))(np.full(SPACE.shape, 0.9, np.float32))
    assert (gradient[4, :4] > 0).all()
    assert (gradient[4, 4:] < 0).all()


@pytest.mark.parametrize("offset_ppm", [-6, -1, 1.5, 3.5])
def test_an_offset_beside_an_excluded_band_is_located_on_its_own_side(offset_ppm):
    schedule = SPACE.limits.low._replace(offset_ppm=np.full(12, offset_ppm, float))
    point = SPACE.locate(schedule).astype(np.float32)
    assert_allclose(SPACE.rounded(point).offset_ppm[7:], offset_ppm)


def test_a_dumped_scenario_has_the_same_limits():
    again = examples.scenario(dump_scenario(examples.scenario(THREE)))
    assert autoprotocol.design_space(again).limits == SPACE.limits


def test_one_segment_is_the_scenario_without_segments():
    plain, listed = (
        autoprotocol.design_space(examples.scenario(examples.TWO_POOLS + keys))
        for keys in ("", "segments: [{blocks: [saturation, readout, recovery]}]")
    )
    point = np.random.default_rng(0).uniform(size=plain.shape)
    assert_array_equal(plain.rounded(point), listed.rounded(point))


def test_a_hybrid_file_gives_all_segments_one_flip_angle():
    scenario = examples.scenario(THREE, "siemens-3t", "siemens-3t, target: pulseq-hybrid")
    space = autoprotocol.design_space(scenario)
    assert np.ptp(space.rounded(np.random.default_rng(0).uniform(size=space.shape)).flip_deg) == 0


def test_a_file_is_held_and_takes_its_time_from_the_budget(tmp_path):
    played = examples.schedule([1, 2], 0.05, [3, -3], 20, 4)
    write_schedule(tmp_path / "a.seq", played, autoprotocol.Acquisition(2.9), "pulseq-hybrid")
    space = autoprotocol.design_space(examples.scenario(f"{THREE}  - file: {tmp_path}/a.seq"))
    schedule = space.rounded(np.ones(space.shape))
    assert [rows.stop for rows in space.segments] == [4, 7, 12]
    assert_allclose(schedule.b1_ut[12:], [1, 2], rtol=1e-5)
    assert_allclose((schedule.tsat_s + schedule.trec_s)[:12].sum(), 30 - 8.1, atol=0.05)


def test_a_file_for_a_nominal_3_t_fits_a_siemens_preset_unless_a_pulse_is_too_long(tmp_path):
    def scenario(tsat_s):
        played = examples.schedule([1, 2], tsat_s, [-300, 3], 20, 4)
        write_schedule(tmp_path / "a.seq", played, autoprotocol.Acquisition(3.0), "pulseq-hybrid")
        return examples.scenario(f"{THREE}  - file: {tmp_path}/a.seq")

    assert_allclose(
        autoprotocol.design_space(scenario(0.05)).limits.low.offset_ppm[12], -310.9, 1e-4
    )
    with pytest.raises(InputError, match=r"the file of segment 4 .* scanner\.max_pulse_s is 0\.1"):
        scenario(0.2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[inversion_recovery]", "[inversion_recover]", ":11: .*Did you mean inversion_recovery"),
        ("[inversion_recovery]", "inversion_recovery", ":11: .*must be a list, as in"),
        ("[inversion_recovery]", "[{spoiler: {area: 1}}]", ":11: .*spoiler takes none"),
        ("[inversion_recovery]", "[{delay: {duration: 1}}]", ":11: .*Did you mean duration_s"),
        ("[inversion_recovery]", "[inversion_recovery, delay]", ":11: in t1, two blocks fill"),
        ("[inversion_recovery]", "[readout, delay, readout]", ":11: in t1, .*readout twice"),
        ("fat_saturation]", "{t2_preparation: {duration_s: 0.001}}]", ":15: .*its pulses need"),
        ("[saturation, fat_saturation]", "[adiabatic, saturation]", ":15: .*no Spoiler separates"),
        ("[saturation, fat_saturation]", "[delay]", ":14: in cest, saturation does nothing"),
        ("images: 3, ", "images: 3, b1_ut: 1, ", ":12: in t1, b1_ut does nothing"),
        (", tsat_s: [0.01, 3]", "", ":12: in t1, schedule.tsat_s is missing"),
        ("[0.01, 3]", "0.01", ":12: in t1, tsat_s leaves no value that holds the pulses"),
        ("images: 5", "images: 6", ":18: in cest, b1_ut lists 5 values"),
        ("exclude: [-1, 1.5]", "exclude: [-7, 7]", ":20: .*excludes the whole"),
        ("[0.1, 5.9]", "{range: [0.1, 5.9], exclude: [1, 2]}", ":19: .*Only offset_ppm"),
        ("name: t1", "name: cest", ":10: in cest, the name stands twice"),
        ("max_time_s: 30", "max_time_s: 1", ":6: 12 images need at least"),
        ("segments:", "segments:\n  - {blocks: [delay]}\n  - {}", "only one segment's can be"),
        ("segments:", "segments:\n  - file: missing.seq", "missing.seq"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_segment(old, new, message):
    with pytest.raises(InputError, match=message):
        examples.scenario(THREE, old, new)


RECOVERY = Segment(
    [autoprotocol.SaturationRecovery(), autoprotocol.Readout(), autoprotocol.Recovery()], 3, "t1"
)
KEYS = {"max_time_s": 9, "b1_ut": (0, 3), "tsat_s": (0.01, 2), "flip_deg": 60, "trec_s": (0, 2)}


def python_space(**changes):
    keys = KEYS | {"offset_ppm": Bound(-5, 5, exclude=(-2, 2))} | changes
    return DesignSpace.of(Protocol([Segment(images=4), RECOVERY]), Scanner(3.0), **keys)


def test_a_protocol_from_python_gets_the_same_limits():
    space = python_space(segments={"t1": {"flip_deg": 90}})
    assert_array_equal(space.limits.low.flip_deg, [60] * 4 + [90] * 3)
    assert_allclose(space.limits.low.tsat_s[3:5], [0.01, 3 * (0.008 + 0.00613)])
    assert space.limits.low.trec_s.min() > 0.008
    assert space.acquisition.time_s(space.rounded(np.ones(space.shape))) <= 9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"b1": 2}, "b1 is no value of a schedule"),
        ({"b1_ut": (3, 1)}, "b1_ut must run from low to high"),
        ({"b1_ut": (1, 2, 3)}, "b1_ut is no bound"),
        ({"tsat_s": 0.02}, "in t1, tsat_s leaves no value"),
        ({"segments": {"T1": {}}}, "no segment is called 'T1'"),
        ({"max_time_s": 0.1}, "7 images need at least"),
    ],
)
def test_wrong_limits_from_python_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        python_space(**changes)
