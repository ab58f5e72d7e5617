"""Flags mark the voxels that the model does not explain, and few others."""

import json

import nibabel
import numpy as np
from typer.testing import CliRunner

import autoprotocol
from autoprotocol.cli.commands import app
from tests.dce import bands
from tests.dce.bands import Tissue


def test_the_command_flags_a_model_that_it_lacks_and_a_value_beyond_a_range(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tissues = [Tissue(0.15, 0.2), Tissue(0.35, 0.4, 0.1, transit_s=6), Tissue(), Tissue(0.2, 1.5)]
    np.save("series.npy", bands.scan(tissues))
    bands.write_table("aif.csv", bands.TABLE_S)
    protocol = "--flip-deg 2,2,5,5,15,15,10 --tr-s 0.0023 --frame-s 3 --image-axis 2"
    command = f"dce series.npy -o maps --aif aif.csv --chains 1 --effort 0.15 {protocol}"
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 0, result.output
    flags, low, high = (
        nibabel.load(f"maps/{name}.nii.gz").get_fdata().reshape(4, -1)
        for name in ("flags", "ktrans_per_min_low", "ktrans_per_min_high")
    )
    assert np.mean(flags[[0, 2]] > 0) < 0.04
    assert np.mean(flags[1] == 2) > 0.95
    assert np.mean(flags[3] == 1) > 0.9
    assert np.mean((low[1] < 0.35) & (high[1] > 0.35)) > 0.8

    summary = json.loads((tmp_path / "maps/summary.json").read_text())
    assert summary["unexplained"] == np.count_nonzero(flags >= 2)
    assert summary["outside_by_parameter"] == {"ve": np.count_nonzero(flags % 2)}
    assert f"{summary['unexplained']} not explained by the model" in result.output
    page = (tmp_path / "maps/maps.html").read_text(encoding="utf-8")
    assert "The model does not explain" in page
    assert "most often ve at its high end" in page


def test_a_misfit_in_every_voxel_does_not_pass_for_noise(tmp_path):
    table = bands.write_table(tmp_path / "aif.csv", bands.TABLE_S)
    options = bands.QUICK | {"flip_deg": [2, 5, 5, 15, 15, 10]}  # one frame is left out
    result = autoprotocol.map_dce(bands.scan([Tissue()]), aif=table, **options)
    assert result.summary["unexplained"] == result.summary["voxels"]
    assert 0.95 < result.summary["noise"] / bands.noise_sd(30) < 1.05
