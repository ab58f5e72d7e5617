"""A first look at a scan, for the fit to start from: rough images, and the bolus's arrival."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from autoprotocol.dce import inputs, kinetics, tissue
from autoprotocol.dce.protocol import Protocol
from autoprotocol.dce.tissue import Setting
from autoprotocol.kspace.encoding import Encoding

TYPICAL_T1_S = 1.0
_ARRIVED = 0.2  # of the mean signal's rise
_DELAYS_S = np.arange(-18, 19, 1.5)
_WASHOUT_TIMES_S = np.geomspace(8, 1000, 16)  # ve / Ktrans
_DICTIONARY_TISSUES = np.array([(1, 0), (1, 0.15), (1, 0.4), (0.35, 0)])  # f, and plasma's weight
_EVIDENCE = 10.0  # twice the log-likelihood ratio, for one voxel


class Preview(NamedTuple):
    """Rough images and timings, from which the fit starts."""

    level: Float[np.ndarray, " frame"]
    """The mean signal of each frame, divided by that of a unit proton density at a typical T1."""
    first_dynamic: int
    """The first frame at the last flip angle."""
    arrival: int
    """The frame in which the bolus shows."""
    density: Float[np.ndarray, " voxel"]
    """Each voxel's rough proton density, divided by the mean one."""
    dynamic: Float[np.ndarray, "dynamic_frame voxel"]
    """Rough images of the frames from `first_dynamic` on."""
    mean_square: float
    """The mean square of the data."""


def preview(encoding: Encoding, protocol: Protocol) -> Preview:
    """Back-project the data to images, and find the bolus in their mean signal."""
    frames, voxels = encoding.diagonal.shape
    energies, image_gradient = encoding.misfit(
        np.zeros((frames, voxels), np.float32), range(frames)
    )
    images = -encoding.density_compensated(image_gradient, 1) / encoding.diagonal
    mean_image = images.mean(axis=0)
    energies_of_mean = encoding.misfit(
        np.tile(mean_image, (frames, 1)), range(frames), with_data=False
    )[0]
    native_signal = kinetics.spoiled_gradient_echo(np.full((1, 1), 1 / TYPICAL_T1_S), protocol)
    level = (
        mean_image.mean()
        * -(image_gradient @ mean_image)
        / energies_of_mean
        / np.asarray(native_signal)[:, 0]
    )
    first = int(np.argmax(protocol.flip_deg == protocol.flip_deg[-1]))
    rise = level[first:] - level[first]
    arrival = first + int(np.argmax(rise >= _ARRIVED * rise.max()))
    native = images[: max(arrival - 1, 1)].mean(axis=0)
    density = np.clip(native / native.mean(), 0.01, 20)
    mean_square = float(energies.sum()) / encoding.observations
    return Preview(level, first, arrival, density, images[first:], mean_square)


def rough_delays(preview: Preview, setting: Setting) -> Float[np.ndarray, " voxel"]:
    """Each voxel's delay in s, by matching its rough curve with a dictionary of tissues.

    A descent from no delay can end with a late tissue's first pass on the input's second pass, or
    on the portal input. A voxel that matches no entry clearly better than one of no delay gets 0.
    """
    frame_s = np.asarray(setting.protocol.time_s)[preview.first_dynamic :]
    curves = tissue.input_curves(setting, np.zeros((1, 1, tissue.N_INPUT), np.float32))
    arterial, portal = (np.asarray(curves[name])[0, 0] for name in ("arterial", "portal"))
    arterial_fraction, vp = _DICTIONARY_TISSUES.T
    inflow = np.outer(arterial, arterial_fraction) + np.outer(portal, 1 - arterial_fraction)
    leaked = np.asarray(inputs.compartment_mm(inflow, 1 / _WASHOUT_TIMES_S[:, None]))
    shapes = (leaked + np.outer(arterial, vp)[:, None]).reshape(len(arterial), -1).T
    entries = np.array(
        [[np.interp(frame_s - delay_s, setting.fine_s, x) for x in shapes] for delay_s in _DELAYS_S]
    )
    entries /= 1 + entries / max(arterial.max(), 1e-6)  # roughly as the signal saturates
    entries -= entries.mean(axis=-1, keepdims=True)
    entries /= np.maximum(np.linalg.norm(entries, axis=-1, keepdims=True), 1e-30)
    measured = preview.dynamic - preview.dynamic.mean(axis=0)
    explained = np.array([(x @ measured).max(axis=0).clip(0) ** 2 for x in entries.astype("f")])
    misfit = np.sum(measured**2, axis=0) - explained
    is_clear = misfit[_DELAYS_S == 0][0] > misfit.min(axis=0) * np.exp(_EVIDENCE / len(frame_s))
    return np.where(is_clear, _DELAYS_S[misfit.argmin(axis=0)], 0.0)
