"""The commands `reconstruct` and `synthesize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import autoprotocol
from autoprotocol.cli import display
from autoprotocol.cli.options import (
    FinishedRun,
    Force,
    ImageAxis,
    Images,
    MapsFolder,
    OffsetUnit,
    TimeUnit,
    schedule_of,
)
from autoprotocol.denoising.choices import DenoiserName
from autoprotocol.errors import InputError
from autoprotocol.estimators.choices import Match, Method
from autoprotocol.forward.model import SolverName

if TYPE_CHECKING:
    from autoprotocol import Maps


def reconstruct(
    run: FinishedRun,
    images: Images,
    output: MapsFolder,
    method: Annotated[Method, Option(help="The estimator.")] = "network",
    mask: Annotated[
        str | None, Option(metavar="FILE", help="Voxels to map. [default: all but the background]")
    ] = None,
    maps: Annotated[
        list[str] | None,
        Option("--map", metavar="NAME=FILE", help="A known map, in the scenario's unit."),
    ] = None,
    maps_from: Annotated[
        Path | None, Option(metavar="DIR", help="Take known maps from an earlier reconstruction.")
    ] = None,
    m0: Annotated[
        str | None, Option(metavar="FILE", help="The M0 image: fully relaxed, at 90 degrees.")
    ] = None,
    m0_first: Annotated[bool, Option("--m0-first", help="The first image is M0.")] = False,
    skip: Annotated[int, Option(help="Leading images to drop, after any --m0-first.")] = 0,
    image_axis: ImageAxis = None,
    noise: Annotated[
        float | None,
        Option(help="The noise's sd, as a fraction of M0. [default: estimated from the images]"),
    ] = None,
    solver: Annotated[
        SolverName | None,
        Option(help="The Bloch-McConnell solver. [default: numerical, or auto for a large job]"),
    ] = None,
    match: Annotated[
        Match | None,
        Option(
            help="The dictionary's metric. [default: euclidean if M0 is known, else dot-product]"
        ),
    ] = None,
    entries: Annotated[int | None, Option(help="The dictionary's size. [default: 131072]")] = None,
    effort: Annotated[
        float | None, Option(help="Scales self-supervised training, or sampling. [default: 1]")
    ] = None,
    denoise: Annotated[bool, Option("--denoise", help="Denoise the images first.")] = False,
    denoiser: Annotated[
        DenoiserName | None, Option(help="The denoiser; implies --denoise. [default: network]")
    ] = None,
    roi: Annotated[
        str | None, Option(metavar="FILE", help="A label image. Writes each region's means.")
    ] = None,
    ph: Annotated[
        list[str] | None,
        Option(metavar="RATE=FILE", help="Map pH from this rate, with a table of pH and rate."),
    ] = None,
    mat: Annotated[bool, Option("--mat", help="Also write maps.mat.")] = False,
    force: Force = False,
) -> None:
    """Turn acquired images into maps."""
    known = _parse_named_files(maps, "--map", "water.t1_s=t1.nii.gz")
    calibrations = _parse_named_files(ph, "--ph", "amine.k_hz=ph.csv")
    with display.progress_bars() as progress:
        result = autoprotocol.reconstruct(
            run,
            images,
            output,
            method=method,
            mask=mask,
            known=known,
            maps_from=maps_from,
            m0=m0,
            m0_first=m0_first,
            skip=skip,
            image_axis=image_axis,
            noise=noise,
            solver=solver,
            match=match,
            entries=entries,
            effort=effort,
            denoise=denoiser or denoise,
            roi=roi,
            ph=calibrations,
            mat=mat,
            force=force,
            progress=progress,
        )
    _maps_summary(result, output)


def synthesize(
    context: Context,
    run: FinishedRun,
    maps: Annotated[Path, Argument(help="The folder that reconstruct wrote.")],
    output: MapsFolder,
    schedule: Annotated[
        Path | None,
        Option(
            help="The schedule to simulate. [default: 2 s at 2 uT, at both signs of the offset]"
        ),
    ] = None,
    images: Annotated[
        str | None, Option(metavar="FILE", help="Images that were acquired with --schedule.")
    ] = None,
    image_axis: ImageAxis = None,
    offset_ppm: Annotated[float, Option(help="The offset of the APT, NOE and MTRasym maps.")] = 3.5,
    time_unit: TimeUnit = None,
    offset_unit: OffsetUnit = None,
    force: Force = False,
) -> None:
    """Turn maps into other images, APT, NOE, MTRasym and MTR*."""
    loaded = autoprotocol.load_run(run)
    arrays = autoprotocol.synthesize(
        loaded,
        maps,
        output,
        schedule=schedule_of(context, schedule, loaded.scenario, time_unit, offset_unit)
        if schedule
        else None,
        images=images,
        image_axis=image_axis,
        offset_ppm=offset_ppm,
        force=force,
    )
    display.percentiles(arrays)
    if "apt" not in arrays:
        print(f"No APT map: no two images differ only in the sign of {offset_ppm:g} ppm.")
    print(f"See {output / 'contrasts.png'}")


def _parse_named_files(entries: list[str] | None, option: str, example: str) -> dict[str, str]:
    """Split a repeated option's NAME=FILE values. `option` and `example` go in the error."""
    named = dict(entry.partition("=")[::2] for entry in entries or [])
    if len(named) < len(entries or []) or not all(named.values()):
        raise InputError(f"give each {option} once, as NAME=FILE: {option} {example}.")
    return named


def _maps_summary(maps: "Maps", folder: Path) -> None:
    """Print the maps' percentiles, the regions' means and the counts of flagged voxels."""
    summary = maps.summary
    display.percentiles(maps.arrays)
    if maps.regions:
        rows = (
            [f"{x:.4g}" if isinstance(x, float) else str(x) for x in row.values()]
            for row in maps.regions
        )
        display.table(list(maps.regions[0]), rows)
    outside = ", ".join(f"{name} in {n}" for name, n in summary["outside_by_end"].items())
    print(
        f"Mapped {summary['voxels']} of {maps.arrays['flags'].size} voxels, at a noise level of "
        f"{summary['noise']:.2g} (the scenario has {summary['scenario_noise']:g}).",
        f"Flagged {summary['flagged']}:",
        f"  {summary['outside_range']} outside the trained range{outside and f' ({outside})'}",
        f"  {summary['unexplained']} not explained by the model (expect 1%)",
        f"See {folder / 'maps.html'}",
        sep="\n",
    )
    display.warn(maps.warnings)
