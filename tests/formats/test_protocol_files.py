"""Pulseq files of segments, blocks and other files."""

import numpy as np
import pypulseq
import pytest
from numpy.testing import assert_allclose

import autoprotocol as ap
from autoprotocol import InputError
from autoprotocol.formats.pulseq.reader import read_pulseq
from autoprotocol.formats.schedules import write_schedule
from autoprotocol.schedule.events import Adc
from autoprotocol.schedule.power import scan_rms_ut
from autoprotocol.schedule.saturation import Tips
from autoprotocol.schedule.shapes import named_shape
from autoprotocol.schedule.verification import first_difference
from tests import examples, protocols
from tests.formats.test_bmctool import POOLS, by_bmctool
from tests.protocols import UNEVEN, Events

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

KINDS = [f"pulseq{x}{version}" for x in ("", "-hybrid") for version in ("", "-1.4.1", "-1.3.1")]
SCANNER = ap.Scanner(3.0)
PHASED = Events(
    (
        ap.Rf(300.0, 700.0, 0.003, phase_rad=0.5),
        ap.Delay(0.001003),
        ap.Rf(-250.0, -400.0, 0.004, ap.Shape.of([1, 2j, -1, 0.5, 1j]), phase_rad=2.0),
        ap.Delay(0.000997),
        ap.Rf(400.0, 0.0, 0.002, phase_rad=-1.0),
        ap.Spoiler(),
    )
)
"""Each pulse acts on what the last one left, so that its phase matters."""


def read_by_pypulseq(path):
    sequence = pypulseq.Sequence(pypulseq.Opts(rf_dead_time=1e-4, rf_ringdown_time=3e-5))
    sequence.read(str(path))
    return sequence


def blocks_of(path):
    sequence = read_by_pypulseq(path)
    return [sequence.get_block(index) for index in sequence.block_events]


def with_pseudo_adcs(path):
    """BMCTool reports Mz at an ADC, so one replaces each excitation, at its centre."""
    source = pypulseq.Sequence()
    source.read(str(path))
    target = pypulseq.Sequence()
    target.set_definition("offsets_ppm", source.definitions["offsets_ppm"])
    for block in map(source.get_block, source.block_events):
        if block.rf and block.rf.use == "excitation":
            half = pypulseq.make_delay(block.block_duration / 2)
            for event in (half, pypulseq.make_adc(1, duration=1e-3), half):
                target.add_block(event)
        else:
            target.add_block(pypulseq.make_delay(block.block_duration) if block.adc else block)
    target.write(str(path))
    return path


def test_bmctool_plays_every_block_and_a_file_beside_them_as_the_model_does(tmp_path):
    """With a tiny flip. BMCTool skips dead times, so this scanner has none."""
    pools = tmp_path / "pools.yaml"
    pools.write_text(POOLS.replace("300", "80"))
    scenario = examples.scenario(
        f"scanner: {{b0_t: 3}}\ntissue: {{pool_file: '{pools}'}}\nnoise: 0.01\n"
        "field: {b1_scale: [0.9, 1.1]}\nestimate: [field.b1_scale]"
    )
    hardware = ap.Hardware(rf_dead_time_s=0, rf_ringdown_s=0)
    readout = ap.Readout(vendor_s=1e-5)
    path = protocols.write_preparation_file(tmp_path / "given.seq")
    file = ap.read_segment(path, ap.Scanner(3.0, hardware), readout, flip_deg=0.01)
    acquisition = protocols.acquisition(
        [ap.SaturationRecovery(0.3), ap.Recovery(), ap.T2Preparation(refocusings=4)],
        [ap.Saturation(0.02, 0.01, isochromats=1)],
        [
            *(ap.InversionRecovery(0.9), ap.CompositePulse(), ap.Spoiling(), ap.Wait(0.1)),
            *(ap.AdiabaticPulse(), ap.Spoiling(), ap.FatSaturation(), readout, PHASED),
        ],
        ap.Segment(file.blocks, 2, isochromats=1),
        readout=readout,
        hardware=hardware,
    )
    schedule = protocols.schedule_for(acquisition, flip_deg=0.01)
    schedule = schedule._replace(trec_s=schedule.trec_s + np.repeat([0, 1, 0], [4, 2, 2]))
    model = scenario.model_for(acquisition)
    ours = ap.simulate(model, schedule, solver="numerical")[0] / np.radians(0.01)
    assert np.ptp(ours) > 0.1
    for version in ("", "-1.4.1", "-1.3.1"):
        path = ap.export(schedule, f"pulseq-hybrid{version}", tmp_path / f"a{version}.seq", model)
        assert_allclose(by_bmctool(pools, path), ours, atol=1e-3)
    path = with_pseudo_adcs(ap.export(schedule, "pulseq", tmp_path / "complete.seq", model))
    assert_allclose(by_bmctool(pools, path), ours, atol=1e-3)


