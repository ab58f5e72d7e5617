"""A network's errors where the scan is not quite what it was trained for."""

import jax
import numpy as np
from jax import Array

from autoprotocol.estimators.examples import Examples, part_size, scanned
from autoprotocol.estimators.network import Network, predict
from autoprotocol.forward.batches import simulator
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import Model
from autoprotocol.forward.parameters import PoolLayout, limits_of
from autoprotocol.forward.prior import Prior
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import generator

TISSUES = 2048
AS_TRAINED = "As trained"
BEYOND = 0.05
"""How far B0, in ppm, and B1 go beyond each end of their ranges."""
_EXTRA = "?"  # no user's pool has this name
_POOLS = {
    "A solute at 2 ppm": {"shift_ppm": 2.0, "f": 2e-4, "k_hz": 1000.0, "t1_s": 1.0, "t2_s": 0.04},
    "An NOE at -3.5 ppm": {"shift_ppm": -3.5, "f": 1e-3, "k_hz": 16.0, "t1_s": 1.0, "t2_s": 0.005},
}
DESCRIPTION = (
    f"One mismatch at a time, on {TISSUES:,} tissues. B0 is up to {BEYOND:g} ppm beyond either end "
    f"of its range, and B1 up to {BEYOND:.0%}. The added solute is 22 mM of protons at 1,000 /s, "
    "and the NOE 110 mM at 16 /s."
)


def mismatched(model: Model, schedule: Schedule, key: Array) -> dict[str, Examples]:
    """The same tissues under each mismatch."""
    rng = generator(key)
    changes: dict[str, dict] = {AS_TRAINED: {}}
    for label, name in (("B0", "field.b0_shift_ppm"), ("B1", "field.b1_scale")):
        marginal = model.priors[name]
        away = rng.uniform(-BEYOND, BEYOND, TISSUES)
        changes[f"{label} beyond its range"] = {
            name: np.where(away < 0, marginal.low, marginal.high) + away
        }
    changes |= {
        label: {f"{_EXTRA}.{k}": v for k, v in pool.items()} for label, pool in _POOLS.items()
    }
    absent = changes["A solute at 2 ppm"] | {f"{_EXTRA}.f": 0.0}
    # Whatever a mismatch changes is given a range, so that one compiled simulator plays them all.
    changing = {name: limits_of(name) for change in changes.values() for name in change}
    pools = (*model.pools, PoolLayout(_EXTRA))
    wider = Prior({**model.prior.independent(), **changing}, pools=pools)
    play = simulator(model.with_prior(wider), schedule)
    tissues = jax.device_get(draw(model, key, part_size()))
    drawn = model.prior.evaluate({name: x[:TISSUES] for name, x in tissues.items()}) | absent

    def simulate(change: dict) -> Examples:
        values = {name: np.full(TISSUES, x, np.float32) for name, x in (drawn | change).items()}
        return Examples(values, play(values))

    return dict(zip(changes, in_parallel(simulate, changes.values())))


def robustness(
    network: Network, scans: dict[str, Examples], key: Array
) -> dict[str, dict[str, float]]:
    """For each mismatch, each parameter's RMSE divided by its range's width."""
    model = network.model

    def errors(examples: Examples, noise: float = model.noise) -> dict[str, float]:
        value = predict(network, scanned(model, examples, key, noise)).value
        return {
            name: float(np.sqrt(np.mean((value[name] - examples.values[name]) ** 2)))
            / model.priors[name].width
            for name in model.estimate
        }

    by_mismatch = {label: errors(scan) for label, scan in scans.items()}
    return by_mismatch | {"Twice the noise": errors(scans[AS_TRAINED], 2 * model.noise)}
