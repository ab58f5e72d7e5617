"""Whole fits of a small digital liver."""

import json
from pathlib import Path

import ismrmrd
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import autoprotocol
from autoprotocol import InputError
from autoprotocol.cli.commands import app
from autoprotocol.dce import descent
from autoprotocol.kspace.mrd import read_ismrmrd
from autoprotocol.kspace.raw import Raw
from tests import liver

SIZE = 32


@pytest.fixture(scope="module")
def made():
    return liver.phantom(SIZE, frames=48)


def error(maps, made, name="ktrans_per_min"):
    is_tissue = made.truth["model"] > 0
    return np.median(np.abs(maps[name][is_tissue] / made.truth[name][is_tissue] - 1))


def test_undersampled_k_space_gives_maps_and_models_without_its_coils(made, tmp_path, monkeypatch):
    """So few voxels cannot give the arterial input too; experiments/dce.py has that."""
    monkeypatch.setattr(descent, "_MAX_ROUNDS", 14)
    scan, time_s = liver.scan(made, "radial", 5, coil_count=4, snr=60), np.arange(0, 170, 0.05)
    scan["time_s"] = scan["time_s"] + 1.8e9  # the frames have Unix times, the table does not
    np.savez(tmp_path / "scan.npz", **{k: x for k, x in scan.items() if k != "coils"})
    np.savetxt(
        tmp_path / "aif.txt", np.column_stack([time_s, liver.input_functions(time_s)[0]])[::5]
    )
    found = autoprotocol.map_dce(
        tmp_path / "scan.npz", tmp_path / "maps", aif=tmp_path / "aif.txt", chains=1, effort=0.2
    )
    maps, truth, is_tissue = found.arrays, made.truth, made.truth["model"] > 0
    assert error(maps, made) < 0.13
    assert error(maps, made, "t1_s") < 0.06
    assert np.mean((maps["model"] == truth["model"])[is_tissue]) > 0.9
    assert found.summary["input_shift_s"] == pytest.approx(1.8e9, abs=1)
    assert np.mean(maps["flags"][is_tissue] > 0) < 0.1  # voxels that hold part of a vessel alias
    assert ((maps["ve_low"] < maps["ve"]) & (maps["ve"] < maps["ve_high"]))[is_tissue].all()
    assert_array_equal(nibabel.load(tmp_path / "maps" / "ve.nii.gz").get_fdata(), maps["ve"])
    assert json.loads((tmp_path / "maps" / "summary.json").read_text()) == found.summary
    assert "measured input" in (tmp_path / "maps" / "maps.html").read_text(encoding="utf-8")


