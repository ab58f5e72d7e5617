"""Each loss over two of a schedule's values, and descents seen on one plane."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.stats import spearmanr

from autoprotocol.design import discrimination
from autoprotocol.design.bound import cramer_rao_bound
from autoprotocol.design.moves import random_point
from autoprotocol.design.space import clip_to_box
from autoprotocol.design.task import Task
from autoprotocol.estimators.fitting import RATE, regression_loss
from autoprotocol.estimators.network import measure, network_inputs
from autoprotocol.estimators.regressor import Perceptron, Regressor, whitening
from autoprotocol.forward.draws import draw
from autoprotocol.forward.signals import signals
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Trainer, generator

LOSSES = ("Dot product", "Euclidean", "Cramér-Rao bound", "Trained network")
_TISSUES = 8192
_HELD_OUT = 2048
_BOUND_TISSUES = 256
_HIDDEN = (48, 48)
_STEPS = 1500
_BATCH = 128
_DESCENTS = 3
_STOPS = 20


class Surface(NamedTuple):
    x_label: str
    x: np.ndarray
    y_label: str
    y: np.ndarray
    losses: dict[str, np.ndarray]
    """Each (y, x). The last two are RMSEs over the range."""

    def optimum(self, loss: str) -> tuple[int, int]:
        return divmod(int(np.argmin(self.losses[loss])), len(self.x))

    def rank_correlation(self, loss: str) -> float:
        """Spearman's, with the trained network's error."""
        cheap, true = (self.losses[name].ravel() for name in (loss, LOSSES[-1]))
        return float(spearmanr(cheap, true).statistic) if np.ptp(cheap) * np.ptp(true) else 0.0

    def regret(self, loss: str) -> float:
        """The network's error at this loss's optimum, over its least."""
        true = self.losses[LOSSES[-1]]
        return float(true[self.optimum(loss)] / np.min(true))


class Plane(NamedTuple):
    """The bound on the plane through the ends of three descents, and their paths' shadows on it."""

    x: np.ndarray
    y: np.ndarray
    bound: np.ndarray
    paths: np.ndarray
    """(descent, stop, 2)."""


def surfaces(task: Task, key: Array, size: int) -> list[Surface]:
    """One seeded pattern of B1, scaled to its peak. All else is alike for all images.

    The axes span the schedule's bounds, and ignore its budgets.
    """
    model, limits = task.model, task.space.limits
    low, high = (Schedule(*(x[-1] for x in end)) for end in (limits.low, limits.high))
    pattern = generator(key).uniform(size=limits.images)
    lines = [model.priors[f"{p.name}.shift_ppm"].middle for p in model.pools if not p.lineshape]
    offset_ppm = np.clip(
        lines[0] if lines else high.offset_ppm / 4, low.offset_ppm, high.offset_ppm
    )
    tr_s = limits.max_time_s / limits.images
    tsat_s = float(np.clip(tr_s / 2, low.tsat_s, high.tsat_s))
    trec_s = float(np.clip(tr_s - tsat_s, low.trec_s, high.trec_s))

    def schedule(peak_ut: Any, tsat_s: Any, flip_deg: Any, trec_s: Any) -> Schedule:
        b1_ut = peak_ut * pattern / pattern.max()
        return Schedule(*np.broadcast_arrays(b1_ut, tsat_s, offset_ppm, flip_deg, trec_s))

    def axis(field: str, least: float = 0.0) -> np.ndarray:
        return np.unique(
            np.linspace(
                max(getattr(low, field), least * getattr(high, field)), getattr(high, field), size
            )
        )

    peaks, tsats, flips, trecs = (
        axis("b1_ut", 1 / size),
        axis("tsat_s"),
        axis("flip_deg", 0.05),
        axis("trec_s"),
    )
    grid = [schedule(b1, t, high.flip_deg, trec_s) for t, b1 in itertools.product(tsats, peaks)]
    grid += [schedule(high.b1_ut, tsat_s, a, t) for t, a in itertools.product(trecs, flips)]
    losses, found = _losses(task, key), []
    first = losses(grid[0])  # compiles once, before the threads start
    for row in itertools.chain([first], in_parallel(losses, grid[1:])):
        found.append(row)
        task.progress("Training a network for each schedule", len(found) / len(grid))
    first, second = np.split(np.transpose(found), [len(tsats) * len(peaks)], axis=1)
    return [
        Surface(
            "Peak B1 (µT)",
            peaks,
            "Tsat (s)",
            tsats,
            dict(zip(LOSSES, first.reshape(4, len(tsats), -1))),
        ),
        Surface(
            "Flip angle (°)",
            flips,
            "TR (s)",
            tsat_s + trecs,
            dict(zip(LOSSES, second.reshape(4, len(trecs), -1))),
        ),
    ]


