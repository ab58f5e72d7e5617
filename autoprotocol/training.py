"""The one training loop: Adam or Muon with a cosine rate, for any loss. It knows no MRI."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from autoprotocol.runtime import compiler
from autoprotocol.runtime.checkpoint import NO_CHECKPOINT, Checkpoint
from autoprotocol.runtime.devices import stop_if_cancelled

Loss: TypeAlias = Callable[[Any, Array, Any], tuple[Array, Array]]
"""(parameters, key, data) to the number to minimize and an array of figures to record."""


_ADAM = optax.scale_by_adam(b2=0.99)
_WARMUP = 0.02


class Progress(Protocol):
    """Told how far a named stage has come, from 0 to 1."""

    def __call__(self, stage: str, done: float, /) -> None: ...


def muon(narrowest: int = 64) -> Any:
    """Orthogonalized steps for layers at least this wide. It pays with large batches."""
    layouts = functools.partial(jax.tree.map, lambda _: optax.contrib.MuonDimensionNumbers())
    orthogonal = optax.contrib.scale_by_muon(weight_dimension_numbers=layouts)
    return optax.partition(
        {"layer": optax.chain(orthogonal, optax.scale(4.0)), "other": _ADAM},
        functools.partial(
            jax.tree.map, lambda x: "layer" if x.ndim == 2 and x.shape[1] >= narrowest else "other"
        ),
    )


def labelled(progress: Progress, label: str) -> Progress:
    """For one of several jobs that have the same stages."""
    return lambda stage, done: progress(f"{label}: {stage}", done)


def silent(stage: str, done: float, /) -> None:
    """Shows no progress."""


def generator(key: Array) -> np.random.Generator:
    """NumPy's random numbers, from a key."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


class Curve(NamedTuple):
    """A loss's figures, each averaged over the steps since the previous entry."""

    steps: np.ndarray
    metrics: np.ndarray


class Trainer:
    """Compiles once for a loss; the rates, the step count and the data may then change freely.

    A loss with convolutions needs `stepwise`: inside a compiled loop, XLA runs their gradients 25
    times slower on a CPU. Each step is then an entry, and is large enough to share between cores.
    """

    def __init__(
        self,
        loss: Loss,
        project: Callable[[Any], Any] = lambda x: x,
        decay: bool = True,
        direction: Any = _ADAM,
        stepwise: bool = False,
        checkpoint: Checkpoint = NO_CHECKPOINT,
        quick_compile: bool = True,
    ) -> None:
        self._start, self._stepwise = jax.jit(direction.init), stepwise
        self._checkpoint = checkpoint
        self._advance = compiler.jit(
            functools.partial(_advance, loss, project, decay, direction, stepwise),
            one_thread=not stepwise,
            quick_compile=quick_compile,
        )

    def run(
        self,
        parameters: Any,
        key: Array,
        *,
        steps: int,
        rates: Any,
        data: Any = None,
        entries: int = 40,
        on_entry: Callable[[float], None] = lambda done: None,
        on_parameters: Callable[[Any], None] = lambda parameters: None,
    ) -> tuple[Any, Curve]:
        """`rates` is the peak learning rate, or a tree of them that is a prefix of `parameters`."""
        name = self._checkpoint.name(parameters, key, steps, rates, data, entries)
        first = (parameters, self._start(parameters), np.empty(0))
        parameters, state, done = self._checkpoint.get(name, first)
        figures = list(done)
        marks = [*range(0, steps, 1 if self._stepwise else math.ceil(steps / entries)), steps]
        if figures:
            on_entry(marks[len(figures)] / steps)
        for start, stop in itertools.pairwise(marks[len(figures) :]):
            stop_if_cancelled()
            parameters, state, mean = self._advance(
                parameters, state, key, start, stop, steps, rates, data
            )
            figures.append(np.asarray(mean))
            self._checkpoint.put(name, (parameters, state, np.array(figures)))
            on_entry(stop / steps)
            on_parameters(parameters)
        return parameters, Curve(np.array(marks[1:]), np.array(figures))


def _advance(
    loss: Loss,
    project: Callable[[Any], Any],
    decay: bool,
    optimizer: Any,
    stepwise: bool,
    parameters: Any,
    state: Any,
    key: Array,
    start: Array,
    stop: Array,
    steps: Array,
    rates: Any,
    data: Any,
) -> tuple[Any, Any, Array]:
    gradient = jax.jit(jax.grad(loss, has_aux=True))  # traced once, for its shape and its use

    def step(index: Array, carry: tuple[Any, Any, Array]) -> tuple[Any, Any, Array]:
        parameters, state, total = carry
        slope, figures = gradient(parameters, jax.random.fold_in(key, index), data)
        direction, state = optimizer.update(slope, state)
        done = (index + 0.5) / steps
        pace = jnp.minimum(done / _WARMUP, 1) * (1 + jnp.cos(jnp.pi * done)) / 2 if decay else 1
        updates = jax.tree.map(lambda r, d: optax.tree.scale(-r * pace, d), rates, direction)
        return project(optax.apply_updates(parameters, updates)), state, total + figures

    zero = optax.tree.zeros_like(gradient.eval_shape(parameters, key, data)[1])
    if stepwise:
        return step(start, (parameters, state, zero))
    parameters, state, total = jax.lax.fori_loop(start, stop, step, (parameters, state, zero))
    return parameters, state, total / (stop - start)
