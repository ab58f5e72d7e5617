"""Trains, readouts and hybrid files, as pypulseq reads them and as we do."""

import jax
import numpy as np
import pypulseq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError, read_schedule
from autoprotocol.formats.schedules import write_schedule
from tests import examples

PHANTOM = examples.edited(examples.TWO_POOLS, "9.4", "3")
SCHEDULE = examples.schedule([2, 0, 1, 3], [0.5, 0.3, 0.1, 0.7], [3.5, 0, -1.3, 0], 60, 0.7)
PULSES = [
    "pulse: cw",
    "pulse: block, spoil: true",
    "pulse: gaussian, pulse_s: 0.016, gap_s: 0.004",
    "pulse: sinc-gauss, pulse_s: 0.00768",
    "pulse: spin-lock",
    "pulse: spin-lock-cw",
    "pulse: {amplitude: [0, 2, 3, -1, 0], phase_deg: [0, 30, 60, 0, 0]}, pulse_s: 0.05",
]
READOUTS = [
    "kind: single",
    "kind: epi, matrix: 8",
    "kind: spin-echo",
    "kind: gre-train, shots: 4, centre_shot: 2",
]
VERSIONS = ["", "-1.4.1", "-1.3.1"]


def scenario_of(pulse, readout="kind: single", tissue=PHANTOM):
    return examples.scenario(f"{tissue}saturation: {{{pulse}}}\nreadout: {{{readout}}}\n")


def written(tmp_path, scenario, kind="pulseq", schedule=SCHEDULE):
    schedule = scenario.acquisition.with_whole_pulses(schedule)
    write_schedule(tmp_path / "a.seq", schedule, scenario.acquisition, kind)
    return tmp_path / "a.seq"


def timed_blocks(path):
    sequence = pypulseq.Sequence()
    sequence.read(str(path))
    blocks = [sequence.get_block(index) for index in sequence.block_events]
    starts_s = np.cumsum([0] + [block.block_duration for block in blocks])
    return sequence, list(zip(starts_s, blocks)), starts_s[-1]


@settings(max_examples=50)
@given(
    st.sampled_from(PULSES),
    st.sampled_from(READOUTS),
    st.sampled_from(["pulseq", "pulseq-hybrid"]),
    st.sampled_from(VERSIONS),
    st.integers(0, 2),
    st.integers(0, 1000),
)
def test_any_schedule_survives_any_file(tmp_path, pulse, readout, kind, version, dummies, seed):
    scenario = scenario_of(pulse, f"{readout}, dummy_images: {dummies}")
    acquisition, rng = scenario.acquisition, np.random.default_rng(seed)
    drawn = rng.uniform([0.1, 0.1, -60, 5, 0], [4, 0.5, 60, 90, 1], (3, 5)).T.round(3)
    schedule = acquisition.with_whole_pulses(autoprotocol.Schedule(*drawn))
    schedule.b1_ut[seed % 4 :: 4] = schedule.offset_ppm[seed % 4 :: 4] = 0
    schedule.offset_ppm[seed % 5 :: 5] = 0
    schedule.trec_s[:] = (
        acquisition.shortest_trec_s(schedule) + np.array([0.3, 0, 1])[rng.permutation(3)]
    )
    if "hybrid" in kind:
        schedule.flip_deg[:] = schedule.flip_deg[0]
    path = written(tmp_path, scenario, kind + version, schedule)
    assert_allclose(read_schedule(path, acquisition=acquisition), schedule, rtol=2e-5, atol=1e-7)
    assert_allclose(read_schedule(path), schedule, rtol=2e-5, atol=1e-7)


