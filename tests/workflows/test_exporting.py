import typing

import numpy as np
import pypulseq
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from autoprotocol.formats import schedules
from autoprotocol.report.run_sheet import sequence_note
from tests import examples
from tests.examples import STORED_RUN

RUN = autoprotocol.load_run(STORED_RUN)


@pytest.mark.parametrize("kind", typing.get_args(schedules.Format))
def test_every_format_is_written_once_and_only_force_overwrites(tmp_path, kind):
    path = tmp_path / ("a.seq" if "pulseq" in kind else "a.txt")
    assert autoprotocol.export(STORED_RUN, kind, path) == path
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="--force"):
        autoprotocol.export(RUN, kind, path)


def test_the_bruker_dialects_have_their_columns(tmp_path):
    five, hz, seven = (
        np.loadtxt(autoprotocol.export(RUN, kind, tmp_path / kind), skiprows=1)
        for kind in ("bruker", "bruker-hz", "bruker-7")
    )
    assert_allclose(hz, five * [1, 1, 3 * 42.5764, 1, 1], atol=1e-3)
    assert_allclose(seven, np.pad(five, ((0, 0), (0, 2))))


def test_an_offset_that_the_method_would_clamp_is_refused(tmp_path):
    run = RUN._replace(schedule=RUN.schedule._replace(offset_ppm=RUN.schedule.offset_ppm + 100))
    with pytest.raises(InputError, match="offset_ppm from -100 to 100"):
        autoprotocol.export(run, "bruker-7", tmp_path / "a.txt")


def test_a_file_with_microtesla_written_as_hertz_is_refused(tmp_path, monkeypatch):
    from autoprotocol.formats.pulseq import writer

    def faulty(path, schedule, *rest, write=writer.write_pulseq, **keys):
        write(path, schedule._replace(b1_ut=schedule.b1_ut / 42.5764), *rest, **keys)

    monkeypatch.setattr(writer, "write_pulseq", faulty)
    with pytest.raises(InputError, match="more than a tenth of the noise"):
        autoprotocol.export(RUN, "pulseq", tmp_path / "a.seq")
    assert not list(tmp_path.iterdir())


def test_a_run_on_a_raster_that_siemens_lacks_is_not_exported(tmp_path):
    text = examples.TWO_POOLS + "saturation: {pulse: block}"
    scenario = examples.scenario(text, "b0_t: 9.4", "preset: siemens-3t, rf_raster_s: 2e-6")
    with pytest.raises(InputError, match="always 1 µs"):
        autoprotocol.export(RUN._replace(scenario=scenario), "pulseq", tmp_path / "a.seq")


@pytest.mark.parametrize(("phase_deg", "matters"), [([30, 210, 30], False), ([0, 40, 90], True)])
def test_the_note_on_a_file_says_when_the_sign_of_its_phase_matters(phase_deg, matters):
    pulse = (
        f"saturation: {{pulse: {{amplitude: [1, 2, 1], phase_deg: {phase_deg}}}, pulse_s: 0.03}}"
    )
    acquisition = examples.scenario(examples.TWO_POOLS + pulse).acquisition
    assert ("the other sign" in sequence_note(examples.schedule(), acquisition, False)) == matters


def test_a_users_schedule_is_written_with_the_scenarios_pulses_and_no_run(tmp_path):
    scenario = examples.scenario(examples.TWO_POOLS + "saturation: {pulse: block, pulse_s: 0.1}")
    schedule = examples.schedule([1, 2], [0.3, 0.5], [3, -2], [30, 60], 4)
    sequence = pypulseq.Sequence()
    sequence.read(str(autoprotocol.export(schedule, "pulseq", tmp_path / "a.seq", scenario)))
    pulses = [x.rf for x in map(sequence.get_block, sequence.block_events) if x.rf]
    hz = np.array([[abs(x.signal).max(), x.freq_offset] for x in pulses if x.shape_dur > 0.05])
    assert_allclose(hz / 42.5764 / [1, 9.4], [[1, 3]] * 2 + [[2, -2]] * 3, rtol=1e-5)
    assert_allclose(sequence.duration()[0], 8.8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tsat_s": 0.35}, "no whole number of pulses. The nearest is 0.3"),
        ({"b1_ut": 40}, "breaks the scanner's limits"),
        ({"b1_ut": np.nan}, "image 1: b1_ut comes to nan"),
        ({"trec_s": 0.001}, "trec_s"),
    ],
)
def test_a_users_schedule_that_the_scanner_cannot_play_is_refused(tmp_path, changes, message):
    text = examples.TWO_POOLS + "saturation: {pulse: block, pulse_s: 0.1}"
    scenario = examples.scenario(text, "b0_t: 9.4", "preset: siemens-3t")
    schedule = examples.schedule(**{"b1_ut": 1, "tsat_s": 0.3} | changes)
    with pytest.raises(InputError, match=message):
        autoprotocol.export(schedule, "pulseq", tmp_path / "a.seq", scenario)
    assert not list(tmp_path.iterdir())


def test_a_schedule_without_a_scenario_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(InputError, match="give a scenario too"):
        autoprotocol.export(STORED_RUN / "schedule.csv", "pulseq", tmp_path / "a.seq")
