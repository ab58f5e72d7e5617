"""The Bloch-McConnell equations of a tissue, dM/dt = A M, and their exponentials."""

import collections
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.physics.exponential import expm1
from autoprotocol.physics.kernels import PerVoxel
from autoprotocol.physics.lineshapes import absorption
from autoprotocol.physics.pools import Pool, Tissue
from autoprotocol.runtime.compiler import materialize

type Vector = dict[int, Any]
"""A sparse state: the nonzero entries, by row."""
type _Matrix = collections.defaultdict[tuple[int, int], Any]
"""A sparse matrix: the nonzero entries, by (row, column)."""


class Equations:
    """The propagators of one tissue, each as exp(At) - I of shape (row, column, voxel).

    Attributes:
        one: The row of the constant 1 that drives recovery. Each pool's z comes before it.
        x: The row of water's x, which the solutes' x follow.
        y: The row of water's y, which the solutes' y follow.
        size: The number of rows.
    """

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue
        self.one = len(tissue.pools)
        self.x = self.one + 1
        self.y = self.x + len(tissue.liquids)
        self.size = self.y + len(tissue.liquids)

    def longitudinal(self, duration_s: Array) -> Float[Array, "pool pool voxel"]:
        """Relaxation and exchange without RF, acting on each pool's z - 1."""
        return expm1(_dense(self._longitudinal(), self.one, duration_s))

    def change(
        self,
        amplitude: PerVoxel,
        offset: PerVoxel,
        duration_s: PerVoxel,
        quadrature: PerVoxel | None = None,
        absorbs: PerVoxel | None = None,
    ) -> Float[Array, "row row voxel"]:
        """exp(At) - I under constant RF. Each argument is a scalar or of shape (voxel,).

        Args:
            amplitude: The component of ω1 at a phase of 0, as the voxel sees it, in rad/s.
            offset: The RF's frequency offset in rad/s.
            duration_s: The time t.
            quadrature: The component of ω1 at a phase of 90° in rad/s, or None for zero.
            absorbs: The semisolid pool's `absorption` at this offset, if it is already known.
        """
        generator = self._generator(amplitude, offset, quadrature, absorbs)
        return expm1(_dense(generator, self.size, duration_s))

    def along_field(
        self, amplitude: PerVoxel, offset: PerVoxel, duration_s: PerVoxel
    ) -> tuple[Float[Array, "row row voxel"], Float[Array, "#voxel"], Float[Array, "#voxel"]]:
        """`change` for a long pulse, in the frame that is tilted to water's effective field.

        Water's z and x are rotated so that z lies along the effective field. Any angle gives the
        same result; this one puts the slowest mode on an axis, where float32 keeps its digits
        through the thousands of turns that the other modes make.

        Returns:
            The matrix, and the sine and cosine of the tilt, for `tilted`.
        """
        transverse, detuning = jax.lax.stop_gradient(
            (amplitude, self.tissue.water.shift_rad_s - offset)
        )
        detuning = jnp.where(jnp.abs(detuning) < 1e-6, 1e-6, detuning)
        field = jnp.sqrt(transverse**2 + detuning**2)
        sin = jnp.asarray(transverse) / field
        cos = detuning / field
        generator = self._tilted_matrix(self._generator(amplitude, offset), sin, cos)
        return expm1(_dense(generator, self.size, duration_s)), sin, cos

    def tilted(self, vector: Vector, sin: PerVoxel, cos: PerVoxel) -> Vector:
        """The vector with water rotated about y, by the angle of this sine and cosine."""
        if not {0, self.x} & vector.keys():
            return vector
        z = vector.get(0, 0.0)
        x = vector.get(self.x, 0.0)
        return vector | {0: cos * z + sin * x, self.x: cos * x - sin * z}

    def turn(
        self,
        pairs: Iterable[tuple[int, int]],
        sin: Float[Array, "#voxel"],
        cos: Float[Array, "#voxel"],
    ) -> Float[Array, "row row voxel"]:
        """R - I, where R rotates each pair of rows (a, b) to (a cos + b sin, b cos - a sin)."""
        antisymmetric = np.zeros((self.size, self.size, 1))
        for a, b in pairs:
            antisymmetric[a, b] = 1
            antisymmetric[b, a] = -1
        plane = np.eye(self.size)[..., None] * antisymmetric.any(axis=0)
        return materialize(materialize(cos - 1) * plane + materialize(sin) * antisymmetric)

    def precession(
        self, sin: Float[Array, "#voxel"], cos: Float[Array, "#voxel"]
    ) -> Float[Array, "row row voxel"]:
        """R - I for all pools precessing about z, by the angle of this sine and cosine."""
        return self.turn(zip(range(self.x, self.y), range(self.y, self.size)), sin, cos)

    def _tilted_matrix(self, a: _Matrix, sin: PerVoxel, cos: PerVoxel) -> _Matrix:
        """R A Rᵀ, by rotating every column and transposing, twice."""
        for _ in range(2):
            columns: dict[int, Vector] = collections.defaultdict(dict)
            for (i, j), entry in a.items():
                columns[j][i] = entry
            a = collections.defaultdict(float)
            for j, column in columns.items():
                a.update({(j, i): entry for i, entry in self.tilted(column, sin, cos).items()})
        return a

    def _longitudinal(self) -> _Matrix:
        a: _Matrix = collections.defaultdict(float)
        for i, pool in enumerate(self.tissue.pools):
            a[i, i] -= pool.r1_hz
        _add_exchange(a, self.tissue.exchanging, 0)
        return a

    def _generator(
        self,
        amplitude: PerVoxel,
        offset: PerVoxel,
        quadrature: PerVoxel | None = None,
        absorbs: PerVoxel | None = None,
    ) -> _Matrix:
        tissue = self.tissue
        x = self.x
        y = self.y
        a = self._longitudinal()
        _add_exchange(a, tissue.solutes, x)
        _add_exchange(a, tissue.solutes, y)
        for i, pool in enumerate(tissue.pools):
            a[i, self.one] = pool.r1_hz
        for i, pool in enumerate(tissue.liquids):
            a[x + i, x + i] -= pool.r2_hz
            a[y + i, y + i] -= pool.r2_hz
            a[x + i, y + i] = pool.shift_rad_s - offset
            a[y + i, x + i] = offset - pool.shift_rad_s
            a[y + i, i] = amplitude
            a[i, y + i] = -amplitude
            if quadrature is not None:
                a[x + i, i] = quadrature
                a[i, x + i] = -quadrature
        if tissue.semisolid is not None:
            absorbs = absorption(tissue, offset) if absorbs is None else absorbs
            power = amplitude**2 if quadrature is None else amplitude**2 + quadrature**2
            a[self.one - 1, self.one - 1] -= power * absorbs
        return a


def _add_exchange(a: _Matrix, pools: tuple[Pool, ...], water: int) -> None:
    """Add exchange in one component, whose rows are `water` and then the pools'."""
    for row, pool in enumerate(pools, water + 1):
        a[water, row] = pool.k_hz * pool.fraction
        a[row, water] = pool.k_hz
        a[water, water] -= a[water, row]
        a[row, row] -= pool.k_hz


def _dense(a: _Matrix, size: int, duration_s: PerVoxel) -> Float[Array, "row row voxel"]:
    """A·t as a dense array."""
    scaled = jnp.broadcast_arrays(jnp.zeros(1), *(entry * duration_s for entry in a.values()))
    zero = scaled[0]
    entries = dict(zip(a, scaled[1:]))
    flat = [entries.get((i, j), zero) for i in range(size) for j in range(size)]
    return jnp.stack(flat).reshape(size, size, -1)
