import functools
import json
import shutil

import pytest

import autoprotocol
from autoprotocol import InputError
from autoprotocol.scenario.tissue import MapError
from tests import examples


def test_check_finds_slow_exchange_confused_and_says_which_map_helps():
    """Under slow exchange and full labelling, the signal shows only concentration times rate."""
    scenario = examples.scenario(
        examples.TWO_POOLS,
        *("[100, 1400]", "[5, 15]", "[10, 120]", "[100, 300]", "[2.5, 3.3]", "[1.5, 4]"),
        *("[0, 6]", "{values: [0, 1, 1.5, 2, 1, 1.5, 2, 0]}", "[-6, 6]", "3", "[0.2, 6]", "2"),
        *("[10, 90]", "90", "[0.5, 10]", "1.5"),
    )
    found = autoprotocol.check(scenario)
    pair = next(x for x in found.confusions if x[:2] == ("amine.k_hz", "amine.concentration_mm"))
    assert pair.correlation < -0.8
    assert found.nrmse["amine.k_hz"] > 0.1
    assert list(found.gains.values()) == sorted(found.gains.values(), reverse=True)

    best = next(iter(found.gains))
    update = {"m0": "known"} if best == "m0" else {"known": {best: MapError()}}
    better = autoprotocol.check(scenario.model_copy(update=update))
    ratios = [found.nrmse[name] / error for name, error in better.nrmse.items()]
    assert (ratios[0] * ratios[1]) ** 0.5 == pytest.approx(found.gains[best], rel=0.02)


def test_sweep_shortens_the_scan_to_the_error_that_is_asked(tmp_path):
    scenario = examples.scenario(examples.TWO_POOLS + "optimizer: {method: random}")  # no search
    sweep = functools.partial(autoprotocol.sweep, errors=["20%"], points=2, effort=0.1, seed=3)
    sweep = functools.partial(sweep, force=True)
    for earlier in ("99s", "not of the sweep"):
        shutil.copytree(examples.STORED_RUN, tmp_path / earlier)
    (tmp_path / "sweep.json").write_text('{"points": [{"run": "99s"}]}')

    def interrupt_the_second(stage, done):
        if not stage.startswith("30s"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(scenario, tmp_path, progress=interrupt_the_second)
    stages = []
    found = sweep(scenario, tmp_path, progress=lambda stage, done: stages.append(stage))
    assert not [stage for stage in stages if stage.startswith("30s")]
    assert not list(tmp_path.rglob("checkpoint*"))
    short, long = found.points
    folders = {path.name for path in tmp_path.iterdir() if path.is_dir()}
    assert folders == {short["run"], long["run"], "not of the sweep"}
    assert short["scan_time_s"] < 0.7 * long["scan_time_s"]
    assert long["mean"] < min(short["mean"], 0.2)
    assert found.shortest is (short if short["mean"] <= 0.2 else long)
    assert json.loads((tmp_path / "sweep.json").read_text())["shortest"] == found.shortest["run"]
    assert autoprotocol.load_run(tmp_path / short["run"]).metrics["nrmse"] == short["nrmse"]
    assert (tmp_path / "front.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("call", "keys", "message"),
    [
        (autoprotocol.sweep, {"errors": ["5"]}, "Write 5%"),
        (autoprotocol.sweep, {"errors": ["amine.k=5"]}, "Did you mean amine.k_hz"),
        (autoprotocol.sweep, {"points": 1}, "from 2 to 30"),
        (autoprotocol.landscape, {"size": 500}, "from 2 to 50"),
        (autoprotocol.optimize, {"effort": 0}, "optimizer.effort is 0, but must be at least"),
        (autoprotocol.optimize, {"method": "random", "start": examples.schedule()}, "--start"),
        (autoprotocol.optimize, {"method": "best"}, "Write 'default', 'autocest'"),
    ],
)
def test_a_bad_option_is_refused_before_the_work(tmp_path, call, keys, message):
    with pytest.raises(InputError, match=message):
        call(examples.scenario(), tmp_path, **keys)
    assert not list(tmp_path.iterdir())
