"""The one training loop: Adam or Muon with a cosine learning rate, for any loss."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Float, Int, PRNGKeyArray, PyTree

from autoprotocol.runtime import compiler
from autoprotocol.runtime.checkpoint import NO_CHECKPOINT, Checkpoint
from autoprotocol.runtime.devices import stop_if_cancelled

type Loss = Callable[
    [PyTree, PRNGKeyArray, PyTree], tuple[Float[Array, ""], Float[Array, "*metric"]]
]
"""Maps (parameters, key, data) to the scalar to minimize and an array of metrics to record."""


_ADAM = optax.scale_by_adam(b2=0.99)
_WARMUP_FRACTION = 0.02


class Progress(Protocol):
    """A callback that is told how much of a named stage is done, from 0 to 1."""

    def __call__(self, stage: str, done: float, /) -> None: ...


def muon(min_width: int = 64) -> optax.GradientTransformation:
    """The Muon optimizer, as a `direction` for `Trainer`. It pays with large batches.

    Args:
        min_width: Matrices with at least this many columns get orthogonalized steps. All other
            parameters get Adam's.
    """
    layouts = functools.partial(jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers())
    orthogonal = optax.contrib.scale_by_muon(weight_dimension_numbers=layouts)
    return optax.partition(
        {"layer": optax.chain(orthogonal, optax.scale(4.0)), "other": _ADAM},
        functools.partial(
            jax.tree.map, lambda x: "layer" if x.ndim == 2 and x.shape[1] >= min_width else "other"
        ),
    )


def labelled(progress: Progress, label: str) -> Progress:
    """Prefix each stage's name with `label`, for one of several jobs with the same stages."""
    return lambda stage, done: progress(f"{label}: {stage}", done)


def silent(stage: str, done: float, /) -> None:
    """The `Progress` that shows nothing."""


def generator(key: PRNGKeyArray) -> np.random.Generator:
    """A NumPy random generator that is seeded from a JAX key."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


class Curve(NamedTuple):
    """A learning curve.

    Attributes:
        steps: The number of steps taken at each entry.
        metrics: The loss's metrics, averaged over the steps since the previous entry.
    """

    steps: Int[np.ndarray, " entry"]
    metrics: Float[np.ndarray, " entry *metric"]


class Trainer:
    """Stochastic gradient descent on one loss.

    It compiles once. The learning rates, the step count and the data may then change freely.

    Args:
        loss: The function to minimize.
        project: Applied to the parameters after each step, to keep them feasible.
        decay: Warm the learning rate up, and let it decay along a cosine. Otherwise it is constant.
        direction: Turns a gradient into a step's direction, before the learning rate. The default
            is Adam.
        stepwise: Run each step as a call of its own, which is then an entry of the curve and is
            shared between cores. A loss with convolutions needs this: inside a compiled loop, XLA
            runs their gradients 25 times slower on a CPU.
        checkpoint: Keeps the state after each entry, so that an interrupted run resumes.
        quick_compile: See `compiler.jit`.
    """

    def __init__(
        self,
        loss: Loss,
        project: Callable[[PyTree], PyTree] = lambda x: x,
        decay: bool = True,
        direction: optax.GradientTransformation = _ADAM,
        stepwise: bool = False,
        checkpoint: Checkpoint = NO_CHECKPOINT,
        quick_compile: bool = True,
    ) -> None:
        self._init_state = jax.jit(direction.init)
        self._stepwise = stepwise
        self._checkpoint = checkpoint
        self._advance = compiler.jit(
            functools.partial(_advance, loss, project, decay, direction, stepwise),
            one_thread=not stepwise,
            quick_compile=quick_compile,
        )

    def run(
        self,
        parameters: PyTree,
        key: PRNGKeyArray,
        *,
        steps: int,
        rates: PyTree,
        data: PyTree = None,
        entries: int = 40,
        on_entry: Callable[[float], None] = lambda done: None,
        on_parameters: Callable[[PyTree], None] = lambda parameters: None,
    ) -> tuple[PyTree, Curve]:
        """Minimize the loss.

        Args:
            parameters: The starting point.
            key: Each step's key is derived from it and the step's number.
            steps: How many steps to take.
            rates: The peak learning rate, or a tree of them that is a prefix of `parameters`.
            data: Passed on to the loss.
            entries: The most entries in the curve, unless the trainer is `stepwise`.
            on_entry: Called after each entry with the fraction of the steps that is done.
            on_parameters: Called after each entry with the current parameters.

        Returns:
            The final parameters and the learning curve.
        """
        name = self._checkpoint.name(parameters, key, steps, rates, data, entries)
        initial = (parameters, self._init_state(parameters), np.empty(0))
        parameters, state, recorded = self._checkpoint.get(name, initial)
        metrics = list(recorded)
        boundaries = [*range(0, steps, 1 if self._stepwise else math.ceil(steps / entries)), steps]
        if metrics:
            on_entry(boundaries[len(metrics)] / steps)
        for start, stop in itertools.pairwise(boundaries[len(metrics) :]):
            stop_if_cancelled()
            parameters, state, mean = self._advance(
                parameters, state, key, start, stop, steps, rates, data
            )
            metrics.append(np.asarray(mean))
            self._checkpoint.put(name, (parameters, state, np.array(metrics)))
            on_entry(stop / steps)
            on_parameters(parameters)
        return parameters, Curve(np.array(boundaries[1:]), np.array(metrics))


def _advance(
    loss: Loss,
    project: Callable[[PyTree], PyTree],
    decay: bool,
    optimizer: optax.GradientTransformation,
    stepwise: bool,
    parameters: PyTree,
    state: PyTree,
    key: PRNGKeyArray,
    start: Int[Array, ""],
    stop: Int[Array, ""],
    steps: Int[Array, ""],
    rates: PyTree,
    data: PyTree,
) -> tuple[PyTree, PyTree, Float[Array, "*metric"]]:
    """Take the steps from `start` to `stop`. Returns the parameters, state and mean metrics."""
    gradient_of = jax.jit(jax.grad(loss, has_aux=True))  # traced once, for its shape and its use

    def step(index: Array, carry: tuple[PyTree, PyTree, Array]) -> tuple[PyTree, PyTree, Array]:
        parameters, state, total = carry
        gradient, metrics = gradient_of(parameters, jax.random.fold_in(key, index), data)
        direction, state = optimizer.update(gradient, state)
        done = (index + 0.5) / steps
        learning_rate_scale = (
            jnp.minimum(done / _WARMUP_FRACTION, 1) * (1 + jnp.cos(jnp.pi * done)) / 2
            if decay
            else 1
        )
        updates = jax.tree.map(
            lambda rate, step_direction: optax.tree.scale(
                -rate * learning_rate_scale, step_direction
            ),
            rates,
            direction,
        )
        return project(optax.apply_updates(parameters, updates)), state, total + metrics

    zero = optax.tree.zeros_like(gradient_of.eval_shape(parameters, key, data)[1])
    if stepwise:
        return step(start, (parameters, state, zero))
    parameters, state, total = jax.lax.fori_loop(start, stop, step, (parameters, state, zero))
    return parameters, state, total / (stop - start)
