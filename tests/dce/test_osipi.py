"""OSIPI's reference cases, at its tolerances."""

import collections
import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol.dce import inputs
from tests import liver

QUICK = {"image_axis": 1, "smoothing": 0, "chains": 1, "effort": 0.1}


def table(shared, name):
    with (shared / "data" / "dce" / name).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return [
        {k: x if k == "label" else np.array(x.split(), float) for k, x in r.items()} for r in rows
    ]


def test_parkers_function(shared):
    rows = table(shared, "ParkerAIF_ref.csv")
    time_min, blood_mm = (np.concatenate([row[key] for row in rows]) for key in ("time", "Cb"))
    population = inputs.values_of(np.zeros(len(inputs.NAMES)), inputs.PARKER_PEAK_S)
    assert_allclose(inputs.blood_mm(population, 60 * time_min), blood_mm, rtol=0.01, atol=1e-4)


def test_extended_tofts(shared, tmp_path):
    """The concentrations become signals, which is what the product takes."""
    by_input = collections.defaultdict(list)
    for row in table(shared, "dce_DRO_data_extended_tofts.csv"):
        by_input[row["ca"].tobytes()].append(row)
    for rows in by_input.values():
        row = rows[0] | {x: np.squeeze([r[x] for r in rows]) for x in ("C", "Ktrans", "ve", "vp")}
        np.savetxt(tmp_path / "aif.csv", np.column_stack([row["ta"], row["ca"]]), delimiter=",")
        found = autoprotocol.map_dce(
            liver.spoiled(1000, 1 + 4.5 * row["C"], 25),
            mask=np.ones(len(rows)),
            **{"flip_deg": 25, "tr_s": liver.TR_S, "frame_s": 1, "t1_s": 1.0},
            **{"aif": tmp_path / "aif.csv", "models": ["extended-tofts"]},
            **QUICK,
        )
        assert_allclose(found.arrays["ktrans_per_min"], row["Ktrans"], rtol=0.1, atol=0.005)
        assert_allclose(found.arrays["ve"], row["ve"], rtol=0, atol=0.05)
        assert_allclose(found.arrays["vp"], row["vp"], rtol=0, atol=0.025)
        delay_s = found.summary["inputs"]["peak_s"]["mean"] - row["ta"][row["ca"].argmax()]
        assert_allclose(delay_s, row["arterialdelay"], rtol=0, atol=1)


@pytest.mark.parametrize(("name", "unit"), [("t1_brain_data.csv", 1), ("t1_quiba_data.csv", 1000)])
def test_native_t1(shared, name, unit):
    rows = table(shared, name)
    signals, r1_hz = (np.array([row[key] for row in rows]) for key in ("s", "R1"))
    protocol = {"flip_deg": rows[0]["FA"], "tr_s": rows[0]["TR"][0], "frame_s": 1, "dose": 0}
    maps = autoprotocol.map_dce(
        signals, mask=np.ones(len(rows)), **protocol, **QUICK | {"effort": 0.5}
    ).arrays
    assert_allclose(1 / maps["t1_s"], unit * r1_hz[:, 0], rtol=0.05, atol=0.05)
    assert np.isnan(maps["ktrans_per_min"]).all()
