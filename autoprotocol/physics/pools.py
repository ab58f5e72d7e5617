"""A voxel's proton pools and their magnetization. Arrays are scalars or of shape (voxel,)."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


class Pool(NamedTuple):
    """Protons that exchange with water.

    Attributes:
        r1_hz: The longitudinal relaxation rate, 1 / T1.
        r2_hz: The transverse relaxation rate, 1 / T2.
        shift_rad_s: The resonance's offset from the scanner's frequency.
        fraction: The pool's equilibrium magnetization divided by water's.
        k_hz: The exchange rate from the pool to water.
    """

    r1_hz: Float[Array, "*#voxel"]
    r2_hz: Float[Array, "*#voxel"]
    shift_rad_s: Float[Array, "*#voxel"]
    fraction: Float[Array, "*#voxel"]
    k_hz: Float[Array, "*#voxel"]


class Water(NamedTuple):
    """The water pool. Its fields mean the same as those of `Pool`."""

    r1_hz: Float[Array, "*#voxel"]
    r2_hz: Float[Array, "*#voxel"]
    shift_rad_s: Float[Array, "*#voxel"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tissue:
    """The pools of some voxels, and the fields that they see.

    Shifts count from the scanner's frequency, so they include the B0 error.

    Attributes:
        b1_scale: The RF amplitude in the voxel divided by the nominal one.
        lineshape: The name of the semisolid pool's lineshape, if there is such a pool.
        ppm_rad_s: One ppm at this field strength, in rad/s.
    """

    water: Water
    solutes: tuple[Pool, ...]
    semisolid: Pool | None
    b1_scale: Float[Array, "*#voxel"]
    lineshape: str | None = field(metadata={"static": True})
    ppm_rad_s: float = field(metadata={"static": True})

    @property
    def exchanging(self) -> tuple[Pool, ...]:
        """All pools but water: the solutes, then the semisolid pool."""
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
        """(voxel,), to which every array broadcasts."""
        return jnp.broadcast_shapes((1,), *(jnp.shape(leaf) for leaf in jax.tree.leaves(self)))


class Magnetization(NamedTuple):
    """Each pool's magnetization divided by its equilibrium value.

    `z` lists water, the solutes and the semisolid pool. `x` and `y` list water and the solutes.
    They end early where the rest is known to be zero, so a spoiled state has none, and solvers can
    skip that work when they are traced.
    """

    z: tuple[Float[Array, "*#voxel"], ...]
    x: tuple[Float[Array, "*#voxel"], ...] = ()
    y: tuple[Float[Array, "*#voxel"], ...] = ()


def equilibrium(tissue: Tissue) -> Magnetization:
    """The fully relaxed state, with z = 1 in every pool."""
    return Magnetization(z=(jnp.ones(tissue.shape),) * len(tissue.pools))
