import numpy as np
import pypulseq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from autoprotocol import Protocol, Recovery, Saturation, Segment
from autoprotocol.formats.pulseq.writer import write_pulseq
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.readout import Readout
from tests import examples

GAMMA_HZ_PER_UT = 42.5764


def read_back(path):
    system = pypulseq.Opts(rf_dead_time=100e-6, rf_ringdown_time=30e-6, adc_dead_time=10e-6)
    sequence = pypulseq.Sequence(system)
    sequence.read(str(path))
    return sequence


def played(sequence, b0_t, delay_s):
    """The schedule that the blocks play, found without the file's definitions."""
    rows, now, start, saturation, spoiled = [], 0.0, 100e-6, None, False
    for index in sequence.block_events:
        block = sequence.get_block(index)
        if block.rf and block.rf.use == "saturation":
            saturation, spoiled = (now + block.rf.delay, block.rf), False
        elif block.rf:
            assert spoiled
            centre = now + block.rf.delay + block.rf.shape_dur / 2
            flip_deg = 360 * abs(block.rf.signal[0]) * block.rf.shape_dur
            b1_ut = offset_ppm = 0
            if saturation:
                start, rf = saturation
                b1_ut = abs(rf.signal[0]) / GAMMA_HZ_PER_UT
                offset_ppm = rf.freq_offset / GAMMA_HZ_PER_UT / b0_t
                assert centre - start - rf.shape_dur == pytest.approx(delay_s, abs=1e-9)
            rows.append((b1_ut, offset_ppm, flip_deg, centre))
            saturation, spoiled = None, False
        spoiled |= bool(block.gx and block.gy and block.gz)
        now += block.block_duration
    return np.transpose(rows), now


@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from([0.002, 0.008, 0.02]))
def test_the_file_passes_the_timing_check_and_plays_the_schedule(tmp_path, images, seed, delay_s):
    limits = examples.limits(images)
    schedule = examples.schedule(*np.round(examples.random_schedule(limits, seed), 5))
    schedule.b1_ut[seed % 3 :: 3] = 0
    schedule.trec_s[seed % 4 :: 4] = round(delay_s + 0.004, 5)
    write_pulseq(
        tmp_path / "schedule.seq",
        schedule,
        Acquisition(9.4, Protocol([Segment([Saturation(), Readout(delay_s=delay_s), Recovery()])])),
        "1.5",
    )

    sequence = read_back(tmp_path / "schedule.seq")
    assert sequence.check_timing() == (True, [])
    (b1_ut, offset_ppm, flip_deg, centre_s), total_s = played(sequence, 9.4, delay_s)
    assert_allclose(b1_ut, schedule.b1_ut, rtol=1e-5)
    assert_allclose(offset_ppm, schedule.offset_ppm * (schedule.b1_ut > 0), rtol=1e-5)
    assert_allclose(flip_deg, schedule.flip_deg, rtol=1e-5)
    ends_s = np.cumsum(schedule.tsat_s + schedule.trec_s)
    assert_allclose(centre_s - 100e-6, ends_s - schedule.trec_s + delay_s, rtol=0, atol=1e-8)
    assert total_s == pytest.approx(ends_s[-1], abs=1e-8)
    assert len(sequence.adc_times()[1]) == images
    assert_allclose(sequence.definitions["Trec"], schedule.trec_s)
    listed_ppm = np.atleast_1d(sequence.definitions["offsets_ppm"])
    assert_allclose(listed_ppm[1:], schedule.offset_ppm[1:])
    assert listed_ppm[0] == pytest.approx(schedule.offset_ppm[0] if schedule.b1_ut[0] else -300)


@pytest.mark.parametrize(
    ("b1_ut", "offset_ppm", "dummies", "references"),
    [
        ([0, 2, 0], [0, 3, 0], 0, [0]),
        ([0, 2, 2], [0, 300, -3], 1, [0, 1]),
        ([2, 2, 2], [3, -1560, -1560], 0, [1, 2]),
        ([2, 0, 2], [3, 0, 100], 0, []),
    ],
)
def test_pulseq_cests_scripts_find_the_m0_images(tmp_path, b1_ut, offset_ppm, dummies, references):
    schedule = examples.schedule(b1_ut, 0.1, offset_ppm)
    write_pulseq(tmp_path / "a.seq", schedule, Acquisition(3, dummy_images=dummies), "1.5", True)
    definitions = read_back(tmp_path / "a.seq").definitions
    offsets, m0_offset = definitions["offsets_ppm"], definitions["M0_offset"]
    assert np.flatnonzero(np.abs(offsets) >= abs(m0_offset)).tolist() == references
    assert np.flatnonzero(offsets == m0_offset).tolist() == references
