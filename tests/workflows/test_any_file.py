"""Other people's Pulseq files, and runs of other pulses, as the schedule of a job."""

import shutil

import numpy as np
import pypulseq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autoprotocol
from autoprotocol import InputError
from autoprotocol.workflows.sources import given_schedule, starting_schedule
from tests import examples
from tests.reference import Voxel

WATER = """\
scanner: {b0_t: 3}
tissue: {water: {t1_s: 1.2, t2_s: 0.08}}
field: {b0_shift_ppm: [-0.8, 0.8], b1_scale: [0.8, 1.2]}
estimate: [field.b0_shift_ppm, field.b1_scale]
noise: 0.002
readout: {flip_deg: 30}
"""
OFFSETS_PPM = np.linspace(-1.5, 1.5, 12)
HZ_PER_UT = 42.5764


def write_wasabi(path):
    """Each image has two unlike pulses, which no schedule of one saturation describes."""
    sequence = pypulseq.Sequence()
    for offset_hz in OFFSETS_PPM * 3 * HZ_PER_UT:
        sequence.add_block(pypulseq.make_delay(1.5))
        for b1_ut, pulse_s in ((1, 0.001), (3.7, 0.005)):
            flip = 2 * np.pi * HZ_PER_UT * b1_ut * pulse_s
            sequence.add_block(
                pypulseq.make_block_pulse(flip, duration=pulse_s, freq_offset=offset_hz)
            )
            spoilers = (pypulseq.make_trapezoid(axis, area=3000, duration=0.005) for axis in "xyz")
            sequence.add_block(*spoilers)
        sequence.add_block(pypulseq.make_adc(1, duration=1e-3))
    sequence.write(str(path))
    return path


def measured(scenario, b0_shift_ppm, b1_scale):
    """The file's images by the independent simulator, with 3 ms for each readout."""
    voxel = Voxel(scenario, {"field.b0_shift_ppm": b0_shift_ppm, "field.b1_scale": b1_scale})
    signals = []
    for offset_ppm in OFFSETS_PPM:
        voxel.evolve(1.5)
        for b1_ut, pulse_s in ((1, 0.001), (3.7, 0.005)):
            voxel.evolve(pulse_s, b1_ut, offset_ppm)
            voxel.spoil()
            voxel.evolve(0.005)
        signals.append(abs(voxel.excite(30)))
        voxel.evolve(0.003)
    return signals


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("file")
    path = write_wasabi(folder / "wasabi.seq")
    trained = autoprotocol.train(examples.scenario(WATER), path, folder / "run", effort=0.05)
    assert (trained.folder / "schedule.seq").read_bytes() == path.read_bytes()
    path.unlink()
    return autoprotocol.load_run(trained.folder)


def test_a_run_of_a_file_maps_the_independent_simulators_images(run):
    truth = np.array([[-0.2, 0.9], [0.05, 1.0], [0.15, 1.1]])
    images = 700 * np.array([measured(run.scenario, *voxel) for voxel in truth])
    maps = autoprotocol.reconstruct(
        run, images, mask=np.ones(3), noise=0.002, method="least-squares"
    )
    assert_allclose(np.transpose([maps.arrays[x] for x in run.scenario.estimate]), truth, atol=5e-3)
    assert_allclose(run.schedule.offset_ppm, OFFSETS_PPM, atol=1e-4)
    assert not run.metrics["warnings"]


def test_a_self_supervised_fit_finds_the_right_one_of_several_minima(run):
    truth = autoprotocol.draw_tissues(run.scenario, 64)
    images = np.asarray(autoprotocol.simulate(run.scenario, run.schedule, truth))
    maps = autoprotocol.reconstruct(
        run, images, mask=np.ones(64), noise=0.002, method="self-supervised", effort=0.3
    )
    for name in run.scenario.estimate:
        assert_allclose(maps.arrays[name], truth[name], atol=0.02)


def test_a_run_whose_copy_of_the_file_was_edited_is_refused(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    copy = folder / "segment-1.seq"
    copy.write_text(copy.read_text().replace("157.5", "150.5"))
    with pytest.raises(InputError, match=r"segment-1\.seq: it was edited"):
        autoprotocol.load_run(folder)


def test_a_schedule_cannot_change_a_files_images(run):
    longer = run.schedule._replace(trec_s=run.schedule.trec_s + 1)
    with pytest.raises(InputError, match=r"image 1 has a trec_s of .* A file cannot be changed"):
        autoprotocol.simulate(run.scenario, longer)


def test_runs_and_files_are_compared_with_their_own_pulses(run):
    scenario = examples.scenario(WATER + "saturation: {pulse: gaussian}")
    for source in (run.folder, run.folder / "schedule.seq"):
        given = given_schedule(scenario, source, keeps_pulses=True)
        assert given.scenario.model == run.scenario.model
        assert_array_equal(given.schedule, run.schedule)
    stored = given_schedule(scenario, examples.STORED_RUN, keeps_pulses=True)
    assert stored.scenario.saturation.name == "cw"
    assert given_schedule(scenario, examples.STORED_RUN).scenario.saturation.name == "gaussian"


def test_a_search_starts_from_each_images_main_pulse(run):
    scenario = examples.scenario(WATER)
    start = starting_schedule(scenario, run.folder / "schedule.seq")
    assert start.scenario is scenario
    assert_allclose(start.schedule.b1_ut, 3.7, rtol=1e-5)
    assert_allclose(start.schedule.offset_ppm, OFFSETS_PPM, atol=1e-4)


def test_an_unstated_flip_angle_and_a_broken_budget_are_warned_of(run):
    schedule = examples.TWO_POOLS[examples.TWO_POOLS.index("schedule:") :]
    scenario = examples.scenario(
        WATER + schedule, "{flip_deg: 30}", "{}", "time_s: 30", "time_s: 9"
    )
    flip, budget = given_schedule(scenario, run.folder / "schedule.seq").notes
    assert "90°" in flip
    assert "max_time_s is 9" in budget


def test_every_published_file_is_a_segment_with_its_listed_offsets(shared):
    scenario = examples.scenario(WATER)
    for path in sorted((shared / "data" / "protocols").glob("*.seq")):
        lines = path.read_text().splitlines()
        listed = next(x for x in lines if x.startswith("offsets_ppm")).split()[1:]
        schedule = given_schedule(scenario, path).schedule
        if not path.name.startswith(("T1map", "T2map")):  # which list times, or nothing, there
            is_played = schedule.is_saturated[-len(listed) :]
            played_ppm = schedule.offset_ppm[-len(listed) :][is_played]
            assert_allclose(played_ppm, np.array(listed, float)[is_played], rtol=0.04, atol=1e-6)
