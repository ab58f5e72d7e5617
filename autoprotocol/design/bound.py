"""The Bayesian Cramér-Rao bound: the least error that a schedule allows, near each tissue."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.forward import signals as forward
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.forward.noise import RicianNoise
from autoprotocol.physics.kernels import product
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.record import Schedule

OneSolver = Literal["analytical", "numerical"]
type Gradient = dict[int, Float[Array, " voxel"]]
"""Of a quantity divided by its range's width, along each unknown that it depends on."""

_ROUNDING = {"analytical": 2e-7, "numerical": 5e-6}  # of a signal, in float32
_MIN_MAP_ERROR = 1e-4  # of its range


class Information(NamedTuple):
    """The Fisher matrix F = JᵀJ + diag(precision), in the prior's unit box.

    The unknowns are `model.unknowns`, and then the log of M0 unless that is known.
    """

    jacobian: Float[Array, "unknown observation voxel"]
    """Whitened. The observations are the images, the known maps and the prior's correlations."""
    precision: Float[Array, "unknown voxel"]
    targets: list[Gradient]


def cramer_rao_bound(
    model: Model, schedule: Schedule, values: Parameters, solver: OneSolver
) -> Float[Array, " target"]:
    """The least RMSE of each target, divided by its range's width.

    At one tissue, a target with the gradient g has the variance gᵀF⁻¹g, where F is the Fisher
    matrix of the images and the known maps plus the inverse of the prior's covariance. The bound is
    local, so it is blind to distant tissues that look alike.

    Args:
        model: The prior, the targets, the known maps and the noise.
        schedule: The result is differentiable with respect to it.
        values: The tissues to average over, each of shape (voxel,), as `draw` gives them.
        solver: What simulates the signals.
    """
    return jnp.sqrt(_variance(information(model, schedule, values, solver)).mean(axis=-1))


def information(
    model: Model, schedule: Schedule, values: Parameters, solver: OneSolver
) -> Information:
    """Linearize the problem at each tissue. The arguments are those of `cramer_rao_bound`.

    J comes from finite differences, with a step that keeps their rounding at a tenth of the noise.
    One larger batch is several times quicker to run and to compile than reverse over forward mode.
    """
    rounding = _ROUNDING[solver if model.acquisition.is_plain else "numerical"]
    step = float(np.clip(10 * rounding / model.noise, 1e-3, 5e-2))
    trials, signs = _trials(model, values, step)
    stacked = forward.signals(model, schedule, {n: x.ravel() for n, x in trials.items()}, solver).T
    stacked = stacked.reshape(len(stacked), 1 + len(model.unknowns), -1).swapaxes(0, 1)
    signals = stacked[0]
    # An unknown that is stepped downwards is negated here and in every gradient, which cancels.
    jacobian = (stacked[1:] - signals) / step
    if not model.m0_known:
        jacobian = jnp.concatenate([jacobian, signals[None]])
    weight = materialize(RicianNoise(model.noise).fisher_weight(signals))
    jacobian = materialize(jacobian * weight)

    def gradient(name: str) -> Gradient:
        marginal = model.priors[name]
        if name in model.unknowns:
            axis = model.unknowns.index(name)
            return {axis: signs[axis] * marginal.derivative(trials[name][0]) / marginal.width}
        computed = model.prior.evaluate(trials, [name])[name] / marginal.width
        axes = (model.unknowns.index(x) for x in model.prior.axes_of([name]) if x in model.unknowns)
        return {axis: (computed[1 + axis] - computed[0]) / step for axis in axes}

    size, _, voxels = jacobian.shape
    precision, root = _prior_precision(model, size)
    rows = []
    if model.measurements:
        maps = [gradient(known.name) for known in model.measurements]
        rows.append(_map_rows(model, values, _dense(maps, size, voxels)))
    if len(root):
        directions = jnp.ones((size, voxels)).at[: len(signs)].set(jnp.stack(signs))
        rows.append(root.T[..., None] * directions[:, None])
    return Information(
        jnp.concatenate([jacobian, *rows], axis=1),
        jnp.broadcast_to(precision[:, None], (size, voxels)),
        [gradient(name) for name in model.estimate],
    )


def _dense(
    gradients: list[Gradient], unknowns: int, voxels: int
) -> Float[Array, "quantity unknown voxel"]:
    """Fill in the zeros of some gradients."""
    zero = jnp.zeros(voxels)
    return jnp.array([[x.get(axis, zero) for axis in range(unknowns)] for x in gradients])


