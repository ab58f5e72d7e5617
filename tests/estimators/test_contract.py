"""What every method promises."""

import typing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autoprotocol
from autoprotocol.estimators import choices
from tests import examples, reference, scans

OPTIONS = {
    "langevin": {"effort": 0.05},
    "dictionary": {"entries": 2**15},
    "self-supervised": {"effort": 0.25},
}
WORST = {"dictionary": 3.5, "self-supervised": 1.6}  # times the network's held-out error


def test_every_method_can_be_chosen():
    assert tuple(autoprotocol.ESTIMATORS) == typing.get_args(choices.Method)


@pytest.mark.parametrize("method", ["network", "least-squares"])
def test_a_region_below_a_range_is_named_with_that_end_and_has_a_mean_without_it(method):
    run, (truth, clean) = scans.run(), scans.tissue()
    low = run.scenario.model.priors["mt.f"].low
    below = {name: x[:8].ravel() for name, x in truth.items()} | {"mt.f": np.full(160, low / 10)}
    clean = clean.copy()
    clean[:8] = reference.fingerprints(run.scenario, run.schedule, below).reshape(8, 20, -1)
    images, given = scans.measured(clean)
    labels = np.repeat([1, 2], [16, 8])[:, None] * np.ones(20)
    found = autoprotocol.reconstruct(run, images, method=method, roi=labels, **given)

    assert found.summary["outside_by_end"][f"mt.f below {low:g}"] > 140
    mixed, whole = (row for row in found.regions if row["map"] == "mt.f")
    assert mixed["unflagged_mean"] == pytest.approx(truth["mt.f"][8:16].mean(), rel=0.03)
    assert mixed["mean"] < 0.9 * mixed["unflagged_mean"]
    assert whole["mean"] == pytest.approx(whole["unflagged_mean"], rel=0.01)
    text = " ".join(found.warnings)
    assert f"The commonest cause is mt.f below {low:g}." in text
    assert f"{mixed['flagged'] / 320:.0%} of region 1. " in text


def test_a_signed_image_is_mapped_as_its_magnitude():
    images, given = scans.measured(scans.tissue()[1])
    signed = images.copy()
    signed[..., 2] *= -1
    expected, found = (autoprotocol.reconstruct(scans.run(), x, **given) for x in (images, signed))
    for name, values in expected.arrays.items():
        assert_array_equal(found.arrays[name], values)


@pytest.fixture(scope="module")
def damaged():
    """Row 0 has a pool that the model lacks, row 1 is beyond the range, and one voxel is NaN."""
    run, (truth, clean) = scans.run(), scans.tissue()
    more = "    noe: {shift_ppm: -3.5, f: 0.01, k_hz: 100, t1_s: 1, t2_s: 0.005}\n    mt:"
    wider = examples.scenario((scans.RUN / "scenario.yaml").read_text(), "    mt:", more)
    clean = clean.copy()
    clean[0] = reference.fingerprints(wider, run.schedule, {k: x[0] for k, x in truth.items()})
    beyond = {k: x[1] for k, x in truth.items()} | {"amide.concentration_mm": np.full(20, 1100)}
    clean[1] = reference.fingerprints(run.scenario, run.schedule, beyond)
    images, given = scans.measured(clean)
    images[5, 5, 3] = np.nan
    return images, given


@pytest.mark.parametrize("method", autoprotocol.ESTIMATORS)
def test_a_method_is_right_knows_its_error_and_flags_what_it_cannot_know(damaged, method):
    run, truth, (images, given) = scans.run(), scans.tissue()[0], damaged
    found = autoprotocol.reconstruct(run, images, method=method, **given, **OPTIONS.get(method, {}))
    maps = found.arrays
    for values in maps.values():
        assert_array_equal(np.argwhere(~np.isfinite(values)), [[5, 5]])
    for name, rmse in run.metrics["rmse"].items():
        prior, error = run.scenario.model.priors[name], (maps[name] - truth[name])[2:]
        assert (
            prior.low * 0.9999
            <= np.nanmin(maps[name])
            < np.nanmax(maps[name])
            <= prior.high * 1.0001
        )
        assert np.sqrt(np.nanmean(error**2)) < WORST.get(method, 1.25) * rmse
        assert 0.58 < np.mean(np.abs(error) < maps[f"{name}_sd"][2:]) < 0.8
    flags = np.nan_to_num(maps["flags"]).astype(int)
    assert np.mean(flags[0] & 2 > 0) > 0.9
    assert np.mean(flags[1] & 1 > 0) > 0.7
    assert np.mean(flags[2:] > 0) < 0.05
    assert found.summary["flagged"] == np.count_nonzero(flags)
    assert np.median(maps["residual"][0]) > 3 * np.nanmedian(maps["residual"][2:]) > 1.5
    assert found.summary["outside_by_parameter"]["amide.concentration_mm"] >= 14
    high = run.scenario.model.priors["amide.concentration_mm"].high
    assert found.summary["outside_by_end"][f"amide.concentration_mm above {high:g} mM"] >= 14
    assert [x for x in found.warnings if "Raise --effort" not in x] == []
