import typing

import numpy as np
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
