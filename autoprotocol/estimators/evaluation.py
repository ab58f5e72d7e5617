"""A network's errors on tissues that it has never seen."""

from typing import NamedTuple

import jax
import numpy as np
from flax import nnx
from jax import Array

from autoprotocol.estimators.fitting import simulate_examples
from autoprotocol.estimators.network import Network, measure
from autoprotocol.estimators.residual import residual
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule

HELD_OUT_TISSUES = 2**14
_RESIMULATED = 4096


class Evaluation(NamedTuple):
    """NumPy arrays over the held-out tissues, in the scenario's units."""

    model: Model
    truth: Parameters
    value: Parameters
    sd: Parameters
    median_residual: float

    def error(self, name: str) -> np.ndarray:
        return np.asarray(self.value[name]) - np.asarray(self.truth[name])

    def rmse(self, name: str) -> float:
        return float(np.sqrt(np.mean(self.error(name) ** 2)))

    def coverage(self, name: str) -> float:
        """The share of true values within one reported deviation: 0.68 if it is honest."""
        return float(np.mean(np.abs(self.error(name)) <= self.sd[name]))

    @property
    def nrmse(self) -> dict[str, float]:
        priors = self.model.priors
        return {name: self.rmse(name) / priors[name].width for name in self.model.estimate}


def evaluate(network: Network, schedule: Schedule, key: Array) -> Evaluation:
    """Always on the numerical solver."""
    model = network.model
    tissue_key, noise_key = jax.random.split(key)
    truth, clean = simulate_examples(model, schedule, tissue_key, HELD_OUT_TISSUES)
    signals, known = jax.jit(measure, static_argnums=0)(model, clean, truth, noise_key)
    value, sd = nnx.jit(Network.__call__)(network, signals, known)
    some, values = jax.tree.map(lambda x: np.asarray(x)[:_RESIMULATED], (signals, known | value))
    misfit = residual(model, schedule, some, values, "numerical")
    truth, value, sd = jax.device_get((truth, value, sd))
    return Evaluation(model, truth, value, sd, float(np.median(misfit)))
