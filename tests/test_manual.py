"""The documented commands, from a built wheel, outside the checkout and in an ASCII locale."""

import os
import re
import shlex
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest
import typer
from hatchling.builders.wheel import WheelBuilder

import autoprotocol
from autoprotocol.cli.commands import app
from tests import examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = [sys.executable, "-m", "autoprotocol"]


def blocks(page, language=r"\w+"):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```({language})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands(script):
    parts = (shlex.split(part, comments=True) for part in re.split(r"&&|(?<!\\)\n", script))
    return [words[1:] for words in parts if words[:1] == ["autoprotocol"]]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(site)))) as wheel:
        wheel.extractall(site)
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    return os.environ | ascii_only | {"PYTHONPATH": str(site), "JAX_LOG_COMPILES": "1"}


@pytest.fixture
def run(environment, tmp_path):
    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    return run


def test_the_wheel_is_what_runs_and_holds_every_file_of_the_package(run, environment):
    found = run(sys.executable, "-c", "import autoprotocol; print(autoprotocol.__path__[0])")
    folders = (Path(found.stdout.strip()), ROOT / "autoprotocol")
    assert folders[0].parent == Path(environment["PYTHONPATH"])
    packed, source = (
        {x.relative_to(at) for x in at.rglob("*.*") if x.suffix != ".pyc"} for at in folders
    )
    assert packed == source


def test_the_tutorial_ends_in_the_maps_that_it_describes(run, tmp_path):
    """Its scenario is that of the other tests, so that they share their compiled code."""
    for language, text in blocks("docs/tutorial.md"):
        if language == "yaml":
            (tmp_path / "amine.yaml").write_text(text, encoding="utf-8")
        elif language == "python":
            run(sys.executable, "-c", text)
        for words in commands(text) if language == "sh" else ():
            run(*COMMAND, *words)
    truth = np.meshgrid(np.linspace(20, 90, 32), np.linspace(200, 800, 32))
    for key, true in zip(("concentration_mm", "k_hz"), truth):
        found = nibabel.load(tmp_path / "amine-maps" / f"amine.{key}.nii.gz").get_fdata()
        assert np.median(np.abs(found / true - 1)) < 0.05


def test_the_readmes_run_outlives_a_kill_and_comes_again_with_nothing_compiled(
    run, environment, tmp_path
):
    init, optimize, reconstruct = (
        x for _, text in blocks("README.md", "sh") for x in commands(text)
    )
    run(*COMMAND, *init)
    autoprotocol.load_scenario(path := tmp_path / "scenario.yaml")
    path.write_text(examples.TWO_POOLS + "optimizer: {effort: 0.1}\n", encoding="utf-8")
    command = [*COMMAND, *optimize]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and not list(tmp_path.glob("runs/*/checkpoint-*.safetensors")):
            time.sleep(0.05)
        job.kill()
    done = run(*COMMAND, "optimize", "scenario.yaml")  # which finds that folder
    assert "Resuming" in done.stderr
    assert all(text in done.stdout for text in ("trec_s", "amine.concentration_mm", " mM"))

    made = autoprotocol.load_run(tmp_path / "runs" / "first")
    images = autoprotocol.simulate(
        made.scenario, made.schedule, {"amine.k_hz": np.full((2, 6), 299)}
    )
    nibabel.Nifti1Image(np.asarray(images)[:, :, None], np.eye(4)).to_filename(
        tmp_path / "images.nii.gz"
    )
    assert "Mapped 12 of 12 voxels" in run(*COMMAND, *reconstruct).stdout
    learn, simulate = (text for _, text in blocks("docs/commands.md", "python"))
    log, _, _ = run(
        sys.executable, "-c", f"{learn}\nimport sys; print('END', file=sys.stderr)\n{simulate}"
    ).stderr.partition("END")
    assert log.count("Finished XLA compilation") == log.count("compilation cache hit") > 0
    first, second = (
        {x.name: x.read_bytes() for x in at.iterdir()} for at in tmp_path.glob("runs/*")
    )
    assert first == second


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_and_link_that_a_page_names_exists(page):
    text, program = page.read_text(encoding="utf-8"), typer.main.get_command(app)
    for line in re.findall(r"(?:^|`|srun |&& )autoprotocol ([^`\n&]*)", text, re.MULTILINE):
        named = [program.commands[x] for x in line.split() if x in program.commands][:1]
        known = {
            x for command in (program, *named) for option in command.params for x in option.opts
        }
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", line)) <= known, line
    for file, heading in re.findall(r"\]\(([^):#]*)(?:#([\w-]+))?\)", text):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        titles = (
            re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if heading else [""]
        )
        assert heading in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