@pytest.mark.parametrize(
    "pulse", ["pulse: gaussian, gap_s: 0.05, spoil: true", "pulse: spin-lock, gap_s: 0.05"]
)
def test_the_period_is_tp_plus_td_and_the_definitions_are_what_the_blocks_play(tmp_path, pulse):
    schedule = examples.schedule([2, 0, 1], [0.55, 0.4, 0.25], [3.5, 0, -1.3], 60, [0.7, 0.8, 0.9])
    sequence, blocks, total_s = timed_blocks(
        written(tmp_path, scenario_of(pulse), schedule=schedule)
    )
    starts_s, rfs = zip(*((at + b.rf.delay, b.rf) for at, b in blocks if b.rf and b.rf.freq_offset))
    assert_allclose(np.subtract(starts_s, starts_s[0]), [0, 0.15, 0.3, 0.45, 2.45, 2.6], atol=1e-9)
    assert total_s == pytest.approx(3.6, abs=1e-9)
    # The phase advances with RF alone, and restarts with each image.
    turns = np.array([rf.freq_offset for rf in rfs]) * 0.1 * [0, 1, 2, 3, 0, 1]
    phases = np.array([rf.phase_offset for rf in rfs])
    assert_allclose(np.exp(1j * phases), np.exp(2j * np.pi * turns), atol=1e-4)
    b1_ut = np.abs(rfs[0].signal) / 42.5764
    declared = sequence.definitions
    assert declared["n_pulses"].tolist() == [4, 3, 2]
    assert (declared["tp"], declared["td"]) == (0.1, 0.05)
    assert_allclose(
        [declared["B1pa"][0], declared["B1rms"][0]],
        [b1_ut.mean(), np.sqrt(np.mean(b1_ut**2))],
        rtol=1e-5,
    )


@pytest.mark.parametrize("pulse", PULSES[1:])
def test_every_version_played_pulse_by_pulse_gives_the_models_isochromat(tmp_path, pulse):
    """The file's phases and signs against the model's, by way of another code path."""
    pools = tmp_path / "pools.yaml"
    pools.write_text(
        "water_pool: {t1: 2.9, t2: 0.9}\nb0: 3\nb0_inhom: -0.04\nreset_init_mag: False\n"
        f"cest_pool: {{a: {{f: {65 * 3 / 110_000}, t1: 2.8, t2: 0.04, k: 750, dw: 3}}}}"
    )
    scenario = scenario_of(pulse + ", isochromats: 1")
    schedule = scenario.acquisition.with_whole_pulses(SCHEDULE._replace(flip_deg=np.zeros(4)))
    with jax.enable_x64(True):
        nudged = schedule._replace(flip_deg=np.full(4, 1e-6))
        model = autoprotocol.simulate(scenario, nudged, {"field.b0_shift_ppm": 0.04})[0]
        model = np.asarray(model) / np.radians(1e-6)
    for version in VERSIONS:
        played = autoprotocol.simulate_file(
            pools, written(tmp_path, scenario, "pulseq" + version, schedule)
        )
        assert_allclose(played.mz, model, atol=6e-4)  # the ADC is 0.8 ms after the excitation


def test_a_hybrid_file_has_one_pseudo_adc_for_each_image_and_leaves_out_the_readout(tmp_path):
    scenario = scenario_of("pulse: block", "kind: gre-train, duration_s: 0.4, dummy_images: 1")
    sequence, blocks, total_s = timed_blocks(written(tmp_path, scenario, "pulseq-hybrid"))
    adcs = [(at, block.adc) for at, block in blocks if block.adc]
    assert [(adc.num_samples, adc.dwell) for _, adc in adcs] == [(1, pytest.approx(1e-3))] * 5
    assert sequence.definitions["num_meas"] == len(sequence.definitions["offsets_ppm"]) == 5
    assert {block.rf.use for _, block in blocks if block.rf} == {"saturation"}
    pseudo_s = sum(block.block_duration for _, block in blocks if block.adc)
    assert total_s - pseudo_s + 5 * 0.4 == pytest.approx(1.2 + 4.4, abs=1e-9)


def test_a_file_reaches_the_steady_state_before_it_records(tmp_path):
    tissue = examples.edited(
        PHANTOM, "[2.5, 3.3]", "[0.9, 1.1]", "2.8", "1", "max_time_s: 30", "max_time_s: 300"
    )
    tissue = examples.edited(tissue, "[0.6, 1.2]", "0.1", "[0.2, 6]", "[0.1, 6]")
    steady = scenario_of("pulse: block", "steady_state: true", tissue)
    schedule = examples.schedule([2, 0], 0.1, [3, 0], [5, 20], 0.2)
    path = written(tmp_path, steady, schedule=schedule)
    assert_allclose(read_schedule(path, acquisition=steady.acquisition), schedule, rtol=1e-5)
    shots = sum(bool(b.rf and b.rf.use == "excitation") for _, b in timed_blocks(path)[1]) // 2
    repeated = autoprotocol.Schedule(*np.repeat(schedule, shots, axis=1))
    finite = autoprotocol.simulate(scenario_of("pulse: block", tissue=tissue), repeated)[0]
    assert_allclose(
        finite[shots - 1 :: shots], autoprotocol.simulate(steady, schedule)[0], atol=3e-5
    )


