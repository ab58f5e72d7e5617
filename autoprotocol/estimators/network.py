"""The network: from a voxel's signals and known maps to a value and an sd for each target."""

import functools

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float

from autoprotocol.estimators.regressor import Regressor
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.batches import in_batches
from autoprotocol.forward.distributions import Interval
from autoprotocol.forward.draws import Parameters, measure_known
from autoprotocol.forward.model import Model
from autoprotocol.forward.noise import RicianNoise
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import batch_size

HIDDEN = (96, 96, 96)
NUISANCE_HIDDEN = (64, 64, 64)
_OUTSIDE_MARGIN = 0.02  # beyond the unit box by more than this, a voxel is flagged


class Network(struct.PyTreeNode):
    """A trained estimator of the targets, their standard deviations and the nuisances.

    The nuisances have a regressor of their own, so they take no capacity from the targets. A target
    that has a formula is an output of its own, and is not computed from the others.

    Attributes:
        model: The one that it was trained for.
    """

    model: Model = struct.field(pytree_node=False)
    regressors: tuple[Regressor, ...]
    """One for each of the model's `groups`."""
    is_linear: bool = struct.field(pytree_node=False, default=False)
    """Whether it scales log ranges linearly too, as the networks of release 0.5 and before do."""

    def __call__(
        self, signals: Float[Array, "voxel image"], known: Parameters, noise: Float[Array, " voxel"]
    ) -> Estimate:
        """Estimate the targets and the nuisances.

        Args:
            signals: At any scale, or divided by M0 if that is known.
            known: The model's known maps, each of shape (voxel,).
            noise: The sd of each noise channel, divided by M0.
        """
        inputs = network_inputs(self.model, signals, known, self.is_linear)
        level = jnp.log(noise / self.model.noise)
        estimate = Estimate({}, {}, {})
        for names, regressor in zip(groups(self.model), self.regressors):
            means, log_sds = regressor(inputs, level)
            for name, mean, unit_sd in zip(names, means.T, jnp.exp(log_sds).T):
                interval = _interval(self.model, name, self.is_linear)
                value = interval.at(jnp.clip(mean + 0.5, 0, 1))
                margin = jnp.asarray(_OUTSIDE_MARGIN)
                if name in self.model.estimate:
                    sd = interval.derivative(value) * unit_sd
                    estimate.sd[name] = jnp.minimum(sd, interval.width / 2)
                    margin = jnp.minimum(2 * unit_sd, margin)
                estimate.value[name] = value
                estimate.outside[name] = jnp.where(jnp.abs(mean) - 0.5 > margin, jnp.sign(mean), 0)
        return estimate


def predict(network: Network, voxels: Voxels) -> Estimate:
    """Apply the network to any number of voxels. The result holds NumPy arrays."""
    batch = functools.partial(_predict, network)
    return in_batches(batch, batch_size(2**11, 2**16), voxels.signals, voxels.known, voxels.noise)


_predict = compiler.jit(Network.__call__)


def groups(model: Model) -> list[tuple[str, ...]]:
    """The outputs of each regressor: the targets, and then any nuisances."""
    return [names for names in (model.estimate, model.nuisances) if names]


def scaled(
    model: Model, names: tuple[str, ...], values: Parameters, is_linear: bool = False
) -> list[Float[Array, " voxel"]]:
    """Each quantity's coordinate in the prior's unit box, shifted to [-½, ½]."""
    return [_interval(model, name, is_linear).coordinate(values[name]) - 0.5 for name in names]


def network_inputs(
    model: Model, signals: Float[Array, "voxel image"], known: Parameters, is_linear: bool = False
) -> Float[Array, "voxel input"]:
    """The signals, at unit length unless M0 is known, and then the scaled known maps."""
    if not model.m0_known:
        signals = signals / jnp.linalg.norm(signals, axis=-1, keepdims=True)
    names = tuple(known_map.name for known_map in model.known)
    return jnp.column_stack([signals, *scaled(model, names, known, is_linear)])


def measure(
    model: Model,
    clean: Float[Array, "voxel image"],
    values: Parameters,
    key: Array,
    noise: Array | float | None = None,
) -> tuple[Float[Array, "voxel image"], Parameters]:
    """Simulate what a scan would give a network: noisy signals, and known maps with their errors.

    Args:
        model: The known maps' errors, and the default noise.
        clean: Noise-free signals, divided by M0.
        values: The true values of the known maps, each of shape (voxel,).
        key: A random key.
        noise: The sd of each noise channel, divided by M0. An array must broadcast with `clean`.
    """
    noise_key, known_key = jax.random.split(key)
    noisy = RicianNoise(model.noise if noise is None else noise).sample(noise_key, clean)
    return noisy, measure_known(model, values, known_key)


def _interval(model: Model, name: str, is_linear: bool) -> Interval:
    marginal = model.prior.marginals[name]
    return Interval(marginal.low, marginal.high) if is_linear else marginal
