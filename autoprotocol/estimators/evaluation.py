"""An estimator's errors on tissues that it has never seen."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy.optimize import nnls

from autoprotocol.estimators.dictionary import Dictionary
from autoprotocol.estimators.examples import Examples, scanned, simulate_examples
from autoprotocol.estimators.likelihood import Likelihood, usual_scales
from autoprotocol.estimators.network import Network, predict
from autoprotocol.forward.batches import simulator
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule

HELD_OUT_TISSUES = 2**14
_RESIMULATED = 4096
_MONTE_CARLO = (512, 4)  # tissues, and scans of each


class Evaluation(NamedTuple):
    """A network's results on held-out tissues.

    Attributes:
        model: The one that the network was trained for.
        truth: NumPy arrays of shape (tissue,) by name, in the scenario's units.
        value: The estimates, likewise.
        sd: Their reported standard deviations.
        median_residual: Of the RMS residuals, divided by the model's noise.
    """

    model: Model
    truth: Parameters
    value: Parameters
    sd: Parameters
    median_residual: float

    def error(self, name: str) -> Float[np.ndarray, " tissue"]:
        """The estimate minus the truth."""
        return np.asarray(self.value[name]) - np.asarray(self.truth[name])

    def rmse(self, name: str) -> float:
        """The root mean square of `error`."""
        return float(np.sqrt(np.mean(self.error(name) ** 2)))

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% confidence interval of the RMSE, for the draw of tissues and noise."""
        squares = self.error(name) ** 2
        margin = 1.96 * squares.std() / np.sqrt(len(squares))
        return math.sqrt(max(squares.mean() - margin, 0)), math.sqrt(squares.mean() + margin)

    def coverage(self, name: str, deviations: int = 1) -> float:
        """The share of errors within this many sds: ideally 0.68 for one, and 0.95 for two."""
        return float(np.mean(np.abs(self.error(name)) <= deviations * self.sd[name]))

    def as_known(self, name: str) -> dict[str, Any]:
        """The keys that describe this estimate's error to a scenario that takes it as known."""
        error = self.error(name).astype(float)
        truth = np.asarray(self.truth[name], float)
        columns = np.column_stack([truth**2 / np.mean(truth**2), np.ones_like(truth)])
        variances = nnls(columns, error**2 / np.mean(error**2))[0] * np.mean(error**2)
        return {
            "relative_error": min(float(np.sqrt(variances[0] / np.mean(truth**2))), 1),
            "absolute_error": float(np.sqrt(variances[1])),
            "correlation": {
                other: float(np.corrcoef(error, self.error(other))[0, 1])
                for other in self.model.estimate
                if other != name
            },
        }

    @property
    def nrmse(self) -> dict[str, float]:
        """Each target's RMSE, divided by its range's width."""
        priors = self.model.priors
        return {name: self.rmse(name) / priors[name].width for name in self.model.estimate}


def held_out(model: Model, schedule: Schedule, key: Array) -> Examples:
    """Draw and simulate the tissues to test on."""
    examples = simulate_examples(model, schedule, key, HELD_OUT_TISSUES)
    return jax.tree.map(lambda x: x[:HELD_OUT_TISSUES], examples)


def evaluate(network: Network, schedule: Schedule, examples: Examples, key: Array) -> Evaluation:
    """Apply the network to one noisy scan of the examples."""
    model = network.model
    voxels = scanned(model, examples, key, model.noise)
    value, sd, *_ = predict(network, voxels)
    some = jax.tree.map(lambda x: x[:_RESIMULATED], (value, voxels))
    misfit, scale = _likelihood(model, schedule).misfit(*some)
    residual = float(np.median(misfit / scale)) / model.noise
    return Evaluation(model, examples.values, value, sd, residual)


def monte_carlo(
    model: Model, schedule: Schedule, key: Array, entries: int
) -> list[dict[str, float]]:
    """A dictionary's RMSE, and its sd between repeated scans, each divided by the range's width."""
    tissues, scans = _MONTE_CARLO
    dictionary_key, tissue_key, noise_key = jax.random.split(key, 3)
    examples = simulate_examples(model, schedule, tissue_key, tissues)
    examples = jax.tree.map(lambda x: np.repeat(x[:tissues], scans, axis=0), examples)
    voxels = scanned(model, examples, noise_key, model.noise)
    truth = examples.values
    dictionary = Dictionary(_likelihood(model, schedule), dictionary_key, entries)
    value = dictionary.match(lambda: [voxels], tissues * scans)
    errors = {
        name: (value[name] - truth[name]).reshape(tissues, scans) / model.priors[name].width
        for name in model.estimate
    }
    return [
        {name: float(np.sqrt(np.mean(x**2))) for name, x in errors.items()},
        {name: float(np.sqrt(x.var(axis=1, ddof=1).mean())) for name, x in errors.items()},
    ]


def geometric_mean(errors: dict[str, float]) -> float:
    """Of the targets' errors."""
    return float(np.exp(np.mean(np.log(list(errors.values())))))


def _likelihood(model: Model, schedule: Schedule) -> Likelihood:
    return Likelihood(model, simulator(model, schedule), usual_scales(model, schedule))
