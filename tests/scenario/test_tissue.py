"""Variables, formulas, samples and classes in a scenario file."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol import InputError
from autoprotocol.scenario.file import dump_scenario
from tests import examples

SCENARIO = """\
scanner: {b0_t: 7}
variables:
  ph: [6, 7.6]
  agent_mm: [2, 60]
  transfer_hz: a.f * a.k_hz
tissue:
  pools:
    a:
      {shift_ppm: 4.2, concentration_mm: agent_mm, protons: 2, t1_s: 1, t2_s: 0.03,
       k_hz: 300 * 10 ** (ph - 6.8)}
    mt: {lineshape: lorentzian, shift_ppm: 0, k_hz: 30, t1_s: 1, t2_s: 4e-5}
  samples: tissues.csv
  classes:
    white: {share: 2, mt.f: [0.1, 0.14]}
    grey: {share: 1, mt: {f: [0.04, 0.06]}, ph: [6.9, 7.1]}
estimate: [ph, transfer_hz]
noise: 0.003
"""
TABLE = "water.t1_s,water.t2_s\n1.1,0.06\n1.8,0.1\n1.3,0.07\n"
RATE = "300 * 10 ** (ph - 6.8)"


@pytest.fixture
def load(tmp_path):
    def load(*pairs, table=TABLE):
        (tmp_path / "tissues.csv").write_text(table, encoding="utf-8")
        (tmp_path / "s.yaml").write_text(examples.edited(SCENARIO, *pairs), encoding="utf-8")
        return autoprotocol.load_scenario(tmp_path / "s.yaml")

    return load


def test_a_product_reads_the_fraction_of_a_pool_that_has_a_concentration(load):
    values = load().prior.evaluate({"ph": 6.8, "agent_mm": 55.0})
    assert values["transfer_hz"] == pytest.approx(55 * 2 / 110_000 * 300)


def test_a_dumped_scenario_is_the_same_without_its_table(load):
    scenario = load()
    assert examples.scenario(dump_scenario(scenario)).model == scenario.model


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (RATE, "300 * 10 ^ ph", 10, r"a\.k_hz is '300 \* 10 \^ ph'.* Write a power with \*\*"),
        (RATE, "300 * pH", 10, "reads 'pH', which is no parameter or variable. Did you mean ph"),
        (RATE, "100-500", 10, r"a range or a difference. Write \[100, 500\]"),
        (RATE, "300 Hz", 10, "no unit"),
        (RATE, "300 * (ph - 7)", 10, "gives -300 at ph = 6, but must be at least 0"),
        (RATE, "sqrt(ph - 7)", 10, "gives nan at ph = 6, but must be finite"),
        (RATE, "1 / (ph - 7) ** 2", 10, "is infinite within the ranges of ph"),
        (RATE, "1e-40 * 10 ** (ph + 35)", 10, "not in single precision"),
        (RATE, "transfer_hz", 5, "transfer_hz needs a.k_hz needs transfer_hz"),
        ("[ph, transfer_hz]", "[ph, x]", 16, "estimate names 'x', no parameter or variable"),
        ("a.f * a.k_hz", "2 * 3", 16, "is fixed at 6. Give what its formula reads a range"),
        ("noise:", "known: [agent_mm, ph]\nnoise:", 17, "ph stands twice"),
        ("[ph, transfer_hz]", "[a.k_hz]\nknown: [ph]", 16, "follows from the exactly known ph"),
        ("  agent_mm:", "  ph_sd: 1\n  agent_mm:", 4, "'ph_sd' is taken by another map"),
        ("  agent_mm:", "  log: 1\n  agent_mm:", 4, "'log' cannot name a variable"),
        ("  agent_mm:", "  a.f: 1\n  agent_mm:", 4, "since it has a dot"),
        ("share: 2, ", "", 14, "the class white needs a share"),
        ("mt.f: [0.1, 0.14]", "mt.k_hz: 20", 14, "the class white has no mt.f"),
        ("mt.f: [0.1, 0.14]", "mt.f: ph / 100", 14, "Write the formula outside the classes"),
        ("mt.f: [0.1, 0.14]", "mt.f: [10, 14]", 14, "mt.f is 10, but must be at most 1"),
        ("ph: [6.9", "pH: [6.9", 15, "'pH' is no parameter.* Did you mean ph"),
        ("ph: [6.9, 7.1]", "water.t1_s: 2", 12, "in both the samples and the classes"),
        ("  samples: tissues.csv\n", "", 6, "water.t1_s is missing"),
        ("tissues.csv", "other.csv", 12, r"other\.csv"),
    ],
    ids=lambda text: str(text)[:16],
)
def test_a_mistake_is_refused_at_its_line_with_the_remedy(load, old, new, line, message):
    with pytest.raises(InputError, match=rf"s\.yaml:{line}: .*{message}"):
        load(old, new)


def test_a_target_that_nothing_depends_on_is_refused(load):
    with pytest.raises(InputError, match=r"s\.yaml:16: no parameter depends on ph"):
        load(RATE, "300", ", ph: [6.9, 7.1]", "")


@pytest.mark.parametrize(
    "table",
    [
        "Water T2 (ms);water_t1\r\n60;1,1\r\n100;1,8\r\n70;1,3\r\n",
        ",water.t1_s,water.t2_s\n0,1.1,0.06\n1,1.8,0.1\n2,1.3,0.07\n",
        "subject,water.t1_s,water.t2_s,notes\n7,1.1,0.06,\n8,1.8,0.1,\n9,1.3,0.07,\n",
        "subject,water.t1_s,water.t2_s,notes\nm7,1.1,0.06,\nm8,1.8,0.1,\nm9,1.3,0.07,moved\n",
        "# water.t1_s water.t2_s\n1.1 0.06\n1.8 0.1\n1.3 0.07\n",
    ],
    ids=["spreadsheet", "pandas", "empty notes", "sparse notes", "numpy"],
)
def test_a_table_is_read_as_programs_write_it(load, table):
    samples = load(table=table).tissue.samples
    assert samples == {"water.t1_s": (1.1, 1.8, 1.3), "water.t2_s": (0.06, 0.1, 0.07)}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace("water.t2_s", "watr.t2_s"), r"csv:1: .*did you mean water\.t2_s"),
        (TABLE.replace("1.8", "1800"), r"csv:3: water\.t1_s is 1800, .* as in water\.t1 \(ms\)"),
        (TABLE.replace("1.8", ""), r"csv:3: for water\.t1_s, the cell is empty"),
        ("id,water.t1_s,water.t2_s\n1,2,\n2,3,\n3,4,\n", "csv:2: 2 columns where 3"),
        (TABLE.partition("\n")[2], "no headings"),
        (TABLE.replace("1.8,0.1\n", ""), "at least 3"),
        ("water.t2_s,water.t1_s\n" + TABLE.partition("\n")[2], "T2 cannot be above T1"),
        (TABLE + "1,1\n" * 200_000, "200,004 lines, but the limit is 200,000"),
    ],
    ids=["heading", "unit", "cell", "column", "no headings", "rows", "swapped", "lines"],
)
def test_a_bad_table_is_refused(load, table, message):
    with pytest.raises(InputError, match=rf"s\.yaml:12: .*{message}"):
        load(table=table)


def test_a_long_table_is_thinned_to_the_same_distribution_and_extremes(load):
    rows = np.random.default_rng(0).normal([2, 0.1], [0.2, 0.01], (5000, 2)).round(5)
    lines = "".join(f"{t1_s},{t2_s}\n" for t1_s, t2_s in rows)
    samples = load(table=f"water.t1_s,water.t2_s\n{lines}").tissue.samples
    kept = np.transpose(list(samples.values()))
    assert len(kept) == 2000
    assert_allclose(np.ptp(kept, axis=0), np.ptp(rows, axis=0))
    assert_allclose(kept.std(axis=0), rows.std(axis=0), rtol=0.05)


def test_the_manuals_examples_work(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "tissue.md").read_text(encoding="utf-8")
    scenario, _, table, classes, script = re.findall(r"^```\w*\n(.*?)^```", page, re.M | re.S)
    assert examples.scenario(scenario).model.derived == ("transfer_hz",)
    water = re.search(r"tissue:\n  water.*\n", scenario)[0]
    assert examples.scenario(scenario, water, classes).prior.mixture.shares == (0.4, 0.6)
    (tmp_path / "t.csv").write_text(table.replace("mt.f", "a.t2_s"), encoding="utf-8")
    sampled = examples.scenario(scenario, water, f"tissue:\n  samples: {tmp_path / 't.csv'}\n")
    assert sampled.prior.marginals["water.t2_s"].high == 0.099
    names = {}
    exec(script, names)
    assert names["points"].shape == (1000, 4)
    assert names["rate_hz"] == 300


def test_the_order_of_the_columns_changes_no_draw(load):
    tables = (
        "water.t1_s,water.t2_s\n1.1,0.06\n1.8,0.1\n1.3,0.07\n",
        "water.t2_s,water.t1_s\n0.06,1.1\n0.1,1.8\n0.07,1.3\n",
    )
    first, second = (autoprotocol.draw_tissues(load(table=table), 20) for table in tables)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])
