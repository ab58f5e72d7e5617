"""Estimators as objects: in memory, and written outside the package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autoprotocol
from autoprotocol import InputError
from tests import examples, scans


class LinearRegression(autoprotocol.Estimator):
    """From a fingerprint of unit norm to the semisolid fraction."""

    def prepare(self, job):
        def features(signals):
            return signals / np.linalg.norm(signals, axis=1, keepdims=True)

        values = examples.tissues(scans.run().scenario, 2000)
        clean = job.likelihood.simulate(values)
        noisy = clean + np.random.default_rng(0).normal(0, job.model.noise, clean.shape)
        weights = np.linalg.lstsq(features(noisy), values["mt.f"])[0]
        return lambda voxels: {"mt.f": features(voxels.signals) @ weights}


def rmse(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2))


def test_a_users_estimator_gets_deviations_residuals_and_flags():
    images, given = scans.measured()
    truth = scans.tissue()[0]["mt.f"]
    maps = autoprotocol.reconstruct(scans.run(), images, method=LinearRegression(), **given)
    usual = autoprotocol.reconstruct(scans.run(), images, **given)
    assert maps.summary["method"] == "LinearRegression"
    assert maps.arrays.keys() == usual.arrays.keys()
    error = rmse(maps.arrays["mt.f"], truth)
    assert rmse(usual.arrays["mt.f"], truth) < error < 0.6 * truth.std()
    assert rmse(maps.arrays["mt.f_sd"], 0) == pytest.approx(error, rel=0.4)
    assert np.median(maps.arrays["residual"]) > np.median(usual.arrays["residual"])


def test_an_object_is_its_name_with_options():
    images, given = scans.measured()
    named = autoprotocol.reconstruct(scans.run(), images, method="dictionary", entries=999, **given)
    method = autoprotocol.DictionaryMatching(entries=999)
    by_object = autoprotocol.reconstruct(scans.run(), images, method=method, **given)
    for name, values in named.arrays.items():
        assert_array_equal(by_object.arrays[name], values)


def test_estimates_in_memory_are_those_of_reconstruct():
    run = scans.run()
    images, given = scans.measured()
    maps = autoprotocol.reconstruct(run, images, noise=run.scenario.noise, **given).arrays
    result = autoprotocol.estimate(
        run.scenario, run.schedule, images, network=run.network, known=given["known"]
    )
    for name in run.scenario.estimate:
        assert_allclose(result.value[name], maps[name], rtol=1e-3)
        assert_allclose(result.sd[name], maps[f"{name}_sd"], rtol=1e-3)


@pytest.mark.parametrize("method", ["least-squares", autoprotocol.DictionaryMatching(2**14)])
def test_a_fit_needs_no_network(method):
    run = scans.run()
    images, given = scans.measured()
    result = autoprotocol.estimate(run.scenario, run.schedule, images, method, known=given["known"])
    assert rmse(result.value["mt.f"], scans.tissue()[0]["mt.f"]) < 3 * run.metrics["rmse"]["mt.f"]


def test_a_network_is_trained_and_applied_without_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenario = examples.scenario()
    schedule = examples.schedule(np.linspace(0, 3.4, 8), 2.75, 3, 60, 1)
    network = autoprotocol.train_network(scenario, schedule, effort=0.02)
    truth = examples.tissues(scenario, 500)
    clean = np.asarray(autoprotocol.simulate(scenario, schedule, truth, "numerical"))
    signals = 700 * np.random.default_rng(0).normal(clean, scenario.noise)
    result = autoprotocol.estimate(scenario, schedule, signals, network=network)
    for name in scenario.estimate:
        assert rmse(result.value[name], truth[name]) < 0.5 * truth[name].std()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "network"}, "needs a trained network"),
        ({"method": autoprotocol.LeastSquares}, r"object such as LeastSquares\(\)"),
        ({"method": lambda voxels: voxels.signals}, "returns ndarray. Return a dictionary"),
        ({"method": lambda voxels: {"f": 1}}, "returns f, but none of the unknowns"),
        ({"method": lambda voxels: {"mt.f": np.ones(2)}}, r"shape \(2,\), but it was given 3"),
        ({"known": {}}, "known has no map, but the model takes water.t1_s"),
        ({"known": {"water.t1_s": [1, 2]}}, r"shape \(2,\), but the voxels have \(3,\)"),
        ({"signals": np.ones((12, 3))}, "the schedule has 12 images"),
        ({"signals": np.zeros((3, 12))}, "3 voxels have signals that are not finite or all 0"),
        ({"network": autoprotocol.load_run(examples.STORED_RUN).network}, "another model"),
    ],
)
def test_bad_input_is_refused(change, message):
    run = scans.run()
    given = {"signals": np.ones((3, 12)), "method": "bayes", "known": {"water.t1_s": 1.5}}
    with pytest.raises(InputError, match=message):
        autoprotocol.estimate(run.scenario, run.schedule, **given | change)


def test_an_option_of_a_named_method_is_refused_beside_an_object():
    with pytest.raises(InputError, match="effort is for a method given by name"):
        autoprotocol.reconstruct(scans.run(), np.ones(3), method=autoprotocol.Langevin(), effort=2)
