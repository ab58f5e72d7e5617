"""Input beyond a stated limit, or made to do harm."""

import csv
import json
import shutil

import nibabel
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import autoprotocol
from autoprotocol import InputError
from autoprotocol.formats.volumes import read_volume
from autoprotocol.workflows.regions import write_regions
from tests import examples

POOL = "    p{}: {{shift_ppm: 2, f: 0.001, k_hz: 50, t1_s: 1, t2_s: 0.04}}\n"
LAUGHS = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.003", "[" * 50_000 + "]" * 50_000, ":9: .* 20 levels"),
        ("noise", f"a0: &a0 [1]\n{LAUGHS}noise", "50,000 values"),
        ("0.003", "&a [*a]", "50,000 values"),
        ("0.003", "0.003 #" + "x" * 200_000, "over 200 kB"),
        (
            "field:",
            "".join(map(POOL.format, range(20))) + "field:",
            "pools is over the limit of 20",
        ),
        ("images: 8", "images: 1001", "at most 1000"),
        ("noise", "saturation: {pulse: gaussian, samples: 501}\nnoise", "at most 500"),
        ("0.003", "!!python/object/apply:os.getpid []", "not a number"),
    ],
    ids=lambda text: text[:12],
)
def test_a_scenario_is_refused_with_the_limit(old, new, message):
    with pytest.raises(InputError, match=message):
        examples.scenario(examples.TWO_POOLS, old, new)


def test_too_many_pulses_are_refused_before_the_work(tmp_path):
    brief = examples.TWO_POOLS + "saturation: {pulse: block, pulse_s: 2e-4, gap_s: 2e-4}\n"
    with pytest.raises(InputError, match="pulses, but the limit is 500,000"):
        autoprotocol.optimize(
            examples.scenario(brief, "s: 8", "s: 80", "s: 30", "s: 900"), tmp_path
        )
    with pytest.raises(InputError, match="pulses, but the limit is 500,000"):
        autoprotocol.train(examples.scenario(brief), examples.schedule([1] * 9, 50), tmp_path)


def test_an_image_is_refused_by_the_size_in_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    header["vox_offset"] = 352
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="the limit is 4,294,967,296"):
        read_volume(tmp_path / "a.nii")


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="not a readable"):
        read_volume(tmp_path / "a.npy")


def test_a_network_that_claims_to_be_huge_is_not_built(tmp_path):
    path = shutil.copytree(examples.STORED_RUN, tmp_path / "run") / "network.safetensors"
    with safe_open(path, "numpy") as file:
        layout = json.loads(file.metadata()["network"]) | {"hidden": [10**6] * 3}
    save_file(load_file(path), path, {"network": json.dumps(layout)})
    with pytest.raises(InputError, match="too many or too wide"):
        autoprotocol.load_run(path.parent)


def test_a_name_is_no_formula_in_a_table(tmp_path):
    write_regions(tmp_path / "a.csv", [{"map": "-NH2, a.k_hz", "mean": -1.5}])
    rows = csv.reader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines())
    assert list(rows)[1] == ["'-NH2, a.k_hz", "-1.5"]
