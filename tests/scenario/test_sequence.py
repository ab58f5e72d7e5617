import numpy as np
import pytest

import autoprotocol
from autoprotocol import InputError
from autoprotocol.design.space import DesignSpace
from autoprotocol.scenario.constraints import limits_for
from autoprotocol.scenario.file import dump_scenario
from tests import examples


def scenario(scanner="", more="", *pairs):
    return examples.scenario(examples.TWO_POOLS + more, "b0_t: 9.4", scanner or "b0_t: 3", *pairs)


def test_a_preset_narrows_the_bounds_and_each_value_can_be_overridden():
    more = "saturation: {pulse: gaussian}\nreadout: {kind: epi}"
    found = scenario("preset: siemens-3t, max_b1_peak_ut: 8, max_offset_ppm: 4", more)
    high = limits_for(found, 8).high
    assert found.scanner.frequency_mhz == 123.25
    assert found.acquisition.hardware.max_b1_rms_10s_ut == 2.8
    assert high.b1_ut[0] == pytest.approx(8 * np.sqrt(3 / 8), rel=0.01)
    assert 70 < high.flip_deg[0] < 80
    assert (high.offset_ppm[0], high.tsat_s[0], limits_for(found, 8).low.tsat_s[0]) == (4, 5.9, 0.3)
    assert examples.scenario(dump_scenario(found)).acquisition == found.acquisition


def test_without_a_preset_only_the_scenarios_limits_apply():
    limits = limits_for(scenario("", "", "[0, 6]", "[0, 90]", "[-6, 6]", "[-900, 900]"), 8)
    assert [x[0] for x in limits.high] == [90, 6, 900, 90, 10]


@pytest.mark.parametrize(
    ("scanner", "more", "message"),
    [
        ("preset: siemens-3t, rf_raster_s: 2e-6", "saturation: {pulse: block}", "always 1 µs"),
        ("preset: siemens-7t, raster_s: 2e-5", "saturation: {pulse: block}", "always 10 µs"),
        ("preset: siemens-3t", "", r":15: tsat_s .*max_pulse_s, 0.1; .*train"),
        ("preset: siemens-3t, max_pulse_s: 2", "", "misplayed on Siemens"),
        ("preset: siemens-3t", "saturation: {pulse: block, gap_s: 0.01}", "max_duty_cycle is 0.5"),
        ("preset: siemens-7t", "saturation: {pulse: block, pulse_s: 0.2}", "max_pulse_s is 0.1"),
        ("b0_t: 3, max_b1_peak_ut: 6", "readout: {kind: spin-echo}", "max_b1_peak_ut is 6"),
        ("b0_t: 3, target: bruker", "saturation: {pulse: gaussian}", "holds no pulse train"),
        ("b0_t: 3, raster_s: 6.4e-6", "", "multiple of rf_raster_s"),
        ("preset: siemens", "", "Write 'siemens-3t'"),
        ("", "saturation: {pulse: gausian}", r":19: .*Did you mean gaussian\?"),
        ("", "saturation: {pulse: mine.txt}", "mine.txt: No such file"),
        ("", "saturation: {pulse_s: 0.1}", "pulse_s does nothing for cw"),
        ("", "saturation: {pulse: block, spoil: 3}", "true or false"),
        ("", "saturation: {pulse: block, pulse_s: 100}", "Check the value and the key's unit"),
        ("", "saturation: {pulse: block, pulse_s: 7}", "whole pulses"),
        ("", "saturation: {pulse: gaussian, gap_s: 0}", "at least 0.00013"),
        ("", "saturation: {pulse: spin-lock, gap_s: 0.001}", "tips need 0.00226"),
        ("", "readout: {shots: 4}", "choose gre-train"),
        ("", "readout: {kind: gre-train, shots: 4, centre_shot: 5}", "from 1 to shots, 4"),
        ("", "readout: {kind: gre-train, shots: 200}", r"trec_s goes down to 0.5.*1.007"),
        ("", "readout: {kind: gre-train, spacing_s: 0.002}", "at least 0.00333"),
        ("", "readout: {kind: epi, matrix: 63}", "must be even"),
        ("", "readout: {kind: epi, fov_mm: 20}", r"bandwidth_hz needs a gradient of 19\d"),
        ("", "readout: {dummy_images: 40}", "8 images need at least 33.6 s"),
    ],
)
def test_what_cannot_be_played_is_refused_before_optimizing(tmp_path, scanner, more, message):
    with pytest.raises(InputError, match=message):
        autoprotocol.optimize(scenario(scanner, more), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_hybrid_target_learns_one_flip_angle_for_all_images():
    hybrid = "b0_t: 3, target: pulseq-hybrid"
    limits = limits_for(scenario(hybrid, "", "  tsat_s", "  m0_recovery_s: 2\n  tsat_s"), 9)
    flips = DesignSpace(limits).rounded(np.random.default_rng(0).uniform(size=(5, 9))).flip_deg
    assert 10 < flips.min() == flips.max() < 90
    with pytest.raises(InputError, match=":17: flip_deg varies"):
        scenario(hybrid, "", "[10, 90]", "{values: [10, 20, 30, 40, 50, 60, 70, 80]}")


@pytest.mark.parametrize(
    ("b0_t", "keys", "steps"), [(3, "", 100), (7, "", 250), (7, ", samples: 50", 50)]
)
def test_by_default_a_shapes_steps_put_their_sideband_beyond_the_solutes(b0_t, keys, steps):
    text = f"{examples.THREE_POOLS}saturation: {{pulse: gaussian{keys}}}"
    scenario = examples.scenario(text, "b0_t: 3.0", f"b0_t: {b0_t}")
    assert len(scenario.protocol.segments[0].saturation.shape.values) == steps
