"""Where a fit cannot be trusted, and how much wider its intervals must be there."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import fdtri, ndtri

from autoprotocol.dce.kinetics import RANGES
from autoprotocol.dce.noise import Noise
from autoprotocol.dce.posterior import Posterior
from autoprotocol.dce.tissue import N_INPUT, N_TISSUE, Unknowns
from autoprotocol.forward.distributions import Interval
from autoprotocol.inference.diagnostics import Summary
from autoprotocol.kspace.encoding import Encoding

_FALSE_ALARMS = 0.01
_ACCURACY = 2e-3  # of the computed signal; no smaller misfit says anything about the model
_RANGE_PRECISION = 12.0  # the inverse variance of a uniform distribution from 0 to 1
_PROBES = 8
_LIMIT_MARGIN = 0.05  # of a range
# No leakage, no plasma, and a purely arterial or portal supply are answers, not limits of the fit.
_LOWER_LIMITS = ("proton_density", "t1_s", "delay_s")
_UPPER_LIMITS = (*_LOWER_LIMITS, "ktrans_per_min", "ve", "vp")


class Misfit(NamedTuple):
    """The result of testing each voxel's residual against the noise."""

    ratio: Float[np.ndarray, " voxel"]
    """Each voxel's RMS misfit divided by what noise alone would leave. NaN if that is unknown."""
    is_unexplained: Bool[np.ndarray, " voxel"]
    model_error: Float[np.ndarray, "parameter voxel"]
    """The standard deviation that an unexplained misfit adds, as a fraction of the range."""


def assess_misfit(
    posterior: Posterior,
    mean: Unknowns,
    images: Float[np.ndarray, "frame voxel"],
    back_projected: Float[np.ndarray, "frame voxel"],
    noise: Noise | None,
) -> Misfit:
    """Test each voxel's residual against the noise, by an F-test.

    The part of the residual that the voxel's own parameters could remove is caused by the spatial
    prior, and is left out. A wrong model also biases the parameters, which no residual shows. That
    bias is taken to be as large as the misfit in excess of the test's threshold.

    Args:
        posterior: With the models that were chosen.
        mean: The posterior mean.
        images: The fitted images.
        back_projected: Their residual r, as Aᵀr.
        noise: Estimated without the fit, or None if that was not possible.
    """
    encoding = posterior.encoding
    frames, voxels = encoding.diagonal.shape
    if noise is None:
        return Misfit(np.full(voxels, np.nan), np.zeros(voxels, bool), np.zeros((N_TISSUE, voxels)))
    energy = np.mean(images**2 * encoding.diagonal, axis=0, dtype=float)
    sd = np.sqrt(np.maximum(noise.variance, _ACCURACY**2 * energy + np.finfo(float).tiny))
    residual = (_whitened(encoding, back_projected) / sd).T
    jacobian = (
        posterior.jacobian(mean, range(N_INPUT, N_INPUT + N_TISSUE)) * posterior.is_free[:, None]
    )
    jacobian = (jacobian * np.sqrt(encoding.diagonal) / sd).transpose(2, 0, 1)

    information = jacobian @ jacobian.mT
    covariance = np.linalg.inv(information + _RANGE_PRECISION * np.eye(N_TISSUE))
    gradient = np.matvec(jacobian, residual)
    chi2 = np.vecdot(residual, residual) - np.vecdot(gradient, np.matvec(covariance, gradient))
    dof = np.maximum(frames - np.einsum("vpq,vqp->v", covariance, information), 1)
    excess = np.maximum(chi2 - dof * fdtri(dof, noise.dof, 1 - _FALSE_ALARMS), 0)
    variances = np.diagonal(covariance, axis1=1, axis2=2).T * posterior.is_free
    model_error = np.sqrt(variances * excess) / ndtri(0.975)
    return Misfit(np.sqrt(np.maximum(chi2, 0) / dof), excess > 0, model_error)


def at_limits(
    unit_values: Float[np.ndarray, "parameter voxel"], is_free: Bool[np.ndarray, "parameter voxel"]
) -> dict[tuple[str, str], Bool[np.ndarray, " voxel"]]:
    """For a parameter and an end of its range, "low" or "high", the voxels fitted to that end.

    Args:
        unit_values: The estimates, on a scale from 0 to 1 across each range.
        is_free: Whether each was fitted.
    """
    is_at_end = {}
    for name, unit_value, is_fitted in zip(RANGES, unit_values, is_free):
        if name in _UPPER_LIMITS:
            is_at_end[name, "high"] = is_fitted & (unit_value > 1 - _LIMIT_MARGIN)
        if name in _LOWER_LIMITS:
            is_at_end[name, "low"] = is_fitted & (unit_value < _LIMIT_MARGIN)
    return is_at_end


def widened(
    estimate: Summary, model_error: Float[np.ndarray, " voxel"], prior: Interval
) -> Summary:
    """Widen a parameter's standard deviation and interval, within its range.

    Args:
        estimate: The parameter's posterior summary.
        model_error: Its row of `Misfit.model_error`.
        prior: Its range.
    """
    centre = prior.coordinate(estimate.mean)

    def value_at(distance: np.ndarray) -> np.ndarray:
        return prior.at(np.clip(centre + distance, 0, 1))

    below, above = (
        np.hypot(prior.coordinate(end) - centre, ndtri(0.975) * model_error)
        for end in (estimate.low, estimate.high)
    )
    return estimate._replace(
        sd=np.hypot(estimate.sd, (value_at(model_error) - value_at(-model_error)) / 2),
        low=np.where(model_error > 0, value_at(-below), estimate.low),
        high=np.where(model_error > 0, value_at(above), estimate.high),
    )


def _whitened(
    encoding: Encoding, back_projected: Float[np.ndarray, "frame voxel"]
) -> Float[np.ndarray, "frame voxel"]:
    """Scale Aᵀr so that white noise in the residual r keeps its variance.

    Density compensation keeps a misfit in the voxel where it arose. Random probes measure what that
    does to the variance in each frame (Hutchinson's estimate of a trace).
    """
    rng = np.random.default_rng(0)
    frames = range(len(back_projected))
    traces = np.zeros(len(frames))
    for _ in range(_PROBES):
        probe = encoding.density_compensated(
            rng.choice(np.array([-1, 1], np.float32), back_projected.shape), 0.5
        )
        traces += encoding.misfit(probe, frames, with_data=False)[0] / _PROBES
    gain = traces / encoding.diagonal.sum(axis=1, dtype=float)
    return encoding.density_compensated(back_projected, 0.5) / np.sqrt(
        gain[:, None] * encoding.diagonal
    )
