"""The Bloch-McConnell equations, solved by the matrix exponential."""

import collections
import functools
import operator
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from autoprotocol.physics.dephasing import dephase
from autoprotocol.physics.exponential import expm1
from autoprotocol.physics.kernels import once
from autoprotocol.physics.lineshapes import saturation_rate
from autoprotocol.physics.pools import Magnetization, Pool, Tissue
from autoprotocol.physics.solver import Step

_Vector: TypeAlias = dict[int, Any]
"""The rows that are not zero."""
_Matrix: TypeAlias = collections.defaultdict[tuple[int, int], Any]
"""The entries that are not zero."""


class Numerical:
    """M(t) = exp(At) M(0), exact to rounding for any pools, offset and duration."""

    elementwise: ClassVar[bool] = False

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue
        # Rows: every pool's z, the constant 1 that drives recovery, then the liquids' x and y.
        self.one = len(tissue.pools)
        self.x = self.one + 1
        self.y = self.x + len(tissue.liquids)
        self.size = self.y + len(tissue.liquids)

    def saturate(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Step:
        tissue, one, x, y = self.tissue, self.one, self.x, self.y
        # Water's z and x are turned so that the first lies along the effective field. Any angle
        # gives the same result; this one puts the slowest mode on an axis, where float32 keeps its
        # digits through the thousands of turns that the other modes make.
        across, along = jax.lax.stop_gradient(
            (amplitude_rad_s, tissue.water.shift_rad_s - offset_rad_s)
        )
        along = jnp.where(jnp.abs(along) < 1e-6, 1e-6, along)
        field = jnp.sqrt(across**2 + along**2)
        sin, cos = across / field, along / field
        generator = _turned_matrix(self._generator(amplitude_rad_s, offset_rad_s), x, sin, cos)
        change = expm1(_dense(generator, self.size, duration_s))

        def step(state: Magnetization) -> Magnetization:
            start = dict(enumerate((*state.z, 1.0)))
            start |= dict(enumerate(state.x, x)) | dict(enumerate(state.y, y))
            turned = _advance(change, _turned(start, x, sin, cos))
            end = tuple(_turned(turned, x, -sin, cos).values())
            isochromat = Magnetization(z=end[:one], x=end[x:y], y=end[y:])
            return dephase(isochromat, tissue, amplitude_rad_s, offset_rad_s, duration_s)

        return step

    def relax(self, duration_s: Array) -> Step:
        change = expm1(_dense(self._longitudinal(), self.one, duration_s))

        def step(state: Magnetization) -> Magnetization:
            # The distance from equilibrium needs no constant row.
            end = _advance(change, {i: z - 1 for i, z in enumerate(state.z)})
            return Magnetization(z=tuple(1 + z for z in end.values()))

        return step

    def propagator(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Array:
        """exp(At) for one isochromat, as (row, column, batch)."""
        generator = _dense(self._generator(amplitude_rad_s, offset_rad_s), self.size, duration_s)
        return expm1(generator) + jnp.eye(self.size)[..., None]

    def _longitudinal(self) -> _Matrix:
        a: _Matrix = collections.defaultdict(float)
        for i, pool in enumerate(self.tissue.pools):
            a[i, i] -= pool.r1_hz
        _add_exchange(a, self.tissue.exchanging, 0)
        return a

    def _generator(self, amplitude: Array, offset: Array) -> _Matrix:
        tissue, x, y, a = self.tissue, self.x, self.y, self._longitudinal()
        _add_exchange(a, tissue.solutes, x)
        _add_exchange(a, tissue.solutes, y)
        for i, pool in enumerate(tissue.pools):
            a[i, self.one] = pool.r1_hz
        for i, pool in enumerate(tissue.liquids):
            a[x + i, x + i] -= pool.r2_hz
            a[y + i, y + i] -= pool.r2_hz
            a[x + i, y + i], a[y + i, x + i] = pool.shift_rad_s - offset, offset - pool.shift_rad_s
            a[y + i, i], a[i, y + i] = amplitude, -amplitude
        if tissue.semisolid is not None:
            last = self.one - 1
            a[last, last] -= saturation_rate(tissue, tissue.semisolid, amplitude, offset)
        return a


def _add_exchange(a: _Matrix, pools: tuple[Pool, ...], water: int) -> None:
    """In one component, whose rows are water's and then the pools'."""
    for row, pool in enumerate(pools, water + 1):
        a[water, row], a[row, water] = pool.k_hz * pool.fraction, pool.k_hz
        a[water, water] -= a[water, row]
        a[row, row] -= pool.k_hz


def _turned(vector: _Vector, x_row: int, sin: Array, cos: Array) -> _Vector:
    if not {0, x_row} & vector.keys():
        return vector
    z, x = vector.get(0, 0.0), vector.get(x_row, 0.0)
    return vector | {0: cos * z + sin * x, x_row: cos * x - sin * z}


def _turned_matrix(a: _Matrix, x_row: int, sin: Array, cos: Array) -> _Matrix:
    """R A Rᵀ: twice, turn every column and transpose."""
    for _ in range(2):
        columns: dict[int, _Vector] = collections.defaultdict(dict)
        for (i, j), entry in a.items():
            columns[j][i] = entry
        a = collections.defaultdict(float)
        for j, column in columns.items():
            a.update({(j, i): entry for i, entry in _turned(column, x_row, sin, cos).items()})
    return a


def _dense(a: _Matrix, size: int, duration_s: Array) -> Array:
    """A·t, as (row, column, voxel)."""
    scaled = jnp.broadcast_arrays(jnp.zeros(1), *(entry * duration_s for entry in a.values()))
    zero, entries = scaled[0], dict(zip(a, scaled[1:]))
    flat = [entries.get((i, j), zero) for i in range(size) for j in range(size)]
    return jnp.stack(flat).reshape(size, size, -1)


def _advance(change: Array, start: _Vector) -> _Vector:
    """(I + change) · start."""
    columns = (change[:, j] * value for j, value in start.items())
    moved = once(functools.reduce(operator.add, columns))
    return {i: row + start.get(i, 0.0) for i, row in enumerate(moved)}
