import subprocess
import sys

import numpy as np
import pytest

import autoprotocol
from tests import examples


@pytest.fixture
def call(tmp_path):
    def call(*arguments, python=()):
        return subprocess.run(
            [sys.executable, *python, "-m", "autoprotocol", *arguments],
            cwd=tmp_path,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        )

    return call


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["--help"], 0), (["init"], 0), (["init", "iohexol"], 0), (["optimize", "bad.yaml"], 2)],
)
def test_help_init_and_messages_come_without_jax(call, tmp_path, arguments, status):
    (tmp_path / "bad.yaml").write_text(
        examples.edited(examples.TWO_POOLS, "time_s: 30", "time_s: 1")
    )
    result = call(*arguments, python=["-X", "importtime"])
    assert result.returncode == status
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert "jax" not in imported


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["optimize", "missing.yaml"], "missing.yaml: No such file"),
        (["init", "arginine"], "Did you mean larginine?"),
        (["reconstruct", ".", "a.npy", "-o", "maps"], "not a run folder"),
        (["reconstruct", ".", "a.npy", "-o", "maps", "--map", "t1.nii"], "NAME=FILE"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(call, arguments, message):
    result = call(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_from_a_template_to_maps(call, tmp_path):
    call("init", "larginine")
    # As in the quick notebook, so that the two share their compiled code.
    path = tmp_path / "scenario.yaml"
    text = examples.edited(path.read_text(), "images: 30", "images: 4")
    path.write_text(f"{text}optimizer: {{effort: 0.02}}\n")
    result = call("optimize", "scenario.yaml")
    assert result.returncode == 0, result.stderr
    assert "Searching" in result.stderr
    for text in ("trec_s", "amine.concentration_mm", " mM", "schedule.seq"):
        assert text in result.stdout

    result = call("train", "scenario.yaml", "--schedule", "runs/scenario/schedule.txt")
    first, second = (
        autoprotocol.load_run(tmp_path / "runs" / x) for x in ("scenario", "scenario-2")
    )
    assert np.array_equal(first.schedule, second.schedule)

    images = np.asarray(
        autoprotocol.simulate(first.scenario, first.schedule, {"amine.k_hz": np.full((2, 6), 299)})
    )
    np.save(tmp_path / "scan.npy", images)
    result = call("reconstruct", "runs/scenario-2", "scan.npy", "-o", "maps")
    assert "Mapped 12 of 12 voxels" in result.stdout
    assert {path.name for path in (tmp_path / "maps").glob("*.gz")} == {
        *(f"amine.{key}{sd}.nii.gz" for key in ("k_hz", "concentration_mm") for sd in ("", "_sd")),
        *("residual.nii.gz", "flags.nii.gz"),
    }
