import contextlib
import json
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError, TrainingError
from autoprotocol.design.joint import train_jointly
from autoprotocol.estimators import fitting
from autoprotocol.workflows.arguments import output_folder
from autoprotocol.workflows.tasks import task_of
from tests import examples, reference

QUICK = examples.TWO_POOLS + "optimizer: {effort: 0.1}\n"
PLAIN = examples.schedule(np.linspace(0, 3.4, 8), 2.75, 3, 60, 1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return autoprotocol.optimize(examples.scenario(QUICK), tmp_path_factory.mktemp("run"), seed=3)


def test_the_folder_holds_one_schedule_within_the_limits(run):
    assert {path.name for path in run.folder.iterdir()} == {
        *("schedule.csv", "schedule.txt", "schedule.seq", "network.safetensors"),
        *("scenario.yaml", "metrics.json", "report.html"),
    }
    b1, tsat, offset, flip, trec = written = np.loadtxt(
        run.folder / "schedule.csv", delimiter=",", skiprows=1
    ).T
    assert np.array_equal(written, run.schedule)
    table = np.loadtxt(run.folder / "schedule.txt", skiprows=1).T
    assert_allclose(table, [1000 * (tsat + trec), b1, offset, flip, 1000 * tsat], rtol=1e-12)
    assert np.all((written.T >= [0, 0.2, -6, 10, 0.5]) & (written.T <= [6, 6, 6, 90, 10]))
    assert sum(tsat + trec) <= 30
    assert sum(b1**2 * tsat) / sum(tsat + trec) <= 2**2
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert (metrics["format_version"], metrics["seed"], metrics["warnings"]) == (3, 3, [])


def test_reported_errors_sd_and_residual_hold_on_the_independent_simulator(run):
    """A few tissues carry much of an RMSE, so many more are played by our own simulator."""
    truth = examples.tissues(run.scenario, 30_000, seed=77)
    clean = np.array(autoprotocol.simulate(run.scenario, run.schedule, truth, "numerical"))
    some = {name: x[:600] for name, x in truth.items()}
    assert_allclose(
        clean[:600], reference.fingerprints(run.scenario, run.schedule, some), atol=1e-4
    )
    noise = np.random.default_rng(0).normal(0, 0.003, (2, *clean.shape))
    maps = autoprotocol.reconstruct(run.folder, 1234 * np.hypot(clean + noise[0], noise[1])).arrays
    for name, rmse in run.metrics["rmse"].items():
        error = maps[name] - truth[name]
        assert np.sqrt(np.mean(error**2)) == pytest.approx(rmse, rel=0.15)
        assert np.mean(np.abs(error) < maps[f"{name}_sd"]) == pytest.approx(0.68, abs=0.07)
    assert np.median(maps["residual"]) == pytest.approx(run.metrics["median_residual"], rel=0.15)


def test_a_mismatch_is_reported_as_the_independent_simulator_finds_it(run):
    more = "    new: {shift_ppm: 2, f: 2e-4, k_hz: 1000, t1_s: 1, t2_s: 0.04}\nfield:"
    truth = examples.tissues(run.scenario, 300, seed=78)
    clean = reference.fingerprints(examples.scenario(QUICK, "field:", more), run.schedule, truth)
    noise = np.random.default_rng(0).normal(0, 0.003, (2, *clean.shape))
    maps = autoprotocol.reconstruct(run, np.hypot(clean + noise[0], noise[1])).arrays
    mismatch = run.metrics["mismatch"]
    error = np.sqrt(np.mean((maps["amine.k_hz"] - truth["amine.k_hz"]) ** 2)) / 1300
    assert error == pytest.approx(mismatch["A solute at 2 ppm"]["amine.k_hz"], rel=0.15)
    assert mismatch["As trained"] == pytest.approx(run.metrics["nrmse"], rel=0.15)
    assert (
        1.3 < mismatch["Twice the noise"]["amine.k_hz"] / mismatch["As trained"]["amine.k_hz"] < 2.2
    )


def test_compare_ranks_schedules_and_names_a_gain_that_a_mismatch_takes(run, tmp_path):
    found = autoprotocol.compare(
        run.scenario, {"<plain>": PLAIN, "learned": run.schedule}, tmp_path
    )
    plain, learned = found.scores.values()
    assert (plain["gain"], plain["scan_time_s"]) == (1, 30)
    assert learned["gain"] > 2
    for name, (low, high) in learned["rmse_interval"].items():
        assert low < learned["rmse"][name] < high < 1.1 * low
        assert learned["nrmse"][name] == pytest.approx(run.metrics["nrmse"][name], rel=0.2)
        assert learned["bound"][name] == pytest.approx(learned["nrmse"][name], rel=0.35)
        assert (
            learned["dictionary_noise"][name]
            < learned["dictionary"][name]
            < plain["dictionary"][name]
        )
    lost = [case for case, x in learned["mismatch_gain"].items() if x**2 < learned["gain"]]
    assert lost
    assert [case for case in learned["mismatch"] if case in " ".join(found.warnings)] == lost
    assert json.loads((tmp_path / "compare.json").read_text()) == found.scores
    assert "&lt;plain&gt;" in (tmp_path / "compare.html").read_text(encoding="utf-8")


def test_a_run_that_is_interrupted_in_each_stage_goes_on_to_the_same_files(run, tmp_path):
    def attempt(stop=None):
        seen = []

        def progress(stage, done):
            seen.append((stage, done))
            if stage == stop and done > 0.4:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt) if stop else contextlib.nullcontext():
            autoprotocol.optimize(run.scenario, tmp_path, seed=3, progress=progress)
        return seen

    stages = ["Searching, 8 images", "Training schedule and network", "Training the network"]
    for before, stop in zip([None, *stages], [*stages, None]):
        assert all(path.name.startswith("checkpoint") for path in tmp_path.iterdir())
        repeated = [done for stage, done in attempt(stop) if stage == before and done < 0.4]
        assert len(repeated) <= 2  # its start, and the end of a warm-up
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        path.name: path.read_bytes() for path in run.folder.iterdir()
    }


