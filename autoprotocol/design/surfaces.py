"""Each loss as a function of two of a schedule's values, and descents projected on a plane."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy.stats import spearmanr

from autoprotocol.design import discrimination
from autoprotocol.design.moves import random_point, solute_shifts_ppm
from autoprotocol.design.space import DesignSpace, clip_to_box
from autoprotocol.design.task import VALIDATION_TISSUES, Task, solver_for
from autoprotocol.estimators.examples import Examples
from autoprotocol.estimators.fitting import RATE, batch_loss, noisy_inputs
from autoprotocol.estimators.regressor import Perceptron, Regressor, Weights, whitening
from autoprotocol.forward.draws import draw
from autoprotocol.forward.signals import signals
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Trainer, generator

NETWORK_LOSS = "Trained network"
LOSSES = ("Dot product", "Euclidean", "Cramér-Rao bound", NETWORK_LOSS)
_TISSUES = 8192
_HELD_OUT = 2048
_BOUND_TISSUES = 256
_PLANE_TISSUES = 64
_HIDDEN = (48, 48)
_STEPS = 1500
_BATCH = 128
_DESCENTS = 3
_STOPS = 20

_TrainingData = tuple[Examples, tuple[Array, Array]]
"""Noise-free examples, and the whitening of their inputs."""


class Surface(NamedTuple):
    """Each of `LOSSES` on a grid. The last two are RMSEs divided by the range."""

    x_label: str
    x: Float[np.ndarray, " x"]
    y_label: str
    y: Float[np.ndarray, " y"]
    losses: dict[str, Float[np.ndarray, "y x"]]

    def optimum(self, loss: str) -> tuple[int, int]:
        """The row and column at which this loss is least."""
        return divmod(int(np.argmin(self.losses[loss])), len(self.x))

    def rank_correlation(self, loss: str) -> float:
        """Spearman's correlation of this loss with the trained network's error."""
        proxy = self.losses[loss].ravel()
        error = self.losses[NETWORK_LOSS].ravel()
        return float(spearmanr(proxy, error).statistic) if np.ptp(proxy) * np.ptp(error) else 0.0

    def regret(self, loss: str) -> float:
        """The network's error at this loss's optimum, divided by its least error."""
        error = self.losses[NETWORK_LOSS]
        return float(error[self.optimum(loss)] / np.min(error))


class Plane(NamedTuple):
    """The bound on the plane through the ends of three descents, and their projected paths."""

    x: Float[np.ndarray, " x"]
    y: Float[np.ndarray, " y"]
    bound: Float[np.ndarray, "y x"]
    paths: Float[np.ndarray, "descent stop 2"]


def surfaces(task: Task, key: Array, size: int) -> list[Surface]:
    """Evaluate the losses on two grids: peak B1 by Tsat, and flip angle by TR.

    B1 follows one random pattern, scaled to its peak. All other values are the same in every image.
    The axes span the schedule's bounds, and ignore its budgets. Of several segments, one is varied
    and the others stay in the middle of their bounds.

    Args:
        task: With the Cramér-Rao bound as its objective.
        key: Draws the pattern, the tissues and the noise.
        size: The number of values on each axis.
    """
    limits = task.space.limits
    varied = _varied_images(task.space)
    low = Schedule(*(field[varied][-1] for field in limits.low))
    high = Schedule(*(field[varied][-1] for field in limits.high))
    pattern = generator(key).uniform(size=limits.images)[varied]
    middle = task.space.schedule(np.full(task.space.shape, 0.5))
    shifts_ppm = solute_shifts_ppm(task.model) or [float(high.offset_ppm) / 4]
    offset_ppm = np.clip(shifts_ppm[0], low.offset_ppm, high.offset_ppm)
    tr_s = limits.max_time_s / limits.images
    tsat_s = float(np.clip(tr_s / 2, low.tsat_s, high.tsat_s))
    trec_s = float(np.clip(tr_s - tsat_s, low.trec_s, high.trec_s))

    def schedule(peak_ut: float, tsat_s: float, flip_deg: float, trec_s: float) -> Schedule:
        b1_ut = peak_ut * pattern / pattern.max()
        values = np.array(middle)
        values[:, varied] = np.broadcast_arrays(b1_ut, tsat_s, offset_ppm, flip_deg, trec_s)
        return Schedule(*values)

    def axis(field: str, least_fraction: float = 0.0) -> np.ndarray:
        stop = getattr(high, field)
        return np.unique(np.linspace(max(getattr(low, field), least_fraction * stop), stop, size))

    peaks = axis("b1_ut", 1 / size)
    tsats = axis("tsat_s")
    flips = axis("flip_deg", 0.05)
    trecs = axis("trec_s")
    full_flip_deg = float(high.flip_deg)
    full_b1_ut = float(high.b1_ut)
    grid = [schedule(b1, t, full_flip_deg, trec_s) for t, b1 in itertools.product(tsats, peaks)]
    grid += [schedule(full_b1_ut, tsat_s, a, t) for t, a in itertools.product(trecs, flips)]
    losses = _losses(task, key)
    rows = [losses(grid[0])]  # compiles once, before the threads start
    for row in in_parallel(losses, grid[1:]):
        rows.append(row)
        task.progress("Training a network for each schedule", len(rows) / len(grid))
    saturation, readout = np.split(np.transpose(rows), [len(tsats) * len(peaks)], axis=1)

    def named(values: np.ndarray, rows: int) -> dict[str, np.ndarray]:
        return dict(zip(LOSSES, values.reshape(len(LOSSES), rows, -1)))

    return [
        Surface("Peak B1 (µT)", peaks, "Tsat (s)", tsats, named(saturation, len(tsats))),
        Surface("Flip angle (°)", flips, "TR (s)", tsat_s + trecs, named(readout, len(trecs))),
    ]


def _varied_images(space: DesignSpace) -> slice:
    """The last learned segment that can saturate, or else the last learned one."""
    learned = space.segments or [slice(0, space.limits.images)]
    saturating = [rows for rows in learned if space.limits.high.b1_ut[rows].any()]
    return (saturating or learned)[-1]


def _losses(task: Task, key: Array) -> Callable[[Schedule], Float[np.ndarray, " loss"]]:
    """From a schedule to its four losses. All get the same tissues, noise and first weights."""
    model = task.model
    tissue_key, noise_key, network_key, train_key = jax.random.split(key, 4)
    values = draw(model, tissue_key, _TISSUES + _HELD_OUT)
    entries = discrimination.DotProduct().draw(model, key, VALIDATION_TISSUES)
    perceptron = Perceptron(_HIDDEN, len(model.estimate))
    inputs = task.space.limits.images + len(model.known)
    first_weights = perceptron.first_weights(inputs, generator(network_key))

    def loss_on(
        weights: Weights, key: Array, data: _TrainingData, picked: Array
    ) -> tuple[Array, Array]:
        examples, input_whitening = data
        regressor = Regressor(perceptron, weights, *input_whitening)
        batch = jax.tree.map(lambda x: x[picked], examples)
        return batch_loss(model, model.estimate, regressor, batch, key)

    def training_loss(weights: Weights, key: Array, data: _TrainingData) -> tuple[Array, Array]:
        return loss_on(weights, key, data, jax.random.randint(key, (_BATCH,), 0, _TISSUES))

    @jax.jit
    def held_out_mse(weights: Weights, data: _TrainingData) -> Array:
        return loss_on(weights, noise_key, data, _TISSUES + jnp.arange(_HELD_OUT))[1]

    @compiler.jit
    def simulate(schedule: Schedule) -> tuple[Examples, Array, list[Array]]:
        examples = Examples(values, signals(model, schedule, values, "numerical"))
        dictionary = signals(model, schedule, entries, "numerical")
        some = {name: x[:_BOUND_TISSUES] for name, x in values.items()}
        proxies = [
            discrimination.dot_product(dictionary),
            discrimination.euclidean(dictionary),
            jnp.exp(task.objective.loss(schedule, task.tissues(some, key, "numerical"))),
        ]
        return examples, noisy_inputs(model, examples, noise_key), proxies

    trainer = Trainer(training_loss)
    steps = math.ceil(_STEPS * task.effort)

    def losses(schedule: Schedule) -> np.ndarray:
        examples, inputs, proxies = simulate(schedule)
        data = (examples, whitening(inputs, 1e-10))
        weights, _ = trainer.run(
            first_weights, train_key, steps=steps, rates=RATE, data=data, entries=1
        )
        return np.array([*proxies, np.exp(np.log(held_out_mse(weights, data)) @ task.shares / 2)])

    return losses


def plane(task: Task, key: Array, size: int) -> Plane:
    """Descend from three random starts, and evaluate the bound on the plane through their ends.

    Args:
        task: With the Cramér-Rao bound as its objective.
        key: Draws the starts and the tissues.
        size: The number of values on each axis.
    """
    model = task.model
    space = task.space
    rng = generator(key)
    points = np.array([random_point(model, space, rng) for _ in range(_DESCENTS)], np.float32)
    values = draw(model, key, _PLANE_TISSUES)
    tissues = task.tissues(values, key, solver_for(model, space, points, values))

    def log_bound(point: Array) -> Array:
        return task.objective.loss(space.schedule(point), tissues)

    def total(points: Array, *_: object) -> tuple[Array, Array]:
        loss = jax.vmap(log_bound)(points).sum()
        return loss, loss

    stops = [points]
    Trainer(total, clip_to_box).run(
        points, key, steps=15 * _STOPS, rates=0.02, entries=_STOPS, on_parameters=stops.append
    )
    paths = np.array(stops).reshape(len(stops), _DESCENTS, -1).swapaxes(0, 1)
    origin = paths[0, -1]
    axes, triangle = np.linalg.qr((paths[1:, -1] - origin).T)
    axes *= np.where(np.diag(triangle) < 0, -1, 1)
    projected = (paths - origin) @ axes
    x, y = (
        np.linspace(u.min() - np.ptp(u) / 6 - 0.01, u.max() + np.ptp(u) / 6 + 0.01, size)
        for u in projected.T
    )
    grid = np.clip(origin + np.stack(np.meshgrid(x, y), axis=-1) @ axes.T, 0, 1)
    log_bounds = jax.jit(functools.partial(jax.lax.map, log_bound))(grid.reshape(-1, *space.shape))
    return Plane(x, y, np.exp(log_bounds).reshape(size, size), projected)
