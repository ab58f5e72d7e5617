import struct

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from autoprotocol import InputError
from autoprotocol.formats.maps import write_map
from autoprotocol.formats.volumes import read_volume
from autoprotocol.images import Volume, as_series
from tests.matlab import version_73

DATA = np.arange(3 * 4 * 5, dtype=np.int16).reshape(3, 4, 5)
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -4], [0, 0, 5, 7], [0, 0, 0, 1]])


def save_mat_73(path):
    with version_73(path) as file:
        file.create_dataset("scan", data=DATA.T).attrs["MATLAB_class"] = np.bytes_("int16")


def save_complex_struct_73(path):
    with version_73(path) as file:
        file["scan/images"] = np.rec.fromarrays([0.0 * DATA.T, -1.0 * DATA.T], names="real,imag")
        file.create_dataset("who", data=[104, 105]).attrs["MATLAB_class"] = np.bytes_("char")


def save_mat_with_a_string(path):
    """MATLAB's strings and tables are objects of class 17, which have no dimensions."""

    def element(data_type, content):
        return struct.pack("<II", data_type, len(content)) + content + bytes(-len(content) % 8)

    savemat(path, {"scan": DATA})
    content = path.read_bytes()
    names = b"".join(element(1, name) for name in (b"who", b"MCOS", b"string"))
    string = element(14, element(6, struct.pack("<II", 17, 0)) + names + content[128:])
    path.write_bytes(content[:128] + string + content[128:])


def save_scaled_nifti(path):
    image = nibabel.Nifti1Image(2 * DATA - 6, AFFINE)
    image.header.set_slope_inter(0.5, 3)
    image.to_filename(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, DATA)),
        ("complex.npy", lambda path: np.save(path, DATA * 1j)),
        ("a.MAT", lambda path: savemat(path, {"any": DATA, "te": 20, "who": "x"}, appendmat=False)),
        ("struct.mat", lambda path: savemat(path, {"scan": {"images": DATA}})),
        ("v73.mat", save_mat_73),
        ("struct73.mat", save_complex_struct_73),
        ("string.mat", save_mat_with_a_string),
        ("scaled.nii.gz", save_scaled_nifti),
        ("a.nii.gz", lambda path: nibabel.Nifti1Image(DATA, AFFINE).to_filename(path)),
    ],
)
def test_every_format_gives_the_same_array(tmp_path, name, save):
    save(tmp_path / name)
    assert_array_equal(read_volume(tmp_path / name).data, DATA)


def test_one_of_several_arrays_must_be_picked(tmp_path):
    savemat(tmp_path / "maps.mat", {"t1": DATA, "t2": DATA + 1})
    with pytest.raises(InputError, match=r"t1, t2. Pick one as maps.mat:NAME"):
        read_volume(tmp_path / "maps.mat")
    assert_array_equal(read_volume(f"{tmp_path / 'maps.mat'}:t2").data, DATA + 1)


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.nii", "a.nii.gz", "a.png"])
def test_a_damaged_file_gets_a_message(tmp_path, name):
    (tmp_path / name).write_bytes(b"not an image" * 50)
    with pytest.raises(InputError, match=name):
        read_volume(tmp_path / name)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="not a readable"):
        read_volume(tmp_path / "a.npy")


def test_a_map_keeps_the_images_geometry(tmp_path):
    image = nibabel.Nifti1Image(DATA[:, :, None], AFFINE)
    image.header.set_xyzt_units("mm", "sec")
    write_map(tmp_path / "map.nii.gz", np.ones((3, 4, 1), np.float32), image.header)
    written = nibabel.load(tmp_path / "map.nii.gz")
    assert_allclose(written.affine, AFFINE)
    assert written.header.get_zooms() == (1.5, 2, 5)
    assert written.header.get_xyzt_units()[0] == "mm"


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axis", [0, -1])
def test_non_square_images_keep_their_orientation(order, axis):
    series = as_series(Volume("a", np.array(np.moveaxis(DATA, -1, axis), order=order)), 5, None)
    assert_array_equal(series.unflatten(series.signals[:, 2]), DATA[..., 2])
    assert_array_equal(series.flatten(Volume("b", DATA[..., 2])), series.signals[:, 2])


def test_two_possible_image_axes_are_asked_about():
    volume = Volume("a", np.zeros((5, 4, 5)))
    with pytest.raises(InputError, match="both ends"):
        as_series(volume, 5, None)
    assert as_series(volume, 5, 0).shape == (4, 5)


def placed(data, affine):
    return Volume("b", data, nibabel.Nifti1Image(data, affine).header)


def ramp(shape, affine):
    """A linear function of the position, which linear interpolation keeps exactly."""
    positions = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return 500 + positions @ [1, -2, 3]


@given(st.integers(0, 1000))
def test_a_map_on_any_other_grid_is_resampled_by_its_affine(seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(rng=rng).as_matrix() * rng.uniform(1.5, 3, 3) * rng.choice([-1, 1], 3)
    other = nibabel.affines.from_matvec(axes, AFFINE[:3, 3] - axes @ [10, 10, 10])
    series = as_series(placed(np.ones((3, 4, 2, 5)), AFFINE), 5, None)
    found = series.unflatten(series.flatten(placed(ramp((21, 21, 21), other), other)))
    assert_allclose(found, ramp((3, 4, 2), AFFINE), rtol=1e-5)


def test_resampling_blends_no_labels_or_failed_fits_and_invents_nothing_outside():
    series = as_series(placed(np.ones((9, 1, 1, 5)), np.diag([0.8, 1, 1, 1])), 5, None)
    coarse = placed(np.array([[2.0], [4.0], [0.0]]), np.diag([2.0, 1, 1, 1]))
    assert_array_equal(series.flatten(coarse, is_discrete=True), [2, 2, 4, 4, 0, 0, 0, 0, 0])
    assert_allclose(series.flatten(coarse), [2, 2.8, 3.6, 4, 0, 0, 0, np.nan, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("volume", "message"),
    [
        (Volume("b", DATA[..., 0].T), r"\(4, 3\), but each image's is \(3, 4\)"),
        (placed(DATA[..., 0], np.eye(4)), "without its position"),
        (placed(DATA[..., 0], AFFINE + np.outer([0, 0, 50, 0], [0, 0, 0, 1])), "wholly outside"),
    ],
)
def test_a_map_that_cannot_be_placed_is_refused(volume, message):
    with pytest.raises(InputError, match=message):
        as_series(placed(DATA, AFFINE), 5, None).flatten(volume)
