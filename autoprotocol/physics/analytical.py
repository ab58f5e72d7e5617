"""The Bloch-McConnell equations in closed form, from their slow modes."""

from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from autoprotocol.physics.affine import step_of
from autoprotocol.physics.analytical_train import train_matrix
from autoprotocol.physics.lineshapes import absorption
from autoprotocol.physics.modes import lifetimes_s, one_mode, slow_modes, two_modes
from autoprotocol.physics.partials import by_partials
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.solver import Step
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Train

_TRAIN_WIDTH = 112


class Analytical:
    """The closed-form solver, which keeps only the slow modes of water and the semisolid pool."""

    elementwise: ClassVar[bool] = True

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue
        solutes = tissue.solutes
        self.lifetimes = lifetimes_s(tissue)
        # Without RF the modes are the same for every image.
        self.follows = [pool.k_hz * t1 for pool, (t1, _) in zip(solutes, self.lifetimes)]
        self.weights = [pool.fraction * w for pool, w in zip(solutes, self.follows)]
        self.per_mass = 1 / (1 + sum(x * w for x, w in zip(self.weights, self.follows)))
        rate = tissue.water.r1_hz + sum(x * pool.r1_hz for x, pool in zip(self.weights, solutes))
        if (pool := tissue.semisolid) is None:
            self.free_decay = one_mode(rate * self.per_mass)
        else:
            inflow = pool.k_hz * pool.fraction * self.per_mass
            water_hz = rate * self.per_mass + inflow
            pool_hz = pool.k_hz + pool.r1_hz
            self.free_decay = two_modes(water_hz, inflow, pool.k_hz, pool_hz)

    def saturate(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Step:
        absorbs = absorption(self.tissue, offset_rad_s)
        modes = slow_modes(self.tissue, self.lifetimes, amplitude_rad_s, offset_rad_s, absorbs)

        def step(state: Magnetization) -> Magnetization:
            carried = sum(f * w[2] * z for (f, w, _), z in zip(modes.followers, state.z[1:]))
            a = materialize((modes.cos * state.z[0] + carried - modes.head_start) * modes.per_mass)
            a, *semisolid = modes.advance(a, state.z[-1], duration_s)
            solutes = (materialize(w[2] * a + p[2]) for _, w, p in modes.followers)
            return Magnetization(z=(modes.cos * a, *solutes, *semisolid))

        return step

    def train(self, train: Train) -> Callable[[Train], Step]:
        def matrix(tissue: Tissue, train: Train) -> Array:
            return train_matrix(tissue, Analytical(tissue).relax, train)

        return lambda one: step_of(by_partials(matrix, self.tissue, one, width=_TRAIN_WIDTH))

    def relax(self, duration_s: Array) -> Step:
        """The same modes without RF, plus each solute's own approach to water.

        That last term matters here because the delay before a readout is short.
        """
        decay = self.free_decay(duration_s)
        left = [jnp.exp(-(pool.k_hz + pool.r1_hz) * duration_s) for pool in self.tissue.solutes]

        def step(state: Magnetization) -> Magnetization:
            water, *others = (z - 1 for z in state.z)
            a = materialize(
                (water + sum(x * z for x, z in zip(self.weights, others))) * self.per_mass
            )
            lags = [
                materialize((z - w * a) * part) for z, w, part in zip(others, self.follows, left)
            ]
            a, *semisolid = map(materialize, decay(a, *others[len(left) :]))
            water = a - sum(x * lag for x, lag in zip(self.weights, lags))
            solutes = (w * a + lag for w, lag in zip(self.follows, lags))
            return Magnetization(z=tuple(1 + z for z in (water, *solutes, *semisolid)))

        return step
