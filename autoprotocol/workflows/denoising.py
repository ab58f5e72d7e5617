"""`denoise` and `train-denoiser`."""

import functools
import math
import os
import typing
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from autoprotocol.denoising import low_rank, scenes
from autoprotocol.denoising.choices import DenoiserName
from autoprotocol.denoising.learning import TrainingPlan, learn
from autoprotocol.denoising.network import Denoiser, by_network, untrained_denoiser
from autoprotocol.denoising.noise import TooFewValuesError
from autoprotocol.denoising.series import Filter, Noisy, TooManyImagesError
from autoprotocol.errors import InputError, adding_remedy, check_range
from autoprotocol.estimators.choices import EFFORTS
from autoprotocol.estimators.denoised import Denoised
from autoprotocol.formats.folders import Output, staged, staged_if_given
from autoprotocol.formats.results import DENOISER, kind_of_file
from autoprotocol.formats.series import check_name, write_series
from autoprotocol.formats.weights import read_denoiser, write_denoiser
from autoprotocol.images import Series, as_series, guess_image_axis
from autoprotocol.runtime import compiler
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import key_of
from autoprotocol.workflows.inputs import files_of_run, naming_axis_options, paths_among
from autoprotocol.workflows.run import Run, load_run
from autoprotocol.workflows.scans import Data, volume_of

_FROM_SCRATCH = TrainingPlan(scenes=3000, steps=4000, rate=6e-3)
_FOR_A_RUN = TrainingPlan(scenes=400, steps=300, rate=1e-3)
_MAX_SCENES = 10_000  # 3 GB


class DenoisedImages(NamedTuple):
    """The result of `denoise`."""

    images: Float[np.ndarray, "*axis"]
    """In float32, with the input's shape and scale."""
    noise: float
    """The standard deviation of the input's noise in the median voxel, on that scale."""