def test_the_command_fits_a_nifti_series_with_one_model_for_each_label(made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, affine = (
        np.moveaxis(made.images[:, ::2, ::2], 0, -1)[:, :, None],
        np.diag([3, 3, 6, 1.0]),
    )
    images = np.abs(images + np.random.default_rng(0).normal(0, 5e-4, images.shape))
    nibabel.Nifti1Image(images, affine).to_filename("series.nii")
    np.save("labels.npy", made.truth["label"])
    options = "--flip-deg 2,2,5,5,15,15,10 --tr-s 0.0023 --frame-s 3 --labels labels.npy"
    result = CliRunner().invoke(app, f"dce series.nii -o maps --effort 0.1 {options}")
    assert result.exit_code == 0, result.output
    assert_array_equal(nibabel.load("maps/model.nii.gz").affine, affine)
    maps = {
        n: nibabel.load(f"maps/{n}.nii.gz").get_fdata()[..., 0] for n in ("model", "ktrans_per_min")
    }
    assert_array_equal(*(x[made.truth["model"] > 0] for x in (maps["model"], made.truth["model"])))
    assert error(maps, made) < 0.15
    assert json.loads(Path("maps/summary.json").read_text())["median_difference_of_chains"] < 0.05
    curves, time_s = (
        np.genfromtxt("maps/inputs.csv", delimiter=",", names=True),
        np.arange(0, 170, 0.05),
    )
    for name, truth in zip(("arterial_mm", "portal_mm"), liver.input_functions(time_s)):
        assert_allclose(
            curves[name], np.interp(curves["time_s"], time_s, truth), atol=0.2 * truth.max()
        )


HEADER = """<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<acquisitionSystemInformation><systemVendor>SIEMENS</systemVendor></acquisitionSystemInformation>
<experimentalConditions><H1resonanceFrequency_Hz>63500000</H1resonanceFrequency_Hz>
</experimentalConditions><encoding><encodedSpace>{space}</encodedSpace><reconSpace>{space}</reconSpace>
<encodingLimits><kspace_encoding_step_1><minimum>0</minimum><maximum>31</maximum><center>16</center>
</kspace_encoding_step_1></encodingLimits><trajectory>{kind}</trajectory></encoding>
<sequenceParameters><TR>2.3</TR>{flips}</sequenceParameters></ismrmrdHeader>"""
SPACE = """<matrixSize><x>32</x><y>32</y><z>1</z></matrixSize>
<fieldOfView_mm><x>320</x><y>320</y><z>5</z></fieldOfView_mm>"""


@pytest.mark.parametrize(("kind", "unit"), [("cartesian", 1), ("radial", 1), ("spiral", SIZE)])
def test_an_ismrmrd_file_is_read_as_the_numpy_layout(made, tmp_path, kind, unit):
    scan, angles = liver.scan(made, kind, 20, coil_count=2), [2, 5, 15, 10]
    flips = "".join(f"<flipAngle_deg>{x}</flipAngle_deg>" for x in angles)
    noise = ismrmrd.Acquisition.from_array(np.array([[3, 0], [0, 4]], np.complex64))
    noise.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    with ismrmrd.Dataset(tmp_path / "a.h5") as file:
        file.write_xml_header(HEADER.format(space=SPACE, kind=kind, flips=flips))
        file.append_acquisition(noise)
        for samples, points, frame in zip(scan["kspace"], scan["trajectory"], scan["frame"]):
            if kind == "cartesian":
                line = ismrmrd.Acquisition.from_array(samples, center_sample=SIZE // 2)
                line.idx.kspace_encode_step_1 = int(points[0, 0]) + SIZE // 2
            else:
                line = ismrmrd.Acquisition.from_array(samples, (points / unit).astype(np.float32))
            line.idx.contrast = angles.index(made.flip_deg[frame])
            line.idx.repetition = np.sum(made.flip_deg[:frame] == made.flip_deg[frame])
            line.acquisition_time_stamp = 9000 + 1200 * frame
            line.read_dir, line.phase_dir, line.slice_dir = (1, 0, 0), (0, 1, 0), (0, 0, 1)
            file.append_acquisition(line)
    raw = read_ismrmrd(tmp_path / "a.h5", None).checked("a.h5")
    assert_allclose(raw.kspace, scan["kspace"].conj() * [[5 / 3], [5 / 4]], rtol=1e-5)
    assert_allclose(
        raw.trajectory[..., :: -1 if kind == "cartesian" else 1], scan["trajectory"], 0, 1e-5
    )
    assert_array_equal(raw.frame, scan["frame"])
    for found, played in zip(raw.recorded, (made.time_s, made.flip_deg, liver.TR_S)):
        assert_allclose(found, played)
    assert_allclose(raw.header.get_best_affine() @ [17, 16, 0, 1], [-10, 0, 0, 1])
    with pytest.raises(InputError, match=r"slices are \[0\]"):
        read_ismrmrd(tmp_path / "a.h5", 3)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"tr_s": None}, {}, "Give --tr-s"),
        ({}, {"tr_s": 2.3}, "Give it in seconds"),
        ({"frame": None}, {}, "no array called 'frame'"),
        ({"coil": 1}, {}, "coil is none of"),
        ({"matrix": (256, 256), "coils": None}, {}, "cycles over the field of view"),
        ({"kspace": np.ones((3, 2, 9))}, {}, "must have"),
        ({}, {"flip_deg": 10}, "Give --t1-s"),
        ({}, {"t1_s": 1200}, "Give it in seconds"),
        ({}, {"hematocrit": 42}, "as a fraction"),
        ({}, {"models": ["patlak"]}, "Choose from tofts"),
    ],
)
def test_bad_input_is_refused_with_its_cause(made, tmp_path, change, keys, message):
    scan = liver.scan(made, "radial", 20, coil_count=2) | change
    np.savez(tmp_path / "a.npz", **{k: x for k, x in scan.items() if x is not None})
    with pytest.raises(InputError, match=message):
        autoprotocol.map_dce(tmp_path / "a.npz", tmp_path / "maps", **keys)
    assert not (tmp_path / "maps").exists()


def test_too_large_a_scan_is_refused_before_its_coils_are_estimated(made, tmp_path, monkeypatch):
    monkeypatch.delattr(Raw, "encoding")
    scan = liver.scan(made, "radial", 20, coil_count=2)
    scan |= {"matrix": (1024, 1024), "trajectory": 32 * scan["trajectory"]}
    np.savez(tmp_path / "a.npz", **{k: x for k, x in scan.items() if k != "coils"})
    with pytest.raises(InputError, match="1,048,576 voxels in 54 frames are over the limit"):
        autoprotocol.map_dce(tmp_path / "a.npz")