def random_acquisition(rng, file):
    fixed = [
        *(ap.AdiabaticPulse(half_passage=True), ap.CompositePulse(), ap.FatSaturation(), PHASED),
        *(ap.InversionRecovery(0.02), ap.SaturationRecovery(0.05), ap.T2Preparation(0.01007, 1)),
        *(ap.Wait(0.003), Events((ap.Rf(200.0, 900.0, 0.007001, UNEVEN), ap.Delay(9e-6)))),
    ]
    filling = [
        *(ap.Saturation(), ap.InversionRecovery(), ap.T2Preparation(refocusings=3), ap.Wait()),
        ap.Saturation(0.02, 0.01, named_shape("gaussian", 20), spoiled=True),
        ap.Saturation(0.02, 0.01, tips=Tips(1e-3, 130e-6)),
    ]
    readouts = [
        ap.Readout(),
        ap.Readout("spin-echo", echo_s=0.02),
        ap.Readout("gre-train", shots=3, spacing_s=0.005, centre_shot=2),
        examples.scenario(f"{examples.TWO_POOLS}readout: {{kind: epi, matrix: 8}}")
        .acquisition.protocol.segments[0]
        .readout,
    ]
    readout = readouts[rng.integers(len(readouts))]
    segments = []
    for _ in range(rng.integers(1, 4)):
        blocks = [*rng.choice(fixed, rng.integers(3)), rng.choice(filling), readout, ap.Recovery()]
        blocks = list(rng.permutation(blocks))
        # The simulator needs a spoiler after a bare pulse.
        spoiled = [x for block in blocks for x in (block, *[ap.Spoiling()] * (block in fixed))]
        segments.append(spoiled)
    if rng.random() < 0.5:
        segment = ap.read_segment(file, SCANNER, readout, flip_deg=40)
        segments.insert(rng.integers(1, len(segments) + 1), segment)
    return protocols.acquisition(*segments, dummy_images=int(rng.integers(2)))


def energy_ut2_s(blocks):
    """∫ B1² dt of the preparation's pulses."""
    pulses = [x.rf for x in blocks if x.rf and x.rf.use == "saturation"]
    lengths_s = [rf.t[0] + rf.t[-1] for rf in pulses]
    return np.dot([np.mean(np.abs(rf.signal / 42.5764) ** 2) for rf in pulses], lengths_s)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_protocol_keeps_its_events_timing_and_energy(tmp_path, seed):
    rng = np.random.default_rng(seed)
    acquisition = random_acquisition(rng, protocols.write_preparation_file(tmp_path / "given.seq"))
    schedule = protocols.schedule_for(acquisition, seed)
    ap.export(schedule, KINDS[seed % 6], tmp_path / "read-back.seq", acquisition)

    path = ap.export(schedule, "pulseq", tmp_path / "a.seq", acquisition)
    sequence = read_by_pypulseq(path)
    assert sequence.check_timing() == (True, [])
    scan_s = acquisition.time_s(schedule)
    assert_allclose(sequence.duration()[0], scan_s, atol=1.1e-3)
    energy = scan_rms_ut(schedule, acquisition) ** 2 * scan_s
    assert_allclose(energy_ut2_s(blocks_of(path)), energy, rtol=1e-3)


