"""Schedules for Bruker, judged by a model of the method that shares no code with the product."""

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from autoprotocol.design.space import DesignSpace
from autoprotocol.formats.schedules import table_format, write_schedule
from autoprotocol.report.run_sheet import run_sheet
from autoprotocol.scenario.constraints import affordable_limits, limits_for
from autoprotocol.workflows.arguments import as_played
from tests import examples
from tests.strategies import playable_scenario, section

IMAGES = 4
BRUKER = ("9.4}", "9.4, target: bruker}")
SPIN_LOCK = examples.TWO_POOLS + "saturation: {pulse: spin-lock-cw}\n"
STRETCHED = examples.schedule(2, [3, 1, 0.5], trec_s=[1, 1, 3])


def is_played_as_written(path, readout_ms=108):
    """The method reads a count and then rows, and raises each TR to its one floor."""
    count, *words = path.read_text(encoding="ascii").split()
    rows = np.array(words, float).reshape(int(count), -1)
    tr, b1, offset, flip, tsat = rows.T[:5]
    is_locked = rows[:, 5] == 1 if rows.shape[1] == 7 else np.zeros(len(rows), bool)
    holds = [
        tr >= np.maximum(tsat, tsat[0]) + readout_ms - 1e-6,
        (flip > 1) & (flip <= 90) & (tsat > 0) & (b1 <= 50),
        (np.abs(offset) <= 100) | (b1 == 0),
        (offset > 0) | ~is_locked,
    ]
    return bool(np.all(holds))


def table(tmp_path, scenario, schedule):
    kind = table_format(scenario.scanner.intended_target, scenario.acquisition)
    write_schedule(tmp_path / "schedule.txt", schedule, scenario.acquisition, kind)
    return tmp_path / "schedule.txt"


def bound(*values):
    number = st.sampled_from(values)
    ends = st.lists(number, min_size=2, max_size=2).map(sorted)
    listed = st.lists(number, min_size=IMAGES, max_size=IMAGES)
    widest = st.just([min(values), max(values)])
    return st.one_of(
        widest, ends, widest.map(lambda x: {"shared": x}), listed.map(lambda x: {"values": x})
    )


SECTIONS = section(
    {
        "scanner": st.sampled_from(
            [{"target": "bruker"}, {"preset": "bruker"}, {"target": "bruker", "raster_s": 16e-6}]
        ).flatmap(
            lambda keys: section(
                {key: st.just(value) for key, value in (keys | {"b0_t": 9.4}).items()},
                max_duty_cycle=st.just(0.8),
                max_b1_rms_10s_ut=st.just(4),
            )
        ),
        "schedule": section(
            {
                "images": st.just(IMAGES),
                "max_time_s": st.sampled_from([8, 16, 40]),
                "b1_ut": bound(0, 1, 3, 60),
                "tsat_s": bound(0, 0.2, 1, 3, 4),
                "offset_ppm": bound(-150, 0, 3, 5, 8, 20),
                "flip_deg": bound(0, 30, 45, 60, 90, 120),
                "trec_s": bound(0.02, 0.5, 2, 6),
            },
            max_b1_rms_ut=st.sampled_from([0.9, 3]),
            m0_recovery_s=st.just(2),
        ),
        "saturation": section({"pulse": st.sampled_from(["cw", "spin-lock-cw"])}),
        "readout": section({"dummy_images": st.integers(0, 2)}, duration_s=st.just(0.3)),
    }
)


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(SECTIONS, st.integers(0, 1000))
def test_every_point_is_a_table_that_the_method_plays(tmp_path, sections, seed):
    scenario = playable_scenario(sections)
    (limits,) = affordable_limits(scenario)
    space = DesignSpace(limits)
    point = np.random.default_rng(seed).uniform(-0.3, 1.3, space.shape).clip(0, 1)
    point[1, 0] = 1  # the longest first Tsat
    readout_ms = 8 + 1000 * (scenario.readout.duration_s or 0.1)

    schedule = space.rounded(point)
    assert limits.breaches(schedule) == []
    assert scenario.acquisition.hardware.is_on_raster([schedule.tsat_s, schedule.trec_s])
    assert is_played_as_written(table(tmp_path, scenario, schedule), readout_ms)
    smooth = space.schedule(point)
    assert min(smooth.tsat_s + smooth.trec_s) >= smooth.tsat_s[0] + readout_ms / 1000 - 1e-9