def _losses(task: Task, key: Array) -> Any:
    """From a schedule to its four losses. All get the same tissues, noise and first weights."""
    model, (tissue_key, noise_key, network_key, train_key) = task.model, jax.random.split(key, 4)
    values, entries = (
        draw(model, tissue_key, _TISSUES + _HELD_OUT),
        discrimination.entries(model, key),
    )
    size = task.space.limits.images + len(model.known)
    perceptron = Perceptron(_HIDDEN, len(model.estimate))
    weights = perceptron.first_weights(size, generator(network_key))

    def errors(weights: Any, key: Array, data: Any, picked: Array) -> tuple[Array, Array]:
        clean, own = jax.tree.map(lambda x: x[picked], data[0])
        inputs = network_inputs(model, *measure(model, clean, own, key))
        return regression_loss(
            model, model.estimate, Regressor(perceptron, weights, *data[1]), inputs, own
        )

    trainer = Trainer(
        lambda w, key, data: errors(w, key, data, jax.random.randint(key, (_BATCH,), 0, _TISSUES))
    )
    test = jax.jit(lambda w, data: errors(w, noise_key, data, _TISSUES + jnp.arange(_HELD_OUT))[1])

    @compiler.jit
    def simulate(schedule: Schedule) -> tuple[Array, Array, list[Array]]:
        clean, dictionary = (signals(model, schedule, x, "numerical") for x in (values, entries))
        some = {name: x[:_BOUND_TISSUES] for name, x in values.items()}
        least = jnp.exp(task.mean_log(cramer_rao_bound(model, schedule, some, "numerical")))
        cheap = [
            discrimination.dot_product(dictionary),
            discrimination.euclidean(dictionary),
            least,
        ]
        return clean, network_inputs(model, *measure(model, clean, values, noise_key)), cheap

    def losses(schedule: Schedule) -> Any:
        clean, inputs, cheap = simulate(schedule)
        data = ((clean, values), whitening(inputs, 1e-10))
        steps = math.ceil(_STEPS * task.effort)
        trained, _ = trainer.run(weights, train_key, steps=steps, rates=RATE, data=data, entries=1)
        return np.array([*cheap, np.exp(np.log(test(trained, data)) @ task.shares / 2)])

    return losses


def plane(task: Task, key: Array, size: int) -> Plane:
    model, space, rng = task.model, task.space, generator(key)
    points = np.array([random_point(model, space, rng) for _ in range(_DESCENTS)], np.float32)
    values = draw(model, key, 64)
    log_bound = functools.partial(
        task.log_bound, space, task.solver_for(space, points, values), values
    )
    trainer = Trainer(lambda points, *_: (jax.vmap(log_bound)(points).sum(),) * 2, clip_to_box)
    stops = [points]
    trainer.run(
        points, key, steps=15 * _STOPS, rates=0.02, entries=_STOPS, on_parameters=stops.append
    )
    paths = np.array(stops).reshape(len(stops), _DESCENTS, -1).swapaxes(0, 1)
    origin = paths[0, -1]
    axes, signs = np.linalg.qr((paths[1:, -1] - origin).T)
    axes *= np.where(np.diag(signs) < 0, -1, 1)
    shadows = (paths - origin) @ axes
    x, y = (
        np.linspace(u.min() - np.ptp(u) / 6 - 0.01, u.max() + np.ptp(u) / 6 + 0.01, size)
        for u in shadows.T
    )
    grid = np.clip(origin + np.stack(np.meshgrid(x, y), axis=-1) @ axes.T, 0, 1)
    found = jax.jit(functools.partial(jax.lax.map, log_bound))(grid.reshape(-1, *space.shape))
    return Plane(x, y, np.exp(found).reshape(size, size), shadows)