def test_pulses_off_the_block_raster_start_within_half_a_microsecond(tmp_path):
    acquisition = protocols.acquisition([ap.T2Preparation(refocusings=3)])
    schedule = examples.schedule([0, 0], [0.05, 0.03001], 0)
    blocks = blocks_of(ap.export(schedule, "pulseq", tmp_path / "a.seq", acquisition))
    starts_s = np.cumsum([0, *(block.block_duration for block in blocks)])
    centres_s = [t + x.rf.delay + x.rf.shape_dur / 2 for t, x in zip(starts_s, blocks) if x.rf]
    for tsat_s, (first, *middle, last, _) in zip(schedule.tsat_s, np.reshape(centres_s, (2, 6))):
        assert_allclose(last - first, tsat_s - 490e-6, atol=1e-9)  # 90° at 12 µT takes 490 µs
        assert_allclose(np.diff(middle), (tsat_s - 980e-6) / 3, atol=1e-6)


def test_a_hybrid_file_plays_the_blocks_that_follow_the_readout(tmp_path):
    readout = ap.Readout("gre-train", shots=4, spacing_s=0.005, vendor_s=0.03)
    acquisition = protocols.acquisition([ap.Saturation(), readout, ap.FatSaturation()])
    path = ap.export(examples.schedule([1, 2]), "pulseq-hybrid", tmp_path / "a.seq", acquisition)
    played = [x.rf.shape_dur if x.rf else 0 for x in blocks_of(path) if x.rf or x.adc]
    assert_allclose(played, [2, 0, 0.008] * 2, atol=2e-4)
    assert_allclose(read_by_pypulseq(path).duration()[0], 2 * (3 - 0.03 + 0.00102))


def test_spoilers_around_a_180_degree_pulse_make_no_echo(tmp_path):
    pulses = [ap.CompositePulse([flip_deg], [0]) for flip_deg in (90, 180, 90)]
    acquisition = protocols.acquisition([x for pulse in pulses for x in (pulse, ap.Spoiling())])
    path = ap.export(examples.schedule([0, 0], 0), "pulseq", tmp_path / "a.seq", acquisition)
    before, after = [block.gx.area for block in blocks_of(path) if block.gx][:2]
    assert abs(after - before) > 5000  # cycles in a metre


def test_a_block_with_its_own_adc_needs_a_complete_file(tmp_path):
    fid = Events((ap.Rf(500.0, 0.0, 0.002), Adc(), ap.Delay(0.002), ap.Spoiler()))
    acquisition = protocols.acquisition(ap.Segment([fid, ap.Recovery()], 2))
    schedule = examples.schedule([0, 0], 0)
    blocks = blocks_of(ap.export(schedule, "pulseq", tmp_path / "a.seq", acquisition))
    assert [bool(x.adc) for x in blocks if x.rf or x.adc] == [False, True] * 2
    with pytest.raises(InputError, match=r"image 1: a hybrid file .* Write a complete file"):
        ap.export(schedule, "pulseq-hybrid", tmp_path / "b.seq", acquisition)


@pytest.mark.parametrize("spoiler_s", [0.0005, 0])
def test_a_files_short_spoiler_fits_only_a_hybrid_file(tmp_path, spoiler_s):
    given = protocols.write_preparation_file(tmp_path / "given.seq", spoiler_s)
    file = ap.read_segment(given, SCANNER, ap.Readout(vendor_s=0.05), flip_deg=40)
    acquisition = protocols.acquisition(file, [ap.Saturation()], readout=ap.Readout(vendor_s=0.05))
    schedule = protocols.schedule_for(acquisition)
    path = ap.export(schedule, "pulseq-hybrid", tmp_path / "a.seq", acquisition)
    for theirs, ours in zip(*([x.gz for x in blocks_of(p) if x.gz] for p in (given, path))):
        assert ours.area >= theirs.area
        assert ours.amplitude / ours.rise_time <= 130 * 42.5764e6
    with pytest.raises(InputError, match=r"image 1: its excitation .* use pulseq-hybrid"):
        ap.export(schedule, "pulseq", tmp_path / "b.seq", acquisition)


