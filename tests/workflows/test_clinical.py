"""Whole runs with pulses, a readout and a scanner's limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from autoprotocol.report.run_sheet import run_sheet
from tests import examples

QUICK = examples.TWO_POOLS + "optimizer: {effort: 0.05}\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    scenario = examples.scenario(
        QUICK
        + "saturation: {pulse: spin-lock, isochromats: 2}\n"
        + "readout: {kind: epi, matrix: 16, dummy_images: 1}",
        *("b0_t: 9.4", "preset: siemens-3t", "max_time_s: 30", "max_time_s: 40"),
        *("  tsat_s", "  m0_recovery_s: 2\n  tsat_s"),
    )
    return autoprotocol.optimize(scenario, tmp_path_factory.mktemp("run"))


def test_the_learned_train_has_whole_pulses_within_the_budgets(run):
    b1_ut, tsat_s, _, flip_deg, trec_s = run.schedule
    counts = (tsat_s[1:] + 0.1) / 0.2
    assert_allclose(counts, np.round(counts), atol=1e-9)
    assert np.ptp(counts) > 0
    assert (len(b1_ut), b1_ut[0], flip_deg[0], trec_s[0]) == (9, 0, 90, 2)
    assert run.metrics["scan_time_s"] == pytest.approx(2 + sum(tsat_s + trec_s))
    assert run.metrics["scan_time_s"] <= 40
    assert run.metrics["b1_ut"]["all_10s_rms"] <= 2.8
    assert run.metrics["warnings"] == []
    assert max(run.metrics["nrmse"].values()) < 0.15


@pytest.mark.parametrize("kind", ["pulseq", "pulseq-1.4.1", "pulseq-1.3.1"])
def test_every_version_gives_the_trained_signals(run, tmp_path, kind):
    path = autoprotocol.export(run.folder, kind, tmp_path / "a.seq")
    found = autoprotocol.simulate_file(run.folder / "scenario.yaml", path)
    assert "dephased" in found.method
    assert_allclose(found.signal, autoprotocol.simulate(run.scenario, run.schedule)[0], atol=3e-5)


def test_a_format_that_would_play_something_else_is_refused(run, tmp_path):
    with pytest.raises(InputError, match="flip angle varies"):
        autoprotocol.export(run, "pulseq-hybrid", tmp_path / "a.seq")
    with pytest.raises(InputError, match="no pulse train"):
        autoprotocol.export(run, "bruker", tmp_path / "a.txt")


def test_a_scan_is_mapped_alike_with_or_without_its_dummy_image(run):
    images = np.asarray(
        autoprotocol.simulate(run.scenario, run.schedule, examples.tissues(run.scenario, 7))
    )
    without, with_dummy = (
        autoprotocol.reconstruct(run, x).arrays["amine.k_hz"]
        for x in (images, images[:, [0, *range(9)]])
    )
    assert_allclose(with_dummy, without)


def test_the_run_sheet_has_the_readout_the_order_and_every_b1(run):
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    for words in ("123.25 MHz", "spin-lock pulses of 100 ms", "EPI of 16 × 16", "dummy images of"):
        assert words in page
    assert f"worst 10 s {run.metrics['b1_ut']['all_10s_rms']:.3g} µT" in page


@pytest.mark.parametrize("pulse", ["block", "gaussian", "sinc-gauss", "spin-lock"])
def test_the_run_sheet_names_the_pulse(pulse):
    scenario = examples.scenario(QUICK + f"saturation: {{pulse: {pulse}}}")
    (line,) = run_sheet(scenario.model, examples.schedule(tsat_s=0.5), "pulseq")["Saturation"]
    assert f"3 {pulse} pulses of 100 ms" in line


def test_a_hybrid_run_rounds_a_table_to_whole_pulses_and_says_so(tmp_path):
    text = QUICK + "saturation: {pulse: block, spoil: true}\nreadout: {kind: gre-train}"
    scenario = examples.scenario(text, "9.4", "3, target: pulseq-hybrid", "[10, 90]", "12")
    schedule = examples.schedule(np.linspace(0, 3, 8), 2.56, 3, 12, 1)
    run = autoprotocol.train(scenario, schedule, tmp_path / "run")
    assert_allclose([run.schedule.tsat_s, run.schedule.trec_s], [[2.5] * 8, [1.06] * 8])
    assert "rounded to whole pulses by up to 0.06 s" in run.metrics["warnings"][0]
    assert "readout_flip_deg 12" in (run.folder / "schedule.seq").read_text()
    with pytest.raises(InputError, match="flip angle varies"):
        autoprotocol.train(scenario, schedule._replace(flip_deg=np.arange(1.0, 9)), tmp_path / "b")


def test_only_the_seven_column_table_carries_a_spin_lock(tmp_path):
    stored = autoprotocol.load_run(examples.STORED_RUN)
    run = stored._replace(scenario=examples.scenario(QUICK + "saturation: {pulse: spin-lock-cw}"))
    path = autoprotocol.export(run, "bruker-7", tmp_path / "a.txt")
    assert np.loadtxt(path, skiprows=1)[:, 5:].tolist() == [[1, 0]] * 3 + [[0, 0]] * 3
    with pytest.raises(InputError, match="Use bruker-7"):
        autoprotocol.export(run, "bruker", tmp_path / "b.txt")
    with pytest.raises(InputError, match="pulse is spin-lock-cw"):
        autoprotocol.read_schedule(path, acquisition=stored.scenario.acquisition)