@keeping_compiled_code()
def denoise(
    images: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    method: DenoiserName = "network",
    mask: Data | None = None,
    weights: str | os.PathLike[str] | None = None,
    noise: float | None = None,
    image_axis: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> DenoisedImages:
    """Denoise a series of magnitude images.

    Args:
        images: A file or an array.
        output: The file to write, if any.
        method: "network", "pca" or "mlsvd".
        mask: The voxels to denoise. Others, and voxels with a NaN, are left as they are.
        weights: For the network, a file that `train_denoiser` wrote or the run folder that holds
            it. The default is the shipped network.
        noise: The standard deviation of one channel's noise, on the images' scale. By default it is
            estimated.
        image_axis: The axis that runs over the images. By default it is inferred.
        force: Overwrite an earlier output.
        progress: Told how much is done.

    Returns:
        The denoised images, and the noise that they had.
    """
    if noise is not None and not 0 < noise < math.inf:
        raise InputError(f"--noise is {noise:g}. Give its standard deviation, above 0.")
    if weights is not None and method != "network":
        raise InputError("--weights is for --method network. Leave one of them out.")
    denoiser = filter_of(method, weights)
    path = None if output is None else Path(output)
    if path:
        check_name(path)
    inputs = paths_among(images, mask, weights)
    name = path.name if path else ""
    with staged_if_given(path and path.parent, kind_of_file(name), [name], force, inputs) as stage:
        volume = volume_of("the images", images)
        mask_volume = None if mask is None else volume_of("the mask", mask)
        with naming_axis_options():
            axis = guess_image_axis(volume, mask_volume) if image_axis is None else image_axis
        series = as_series(volume, None, axis)
        chosen = np.isfinite(series.signals).all(axis=1) & series.signals.any(axis=1)
        if mask_volume is not None:
            chosen &= series.flatten(mask_volume, is_discrete=True) > 0
        if not chosen.any():
            raise InputError("no voxel has a signal to denoise. Check the images and the mask.")
        progress("Denoising", 0)
        noisy = _noisy(series, chosen, noise)
        denoised = np.moveaxis(series.unflatten(noisy.denoised(denoiser)), -1, axis)
        denoised = denoised.reshape(volume.data.shape)
        if path and stage:
            write_series(stage / path.name, denoised, axis, series.header)
        progress("Denoising", 1)
    return DenoisedImages(denoised, noisy.sd)


@keeping_compiled_code()
def train_denoiser(
    run: Run | str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    effort: float = 1.0,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Train the denoising network on simulated slices.

    Args:
        run: A run or its folder. The shipped network is trained further for its schedule. Without a
            run, a new network is trained on Z-spectra.
        output: The file for the weights. By default they go into the run's folder, or the current
            one.
        seed: Seeds all random numbers.
        effort: Scales the number of slices and of training steps.
        force: Overwrite an earlier output.
        progress: Told how much is done.

    Returns:
        The path of the weights.
    """
    key = key_of(seed)
    check_range("--effort", effort, *EFFORTS)
    source: scenes.Scenes
    if run is None:
        folder = Path()
        plan = _FROM_SCRATCH
        source = scenes.z_spectra
        denoiser = compiler.jit(untrained_denoiser)(key)
    else:
        run = run if isinstance(run, Run) else load_run(run)
        folder = run.folder
        plan = _FOR_A_RUN
        denoiser = _denoiser(None)
        source = scenes.fingerprints(run.scenario.model, run.schedule)
    path = folder / DENOISER if output is None else Path(output)
    count, steps = (math.ceil(effort * n) for n in plan[:2])
    with staged(Output.of_file(path, force, files_of_run(folder) if run else ())) as stage:
        plan = TrainingPlan(min(count, _MAX_SCENES), steps, plan.rate)
        write_denoiser(stage / path.name, learn(denoiser, source, plan, key, progress))
    return path


def filter_of(method: DenoiserName, weights: str | os.PathLike[str] | None = None) -> Filter:
    """The denoiser of this name. `weights` are the network's, as in `denoise`."""
    if method not in (known := typing.get_args(DenoiserName)):
        raise InputError(f"no denoiser is called {method!r}. Use one of {', '.join(known)}.")
    if method == "network":
        return functools.partial(by_network, denoiser=_denoiser(weights))
    return {"pca": low_rank.by_pca, "mlsvd": low_rank.by_mlsvd}[method]


def denoised_scan(
    by: Filter,
    series: Series,
    chosen: Bool[np.ndarray, " voxel"],
    m0: Float[np.ndarray, " voxel"] | None,
) -> Denoised:
    """Denoise a scan for mapping, and measure how much noise remains.

    Args:
        by: The denoiser.
        series: The scan's images.
        chosen: The voxels to denoise.
        m0: The fully relaxed image, if there is one. It is denoised as one more image, or its noise
            would dominate.
    """
    images = series.signals.shape[1]
    if m0 is not None:
        series = series._replace(signals=np.column_stack([series.signals, m0.astype(np.float32)]))
    noisy = _noisy(series, chosen)
    signals = noisy.denoised(by)
    # Signals below the noise floor must stay positive, since the estimators divide by them.
    signals[chosen] = np.maximum(signals[chosen], noisy.sd / 100)
    probe, response = (x[:, :images] for x in noisy.probed(by, signals))
    return Denoised(signals[:, :images], probe, response, None if m0 is None else signals[:, -1])


def _noisy(series: Series, chosen: Bool[np.ndarray, " voxel"], sd: float | None = None) -> Noisy:
    with (
        adding_remedy(TooManyImagesError, "Check --image-axis."),
        adding_remedy(TooFewValuesError, "`denoise` takes it as --noise."),
    ):
        return Noisy(series, chosen, sd)


def _denoiser(weights: str | os.PathLike[str] | None) -> Denoiser:
    if weights is None:
        with resources.as_file(resources.files("autoprotocol.denoising") / DENOISER) as path:
            return read_denoiser(path)
    return read_denoiser(Path(weights, DENOISER) if Path(weights).is_dir() else Path(weights))
