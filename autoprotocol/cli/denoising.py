"""The commands `denoise` and `train-denoiser`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import autoprotocol
from autoprotocol.cli import display
from autoprotocol.cli.options import Force, ImageAxis, Images, Seed
from autoprotocol.denoising.choices import DenoiserName


def denoise(
    images: Images,
    output: Annotated[Path, Option("--output", "-o", help="A .nii, .nii.gz, .mat or .npy file.")],
    method: Annotated[DenoiserName, Option(help="The denoiser.")] = "network",
    mask: Annotated[
        str | None, Option(metavar="FILE", help="Voxels to denoise. [default: all]")
    ] = None,
    weights: Annotated[
        Path | None, Option(help="Weights from train-denoiser: a file, or the run that holds it.")
    ] = None,
    noise: Annotated[
        float | None,
        Option(help="The noise's sd, on the images' scale. [default: estimated in each voxel]"),
    ] = None,
    image_axis: ImageAxis = None,
    force: Force = False,
) -> None:
    """Denoise a Z-spectrum or a fingerprinting series."""
    with display.progress_bars() as progress:
        denoised = autoprotocol.denoise(
            images,
            output,
            method=method,
            mask=mask,
            weights=weights,
            noise=noise,
            image_axis=image_axis,
            force=force,
            progress=progress,
        )
    print(f"Wrote {output}. The input's noise level was {denoised.noise:.3g}.")


def train_denoiser(
    run: Annotated[
        Path | None,
        Argument(help="The run to fine-tune for. Without one, training starts from scratch."),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="The file for the weights. [default: denoiser.safetensors, in the run's folder]",
        ),
    ] = None,
    seed: Seed = 0,
    effort: Annotated[float, Option(help="Scales the training, from 0.01 to 100.")] = 1.0,
    force: Force = False,
) -> None:
    """Train the denoising network for a run's schedule."""
    with display.progress_bars() as progress:
        path = autoprotocol.train_denoiser(
            run, output, seed=seed, effort=effort, force=force, progress=progress
        )
    print(f"Wrote {path}")
