"""Preconditioned Langevin dynamics, for a batch of independent problems or for one large one.

A step is z ← z - h·SSᵀ∇U + √(2h)·Sξ, where exp(-U) is the density and SSᵀ resembles its covariance.

- A target that gives U gets a Metropolis test, so S may follow the position along a curved ridge.
  Each problem's h is tuned to the rate of acceptance.
- A target that gives only an estimate of ∇U, from a minibatch, must keep S fixed. Then h is set by
  the stiffest direction, and ξ is averaged over two steps (Leimkuhler and Matthews 2013), which
  leaves a Gaussian's variance exact at any stable h.

Bounded parameters lie in a unit box. With the test, `in_box` samples them there, since logits would
bend a straight ridge. Without it they are sampled as logits, with `walls` in the energy.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.special import expit

from autoprotocol.inference.least_squares import Gaussian, Linearize

_ACCEPTED = 0.25  # low, since walls and bends refuse steps of any size
_STABLE = 0.7  # h times the largest curvature; 2 is the limit without gradient noise
_MOST_DRIFT = 2.0  # in standard deviations, so that a steep wall cannot throw a chain away
_POWER_STEPS = 8
_WALL, _NEAR = 5.0, 0.15


class Preconditioner(Protocol):
    def spread(self, white: np.ndarray, /) -> np.ndarray:
        """S times it."""

    def gather(self, slope: np.ndarray, /) -> np.ndarray:
        """Sᵀ times it."""


class Dense(NamedTuple):
    """For each problem, from the Cholesky factor of a precision."""

    factor: np.ndarray
    inverse: np.ndarray

    @classmethod
    def of(cls, precision: np.ndarray) -> "Dense":
        factor = np.linalg.cholesky(precision)
        return cls(factor, np.linalg.inv(factor))

    def spread(self, white: np.ndarray) -> np.ndarray:
        return np.einsum("pji,pj->pi", self.inverse, white)

    def gather(self, slope: np.ndarray) -> np.ndarray:
        return np.einsum("pij,pj->pi", self.inverse, slope)


class Point(NamedTuple):
    slope: np.ndarray
    """(problem, unknown)."""
    preconditioner: Preconditioner
    energy: np.ndarray | None = None
    """U of each problem. It needs an exact slope and a `Dense` preconditioner."""


Target: TypeAlias = Callable[[np.ndarray], Point]


def chain(
    target: Target, start: np.ndarray, rng: np.random.Generator, warmup: int, step: float = 0.3
) -> Iterator[np.ndarray]:
    """The positions after the warm-up, without end. `stable_step` gives a minibatch's `step`."""
    position, here = start, target(start)
    steps, noise = np.full((len(start), 1), step), rng.standard_normal(start.shape)
    while True:
        previous, noise = noise, rng.standard_normal(start.shape)
        kick = (noise + previous) / 2 if here.energy is None else noise
        move = here.preconditioner.spread(_drift(here, steps) + np.sqrt(2 * steps) * kick)
        there = target(position + move)
        if here.energy is None:
            position, here = position + move, there
        else:
            odds = _log_flow(there, -move, steps) - _log_flow(here, move, steps)
            chance = np.exp(np.minimum(np.nan_to_num(odds, nan=-np.inf), 0))
            is_taken = rng.random(len(start)) < chance
            position, here = position + is_taken[:, None] * move, _mixed(is_taken, there, here)
            if warmup > 0:
                steps = np.minimum(steps * np.exp(0.3 * (chance[:, None] - _ACCEPTED)), 1.5)
        if (warmup := warmup - 1) < 0:
            yield position


def stable_step(exact: Target, position: np.ndarray, rng: np.random.Generator) -> float:
    """By power iteration on differences of the exact slope."""
    here, direction, curvature = exact(position), rng.standard_normal(position.shape), 1.0
    for _ in range(_POWER_STEPS):
        direction *= 0.3 / np.abs(direction).max()
        there = exact(position + here.preconditioner.spread(direction))
        turned = here.preconditioner.gather(there.slope - here.slope)
        curvature, direction = float(np.linalg.norm(turned) / np.linalg.norm(direction)), turned
    return _STABLE / max(curvature, 1)


def walls(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The energy, slope and a safe curvature of each logit, if its place is uniform in the box."""
    places = expit(logits)
    energy = np.abs(logits) + 2 * np.log1p(np.exp(-np.abs(logits)))
    return energy, 2 * places - 1, 0.2 + places * (1 - places)


def in_box(linearize: Linearize, prior: Gaussian, problems: np.ndarray) -> Target:
    """The posteriors of least-squares problems. Steps shrink near a wall, and none may cross it."""
    prior = prior.of(problems)

    def target(points: np.ndarray) -> Point:
        inside = np.clip(points, 1e-9, 1 - 1e-9)
        local, near = linearize(inside, problems), _WALL / (inside * (1 - inside) + _NEAR) ** 2
        precision = local.curvature + prior.precision + near[..., None] * np.eye(points.shape[1])
        energy = (local.misfit + prior.distance2(inside)) / 2
        energy[(inside != points).any(axis=1)] = np.inf
        return Point(local.total_slope(prior), Dense.of(precision), energy)

    return target


def _drift(point: Point, steps: np.ndarray) -> np.ndarray:
    return np.clip(-steps * point.preconditioner.gather(point.slope), -_MOST_DRIFT, _MOST_DRIFT)


def _log_flow(origin: Point, move: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The density at the origin times that of proposing this move from it."""
    assert isinstance(origin.preconditioner, Dense)
    factor = origin.preconditioner.factor
    kick = np.einsum("pji,pj->pi", factor, move) - _drift(origin, steps)
    narrowing = np.log(np.diagonal(factor, axis1=1, axis2=2))
    return (narrowing - kick**2 / (4 * steps)).sum(axis=1) - origin.energy


def _mixed(is_new: np.ndarray, new: tuple, old: tuple) -> Point:
    """Overwrites the old point's arrays."""
    for own, other in zip(old, new):
        if isinstance(own, tuple):
            _mixed(is_new, other, own)
        else:
            own[is_new] = other[is_new]
    return old  # type: ignore[return-value]


def thinned(
    positions: Iterator[np.ndarray], steps: float, most: int
) -> tuple[Iterator[np.ndarray], int]:
    """Up to `most` evenly spaced positions out of the next steps, and how many those are."""
    count = max(round(steps), 8)
    stride = math.ceil(count / most)
    return itertools.islice(positions, 0, count, stride), math.ceil(count / stride)