@pytest.mark.parametrize(
    ("pulse", "readout", "reason"),
    [
        ("pulse: cw", "", "pulses of 0.1 s with gaps of 0.1 s"),
        ("pulse: block", "", "another pulse shape"),
        ("pulse: spin-lock", "", "no spin-lock"),
        ("pulse: gaussian, gap_s: 0.05", "", "gaps of 0.1 s, unlike the scenario"),
        ("pulse: gaussian, pulse_s: 0.05, gap_s: 0.1", "", "Change saturation.pulse_s"),
        ("pulse: gaussian, spoil: true", "", "unspoiled gaps"),
        ("pulse: gaussian", "dummy_images: 1", "played 1 times, and in the scenario 2"),
        ("pulse: gaussian", "kind: spin-echo", "2 pulses of the scenario's readout"),
        ("pulse: gaussian", "delay_s: 0.02", "excites 0.008 s after"),
    ],
)
def test_a_file_that_plays_other_pulses_than_the_scenario_is_refused(
    tmp_path, pulse, readout, reason
):
    path = written(tmp_path, scenario_of("pulse: gaussian"))
    with pytest.raises(InputError, match=reason):
        read_schedule(path, acquisition=scenario_of(pulse, readout).acquisition)


def test_a_broken_phase_between_pulses_is_refused(tmp_path):
    sequence, blocks, _ = timed_blocks(written(tmp_path, scenario_of("pulse: block")))
    broken = pypulseq.Sequence()
    for _, block in blocks:
        if block.rf:
            block.rf.phase_offset = 0
        broken.add_block(block)
    broken.write(str(tmp_path / "b.seq"))
    with pytest.raises(InputError, match="phase does not go on"):
        read_schedule(tmp_path / "b.seq", b0_t=sequence.definitions["B0"])


def test_the_published_spin_lock_file_reduces_under_a_scenario_of_its_pulses(shared):
    scenario = scenario_of(
        "pulse: spin-lock, gap_s: 0.10063",
        "kind: gre-train, shots: 45, pulse_s: 0.002, spacing_s: 0.002",
    )
    path = shared / "data" / "mrf" / "spinlock-3t" / "acq_protocol3T.seq"
    found = read_schedule(path, acquisition=scenario.acquisition)
    assert_allclose(scenario.protocol.segments[0].saturation.pulses(found.tsat_s), 13)
    assert_allclose(found.b1_ut[:4], [2, 2, 1.7, 1.5], rtol=1e-4)
    assert_allclose(found.flip_deg, 15, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Loading older:UserWarning")
@pytest.mark.parametrize("kind", ["pulseq", "pulseq-1.4.1"])
@pytest.mark.parametrize("pulse", ["pulse: cw", "pulse: block", "pulse: spin-lock"])
def test_pulses_of_different_lengths_share_no_shape(tmp_path, pulse, kind):
    """Even after pypulseq has merged the shapes that it takes for equal."""
    sequence = pypulseq.Sequence()
    sequence.read(str(written(tmp_path, scenario_of(pulse), kind)), detect_rf_use="." in kind)
    shapes = {rf[1:4] for rf in sequence.rf_library.data.values()}
    assert len(shapes) > 1
    assert [len(set(ids)) for ids in zip(*shapes)] == [len(shapes)] * 3


@pytest.mark.parametrize("pulse_s", [0.042, 0.00012, 19.99992])
@pytest.mark.parametrize("amplitude", [[1, 2], [1, 2, 3], [1, 3, 2, 1], [1, 2, 3, 2, 1]])
def test_a_shape_of_few_steps_has_a_regular_time_shape(tmp_path, amplitude, pulse_s):
    """Pulseq's C++ reader finds a step's length only in a time shape packed into four numbers."""
    pulse = f"pulse: {{amplitude: {amplitude}}}, pulse_s: {pulse_s}, gap_s: 0.01"
    scenario = scenario_of(pulse, tissue=examples.THREE_POOLS)
    schedule = examples.schedule(1, pulse_s)
    path = written(tmp_path, scenario, schedule=schedule)
    sequence, *_ = timed_blocks(path)
    samples, _, step_us, *rest = sequence.shape_library.data[sequence.rf_library.data[1][3]]
    assert (samples > 4, len(rest)) == (True, 2)
    assert samples * step_us == round(pulse_s * 1e6)
    assert_allclose(read_schedule(path, acquisition=scenario.acquisition), schedule, rtol=2e-5)