HARD = ap.Rf(500.0, 0.0, 0.001)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ((HARD, HARD), "its pulse at 1 ms lacks 0.13 ms .* Lengthen the delay before it"),
        ((HARD, ap.Spoiler(), ap.Delay(5e-4), HARD), "lacks 0.63 ms for the spoiler"),
        ((HARD, ap.Delay(-0.01), HARD), "its pulse at -9 ms lacks"),
        ((HARD._replace(duration_s=20.5e-6),), "20.5 µs .* multiple of scanner.rf_raster_s"),
        ((HARD._replace(phase_rad=np.nan),), "not finite"),
        ((ap.Delay(np.inf),), "not finite|needs? inf"),
        ((HARD._replace(duration_s=7.000001, shape=UNEVEN),), "7,000,001 samples"),
        ((Adc(),), "has 2 ADCs"),
    ],
)
def test_events_that_no_file_holds_are_refused_with_their_image(tmp_path, events, message):
    acquisition = protocols.acquisition([ap.Saturation()], [Events(events)])
    schedule = examples.schedule(1, [1, 1, 0, 0], trec_s=8)
    with pytest.raises(InputError, match=f"^image 3.*({message})"):
        ap.export(schedule, "pulseq", tmp_path / "a.seq", acquisition)
    assert not list(tmp_path.iterdir())


def changed_pulse(**scales):
    def change(recording):
        index = [i for i, event in enumerate(recording) if isinstance(event, ap.Rf)][5]
        pulse = recording[index]
        new = {name: scale(getattr(pulse, name)) for name, scale in scales.items()}
        recording[index] = pulse._replace(**new)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (changed_pulse(amplitude_rad_s=lambda x: 1.002 * x), "image 2: .* has B1"),
        (changed_pulse(offset_rad_s=lambda x: 1.0001 * x), "image 2: .* has offset"),
        (changed_pulse(duration_s=lambda x: x + 2e-6), "image 2: .* has length"),
        (changed_pulse(phase_rad=lambda x: x + 0.01), "image 2: .* 0.573° out of phase"),
        (changed_pulse(shape=lambda x: ap.Shape(x.values.conj())), "image 2: .* another shape"),
        (lambda events: events.insert(0, ap.Delay(1e-6)), "image 1: .* 0.001 ms late"),
        (lambda events: events.remove(ap.Spoiler()), "image 1: .* no spoiler"),
        (lambda events: events.insert(2, ap.Spoiler()), "image 1: .* has a spoiler"),
        (lambda events: events.pop([*map(type, events)].index(Adc)), "ADC .* not in the file"),
        (lambda events: events.append(HARD), "goes on after"),
        (lambda events: events.pop(), "the file takes"),
    ],
)
def test_the_read_back_finds_each_kind_of_fault(tmp_path, change, message):
    acquisition = protocols.acquisition([PHASED])
    schedule = protocols.schedule_for(acquisition)
    write_schedule(tmp_path / "a.seq", schedule, acquisition, "pulseq")
    recording = read_pulseq(tmp_path / "a.seq").recording
    assert first_difference(recording, schedule, acquisition, None) is None
    change(recording)
    with pytest.raises(InputError, match=message):
        raise InputError(first_difference(recording, schedule, acquisition, None))


def test_the_definitions_hold_for_every_image(tmp_path):
    train = ap.Saturation(0.02, 0.01)
    acquisition = protocols.acquisition([ap.InversionRecovery()], [train], dummy_images=1)
    schedule = protocols.schedule_for(acquisition)._replace(b1_ut=np.array([0, 0, 1, 2]))
    path = ap.export(schedule, "pulseq-hybrid", tmp_path / "a.seq", acquisition)
    defined = read_by_pypulseq(path).definitions
    assert defined["num_meas"] == sum(bool(block.adc) for block in blocks_of(path)) == 5
    assert_allclose(defined["segment_images"], [3, 2])
    assert not {"tp", "td", "n_pulses"} & set(defined)
    assert defined["M0_offset"] not in defined["offsets_ppm"]  # an inverted image is no M0


def test_every_published_file_is_written_again_beside_a_learned_segment(tmp_path, shared):
    paths = sorted((shared / "data" / "protocols").glob("*.seq"))
    assert paths
    for index, path in enumerate(paths):
        file = ap.read_segment(path, SCANNER, flip_deg=40)
        acquisition = protocols.acquisition(file, [ap.Saturation()])
        schedule = protocols.schedule_for(acquisition)
        written = ap.export(schedule, KINDS[(index + 4) % 6], tmp_path / path.name, acquisition)
        assert read_pulseq(written).declared.offsets_ppm.size == file.images + 2
