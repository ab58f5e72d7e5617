"""On a stored run folder, which every later release must open and map as this one does."""

import shutil

import nibabel
import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal

import autoprotocol
from autoprotocol import InputError
from tests import examples, reference, scans
from tests.examples import STORED_RUN

SHAPE = (12, 9)


@pytest.fixture(scope="module")
def scan():
    """Images with an empty border, the keywords that go with them, and the true fraction."""
    run = autoprotocol.load_run(STORED_RUN)
    truth = examples.tissues(run.scenario, np.prod(SHAPE))
    rng = np.random.default_rng(0)
    m0 = np.pad(rng.uniform(600, 1000, (10, 7)), 1)
    clean = (
        reference.fingerprints(run.scenario, run.schedule, truth).reshape(*SHAPE, -1)
        * m0[..., None]
    )
    noise = rng.normal(0, 800 * run.scenario.noise, (2, *clean.shape))
    given = {"m0": m0 + 1e-3, "known": {"water.t2_s": truth["water.t2_s"].reshape(SHAPE)}}
    return np.hypot(clean + noise[0], noise[1]), given, truth["mt.f"].reshape(SHAPE)


def test_maps_are_right_in_the_object_and_nan_in_background_and_bad_voxels(scan):
    images, given, truth = scan
    images = images.copy()
    images[3, 4, 2], images[5, 5, 0] = np.nan, np.inf
    expected = given["m0"] > 1
    expected[3, 4] = expected[5, 5] = False
    maps = autoprotocol.reconstruct(STORED_RUN, images, **given)
    assert maps.warnings == []
    for values in maps.arrays.values():
        assert_array_equal(np.isfinite(values), expected)
    rmse = np.sqrt(np.nanmean((maps.arrays["mt.f"] - truth) ** 2))
    assert (
        rmse < 1.5 * autoprotocol.load_run(STORED_RUN).metrics["rmse"]["mt.f"] < np.std(truth) / 2
    )


def test_nifti_in_gives_nifti_maps_in_place_and_an_overview(scan, tmp_path):
    images, given, _ = scan
    affine = np.diag([2.0, -1.5, 5, 1])
    nibabel.Nifti1Image(images[:, :, None], affine).to_filename(tmp_path / "scan.nii.gz")
    autoprotocol.reconstruct(STORED_RUN, tmp_path / "scan.nii.gz", tmp_path / "maps", **given)
    for name, values in autoprotocol.reconstruct(STORED_RUN, images, **given).arrays.items():
        written = nibabel.load(tmp_path / "maps" / f"{name}.nii.gz")
        assert_allclose(written.affine, affine)
        assert_allclose(written.get_fdata()[..., 0], values, rtol=1e-3)
    assert imread(tmp_path / "maps" / "overview.png").std() > 0.1


def test_the_solver_of_large_scans_gives_the_same_maps(scan):
    images, given, _ = scan
    small = autoprotocol.reconstruct(STORED_RUN, images, **given).arrays
    large = autoprotocol.reconstruct(STORED_RUN, images, solver="auto", **given).arrays
    assert_allclose(large["mt.f"], small["mt.f"], rtol=1e-4)
    assert_allclose(large["residual"], small["residual"], atol=0.1)


def test_a_leading_m0_image_and_dummies_give_the_same_maps(scan):
    images, given, _ = scan
    series = np.concatenate([given["m0"][..., None], images[..., :2], images], axis=-1)
    maps = autoprotocol.reconstruct(STORED_RUN, series, m0_first=True, skip=2, known=given["known"])
    expected = autoprotocol.reconstruct(STORED_RUN, images, **given)
    assert_allclose(maps.arrays["mt.f"], expected.arrays["mt.f"], rtol=1e-5)


def test_one_runs_maps_are_the_next_runs_known_maps(scan, tmp_path):
    images, given, _ = scan
    first = autoprotocol.reconstruct(STORED_RUN, images, tmp_path, **given).arrays["water.t1_s"]
    second = scans.measured()[0][:12, :9]
    found = autoprotocol.reconstruct(scans.run(), second, image_axis=-1, maps_from=tmp_path).arrays[
        "mt.f"
    ]
    expected = autoprotocol.reconstruct(
        scans.run(), second, image_axis=-1, known={"water.t1_s": first}
    )
    assert_array_equal(found, expected.arrays["mt.f"])
    assert_array_equal(np.isnan(found), np.isnan(first))


def test_a_mask_replaces_the_search_for_background(scan):
    images, given, _ = scan
    mask = np.zeros(SHAPE)
    mask[:3] = 1
    maps = autoprotocol.reconstruct(STORED_RUN, images, mask=mask, **given)
    assert_array_equal(np.isfinite(maps.arrays["mt.f"]), mask)


def test_images_in_the_wrong_order_show_in_the_residual(scan):
    images, given, _ = scan
    maps = autoprotocol.reconstruct(STORED_RUN, images[..., ::-1], **given)
    assert np.nanmedian(maps.arrays["residual"]) > 10
    assert "does not explain" in maps.warnings[0]


def test_a_wrong_image_count_is_refused_naming_both(scan, tmp_path):
    images, given, _ = scan
    with pytest.raises(InputError, match=r"5 images, but the run's schedule has 6"):
        autoprotocol.reconstruct(STORED_RUN, images[..., 1:], tmp_path / "maps", **given)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m0": None}, "--m0 FILE"),
        ({"known": {}}, "--map water.t2_s=FILE"),
        ({"known": {"water.t1_s": np.ones(SHAPE)}}, "takes no map of water.t1_s"),
        ({"known": {"water.t2_s": np.full(SHAPE, 80)}}, "median is 80.* Convert the map"),
        ({"mask": np.zeros(SHAPE)}, "no voxel"),
    ],
)
def test_wrong_companions_are_refused(scan, change, message):
    images, given, _ = scan
    with pytest.raises(InputError, match=message):
        autoprotocol.reconstruct(STORED_RUN, images, **given | change)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("metrics.json", '"format_version": 1', '"format_version": 99', "Upgrade autoprotocol"),
        ("metrics.json", "{", "", "Restore the file"),
        ("scenario.yaml", "0.17]", "0.3]", "trained for another scenario"),
        ("schedule.csv", ",90,", ",80,", "trained for another scenario or schedule"),
    ],
)
def test_a_newer_or_edited_run_is_refused(tmp_path, name, old, new, message):
    folder = shutil.copytree(STORED_RUN, tmp_path / "run")
    (folder / name).write_text(examples.edited((folder / name).read_text(), old, new))
    with pytest.raises(InputError, match=message):
        autoprotocol.load_run(folder)
