"""How much error is left in a denoised scan, as the estimated parameters see it.

It is Stein's unbiased estimate. For a parameter's gradient g, a denoiser's output z of the input y,
and new noise b that changes z by Db, the squared error is (g·(y - z))² - (g·b)² + 2 (g·b)(g·Db).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from autoprotocol.estimators.network import Network, predict
from autoprotocol.estimators.regressor import NOISE_REACH
from autoprotocol.estimators.scan import Scan
from autoprotocol.estimators.voxels import Voxels

_SAMPLE = 16384
_STEP = 0.1


class Denoised(NamedTuple):
    """A denoiser's output, for all the series' voxels.

    Attributes:
        signals: z.
        probe: The new noise b.
        response: The change Db that it causes.
        m0: The denoised fully relaxed image, if there was one.
    """

    signals: Float[np.ndarray, "voxel image"]
    probe: Float[np.ndarray, "voxel image"]
    response: Float[np.ndarray, "voxel image"]
    m0: Float[np.ndarray, " voxel"] | None


class Quiet(NamedTuple):
    """A denoised scan.

    Attributes:
        scan: Its noise level is that which would give the same errors, on average over the targets.
        sd_factors: Each target's error divided by what that level implies.
    """

    scan: Scan
    sd_factors: dict[str, float]


def quiet_scan(scan: Scan, denoised: Denoised, network: Network) -> Quiet:
    """Put the denoised images into the scan, with their equivalent noise level."""
    quiet = scan._replace(
        series=scan.series._replace(signals=denoised.signals),
        m0=scan.m0 if denoised.m0 is None else denoised.m0,
    )
    indices = scan.sample(_SAMPLE)
    voxels, m0 = quiet.take(indices)
    removed, probe, response = (
        x[scan.chosen[indices]] / m0[:, None]
        for x in (scan.series.signals, denoised.probe, denoised.response)
    )
    removed -= voxels.signals
    min_ratio = min(network.model.noise / NOISE_REACH / scan.noise.level, 1)
    noise_ratio = 1.0
    for _ in range(2):  # the gradients depend on the noise level that the network is given
        scaled = voxels._replace(noise=voxels.noise * noise_ratio)
        g_probe, g_response, g_removed = _derivatives(network, scaled, (probe, response, removed))
        power = np.mean(g_probe**2, axis=1) + 1e-12
        divergence = np.mean(g_probe * g_response, axis=1) / power
        residual = np.mean(g_removed**2, axis=1) / power
        # The best denoiser's error is the noise that it passes, so less than that is chance.
        risks = np.maximum(divergence + np.maximum(residual - 1 + divergence, 0), min_ratio**2)
        # The share of the posterior variance that is due to noise. The prior sets the rest.
        noise_share = np.minimum(power * noise_ratio**2, 1)
        noise_ratio = float(np.sqrt(risks.mean()))
    factors = np.sqrt(1 + noise_share * (risks / noise_ratio**2 - 1))
    quiet = quiet._replace(noise=scan.noise._replace(level=scan.noise.level * noise_ratio))
    return Quiet(quiet, dict(zip(network.model.estimate, factors.tolist())))


def _derivatives(
    network: Network, voxels: Voxels, directions: Sequence[Float[np.ndarray, "voxel image"]]
) -> Float[np.ndarray, "direction target voxel"]:
    """The network's directional derivatives, in units of each target's standard deviation."""
    sd = predict(network, voxels).sd
    rows = []
    for direction in directions:
        ahead, behind = (
            predict(network, voxels._replace(signals=voxels.signals + x * direction)).value
            for x in (_STEP, -_STEP)
        )
        rows.append([(ahead[n] - behind[n]) / (2 * _STEP * sd[n]) for n in network.model.estimate])
    return np.array(rows)
