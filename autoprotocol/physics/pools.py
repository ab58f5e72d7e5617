"""What a voxel is made of, and its magnetization. Every array is a scalar or runs over voxels."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Pool(NamedTuple):
    """Protons that exchange with water. `k_hz` is the rate from the pool to water."""

    r1_hz: Array
    r2_hz: Array
    shift_rad_s: Array
    fraction: Array
    k_hz: Array


class Water(NamedTuple):
    r1_hz: Array
    r2_hz: Array
    shift_rad_s: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tissue:
    """Shifts count from the scanner's frequency, so they include the B0 error."""

    water: Water
    solutes: tuple[Pool, ...]
    semisolid: Pool | None
    b1_scale: Array
    lineshape: str | None = field(metadata={"static": True})
    ppm_rad_s: float = field(metadata={"static": True})
    """One ppm at this field."""

    @property
    def exchanging(self) -> tuple[Pool, ...]:
        return self.solutes if self.semisolid is None else (*self.solutes, self.semisolid)

    @property
    def liquids(self) -> tuple[Water | Pool, ...]:
        """The pools with transverse magnetization."""
        return (self.water, *self.solutes)

    @property
    def pools(self) -> tuple[Water | Pool, ...]:
        return (self.water, *self.exchanging)

    @property
    def shape(self) -> tuple[int, ...]:
        return jnp.broadcast_shapes((1,), *(jnp.shape(leaf) for leaf in jax.tree.leaves(self)))


class Magnetization(NamedTuple):
    """Each pool's magnetization over its own equilibrium: water, the solutes, the semisolid pool.

    `x` and `y` list water and then the solutes. They end early where the rest is known to be zero,
    so a spoiled state has none, and solvers can skip that work when they are traced.
    """

    z: tuple[Array, ...]
    x: tuple[Array, ...] = ()
    y: tuple[Array, ...] = ()


def equilibrium(tissue: Tissue) -> Magnetization:
    return Magnetization(z=(jnp.ones(tissue.shape),) * len(tissue.pools))
