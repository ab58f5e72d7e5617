import pytest

import autoprotocol
from autoprotocol import InputError
from autoprotocol.scenario.file import dump_scenario, load_tissue
from tests import examples

POOLS = """\
water_pool: {f: 1.0, r1: 0.5, t2: 080e-3}
mt_pool: {f: 11.1 / 111, t1: 1, t2: 10e-6, k: 23, dw: -2, lineshape: 'SuperLorentzian'}
cest_pool:
  amide: {f: 0.002, t1: 1.3, r2: 10, k: 30, dw: 3.5}
b0: 3
reset_init_mag: 1.0
"""


@pytest.fixture
def load(tmp_path):
    def load(*pairs):
        (tmp_path / "pools.yaml").write_text(examples.edited(POOLS, *pairs))
        scenario, playing = load_tissue(tmp_path / "pools.yaml")
        return scenario.model, playing

    return load


def test_rates_quotients_and_names_are_translated(load):
    model, playing = load()
    values = {name: prior.low for name, prior in model.priors.items()}
    expected = {
        "water.t1_s": 2,
        "water.t2_s": 0.08,
        "mt.f": 0.1,
        "amide.t2_s": 0.1,
        "amide.k_hz": 30,
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    assert [pool.lineshape for pool in model.pools] == [None, "super-lorentzian"]
    assert playing.reset_to == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("r2: 10", "t2: 10", ":4: amide.t2_s is at least 10 s"),
        ("r2: 10", "r2: 10, t2: 0.1", ":4: give either t2, or an r2"),
        ("k: 23", "k: -23", ":2: mt.k_hz is -23"),
        ("dw: 3.5", "dW: 3.5", ":4: unknown key 'dW'. Did you mean dw"),
        ("11.1 / 111", "exit()", ":2: f is not a number"),
        ("f: 1.0", "f: 0.9", ":1: water's f is not 1"),
        ("SuperLorentzian", "None", ":2: .* Write Lorentzian, SuperLorentzian or Gaussian"),
        ("b0: 3", "b0: 3\ncoil_lead_time: 1e-4", ":6: coil_lead_time is .* scanner.rf_dead_time_s"),
        ("b0: 3", "b0: 3\nrelb1: 1\nrel_b1: 1", ":6: relb1 is another name for rel_b1"),
        ("b0: 3", "b0: 3\nrelb1: 100", ":6: field.b1_scale is 100"),
        ("b0: 3", "b0: 3\nscale:", ":6: scale has no value"),
        ("b0: 3", "b0: 3\nsolver: x", ":6: unknown key 'solver'. Did you mean one of water_pool, "),
        ("b0: 3", "b0: 3\ngamma: 42.58", ":6: gamma is not the proton's"),
        ("b0: 3\n", "", ":1: b0 is missing"),
    ],
)
def test_a_mistake_gets_its_line_in_the_pool_file(load, old, new, message):
    with pytest.raises(InputError, match=f"pools.yaml{message}"):
        load(old, new)


def test_a_scenario_takes_its_pools_from_one_and_is_written_without_it(load, tmp_path):
    load()
    (tmp_path / "scenario.yaml").write_text(
        "scanner: {b0_t: 3}\nestimate: [amide.concentration_mm]\nnoise: 0.01\ntissue:\n"
        "  pool_file: pools.yaml\n  pools: {amide: {concentration_mm: [50, 500], protons: 1}}"
    )
    scenario = autoprotocol.load_scenario(tmp_path / "scenario.yaml")
    priors = scenario.model.priors
    assert (priors["amide.concentration_mm"].high, priors["amide.k_hz"].low) == (500, 30)
    assert priors["mt.k_hz"].low == 23
    assert examples.scenario(dump_scenario(scenario)) == scenario


def test_bmctools_names_and_coil_times_of_zero_are_read(load):
    keys = "b0_inhomogeneity: 0.1\nrelb1: 0.9\nmax_samples: 40\ncoil_hold_time: 0\nb0: 3"
    model, playing = load("b0: 3", keys, "mag: 1.0", "mag: 'False'")
    assert model.priors["field.b0_shift_ppm"].low == -0.1
    assert model.priors["field.b1_scale"].low == 0.9
    assert playing == (None, 40)


def test_a_gaussian_lineshape_is_read(load):
    assert load("SuperLorentzian", "Gaussian")[0].pools[-1].lineshape == "gaussian"


PUBLISHED = {
    "WM_3T_default_7pool_bmsim": 6,
    "GM_vanZijl2018_11pool_bmsim": 10,
    "L-arginin_3T_20mM_pH4_T1_1500ms_T2_1000ms_bmsim": 1,
    "WM_3T_Stanisz2005_5pool_bmsim": 6,
    "WM_3T_Wang2020_5pool_SLor_bmsim": 6,
    "OC_APT_phantom_sim_test": 5,
    "WM_3T_003_bmsim": 6,
    "BF_volTueb1_9p4T_Lorentz_wo_0ppm_4cestpools_GM": 5,
    "config_1pool": 0,
    "config_5pool": 4,
    "GM_3T_Stanisz2005_2pool_bmsim": ":43: .*Check the brackets",
    "GM_3T_multi_isochromats_example_bmsim": "several isochromats",
}


@pytest.mark.parametrize(("name", "expected"), PUBLISHED.items())
def test_a_published_file_loads_or_names_the_cause(shared, name, expected):
    path = shared / "data" / "pools" / f"{name}.yaml"
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            load_tissue(path)
    else:
        assert len(load_tissue(path)[0].model.pools) == expected
