"""Blocks and objectives from outside the package: the notebook's, and the manual's examples."""

import json
import re
from pathlib import Path

import matplotlib
import numpy as np
import pypulseq
import pytest
from numpy.testing import assert_allclose

import autoprotocol as ap
from tests import examples, reference

ROOT = Path(__file__).parents[1]
CELLS = [
    "".join(cell["source"])
    for cell in json.loads((ROOT / "notebooks" / "extending.ipynb").read_bytes())["cells"]
    if cell["cell_type"] == "code"
]


@pytest.fixture(scope="module")
def notebook():
    """The variables that the notebook leaves, at reduced size."""
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOPROTOCOL_QUICK", "1")
        matplotlib.use("agg")
        exec("\n".join(CELLS), variables)
    variables["plt"].close("all")
    return variables


@pytest.mark.parametrize("base", ["ap.Block", "ap.Objective"])
def test_an_extension_takes_under_30_lines(base):
    (cell,) = (cell for cell in CELLS if f"({base}):" in cell)
    assert len(cell.splitlines()) < 30


def test_the_new_block_plays_as_the_independent_simulator_does(notebook):
    scenario = examples.scenario()
    schedule = examples.schedule([1, 3, 2], [2, 0.5, 1], [3, -3, 1.5], 60, 1)
    protocol = ap.Protocol([ap.Segment(notebook["protocol"].segments[0].blocks)])
    voxel = reference.Voxel(scenario, {})
    expected = []
    for b1_ut, tsat_s, offset_ppm, flip_deg, trec_s in zip(*schedule):
        for sign, pause_s in ((-1, 0.02), (1, 0.008)):
            voxel.evolve(tsat_s / 2 - 0.01, b1_ut, sign * offset_ppm)
            voxel.keep_effective_field(b1_ut, sign * offset_ppm)
            voxel.spoil()
            voxel.evolve(pause_s)
        expected.append(voxel.excite(flip_deg))
        voxel.evolve(trec_s - 0.008)
    (signals,) = ap.simulate(scenario, schedule, solver="numerical", protocol=protocol)
    assert_allclose(signals, expected, atol=1e-4)


def test_the_new_objective_finds_the_line_within_the_new_blocks_budgets(notebook):
    schedule = notebook["design"].schedule
    energies = schedule.b1_ut**2 * (schedule.tsat_s - 0.02)
    time_s = (schedule.tsat_s + schedule.trec_s).sum()
    assert time_s <= 16
    assert 1.1 < np.sqrt(energies.sum() / time_s) <= 1.2
    assert abs(schedule.offset_ppm[energies.argmax()]) == pytest.approx(3, abs=0.3)


def test_the_new_block_is_exported_with_both_of_its_pulses(notebook):
    schedule = notebook["design"].schedule
    sequence = pypulseq.Sequence()
    sequence.read(notebook["path"])
    blocks = (sequence.get_block(index) for index in sequence.block_events)
    offsets_hz = [x.rf.freq_offset for x in blocks if x.rf and x.block_duration > 0.05]
    expected_ppm = np.outer(schedule.offset_ppm[schedule.b1_ut > 0], [-1, 1]).ravel()
    assert_allclose(offsets_hz, expected_ppm * 7 * 42.5764, atol=0.1)


def test_the_manuals_examples_design_a_scan_that_maps_ph():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    variables = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), variables)
    for design in (variables["design"], variables["rough"]):
        assert variables["space"].limits.breaches(design.schedule) == []
    errors = variables["ph"] - variables["truth"]["ph"]
    bound = variables["design"].search[-1] * variables["prior"].marginals["ph"].width
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(bound, rel=0.3)
    assert bound < 0.05
    assert np.mean(np.abs(errors) < 2 * variables["ph_sd"]) == pytest.approx(0.95, abs=0.05)