def test_joint_training_moves_all_five_values_and_lowers_the_error():
    task = task_of(examples.scenario())._replace(effort=0.3)
    start = PLAIN._replace(b1_ut=np.linspace(0.3, 3, 8))
    point = task.space.locate(start).astype(np.float32)
    moved, still = train_jointly(task, task.space, point, jax.random.key(0))
    assert np.all(np.abs(np.array(moved.schedule) - start).max(axis=1) > 0.02)
    assert_allclose(still.schedule, start, atol=2e-3)
    assert moved.held_out < 0.9 * still.held_out


def test_held_and_shared_values_stay_so_and_names_stay_text(tmp_path):
    offsets = [3, 2.5, -3, 3] * 2
    scenario = examples.scenario(
        QUICK,
        *("[10, 90]", "{shared: [10, 90]}", "[0.5, 10]", "1.2345"),
        *("[-6, 6]", f"{{values: {offsets}}}", "amine", "a&amp;$_b$"),
    )
    run = autoprotocol.optimize(scenario, tmp_path, method="crlb")
    assert run.schedule.offset_ppm.tolist() == offsets
    assert run.schedule.trec_s.tolist() == [1.2345] * 8
    assert np.ptp(run.schedule.flip_deg) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Twice the noise" in page
    assert "a&amp;amp;$_b$.k_hz" in page
    assert len(re.findall('src="data:image/png', page)) == page.count("src=") == 5


def test_a_training_that_diverges_says_so_and_leaves_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "RATE", float("nan"))
    with pytest.raises(TrainingError, match="diverged"):
        autoprotocol.train(run.scenario, run.schedule, tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_default_folder_is_new_unless_it_holds_this_jobs_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs" / "scenario").mkdir(parents=True)
    (tmp_path / "runs" / "scenario" / "mine").touch()
    found = (output_folder(None, examples.scenario(), unfinished=x) for x in ("mine", "other"))
    assert [path.name for path in found] == ["scenario", "scenario-2"]


def test_what_no_file_could_play_is_refused_before_the_work(tmp_path):
    with pytest.raises(InputError, match=r"image 1 has a trec_s of 0\.005"):
        autoprotocol.train(examples.scenario(), examples.schedule(trec_s=0.005), tmp_path)
    with pytest.raises(InputError, match="image 2: b1_ut comes to nan"):
        autoprotocol.train(examples.scenario(), examples.schedule([1, np.nan]), tmp_path)
    with pytest.raises(InputError, match=r":19: readout.delay_s is 0"):
        autoprotocol.optimize(
            examples.scenario(examples.TWO_POOLS + "readout: {delay_s: 0}"), tmp_path
        )
    assert not list(tmp_path.iterdir())
