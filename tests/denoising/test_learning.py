"""Denoising for a run: its maps, their deviations, and a network trained for its schedule."""

import functools
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import autoprotocol
from autoprotocol.cli.commands import app
from tests import examples, reference, scans

SHAPE = (60, 64)


@functools.cache
def scan():
    """Two tissues, each of which drifts from row to row."""
    run, (y, x) = scans.run(), np.indices(SHAPE)
    index = 2 * y + (np.hypot(y - 30, x - 30) < 18)
    drift, kind = np.divmod(np.arange(2 * SHAPE[0]), 2)
    model = run.scenario.model
    table = {
        name: model.priors[name].at(0.35 + 0.3 * kind + 0.1 * np.sin(drift / 9 + phase))
        for phase, name in enumerate(model.varying)
    }
    clean = reference.fingerprints(run.scenario, run.schedule, table)[index]
    rng, truth = np.random.default_rng(0), {name: x[index] for name, x in table.items()}
    real, imaginary = rng.normal(0, 2 * model.noise, (2, *clean.shape))
    known = {"water.t1_s": truth["water.t1_s"] * rng.normal(1, 0.05, SHAPE)}
    return np.hypot(clean + real, imaginary), known, truth


@pytest.mark.parametrize("method", ["network", "bayes"])
def test_maps_have_less_error_and_their_deviations_still_cover_it(method):
    images, known, truth = scan()
    plain, denoised = (
        autoprotocol.reconstruct(scans.run(), images, known=known, method=method, denoise=x)
        for x in (False, True)
    )
    for name in scans.run().scenario.estimate:
        before, after = (np.abs(x.arrays[name] - truth[name]) for x in (plain, denoised))
        assert after.mean() < 0.75 * before.mean()
        assert denoised.arrays[f"{name}_sd"].mean() < 0.85 * plain.arrays[f"{name}_sd"].mean()
        assert 0.6 < np.mean(after < denoised.arrays[f"{name}_sd"]) < 0.92
    assert denoised.summary["noise"] == plain.summary["noise"]
    assert denoised.summary["unexplained"] < 0.05 * images[..., 0].size


def test_m0_is_denoised_with_the_images_so_its_noise_does_not_remain():
    run, rng = autoprotocol.load_run(examples.STORED_RUN), np.random.default_rng(1)
    tissue = {"mt.f": [0.1], "water.t1_s": [1.2], "water.t2_s": [0.08]}
    clean = np.append(1, reference.fingerprints(run.scenario, run.schedule, tissue))
    images = np.abs(clean + rng.normal(0, run.scenario.noise, (*SHAPE, len(clean))))
    keys = {"known": {"water.t2_s": np.full(SHAPE, 0.08)}, "m0_first": True}
    plain, denoised = (
        autoprotocol.reconstruct(run, images, denoise=x, **keys).arrays["water.t1_s"]
        for x in (False, True)
    )
    assert denoised.std() < plain.std() / 4
    assert denoised.mean() == pytest.approx(plain.mean(), abs=float(plain.std()) / 4)


def test_a_network_that_is_trained_for_a_run_is_found_there_and_used(tmp_path):
    folder, (images, known, truth) = shutil.copytree(scans.RUN, tmp_path / "run"), scan()
    result = CliRunner().invoke(app, ["train-denoiser", str(folder), "--effort", "0.01"])
    assert result.exit_code == 0, result.output
    shipped, own = (
        autoprotocol.reconstruct(run, images, known=known, denoise=True).arrays["mt.f"]
        for run in (scans.RUN, folder)
    )
    assert 0 < np.abs(own - shipped).mean() < np.abs(shipped - truth["mt.f"]).mean()
    assert (
        CliRunner()
        .invoke(app, ["train-denoiser", str(folder)])
        .exception.args[0]
        .endswith("--force.")
    )
