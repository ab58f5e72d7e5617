"""Preconditioned Langevin dynamics, for a batch of independent problems or for one large one.

A step is z ← z - h·SSᵀ∇U + √(2h)·Sξ, where exp(-U) is the density and SSᵀ resembles its covariance.

- A target that gives U gets a Metropolis test, so S may follow the position along a curved ridge.
  Each problem's h is tuned to the acceptance rate.
- A target that gives only an estimate of ∇U, from a minibatch, must keep S fixed. Then h is set by
  the stiffest direction, and ξ is averaged over two steps (Leimkuhler and Matthews 2013), which
  leaves a Gaussian's variance exact at any stable h.

Bounded parameters lie in a unit box. With the test, `in_box` samples them there, since logits would
bend a straight ridge. Without it they are sampled as logits, with `logit_log_jacobian`.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from autoprotocol.inference.least_squares import (
    Gaussian,
    Indices,
    Linearize,
    Matrices,
    Points,
    Scalars,
)

_TARGET_ACCEPTANCE = 0.25  # low, since bounds and bends reject steps of any size
_STABLE_STEP = 0.7  # h times the Hessian's largest eigenvalue; 2 is the limit without noise
_MAX_DRIFT = 2.0  # in standard deviations, so that a steep gradient cannot throw a chain away
_POWER_ITERATIONS = 8
_BARRIER_STRENGTH = 5.0
_BARRIER_WIDTH = 0.15


class Preconditioner(Protocol):
    """The matrix S."""

    def apply(self, white: np.ndarray, /) -> np.ndarray:
        """S times this."""

    def apply_transpose(self, gradient: np.ndarray, /) -> np.ndarray:
        """Sᵀ times this."""


class Dense(NamedTuple):
    """S = L⁻ᵀ for each problem, where LLᵀ is a precision matrix."""

    factor: Matrices
    inverse: Matrices

    @classmethod
    def of(cls, precision: Matrices) -> Dense:
        factor = np.linalg.cholesky(precision)
        return cls(factor, np.linalg.inv(factor))

    def apply(self, white: Points) -> Points:
        return np.einsum("pji,pj->pi", self.inverse, white)

    def apply_transpose(self, gradient: Points) -> Points:
        return np.einsum("pij,pj->pi", self.inverse, gradient)


class Point(NamedTuple):
    """What a target says about one position of each chain."""

    gradient: Points
    preconditioner: Preconditioner
    energy: Scalars | None = None
    """U. It needs an exact gradient and a `Dense` preconditioner."""


type Target = Callable[[Points], Point]


def chain(
    target: Target, start: Points, rng: np.random.Generator, warmup: int, step: float = 0.3
) -> Iterator[Points]:
    """Yield the positions after the warm-up, without end.

    Args:
        target: The density to sample.
        start: The first position of each problem's chain.
        rng: The source of randomness.
        warmup: The number of steps that tune h and are discarded.
        step: The first h. For a minibatch target it stays fixed; `stable_step` gives it.
    """
    position = start
    current = target(start)
    steps = np.full((len(start), 1), step)
    noise = rng.standard_normal(start.shape)
    while True:
        previous_noise = noise
        noise = rng.standard_normal(start.shape)
        diffusion = (noise + previous_noise) / 2 if current.energy is None else noise
        move = current.preconditioner.apply(_drift(current, steps) + np.sqrt(2 * steps) * diffusion)
        proposed = target(position + move)
        if current.energy is None:
            position = position + move
            current = proposed
        else:
            log_ratio = _log_flux(proposed, -move, steps) - _log_flux(current, move, steps)
            acceptance = np.exp(np.minimum(np.nan_to_num(log_ratio, nan=-np.inf), 0))
            is_accepted = rng.random(len(start)) < acceptance
            position = position + is_accepted[:, None] * move
            _overwrite(current, proposed, is_accepted)
            if warmup > 0:
                factor = np.exp(0.3 * (acceptance[:, None] - _TARGET_ACCEPTANCE))
                steps = np.minimum(steps * factor, 1.5)
        if (warmup := warmup - 1) < 0:
            yield position


def stable_step(exact: Target, position: Points, rng: np.random.Generator) -> float:
    """A stable h near this position, by power iteration on differences of the exact gradient."""
    centre = exact(position)
    direction = rng.standard_normal(position.shape)
    eigenvalue = 1.0
    for _ in range(_POWER_ITERATIONS):
        direction *= 0.3 / np.abs(direction).max()
        moved = exact(position + centre.preconditioner.apply(direction))
        product = centre.preconditioner.apply_transpose(moved.gradient - centre.gradient)
        eigenvalue = float(np.linalg.norm(product) / np.linalg.norm(direction))
        direction = product
    return _STABLE_STEP / max(eigenvalue, 1)


def logit_log_jacobian(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log density of the logit of a uniform variable, element by element.

    Returns:
        log|dx/dz| for x = expit(z), its derivative, and a stand-in for its second derivative that
        stays below -0.2, for preconditioning. Subtract them from the energy's terms.
    """
    x = expit(logits)
    log_jacobian = -np.abs(logits) - 2 * np.log1p(np.exp(-np.abs(logits)))
    return log_jacobian, 1 - 2 * x, -0.2 - x * (1 - x)


def in_box(linearize: Linearize, prior: Gaussian, problems: Indices) -> Target:
    """The posteriors of least-squares problems. Steps shrink near a bound, and none may cross it.

    Args:
        linearize: The problems' residuals.
        prior: Of each problem.
        problems: The problem that each chain samples.
    """
    prior = prior.select(problems)

    def target(x: Points) -> Point:
        inside = np.clip(x, 1e-9, 1 - 1e-9)
        fit = linearize(inside, problems)
        barrier = _BARRIER_STRENGTH / (inside * (1 - inside) + _BARRIER_WIDTH) ** 2
        precision = fit.hessian + prior.precision + barrier[..., None] * np.eye(x.shape[1])
        energy = (fit.chi2 + prior.mahalanobis2(inside)) / 2
        energy[(inside != x).any(axis=1)] = np.inf
        return Point(fit.posterior_gradient(prior), Dense.of(precision), energy)

    return target


def thinned(
    positions: Iterator[np.ndarray], steps: float, most: int
) -> tuple[Iterator[np.ndarray], int]:
    """Up to `most` evenly spaced positions out of the next `steps`, and how many those are."""
    count = max(round(steps), 8)
    stride = math.ceil(count / most)
    return itertools.islice(positions, 0, count, stride), math.ceil(count / stride)


def _drift(point: Point, steps: np.ndarray) -> Points:
    whitened = point.preconditioner.apply_transpose(point.gradient)
    return np.clip(-steps * whitened, -_MAX_DRIFT, _MAX_DRIFT)


def _log_flux(origin: Point, move: Points, steps: np.ndarray) -> Scalars:
    """The log of the density at the origin times that of proposing this move from it."""
    assert isinstance(origin.preconditioner, Dense)
    factor = origin.preconditioner.factor
    diffusion = np.einsum("pji,pj->pi", factor, move) - _drift(origin, steps)
    log_diagonal = np.log(np.diagonal(factor, axis1=1, axis2=2))
    return (log_diagonal - diffusion**2 / (4 * steps)).sum(axis=1) - origin.energy


def _overwrite(old: tuple, new: tuple, is_new: np.ndarray) -> None:
    for kept, replacement in zip(old, new):
        if isinstance(kept, tuple):
            _overwrite(kept, replacement, is_new)
        else:
            kept[is_new] = replacement[is_new]
