import subprocess
import sys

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


def test_a_run_that_learns_nothing_is_kept_and_exits_with_1(call, tmp_path):
    (tmp_path / "a.yaml").write_text(examples.TWO_POOLS + "optimizer: {effort: 0.1}\n")
    (tmp_path / "a.csv").write_text(
        "b1_ut,tsat_s,offset_ppm,flip_deg,trec_s\n" + "0,2,3,60,11\n" * 8
    )
    result = call("train", "a.yaml", "--schedule", "a.csv")
    assert result.returncode == 1
    assert "almost nothing about amine.k_hz" in result.stderr
    assert "it takes 104 s, and max_time_s is 30; trec_s is out of bounds" in result.stderr
    assert "nothing was learned" in result.stderr.splitlines()[-1]
    assert not autoprotocol.load_run(tmp_path / "runs" / "a").has_learned
