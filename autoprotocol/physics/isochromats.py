"""The isochromats that stand for a voxel under a train of pulses.

B0 and B1 spread as Gaussians within a voxel. A train's signal oscillates quickly with the angle by
which water turns in one period, and slowly with all else. So the isochromats lie on an even grid
along the direction in which that angle grows, in mirrored pairs across it. The pairs make water's
spectrum exactly symmetric.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy.special import ndtri

from autoprotocol.physics.dephasing import B0_SPREAD_PPM, B1_SPREAD, DISTINCT_FIELD_RAD_S
from autoprotocol.physics.kernels import PerVoxel, sin_cos
from autoprotocol.physics.pools import Tissue
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Delay, Rf, Train

_GOLDEN = (5**0.5 - 1) / 2


class Isochromats(NamedTuple):
    """The weights and field offsets that stand for the spread of B0 and B1 in a voxel."""

    weights: Array
    """(isochromat,)."""
    shift_rad_s: Array
    """(isochromat, voxel): each one's frequency, from the voxel's centre."""
    b1_factor: Array
    """(isochromat, voxel): each one's B1, divided by that of the voxel's centre."""


class Rotation(NamedTuple):
    """A unit quaternion."""

    w: Any
    x: Any
    y: Any
    z: Any

    def then(self, later: Rotation) -> Rotation:
        a, b, c, d = later
        w, x, y, z = self
        return Rotation(
            materialize(a * w - b * x - c * y - d * z),
            materialize(a * x + b * w + c * z - d * y),
            materialize(a * y - b * z + c * w + d * x),
            materialize(a * z + b * y - c * x + d * w),
        )

    @property
    def inverse(self) -> Rotation:
        return Rotation(self.w, -self.x, -self.y, -self.z)

    def change_of(self, vector: Sequence[Array]) -> list[Array]:
        """What the rotation adds to (x, y, z): 2 (w u × v + u × (u × v)), for u = (x, y, z)."""
        axis = self[1:]
        scale = 2 / sum(part**2 for part in self)  # rounding leaves it off 1

        def crossed(v: Sequence[Array]) -> list[Array]:
            return [materialize(axis[i - 2] * v[i - 1] - axis[i - 1] * v[i - 2]) for i in range(3)]

        single = crossed(vector)
        return [materialize(scale * (self.w * a + b)) for a, b in zip(single, crossed(single))]


def isochromats(tissue: Tissue, train: Train) -> Isochromats:
    """As many as the train asks for, rounded up to an even number of at least 4."""
    pulse = train.pulse
    b0_sd_rad_s = B0_SPREAD_PPM * tissue.ppm_rad_s
    amplitude = tissue.b1_scale * pulse.amplitude_rad_s
    detuning = jnp.broadcast_to(tissue.water.shift_rad_s - pulse.offset_rad_s, tissue.shape)

    # By how much one standard deviation of B0, and of B1, changes the angle of a period.
    by_b0 = by_b1 = jnp.zeros(())
    sizes = pulse.shape.stretches()
    for across in (size * amplitude for size in sizes):
        per_field_s = pulse.duration_s / len(sizes) / jnp.sqrt(across**2 + detuning**2 + 1e-6)
        by_b0 += b0_sd_rad_s * detuning * per_field_s
        by_b1 += B1_SPREAD * across**2 * per_field_s
    if not train.spoiled:
        # The gap's turn about z counts by the cosine of the field's tilt at the pulse's edge.
        edge = 0.0 if train.lead else amplitude * abs(pulse.shape.values[0])
        field = jnp.sqrt(detuning**2 + edge**2 + DISTINCT_FIELD_RAD_S**2)
        by_b0 += b0_sd_rad_s * train.gap_s * detuning / field
    by_b1 += 1e-4  # so that there is a direction without RF too
    cos, sin = (materialize(x / jnp.sqrt(by_b0**2 + by_b1**2)) for x in (by_b0, by_b1))

    weights, along, across = _standard_normals(max(math.ceil(train.isochromats / 2), 2))
    return Isochromats(
        jnp.asarray(weights),
        b0_sd_rad_s * (cos * along[:, None] - sin * across[:, None]),
        1 + B1_SPREAD * (sin * along[:, None] + cos * across[:, None]),
    )


def extra_rotations(tissue: Tissue, train: Train, spread: Isochromats) -> Rotation:
    """What makes the voxel's centre turn water as each isochromat does, in the middle of a pulse.

    If the centre's halves of the pulse are B and A, and an isochromat's Bᵢ and Aᵢ, this is
    A⁻¹ Aᵢ Bᵢ B⁻¹, for (isochromat, voxel). It is exact for water without relaxation or exchange.
    """
    shift, b1_scale = with_centre(tissue, spread)

    def step(
        event: Rf | Delay, real: PerVoxel = 0.0, imaginary: PerVoxel = 0.0, share: PerVoxel = 1.0
    ) -> Rotation:
        rf = event if isinstance(event, Rf) else Rf(jnp.zeros(()), 0.0, event.duration_s)
        amplitude = b1_scale * rf.amplitude_rad_s
        return step_rotation(
            amplitude, real, imaginary, rf.offset_rad_s - shift, share * rf.duration_s
        )

    def played(values: np.ndarray, shares: np.ndarray) -> Rotation:
        def extend(
            total: Rotation, numbers: Float[Array | np.ndarray, " 3"]
        ) -> tuple[Rotation, None]:
            return total.then(step(train.pulse, *numbers)), None

        steps = np.column_stack([values.real, values.imag, shares])
        first = step(train.pulse, *steps[0])
        return jax.lax.scan(extend, first, steps[1:])[0] if len(values) > 1 else first

    values = train.pulse.shape.values
    shares = half_steps(len(values))
    before = played(values[: len(shares)], shares)
    if not values.imag.any() and np.array_equal(values, values[::-1]):
        after = before._replace(y=-before.y)  # the same steps in reverse order
    else:
        after = played(values[-len(shares) :], shares[::-1])
    if train.lead:
        tip, pause = train.lead
        down = step(tip, tip.shape.values[0].real, tip.shape.values[0].imag)
        waiting = step(pause)
        before = down.then(waiting).then(before)
        after = after.then(waiting).then(down._replace(x=-down.x, y=-down.y))

    return relative_to_centre(before, after)


def with_centre(tissue: Tissue, spread: Isochromats) -> tuple[Array, Array]:
    """Water's shift and the B1 scale, (1 + isochromat, voxel), with the voxel's centre first."""
    first = ((1, 0), (0, 0))
    shift_rad_s = tissue.water.shift_rad_s + jnp.pad(spread.shift_rad_s, first)
    return shift_rad_s, tissue.b1_scale * jnp.pad(spread.b1_factor, first, constant_values=1)


def step_rotation(
    amplitude: PerVoxel, real: PerVoxel, imaginary: PerVoxel, offset: PerVoxel, duration_s: PerVoxel
) -> Rotation:
    """The rotation of water by constant RF of this complex value, at this offset in rad/s."""
    axis = (-amplitude * real, amplitude * imaginary, offset)
    rate = materialize(jnp.sqrt(sum(part**2 for part in axis) + 1e-6))
    sin, cos = sin_cos(rate * (duration_s / 2))
    per_rate = materialize(sin / rate)
    return Rotation(materialize(cos), *(part * per_rate for part in axis))


def relative_to_centre(before: Rotation, after: Rotation) -> Rotation:
    """A⁻¹ Aᵢ Bᵢ B⁻¹, from a pulse's halves B and A for the rows of `with_centre`."""
    whole = Rotation(*(part[1:] for part in before.then(after)))
    before, after = (Rotation(*(part[:1] for part in half)) for half in (before, after))
    return before.inverse.then(whole).then(after.inverse)


def half_steps(count: int) -> np.ndarray:
    """The share of a pulse's length in each step up to its middle, which may halve the last."""
    return np.where(np.arange((count + 1) // 2) < count // 2, 1, 0.5) / count


def _standard_normals(pairs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights, and two independent standard normals: one on a grid, and one in ± pairs."""
    reach = math.sqrt(2 * math.log(pairs) + 5)
    index = np.arange(pairs) - (pairs - 1) / 2
    along = np.tile(index * 2 * reach / pairs, 2)
    across = np.abs(ndtri((np.floor(np.abs(index)) + 0.5) * _GOLDEN % 1))
    across = np.concatenate([across, -across])
    weights = np.exp(-(along**2) / 2) / np.exp(-(along**2) / 2).sum()
    return weights, along / np.sqrt(weights @ along**2), across / np.sqrt(weights @ across**2)