def _trials(
    model: Model, values: Parameters, step: float
) -> tuple[dict[str, Float[Array, "trial voxel"]], list[Float[Array, " voxel"]]]:
    """The tissues, then the tissues with each unknown moved; and the direction of each move."""
    is_moved = np.eye(1 + len(model.unknowns))[1:, :, None]
    read_by_formulas = model.prior.axes_of(model.prior.formulas)
    trials = {
        name: jnp.broadcast_to(x, (1 + len(model.unknowns), len(x)))
        for name, x in values.items()
        if name not in model.prior.formulas
    }
    signs = []
    for name, row in zip(model.unknowns, is_moved):
        marginal = model.priors[name]
        sign = jnp.ones_like(values[name])
        if name in read_by_formulas:  # which may be undefined outside the box
            sign = jnp.where(values[name] > marginal.at(0.5), -sign, sign)
        trials[name] = values[name] + row * step * sign * marginal.derivative(values[name])
        signs.append(sign)
    return trials, signs


def _prior_precision(
    model: Model, size: int
) -> tuple[Float[np.ndarray, " unknown"], Float[np.ndarray, "row unknown"]]:
    """The prior's precision, given the exactly known maps, as diag(d) + RᵀR. Returns d and R."""
    axes = [model.varying.index(name) for name in model.unknowns]
    precision = np.eye(size)
    inverse = np.linalg.inv(model.prior.moments().covariance)
    precision[: len(axes), : len(axes)] = inverse[np.ix_(axes, axes)]
    diagonal = np.diag(precision).copy()
    correlated = [i for i, name in enumerate(model.unknowns) if name in model.prior.correlated]
    root = np.zeros((len(correlated), size))
    if correlated:
        block = precision[np.ix_(correlated, correlated)]
        diagonal[correlated] = np.linalg.eigvalsh(block)[0] / 2
        root[:, correlated] = np.linalg.cholesky(block - np.diag(diagonal[correlated])).T
    return diagonal, root


def _map_rows(
    model: Model, values: Parameters, gradients: Float[Array, "map unknown voxel"]
) -> Float[Array, "unknown map voxel"]:
    """The known maps as further observations."""
    truth = model.prior.evaluate(values, [known.name for known in model.measurements])
    errors = jnp.stack(
        [x.sd(truth[x.name]) / model.priors[x.name].width for x in model.measurements]
    )
    standardized = gradients / jnp.hypot(errors, _MIN_MAP_ERROR)[:, None]
    return (model.error_whitening[:, :, None, None] * standardized).sum(axis=1).swapaxes(0, 1)


def _variance(fisher: Information) -> Float[Array, "target voxel"]:
    """Each target's gᵀF⁻¹g.

    That is the maximum over c of 2gᵀc - cᵀFc. With the best c held constant, this form has the
    right gradient too, and the factorization needs none.
    """
    jacobian, precision, targets = fisher
    root = _inverse_root(*jax.lax.stop_gradient((jacobian, precision)))
    zero = jnp.zeros_like(precision)
    projected = [sum((root[:, i] * x for i, x in g.items()), zero) for g in targets]
    best = materialize(product(jax.lax.stop_gradient(jnp.stack(projected)), root))
    linear = [sum((c[i] * x for i, x in g.items()), zero[0]) for c, g in zip(best, targets)]
    quadratic = (product(best, jacobian) ** 2).sum(axis=1) + (best**2 * precision).sum(axis=1)
    return 2 * jnp.stack(linear) - quadratic


def _inverse_root(
    jacobian: Float[Array, "unknown observation voxel"], precision: Float[Array, "unknown voxel"]
) -> Float[Array, "unknown unknown voxel"]:
    """T with TᵀT = F⁻¹, by Gram-Schmidt on J stacked with the prior.

    Forming F would lose float32's digits. LAPACK's batched QR waits on XLA's thread pool, and
    deadlocks when descents run on every core.
    """
    size = len(precision)
    prior = jnp.sqrt(precision)
    vectors = jnp.concatenate([jacobian, jnp.eye(size)[..., None] * prior], axis=1)

    def orthogonalize(index: Array, vectors: Array) -> Array:
        unit = vectors[index] / jnp.linalg.norm(vectors[index], axis=0)
        overlap = (vectors * unit).sum(axis=1) * (jnp.arange(size) > index)[:, None]
        return (vectors - overlap[:, None] * unit).at[index].set(unit)

    return jax.lax.fori_loop(0, size, orthogonalize, vectors)[:, -size:] / prior
