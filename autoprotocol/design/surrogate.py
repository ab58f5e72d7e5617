"""A network learns the objective from sampled schedules and is then searched, as in SCONE."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.design.cost import stage_part
from autoprotocol.design.objective import Tissues
from autoprotocol.design.search import Search
from autoprotocol.design.space import clip_to_box
from autoprotocol.design.task import Design, Task, solver_for
from autoprotocol.errors import TrainingError
from autoprotocol.estimators.examples import Examples
from autoprotocol.estimators.fitting import noisy_inputs
from autoprotocol.estimators.network import scaled
from autoprotocol.estimators.regressor import Perceptron, Regressor, Weights
from autoprotocol.forward.draws import draw
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.training import Trainer, generator

_TISSUES = 1024
_FEATURES = 64
_HIDDEN = (128, 128)
_STEPS = 4000
_BATCH = 128
_FINALISTS = 32

_Score = Callable[[Float[np.ndarray, "field image"]], float]


@dataclasses.dataclass(frozen=True)
class SCONE(Search):
    """Descend a surrogate of the objective, after Cohen and Otazo (NMR Biomed 2023;36:e4954).

    A network learns the objective from random schedules, so the objective needs no gradient.
    Without one, it learns the log error of a small reconstruction network.

    Attributes:
        samples: The number of random schedules at an effort of 1.
    """

    samples: int = 6000

    def design(self, task: Task, key: Array) -> Design:
        space = task.space
        rng = generator(key)
        tissue_key, noise_key, network_key, train_key = jax.random.split(key, 4)
        first = task.first_point(rng)
        if task.has_given_objective:
            tissues = task.fixed_tissues(tissue_key, first)
        else:
            values = draw(task.model, tissue_key, _TISSUES)
            solver = solver_for(task.model, space, first[None], values)
            tissues = Tissues(task.model, values, tissue_key, solver)
        fraction = stage_part(space.limits.acquisition, tissues.solver)
        count = max(math.ceil(self.samples * task.effort * fraction), _FINALISTS)
        points = np.array([first, *rng.uniform(size=(count - 1, *space.shape))], np.float32)
        if task.has_given_objective:
            score = _objective_score(task, tissues)
        else:
            score = _network_score(task, tissues, noise_key, rng)

        scores = []
        for value in in_parallel(score, points):
            scores.append(value)
            task.progress("Sampling schedules", len(scores) / count)
        is_finite = np.isfinite(scores)
        if not is_finite.any():
            raise TrainingError("the objective is not finite for any schedule. Check the tissue.")
        points = points[is_finite]
        losses = np.array(scores)[is_finite]

        surrogate = Regressor.untrained(first.size, Perceptron(_HIDDEN, 1), generator(network_key))
        # A log error varies by about 1. Another objective can have any scale.
        scale = (losses.std() or 1.0) if task.has_given_objective else 1.0
        steps = math.ceil(_STEPS * min(task.effort, 1))
        surrogate = _fitted(surrogate, points, losses / scale, train_key, steps)

        def predicted_loss(points: Array, _: Array, surrogate: Regressor) -> tuple[Array, Array]:
            total = _predicted(surrogate, points).sum()
            return total, total

        best = points[np.argsort(losses)[:_FINALISTS]]
        descent = Trainer(predicted_loss, clip_to_box)
        moved, _ = descent.run(best, key, steps=100, rates=0.005, data=surrogate)
        # The surrogate is reliable only near its samples, so each finalist is scored again.
        point = min([best[0], *np.asarray(moved)], key=score)
        return Design(space.rounded(point), point=point)


def _predicted(
    surrogate: Regressor, points: Float[Array, "point field image"]
) -> Float[Array, " point"]:
    mean, _ = surrogate(2 * points.reshape(len(points), -1) - 1)
    return mean[:, 0]


def _fitted(
    surrogate: Regressor,
    points: Float[np.ndarray, "point field image"],
    losses: Float[np.ndarray, " point"],
    key: Array,
    steps: int,
) -> Regressor:
    """Train the surrogate to predict the losses, less their mean."""

    def mse(weights: Weights, key: Array, data: tuple[Array, Array]) -> tuple[Array, Array]:
        inputs, targets = data
        picked = jax.random.randint(key, (_BATCH,), 0, len(targets))
        errors = _predicted(surrogate.replace(weights=weights), inputs[picked]) - targets[picked]
        return (errors**2).mean(), (errors**2).mean()

    data = (jnp.asarray(points), jnp.asarray(losses) - np.mean(losses))
    weights, _ = Trainer(mse).run(surrogate.weights, key, steps=steps, rates=1e-3, data=data)
    return surrogate.replace(weights=weights)


def _objective_score(task: Task, tissues: Tissues) -> _Score:
    loss = compiler.jit(lambda point: task.objective.loss(task.space.schedule(point), tissues))
    return lambda point: float(loss(point))


def _network_score(task: Task, tissues: Tissues, key: Array, rng: np.random.Generator) -> _Score:
    """Score a point by the weighted mean log error of a random-feature network."""
    model = task.model
    values = dict(tissues)
    targets = np.column_stack(scaled(model, model.estimate, values))
    mixing = rng.normal(size=(task.space.limits.images + len(model.known), _FEATURES))

    @compiler.jit
    def inputs(point: Array) -> Array:
        examples = Examples(values, tissues.simulate(task.space.schedule(point)))
        return noisy_inputs(model, examples, key)

    def score(point: np.ndarray) -> float:
        errors = _held_out_errors(np.asarray(inputs(point)), targets, mixing)
        return float(np.log(errors) @ task.shares)

    return score


def _held_out_errors(
    inputs: Float[np.ndarray, "tissue input"],
    targets: Float[np.ndarray, "tissue target"],
    mixing: Float[np.ndarray, "input feature"],
) -> Float[np.ndarray, " target"]:
    """The RMSE of a network with one random hidden layer and a ridge regression as its output.

    Thousands of schedules cannot each have a fully trained network.
    """
    inputs = inputs.astype(float) - inputs.mean(axis=0)
    inputs /= inputs.std(axis=0) + 1e-9
    hidden = np.tanh(inputs @ mixing / np.sqrt(4 * len(mixing)) + mixing[0] / 2)
    features = np.column_stack([inputs, hidden, np.ones(len(inputs))])
    split = len(inputs) * 3 // 4
    seen = features[:split]
    output = np.linalg.solve(seen.T @ seen + 1e-3 * np.eye(seen.shape[1]), seen.T @ targets[:split])
    predictions = np.clip(features[split:] @ output, -0.5, 0.5)
    return np.sqrt(np.mean((predictions - targets[split:]) ** 2, axis=0))
