"""The Bloch-McConnell equations, solved by the matrix exponential."""

import collections
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.physics.dephasing import dephase
from autoprotocol.physics.exponential import expm1
from autoprotocol.physics.kernels import once
from autoprotocol.physics.lineshapes import saturation_rate
from autoprotocol.physics.pools import Magnetization, Pool, Tissue
from autoprotocol.physics.solver import Step

_Term: TypeAlias = tuple[Array, Sequence[tuple[int, int, int]]]
"""A rate, and the (row, column, sign) of each entry that it adds to."""


class Numerical:
    """M(t) = exp(At) M(0), exact to rounding for any pools, offset and duration."""

    elementwise: ClassVar[bool] = False

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue

    def saturate(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Step:
        tissue = self.tissue
        liquids = tissue.liquids
        # Rows: every pool's z, the constant 1 that drives recovery, then the liquids' x and y.
        one = len(tissue.pools)
        x, y = one + 1, one + 1 + len(liquids)
        terms = _longitudinal(tissue)
        terms += _exchange(tissue.solutes, (x, y))
        for i, pool in enumerate(tissue.pools):
            terms.append((pool.r1_hz, [(i, one, 1)]))
        for i, liquid in enumerate(liquids):
            terms += [
                (liquid.r2_hz, [(x + i, x + i, -1), (y + i, y + i, -1)]),
                (liquid.shift_rad_s - offset_rad_s, [(x + i, y + i, 1), (y + i, x + i, -1)]),
                (amplitude_rad_s, [(y + i, i, 1), (i, y + i, -1)]),
            ]
        if tissue.semisolid is not None:
            rate = saturation_rate(tissue, tissue.semisolid, amplitude_rad_s, offset_rad_s)
            terms.append((rate, [(one - 1, one - 1, -1)]))
        frame = _Frame.along(amplitude_rad_s, tissue.water.shift_rad_s - offset_rad_s, x)
        change = expm1(_assemble(frame.turn_terms(terms), y + len(liquids), duration_s))

        def step(state: Magnetization) -> Magnetization:
            start = dict(enumerate((*state.z, jnp.ones(()))))
            start |= dict(enumerate(state.x, x)) | dict(enumerate(state.y, y))
            end = frame.turn_back(_advance(change, frame.turn(start)))
            isochromat = Magnetization(z=end[:one], x=end[x:y], y=end[y:])
            return dephase(isochromat, tissue, amplitude_rad_s, offset_rad_s, duration_s)

        return step

    def relax(self, duration_s: Array) -> Step:
        tissue = self.tissue
        change = expm1(_assemble(_longitudinal(tissue), len(tissue.pools), duration_s))

        def step(state: Magnetization) -> Magnetization:
            # The distance from equilibrium needs no constant row.
            end = _advance(change, {i: z - 1 for i, z in enumerate(state.z)})
            return Magnetization(z=tuple(1 + z for z in end))

        return step


class _Frame(NamedTuple):
    """Water's z and x rows, turned so that the first lies along the effective field.

    Any angle gives the same result. This one puts the slowest mode on an axis, where float32 keeps
    its digits through the thousands of turns that the other modes make.
    """

    sin: Array
    cos: Array
    x_row: int

    @classmethod
    def along(cls, amplitude: Array, detuning: Array, x_row: int) -> "_Frame":
        amplitude, detuning = jax.lax.stop_gradient((amplitude, detuning))
        detuning = jnp.where(jnp.abs(detuning) < 1e-6, 1e-6, detuning)
        field = jnp.sqrt(amplitude**2 + detuning**2)
        return cls(amplitude / field, detuning / field, x_row)

    def turn_terms(self, terms: Sequence[_Term]) -> list[_Term]:
        # Each row becomes some rows, with a sign and a factor: sine, cosine or none.
        x = self.x_row
        parts = {0: [(0, 1, "c"), (x, -1, "s")], x: [(0, 1, "s"), (x, 1, "c")]}
        turned: list[_Term] = []
        for rate, entries in terms:
            by_factors = collections.defaultdict(list)
            for row, column, sign in entries:
                for (i, a, left), (j, b, right) in itertools.product(
                    parts.get(row, [(row, 1, "")]), parts.get(column, [(column, 1, "")])
                ):
                    by_factors[(left + right).count("s"), (left + right).count("c")].append(
                        (i, j, sign * a * b)
                    )
            turned += [(rate * self.sin**s * self.cos**c, e) for (s, c), e in by_factors.items()]
        return turned

    def turn(self, vector: dict[int, Array]) -> dict[int, Array]:
        z, x = vector[0], vector.get(self.x_row, 0.0)
        return vector | {0: self.cos * z + self.sin * x, self.x_row: self.cos * x - self.sin * z}

    def turn_back(self, vector: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(self._replace(sin=-self.sin).turn(dict(enumerate(vector))).values())


def _longitudinal(tissue: Tissue) -> list[_Term]:
    decay: list[_Term] = [(pool.r1_hz, [(i, i, -1)]) for i, pool in enumerate(tissue.pools)]
    return decay + _exchange(tissue.exchanging, (0,))


def _exchange(pools: Sequence[Pool], water_rows: Sequence[int]) -> list[_Term]:
    """Each pool's row follows water's, in each component."""
    terms: list[_Term] = []
    for i, pool in enumerate(pools, 1):
        for w in water_rows:
            terms += [
                (pool.k_hz * pool.fraction, [(w, w, -1), (w, w + i, 1)]),
                (pool.k_hz, [(w + i, w + i, -1), (w + i, w, 1)]),
            ]
    return terms


def _assemble(terms: Sequence[_Term], size: int, duration_s: Array) -> Array:
    """A·t as one product of a constant pattern with the rates, which compiles quickly."""
    pattern = np.zeros((size, size, len(terms)), np.int8)
    for index, (_, entries) in enumerate(terms):
        for row, column, sign in entries:
            pattern[row, column, index] += sign
    rates = jnp.stack(jnp.broadcast_arrays(*(rate * duration_s for rate, _ in terms)))
    rates = rates.reshape(len(terms), -1)  # scalars alone still make a batch of one
    rates = jax.lax.optimization_barrier(rates)  # or XLA splits the product, term by term
    return jnp.tensordot(pattern.astype(rates.dtype), rates, 1, precision="highest")


def _advance(change: Array, start: dict[int, Array]) -> tuple[Array, ...]:
    """(I + change) · start, for a vector given by its rows that are not zero."""
    columns = (change[:, j] * value for j, value in start.items())
    moved = once(functools.reduce(operator.add, columns))
    return tuple(row + start[i] if i in start else row for i, row in enumerate(moved))
