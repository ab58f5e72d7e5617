"""The command for dynamic contrast-enhanced data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import autoprotocol
from autoprotocol.cli import display
from autoprotocol.cli.options import Force, ImageAxis, MapsFolder, Seed
from autoprotocol.errors import InputError
from autoprotocol.formats.cells import is_number


def dce(
    data: Annotated[str, Argument(help="K-space as ISMRMRD or .npz, or a series of images.")],
    output: MapsFolder,
    flip_deg: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="Each frame's flip angle, such as 2,5,15,10. The last applies to the rest.",
        ),
    ] = None,
    tr_s: Annotated[float | None, Option(help="The time between excitations.")] = None,
    frame_s: Annotated[float | None, Option(help="The time between frames.")] = None,
    t1_s: Annotated[
        str | None, Option(metavar="NUMBER|FILE", help="The native T1. [default: fitted]")
    ] = None,
    aif: Annotated[
        Path | None,
        Option(help="The arterial input: a table of time in s and plasma mM. [default: fitted]"),
    ] = None,
    relaxivity: Annotated[float, Option(help="The agent's r1, in 1/s per mM.")] = 4.5,
    hematocrit: Annotated[float, Option(help="Converts blood to plasma concentration.")] = 0.42,
    dose: Annotated[float, Option(help="The injected dose, in mmol/kg.")] = 0.1,
    models: Annotated[
        str, Option(help="The kinetic models to choose from.")
    ] = "tofts,extended-tofts,liver",
    labels: Annotated[
        str | None, Option(metavar="FILE", help="A label image. Each region gets one model.")
    ] = None,
    mask: Annotated[
        str | None, Option(metavar="FILE", help="Voxels to map. [default: all but the background]")
    ] = None,
    smoothing: Annotated[float, Option(help="Scales the spatial prior; 0 turns it off.")] = 1.0,
    slice_index: Annotated[
        int | None, Option("--slice", help="The slice of an ISMRMRD file.")
    ] = None,
    image_axis: ImageAxis = None,
    chains: Annotated[int, Option(help="The number of independent sampler chains.")] = 2,
    effort: Annotated[float, Option(help="Scales the number of sampling steps.")] = 1.0,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Turn DCE k-space or images into tracer-kinetic maps."""
    angles = None if flip_deg is None else flip_deg.replace(",", " ").split()
    if angles is not None and not all(map(is_number, angles)):
        raise InputError(f"--flip-deg is {flip_deg!r}. Give numbers, such as 2,5,15,10.")
    with display.progress_bars() as progress:
        maps = autoprotocol.map_dce(
            data,
            output,
            flip_deg=None if angles is None else [float(x) for x in angles],
            tr_s=tr_s,
            frame_s=frame_s,
            t1_s=float(t1_s) if t1_s and is_number(t1_s) else t1_s,
            aif=aif,
            relaxivity=relaxivity,
            hematocrit=hematocrit,
            dose=dose,
            models=models.lower().replace(",", " ").split(),
            labels=labels,
            mask=mask,
            smoothing=smoothing,
            slice_index=slice_index,
            image_axis=image_axis,
            chains=chains,
            effort=effort,
            seed=seed,
            force=force,
            progress=progress,
        )
    unlisted = ("_sd", "_low", "_high", "model")
    display.percentiles({n: x for n, x in maps.arrays.items() if not n.endswith(unlisted)})
    print("Models:", ", ".join(f"{name} in {n}" for name, n in maps.summary["models"].items()))
    print(*_summary_lines(maps.summary), f"See {output / 'maps.html'}", sep="\n")
    display.warn(maps.warnings)


def _summary_lines(summary: dict) -> Iterator[str]:
    """Say what fixed the scale of the maps, and how many voxels were flagged."""
    yield f"The scale is set by {summary['scale']}."
    if summary["input_shift_s"] is not None:
        yield f"Its times were shifted by {summary['input_shift_s']:+.1f} s to match the bolus."
    outside = ", ".join(f"{name} in {n}" for name, n in summary["outside_by_end"].items())
    yield f"Flagged {summary['flagged']} of {summary['voxels']} voxels:"
    yield f"  {summary['outside_range']} at an end of a range{outside and f' ({outside})'}"
    if summary["noise"] is not None:
        yield f"  {summary['unexplained']} not explained by the model (expect 1%)"
