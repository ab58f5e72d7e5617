"""A run whose prior has formulas and a table, from training to maps."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from tests import examples, reference

SCHEDULE = examples.schedule(
    [0, 1, 2, 4, 6, 1, 3, 0], [0.2, 4, 3, 2, 1, 3, 2, 1], [3, 3, 3, 3, 2, 2.5, -3, 3], 80, 2
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its table's file is gone."""
    folder = tmp_path_factory.mktemp("tissue")
    keys = examples.ph_scenario(optimizer={"effort": 0.05}, m0="known")
    columns = keys["tissue"]["samples"]
    keys["tissue"]["samples"] = table = folder / "tissues.txt"
    np.savetxt(table, np.transpose(list(columns.values())), header=" ".join(columns))
    autoprotocol.train(autoprotocol.load_scenario(keys), SCHEDULE, folder / "run")
    table.unlink()
    return autoprotocol.load_run(folder / "run")


@pytest.fixture(scope="module")
def scan(run):
    """New tissues, drawn and simulated without the package."""
    rng = np.random.default_rng(1)
    count = 200
    truth = {name: x[-count:] for name, x in examples.correlated_times(500).items()}
    truth |= {"ph": rng.uniform(6.4, 7.4, count), "amine.f": rng.uniform(5e-4, 3e-3, count)}
    truth["amine.k_hz"] = 400 * 10 ** (truth["ph"] - 7)
    truth["transfer_hz"] = truth["amine.f"] * truth["amine.k_hz"]
    clean = reference.fingerprints(run.scenario, run.schedule, truth)
    real, imaginary = rng.normal(0, run.scenario.noise, (2, *clean.shape))
    return truth, clean, np.hypot(clean + real, imaginary)


def test_simulate_computes_the_formulas(run, scan):
    truth, clean, _ = scan
    values = {name: truth[name][:8] for name in run.scenario.model.varying}
    assert_allclose(autoprotocol.simulate(run.scenario, run.schedule, values), clean[:8], atol=1e-4)


@pytest.mark.parametrize("method", ["network", "least-squares", "bayes", "dictionary"])
def test_every_target_is_mapped_with_an_honest_sd(run, scan, method):
    """`age` is in no signal, so only the table's correlations can give it."""
    truth, _, images = scan
    options = {"entries": 2**14} if method == "dictionary" else {}
    maps = autoprotocol.reconstruct(run, images, method=method, m0=np.ones(200), **options).arrays
    for name in run.scenario.estimate:
        error = maps[name] - truth[name]
        assert np.sqrt(np.mean(error**2)) < 0.45 * truth[name].std()
        assert 0.55 < np.mean(np.abs(error) < maps[f"{name}_sd"]) < 0.8


def test_the_report_states_the_formulas_and_the_correlations(run):
    report = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "<td>400 * 10 ** (ph - 7) = 100.5 to 1005 1/s</td><td>computed</td>" in report
    assert "(from 300 samples)" in report
    correlation = np.corrcoef(list(examples.correlated_times().values()))[0, 2]
    assert f"<td>age</td><td>water.t1_s</td><td>{correlation:.2f}</td>" in report


def test_an_edit_of_the_samples_breaks_the_seal(run, tmp_path):
    path = shutil.copytree(run.folder, tmp_path / "run") / "scenario.yaml"
    age = f" {run.scenario.tissue.samples['age'][100]} "
    path.write_text(examples.edited(path.read_text(), age, " 50 "))
    with pytest.raises(InputError, match=r"tissue\.samples\.age is .* when this run was trained"):
        autoprotocol.load_run(path.parent)
