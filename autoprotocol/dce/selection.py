"""Choosing each voxel's kinetic model.

About the present fit, the signal is linear in vp and in the portal share. With the voxel's other
parameters integrated out, that gives each extension of Tofts's model a Bayes factor. The evidence
is pooled over a label, or else over the neighbours that no edge parts.
"""

import numpy as np
from scipy.special import logit

from autoprotocol.dce.posterior import Posterior
from autoprotocol.dce.tissue import OWN, SHARED, Unknowns

_NEGLIGIBLE = np.array([0.005, 0.08])[:, None]
"""The vp and the portal share that partial volume and a wrong input function can feign."""
_LIVER_SHARE, _MUCH = 0.45, 0.25
_RANGE_PRECISION = [30.0] * (OWN - 2) + [0, 0]
_PRIOR_WIDTH = np.array([0.1, 0.5])[:, None]


def chosen(posterior: Posterior, unknowns: Unknowns) -> tuple[Posterior, Unknowns]:
    """With each voxel's model, and with a start for each newly freed parameter."""
    encoding, changes = posterior.encoding, posterior.changes(unknowns, range(SHARED, SHARED + OWN))
    changes[:-2] *= posterior.is_free[:-2, None]
    changes[-1] *= -1
    weighted = changes.transpose(2, 0, 1).astype(float) / posterior.variance
    curvature = weighted @ (changes * encoding.diagonal).T + np.diag(_RANGE_PRECISION)
    slope = np.matvec(weighted, encoding.evened(posterior.misfit(unknowns)[1], 1).T)
    through = np.linalg.solve(curvature[:, :-2, :-2], curvature[:, :-2, -2:]).mT
    precision = curvature[:, -2:, -2:] - through @ curvature[:, :-2, -2:]
    vp, arterial = posterior.places(unknowns.logits)[-2:]
    pull = np.matvec(precision, np.column_stack([vp, 1 - arterial]))
    pull -= slope[:, -2:] - np.matvec(through, slope[:, :-2])

    evidence = np.stack([np.diagonal(precision, axis1=1, axis2=2).T, pull.T])
    precision, pull = _pooled(evidence, posterior, unknowns)
    precision = np.maximum(precision, 1e-9)
    size = pull / precision
    # A sharper arterial input, with a portal share everywhere, gives the same signals. So if much
    # of the tissue has a small share, that share is taken for none.
    if np.mean(is_arterial := size[1] < _LIVER_SHARE) > _MUCH:
        size[1] -= max(np.median(size[1, is_arterial]), 0)
    size = np.maximum(size, 0)
    variance = 1 / precision + _NEGLIGIBLE**2
    is_clear = size**2 / variance > 2 + np.log1p(_PRIOR_WIDTH**2 / variance)
    gains = np.vstack([np.zeros(len(vp)), np.where(is_clear, size**2 * precision, -1)])
    models = np.where(posterior.allowed[:, None], gains, -np.inf).argmax(axis=0)

    is_free = np.vstack([posterior.is_free[:-2], models == 1, models == 2])
    is_new, logits = (is_free & ~posterior.is_free)[-2:], unknowns.logits.copy()
    logits[-2:][is_new] = (logit(np.clip(size, 0.005, 0.9)) * [[1], [-1]])[is_new]
    return posterior._replace(is_free=is_free), unknowns._replace(logits=logits)


def _pooled(evidence: np.ndarray, posterior: Posterior, unknowns: Unknowns) -> np.ndarray:
    common = posterior.is_free & (np.arange(OWN) < OWN - 2)[:, None]
    pooled = posterior.smoothness.pooled(evidence, unknowns.logits, common)
    if (labels := posterior.labels) is None:
        return pooled
    index = np.unique(labels, return_inverse=True)[1]
    sums = np.apply_along_axis(lambda x: np.bincount(index, x)[index], -1, evidence)
    return np.where(labels > 0, sums, pooled)
