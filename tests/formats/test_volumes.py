import h5py
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from autoprotocol import InputError
from autoprotocol.formats.volumes import read_volume, write_map
from autoprotocol.images import Volume, as_series

DATA = np.arange(3 * 4 * 5, dtype=np.int16).reshape(3, 4, 5)
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -4], [0, 0, 5, 7], [0, 0, 0, 1]])


def save_mat_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("scan", data=DATA.T).attrs["MATLAB_class"] = np.bytes_("int16")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, DATA)),
        ("complex.npy", lambda path: np.save(path, DATA * 1j)),
        ("a.MAT", lambda path: savemat(path, {"any": DATA, "te": 20, "who": "x"}, appendmat=False)),
        ("struct.mat", lambda path: savemat(path, {"scan": {"images": DATA}})),
        ("v73.mat", save_mat_73),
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
    with pytest.raises(InputError, match="--image-axis"):
        as_series(volume, 5, None)
    assert as_series(volume, 5, 0).shape == (4, 5)


def test_a_map_on_another_grid_is_refused():
    headers = [nibabel.Nifti1Image(DATA, affine).header for affine in (AFFINE, np.eye(4))]
    series = as_series(Volume("a", DATA, headers[0]), 5, None)
    with pytest.raises(InputError, match=r"\(4, 3\), but each image's is \(3, 4\)"):
        series.flatten(Volume("b", DATA[..., 0].T))
    with pytest.raises(InputError, match="orientation"):
        series.flatten(Volume("b", DATA[..., 0], headers[1]))