def test_wider_bounds_are_narrowed_to_the_methods():
    wide = (
        "[0, 6]",
        "[0, 80]",
        "[0.2, 6]",
        "[0, 6]",
        "[-6, 6]",
        "[-6, 300]",
        "[10, 90]",
        "[0, 120]",
    )
    limits = limits_for(examples.scenario(examples.TWO_POOLS, *BRUKER, *wide, "[0.5,", "[0.02,"), 8)
    assert [x[0] for x in limits.low] == [0, 0.001, -6, 1.1, 0.108]
    assert [x[0] for x in limits.high] == [50, 6, 100, 90, 10]


def test_the_floor_shortens_the_first_tsat_alone_and_has_a_gradient():
    scenario = examples.scenario(examples.TWO_POOLS, "images: 8", "images: 3", "2\n  b1", "9\n  b1")
    space = DesignSpace(affordable_limits(scenario)[0])
    point = space.locate(STRETCHED)
    expected = STRETCHED._replace(tsat_s=np.array([2 - 0.108, 1, 0.5]))
    assert_allclose(space.rounded(point), expected, atol=1e-9)
    assert "would lengthen 1 of 3 TRs" in space.limits.breaches(STRETCHED)[0]
    gradient = jax.jit(jax.grad(lambda x: space.schedule(x).tsat_s[0]))(point)
    assert np.argwhere(gradient).tolist() == [[1, 1], [4, 1]]  # the shortest TR's two parts


@pytest.mark.parametrize(
    ("pairs", "is_kept"),
    [
        ((), True),
        (("[0.5, 10]", "[0.02, 10]"), True),
        (("[0.5, 10]", "0.05"), False),
        (("[0.5, 10]", "[0.02, 10]", "max_time_s: 30", "max_time_s: 2"), False),
        (("[0.2, 6]", "{values: [3, 1, 1, 1, 1, 1, 1, 1]}"), True),
        (("[0.2, 6]", "{values: [9, 1, 1, 1, 1, 1, 1, 1]}"), False),
        (("noise", "saturation: {pulse: block}\nnoise"), False),
        (("9.4}", "9.4, target: pulseq-hybrid}"), False),
    ],
)
def test_without_a_target_the_floor_is_kept_where_the_limits_allow(tmp_path, pairs, is_kept):
    scenario = examples.scenario(examples.TWO_POOLS, *pairs)
    (limits,) = affordable_limits(scenario)
    assert limits.tr_floor == is_kept
    assert not limits_for(scenario, 8).tr_floor  # so a given table breaks no limit by it
    if is_kept:
        schedule = DesignSpace(limits).rounded(np.tile([[1.0] + [0.0] * 7], (5, 1)))
        assert is_played_as_written(table(tmp_path, scenario, schedule))


@pytest.mark.parametrize("scanner", ["target: bruker", "preset: bruker"])
@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (("[-6, 6]", "[-6, 0]"), "offset_ppm leaves no value.*from 0.01 to 100 in a spin-lock"),
        (("[10, 90]", "[95, 120]"), "flip_deg leaves no value.*up to 90"),
        (("[0.5, 10]", "0.05"), "trec_s leaves no value.*0.11 s for readout.delay_s"),
        (
            ("[0.2, 6]", "{values: [9, 1, 1, 1, 1, 1, 1, 1]}"),
            "73.27 s with a Bruker method's TR floor",
        ),
        (("  tsat_s", "  m0_recovery_s: 0.05\n  tsat_s"), "m0_recovery_s is 0.05"),
    ],
)
def test_a_scenario_with_nothing_playable_loads_and_is_not_optimized(
    tmp_path, scanner, pairs, message
):
    scenario = examples.scenario(SPIN_LOCK, "9.4}", f"9.4, {scanner}}}", *pairs)
    with pytest.raises(InputError, match=message):
        autoprotocol.optimize(scenario, tmp_path)


