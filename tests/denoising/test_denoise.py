"""On Lorentzian spectra and a drawn anatomy, which the network's training does not share."""

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import autoprotocol
from autoprotocol import InputError
from autoprotocol.denoising import network

OFFSETS = np.linspace(-5, 5, 51)
Y, X = np.indices((60, 64))
MASK = np.hypot(Y - 30, X - 32) < 29
LESION = np.hypot(Y - 22, X - 40) <= 3


def line(centre, width):
    return 1 / (1 + ((OFFSETS - centre) / width) ** 2)


def spectra(peak=0.0):
    background = (0.1 + 0.03 * np.sin(X / 9) + 0.04 * (Y > 40))[..., None] * line(-1, 8)
    loss = background + np.atleast_3d(peak) * line(2, 0.4)
    return (1 - line(0, 0.6)) * (1 - loss) * MASK[..., None]


def noisy(clean, sd, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(0, 1, (2, *clean.shape)) * sd
    return np.hypot(clean + real, imaginary)


def depth(change):
    shape = -line(2, 0.4) * (1 - line(0, 0.6))
    return change @ shape / (shape @ shape)


def rms(x):
    return np.sqrt(np.mean(x**2))


def test_every_method_measures_the_noise_and_the_network_removes_most():
    clean, errors = spectra(0.04 + 0.02 * np.cos(Y / 8)), {}
    images = 700 * noisy(clean, 0.03)
    for method in ("pca", "mlsvd", "network"):
        found = autoprotocol.denoise(images, mask=MASK, method=method)
        assert found.noise == pytest.approx(700 * 0.03, rel=0.04)
        assert found.images.min() >= 0
        assert_allclose(found.images[~MASK], images[~MASK], rtol=1e-6)
        errors[method] = rms((found.images / 700 - clean)[MASK])
    assert max(errors.values()) < 0.03 / 3
    assert errors["network"] < 0.7 * min(errors["pca"], errors["mlsvd"])


@pytest.mark.parametrize(("elsewhere", "lost"), [(0.04, 0.1), (0.0, 0.15)])
def test_a_small_lesion_keeps_its_contrast_and_less_if_no_other_tissue_has_its_peak(
    elsewhere, lost
):
    peak = elsewhere * (1 + 0.4 * np.cos(Y / 8))
    scans = (noisy(spectra(peak + 0.04 * LESION), 0.01, seed) for seed in range(3))
    found = np.mean([autoprotocol.denoise(x, mask=MASK).images for x in scans], axis=0)
    assert depth(found - spectra(peak))[LESION].mean() == pytest.approx(0.04, rel=lost)


@pytest.mark.parametrize("sd", [0.01, 0.06])
def test_a_spectrum_without_a_peak_gains_none(sd):
    images = noisy(spectra(), sd)
    gained = depth(autoprotocol.denoise(images, mask=MASK).images - spectra())[MASK]
    assert abs(gained.mean()) < sd / 30
    assert np.abs(gained).max() < np.abs(depth(images - spectra())[MASK]).max() / 3


def test_images_without_noise_come_back_as_they_were():
    clean = spectra(0.04 * LESION)
    assert_allclose(autoprotocol.denoise(clean, image_axis=-1).images, clean, atol=1e-4)


def test_images_in_no_order_and_divided_by_m0_need_no_mask():
    order = np.random.default_rng(1).permutation(len(OFFSETS))
    clean, m0 = spectra(0.04)[..., order], noisy(MASK[..., None] * 1.0, 0.02, seed=2)
    found = autoprotocol.denoise(noisy(clean, 0.02) / m0, image_axis=-1).images
    assert rms((found * m0 - clean)[MASK]) < 0.02 / 3


def test_slices_tiles_and_the_order_of_axes_leave_no_seam(monkeypatch):
    clean = np.stack([np.hstack([spectra(x)] * 2) for x in (0.02, 0.05)], axis=2)
    images, inside = noisy(clean, 0.03), clean.any(axis=-1)
    monkeypatch.setattr(network, "_TILE", 64)
    monkeypatch.setattr(network, "_HALO", 16)
    found = autoprotocol.denoise(images.T, mask=inside.T).images.T
    squares = ((found - clean) ** 2).mean(axis=-1) * inside
    assert np.sqrt(squares.sum(axis=0) / np.maximum(inside.sum(axis=0), 10)).max() < 0.03 / 4


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 32), st.integers(-12, 12))
def test_any_size_and_scale_gives_images_that_are_no_worse(height, width, count, power):
    clean = np.broadcast_to(1 + np.cos(np.arange(count) / 9) / 2, (height, width, count))
    images = noisy(clean, 0.05)
    sd = 0.05 * 10.0**power if max(height * width, count) < 16 else None
    for method in ("pca", "mlsvd", "network"):
        found = autoprotocol.denoise(images * 10.0**power, method=method, noise=sd, image_axis=2)
        assert rms(found.images / 10.0**power - clean) < 1.02 * rms(images - clean) + 0.01


def test_files_keep_their_geometry_their_axes_and_their_gaps(tmp_path):
    images, affine = noisy(spectra(), 0.03)[:, :, None], np.diag([2, 2, 5, 1.0])
    images[3, 4, 0, 5] = np.nan
    nibabel.Nifti1Image(images, affine).to_filename(tmp_path / "in.nii")
    found = autoprotocol.denoise(tmp_path / "in.nii", tmp_path / "out.nii.gz", method="pca")
    written = nibabel.load(tmp_path / "out.nii.gz")
    assert_array_equal(written.affine, affine)
    assert_array_equal(written.get_fdata(), found.images)
    assert_array_equal(np.isnan(found.images), np.isnan(images))

    first = np.moveaxis(images[:, :60, 0], -1, 0)
    found = autoprotocol.denoise(first, tmp_path / "out.mat", method="pca")
    assert_array_equal(loadmat(tmp_path / "out.mat")["images"], found.images)
    assert found.images.shape == first.shape
    with pytest.raises(InputError, match="--force"):
        autoprotocol.denoise(first, tmp_path / "out.mat", method="pca")


@pytest.mark.parametrize(
    ("images", "keys", "message"),
    [
        (np.ones((5, 6, 7)), {}, "--image-axis 0 or"),
        (np.ones((9, 9, 9)), {}, "--image-axis 0 or"),
        (np.zeros((9, 9, 7)), {}, "no voxel has a signal"),
        (-np.ones((9, 9, 7)), {}, "not magnitudes"),
        (np.ones((2, 2, 3)), {}, "takes it as --noise"),
        (np.ones(2001), {}, "limit of 2000"),
        (np.ones(9), {"noise": -1}, "above 0"),
        (np.ones(9), {"method": "bm4d"}, "network, pca, mlsvd"),
        (np.ones(9), {"weights": __file__}, "not a readable denoiser"),
        (np.ones(9), {"output": "a.png"}, "end the name in"),
    ],
)
def test_bad_input_is_refused_with_its_cause(images, keys, message):
    with pytest.raises(InputError, match=message):
        autoprotocol.denoise(images, **keys)
