"""Choosing each voxel's kinetic model.

Near the current fit, the signal is linear in vp and in the portal fraction. With the voxel's other
parameters integrated out, that gives each extension of the Tofts model a Bayes factor. The evidence
is pooled within a label, or else across neighbours that no edge separates.

A late arrival resembles a portal fraction, and an early one resembles vp. So the delay is
integrated out too, but after the pooling, since one tissue has one delay.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import logit

from autoprotocol.dce.kinetics import DELAY, RANGES
from autoprotocol.dce.posterior import Posterior
from autoprotocol.dce.tissue import N_INPUT, N_TISSUE, Unknowns

_NEGLIGIBLE = np.array([0.005, 0.08])[:, None]
"""The vp and the portal fraction that partial volume and a wrong input function can mimic."""
_MIN_LIVER_PORTAL_FRACTION = 0.45
_MIN_ARTERIAL_VOXELS = 0.25
_RANGE_PRECISION = [30.0] * DELAY + [0, 0, 0]
_PRIOR_WIDTH = np.array([0.1, 0.5])[:, None]
_DELAY_PRECISION = (RANGES["delay_s"].width / 2.0) ** 2  # of a prior with an sd of 2 s


def select_models(posterior: Posterior, unknowns: Unknowns) -> tuple[Posterior, Unknowns]:
    """Choose each voxel's model.

    Returns:
        The posterior with a new `is_free`, and the unknowns with a starting value for each newly
        freed parameter.
    """
    evidence = _pooled(_evidence(posterior, unknowns), posterior, unknowns)
    precision, information = _marginalize_delay(evidence)
    estimate = information / precision
    # A sharper arterial input, with a portal fraction everywhere, gives the same signals. So if
    # much of the tissue has a small portal fraction, its median is subtracted.
    if np.mean(is_arterial := estimate[1] < _MIN_LIVER_PORTAL_FRACTION) > _MIN_ARTERIAL_VOXELS:
        estimate[1] -= max(np.median(estimate[1, is_arterial]), 0)
    estimate = np.maximum(estimate, 0)
    variance = 1 / precision + _NEGLIGIBLE**2
    is_significant = estimate**2 / variance > 2 + np.log1p(_PRIOR_WIDTH**2 / variance)
    gains = np.vstack(
        [np.zeros(estimate.shape[1]), np.where(is_significant, estimate**2 * precision, -1)]
    )
    models = np.where(posterior.allowed[:, None], gains, -np.inf).argmax(axis=0)

    is_free = np.vstack([posterior.is_free[:-2], models == 1, models == 2])
    is_new = (is_free & ~posterior.is_free)[-2:]
    logits = unknowns.logits.copy()
    logits[-2:][is_new] = (logit(np.clip(estimate, 0.005, 0.9)) * [[1], [-1]])[is_new]
    return posterior._replace(is_free=is_free), unknowns._replace(logits=logits)


def _evidence(posterior: Posterior, unknowns: Unknowns) -> Float[np.ndarray, "2 3 extension voxel"]:
    """Each voxel's Gaussian likelihood of its delay together with each extension.

    Returns:
        Two rows, for the delay and for the extension. Each holds the precision matrix's two
        columns, then the information vector, which is that matrix times the mean.
    """
    encoding = posterior.encoding
    jacobian = posterior.jacobian(unknowns, range(N_INPUT, N_INPUT + N_TISSUE))
    jacobian[:-2] *= posterior.is_free[:-2, None]
    jacobian[-1] *= -1
    weighted = jacobian.transpose(2, 0, 1).astype(float) / posterior.variance
    curvature = weighted @ (jacobian * encoding.diagonal).T + np.diag(_RANGE_PRECISION)
    gradient = np.matvec(weighted, encoding.density_compensated(posterior.misfit(unknowns)[1], 1).T)
    coupling = curvature[:, :DELAY, DELAY:]
    regression = np.linalg.solve(curvature[:, :DELAY, :DELAY], coupling).mT
    precision = curvature[:, DELAY:, DELAY:] - regression @ coupling
    delay, vp, arterial = posterior.unit_values(unknowns.logits)[DELAY:]
    information = np.matvec(precision, np.column_stack([delay - 0.5, vp, 1 - arterial]))
    information -= gradient[:, DELAY:] - np.matvec(regression, gradient[:, :DELAY])
    system = np.concatenate([precision.T, information.T[:, None]], axis=1)

    # A voxel that has one extension keeps it while the other is tried. Otherwise a liver's
    # evidence against vp would outweigh that of a small lesion inside it.
    evidence = []
    for tried, other in ((1, 2), (2, 1)):
        pivot = system[other, other] + _PRIOR_WIDTH[other - 1] ** -2
        reduced = (
            system
            - system[:, other, None] * system[other] / pivot * posterior.is_free[DELAY + other]
        )
        evidence.append(reduced[np.ix_([0, tried], [0, tried, 3])])
    return np.stack(evidence, axis=2)


def _marginalize_delay(
    evidence: Float[np.ndarray, "2 3 extension voxel"],
) -> tuple[Float[np.ndarray, "extension voxel"], Float[np.ndarray, "extension voxel"]]:
    """The precision of each extension, and that times its mean."""
    delay, extension = evidence
    _, precision, information = extension - extension[0] * delay / (delay[0] + _DELAY_PRECISION)
    return np.maximum(precision, 1e-9), information


def _pooled(
    evidence: Float[np.ndarray, "2 3 extension voxel"], posterior: Posterior, unknowns: Unknowns
) -> Float[np.ndarray, "2 3 extension voxel"]:
    precision, information = _marginalize_delay(evidence)
    pooled = posterior.smoothness.pooled(
        evidence, unknowns.logits, posterior.is_free, information / precision, 1 / precision
    )
    if (labels := posterior.labels) is None:
        return pooled
    index = np.unique(labels, return_inverse=True)[1]
    sums = np.apply_along_axis(lambda x: np.bincount(index, x)[index], -1, evidence)
    return np.where(labels > 0, sums, pooled)