@pytest.mark.parametrize(
    ("text", "schedule", "reason"),
    [
        (examples.TWO_POOLS, STRETCHED, "lengthen 1 of 3 TRs: that of image 2 is 2000 ms"),
        (examples.TWO_POOLS, examples.schedule(trec_s=0.05), "its Tsat and the readout need 2108"),
        (examples.TWO_POOLS, examples.schedule([1, 1, 1], 2, [3, 3, -300]), "from -100 to 100"),
        (examples.TWO_POOLS, examples.schedule(flip_deg=120), "flip_deg up to 90"),
        (examples.TWO_POOLS, examples.schedule([0, 1], [0, 1]), "tsat_s above 0"),
        (examples.TWO_POOLS + "saturation: {pulse: block}", examples.schedule(), "no pulse train"),
        (SPIN_LOCK, examples.schedule(6, 0.1, -1.36), "whose tips have no sign"),
        (SPIN_LOCK, examples.schedule(6, 0.1, 0), "image 1 has 0"),
        (examples.TWO_POOLS, examples.schedule(60), "b1_ut up to 50"),
        (examples.TWO_POOLS, examples.schedule(flip_deg=[1, 5], b1_ut=[1, 1]), "flip_deg above 1"),
        (examples.THREE_POOLS + "readout: {steady_state: true}", examples.schedule(), "steady"),
    ],
)
def test_what_the_method_would_change_is_only_a_record(tmp_path, text, schedule, reason):
    scenario = examples.scenario(text)
    path = table(tmp_path, scenario, schedule)
    first_line = path.read_text(encoding="ascii").splitlines()[0]
    assert first_line.startswith("# Only a record")
    assert reason in first_line
    assert_allclose(autoprotocol.read_schedule(path), schedule)
    options = {"time_unit": "ms", "offset_unit": "ppm", "acquisition": scenario.acquisition}
    assert_allclose(autoprotocol.read_schedule(path, **options), schedule)
    assert reason in run_sheet(scenario.model, schedule, "pulseq")["Files"][1]
    run = autoprotocol.Run(tmp_path, scenario, schedule, None, {})
    for kind in ("bruker", "bruker-hz", "bruker-7"):
        with pytest.raises(InputError, match=reason):
            autoprotocol.export(run, kind, tmp_path / "a.txt")


def test_a_spin_lock_for_bruker_has_seven_columns_and_no_tips_in_its_m0_image(tmp_path):
    schedule = examples.schedule([0, 2], 0.1, [0, 1.36])
    path = table(tmp_path, examples.scenario(SPIN_LOCK, *BRUKER), schedule)
    assert np.loadtxt(path, skiprows=1)[:, 5:].tolist() == [[0, 0], [1, 0]]
    assert is_played_as_written(path)
    assert_allclose(autoprotocol.read_schedule(path), schedule)
    record = table(tmp_path, examples.scenario(SPIN_LOCK), schedule)
    assert record.read_text().startswith("# Only a record, not for the scanner: a table of five")
    assert_allclose(autoprotocol.read_schedule(record), schedule)


def test_a_table_that_the_method_would_stretch_is_not_silently_trained(tmp_path):
    with pytest.raises(InputError, match=r"would lengthen 1 of 3 TRs.*Fp_TRs"):
        autoprotocol.train(examples.scenario(examples.TWO_POOLS, *BRUKER), STRETCHED, tmp_path)
    preset = examples.scenario(examples.TWO_POOLS, "9.4}", "9.4, preset: bruker}")
    assert "would lengthen 1 of 3 TRs" in as_played(preset, STRETCHED)[1][0]
