"""`reconstruct`: from acquired images to maps."""

import os
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autoprotocol.denoising.choices import DenoiserName
from autoprotocol.errors import InputError
from autoprotocol.estimators.choices import Choices, Match, Method
from autoprotocol.estimators.mapping import (
    OUTSIDE,
    UNEXPLAINED,
    Mapped,
    map_names,
    map_scan,
    modelled,
)
from autoprotocol.formats import maps as folders
from autoprotocol.formats.calibration import read_calibration
from autoprotocol.formats.folders import staged_if_given
from autoprotocol.formats.results import DENOISER
from autoprotocol.formats.text import write_all
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.inference.diagnostics import POOR_R_HAT
from autoprotocol.report.legends import legend
from autoprotocol.report.maps import write_report
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.runtime.devices import run_concurrently
from autoprotocol.training import Progress, silent
from autoprotocol.workflows import denoising, regions
from autoprotocol.workflows.inputs import files_of_run, paths_among
from autoprotocol.workflows.run import Run, load_run, uninformed
from autoprotocol.workflows.scans import Data, check_companions, series_of, usable, volume_of

_POOR_FIT = 3  # times the residual of simulated scans
_MANY_FLAGGED, _MANY_UNMIXED = 0.25, 0.1
_NOISY = 2.5  # times the scenario's


class Maps(NamedTuple):
    arrays: dict[str, np.ndarray]
    """Each map under its file's name, with the shape of one image."""
    warnings: list[str]
    summary: dict[str, Any]
    """The content of summary.json."""
    regions: list[dict[str, Any]]
    """The rows of regions.csv."""


@keeping_compiled_code()
def reconstruct(
    run: Run | str | os.PathLike[str],
    images: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    method: Method = "network",
    mask: Data | None = None,
    known: Mapping[str, Data] | None = None,
    maps_from: str | os.PathLike[str] | None = None,
    m0: Data | None = None,
    m0_first: bool = False,
    skip: int = 0,
    image_axis: int | None = None,
    noise: float | None = None,
    solver: SolverName | None = None,
    match: Match | None = None,
    entries: int | None = None,
    effort: float | None = None,
    denoise: bool | DenoiserName = False,
    roi: Data | None = None,
    ph: Mapping[str, str | os.PathLike[str]] | None = None,
    mat: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Maps:
    """Map a scan of the run's schedule, and write the maps to `output` if it is given.

    Images, `mask`, the `known` maps, `m0` and `roi` are arrays or paths. Voxels outside the mask
    (without one, in the background) and voxels with a NaN give NaN. The keywords are the
    options of the command.
    """
    choices = Choices(method, solver, noise, match, entries, effort)
    choices.check()
    if skip < 0:
        raise InputError(f"--skip is {skip}. Give the number of leading images to drop.")
    run = run if isinstance(run, Run) else load_run(run)
    known = {**_maps_in(maps_from, run.scenario.model), **(known or {})}
    check_companions(run.scenario.model, known, (m0 is not None) + m0_first)
    denoiser = "network" if denoise is True else denoise
    own = run.folder / DENOISER
    by = denoising.filter_of(denoiser, own if own.exists() else None) if denoiser else None
    model = modelled(run.scenario.model, choices)
    to_ph = _calibrations(model, ph or {})
    files = [*folders.files_of([*map_names(model, choices), *to_ph]), *folders.REST]
    files += ["overview.png", "maps.html", "summary.json"]
    files += ["maps.mat"] * mat + ["regions.csv"] * (roi is not None)
    inputs = paths_among(images, mask, m0, roi, *known.values(), *(ph or {}).values())
    with staged_if_given(output, "maps", files, force, inputs + files_of_run(run.folder)) as stage:
        series = series_of(images, run.schedule, model.acquisition, image_axis, m0_first + skip)
        scale = series.leading[:, 0] if m0_first else None
        scale = scale if m0 is None else series.flatten(volume_of("m0", m0))
        labels = None if roi is None else regions.labels_of(volume_of("the regions", roi), series)
        chosen, given, warnings = usable(run, series, mask, known, scale)
        denoised = None
        if by:
            progress("Denoising", 0)
            denoised = denoising.denoised_scan(by, series, chosen, scale)
            progress("Denoising", 1)
        mapped = map_scan(
            run.network, run.schedule, series, chosen, given, scale, choices, progress, denoised
        )
        flat = mapped.maps | {name: of(mapped.maps[rate]) for name, (rate, of) in to_ph.items()}
        summary = {"method": method} | _summary(mapped)
        if denoiser:
            summary |= {"denoiser": denoiser, "noise_after_denoising": float(mapped.noise_left)}
        warnings += _warnings(summary) + uninformed(run.scenario.model, run.metrics["rmse"])
        measured = {legend(n, model): flat[n] for n in (*model.estimate, *to_ph, "residual")}
        table = [] if labels is None else regions.region_table(labels, measured, flat["flags"])
        arrays = {name: series.unflatten(values) for name, values in flat.items()}
        found = Maps(arrays, warnings, summary | {"warnings": warnings}, table)
        if stage:
            progress("Writing", 0)
            _write(stage, found, mapped, run, mat)
            progress("Writing", 1)
    return found


def _summary(mapped: Mapped) -> dict[str, Any]:
    chosen, noise = mapped.scan.chosen, float(mapped.scan.noise.level)
    flags, stated = mapped.maps["flags"][chosen].astype(np.uint8), mapped.likelihood.model.noise
    r_hat = mapped.maps.get("r_hat")
    mixing = {} if r_hat is None else {"not_mixed": int(np.count_nonzero(r_hat > POOR_R_HAT))}
    return mixing | {
        "voxels": len(flags),
        "outside_range": int(np.count_nonzero(flags & OUTSIDE)),
        "outside_by_parameter": mapped.outside,
        "unexplained": int(np.count_nonzero(flags & UNEXPLAINED)),
        "flagged": int(np.count_nonzero(flags)),
        "noise": noise,
        "scenario_noise": stated,
        "median_residual": float(np.median(mapped.maps["residual"][chosen])),
        "simulated_median_residual": float(np.median(mapped.simulated_misfit)) * noise / stated,
    }


def _write(folder: Path, maps: Maps, mapped: Mapped, run: Run, mat: bool) -> None:
    model, series = mapped.likelihood.model, mapped.scan.series
    legends = {name: legend(name, model) for name in [*maps.arrays, *mapped.rest]}
    software = f"autoprotocol {metadata.version('autoprotocol')}"
    origin = {"Method": maps.summary["method"], "Software": software}
    sidecars = {name: x.sidecar | origin for name, x in legends.items()}
    rest = {name: series.unflatten(values) for name, values in mapped.rest.items()}
    about = {
        "Units": [sidecars[name]["Units"] for name in rest],
        "Estimates": model.estimate,
        "Run": run.checksum,
        "Schedule": np.array(run.schedule).tolist(),
    }
    # Compressing leaves the interpreter free to draw.
    run_concurrently(
        lambda: write_report(folder, mapped, maps.arrays, maps.summary, maps.regions),
        lambda: folders.write_maps(folder, maps.arrays, sidecars, series.header),
    )
    folders.write_rest(folder, rest, about | origin, series.header)
    if mat:
        folders.write_mat(folder / "maps.mat", maps.arrays, {n: x.unit for n, x in legends.items()})
    if maps.regions:
        regions.write_regions(folder / "regions.csv", maps.regions)
    write_all(folder, {"summary.json": maps.summary})


def _maps_in(folder: str | os.PathLike[str] | None, model: Model) -> dict[str, Path]:
    if folder is None:
        return {}
    paths = {known.name: Path(folder, f"{known.name}.nii.gz") for known in model.known}
    if not (found := {name: path for name, path in paths.items() if path.is_file()}):
        raise InputError(
            f"{folder}: it holds none of the maps that this run takes. It takes "
            f"{', '.join(paths) or 'none'}. Give the folder of the first scan's maps."
        )
    return found


def _calibrations(
    model: Model, files: Mapping[str, str | os.PathLike[str]]
) -> dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]]:
    """For each pH map, its rate's name and what converts that."""
    rates = [name for name in model.estimate if name.endswith(".k_hz")]
    for name in files:
        if name not in rates:
            raise InputError(
                f"--ph names {name}, but the rates that this run maps are: "
                f"{', '.join(rates) or 'none'}."
            )
    return {n.removesuffix("k_hz") + "ph": (n, read_calibration(Path(x))) for n, x in files.items()}


def _warnings(summary: dict[str, Any]) -> list[str]:
    found, ratio = [], summary["noise"] / summary["scenario_noise"]
    median, expected = summary["median_residual"], summary["simulated_median_residual"]
    if median > _POOR_FIT * max(expected, 1) or summary["unexplained"] > summary["voxels"] / 2:
        found.append(
            f"The median residual is {median:.1f}, where simulated scans give {expected:.1f}. The "
            "model does not explain most voxels: check the image order, the readout and the ranges."
        )
    elif summary["flagged"] > _MANY_FLAGGED * summary["voxels"]:
        found.append(f"{summary['flagged'] / summary['voxels']:.0%} of the voxels are flagged.")
    if (share := summary.get("not_mixed", 0) / summary["voxels"]) > _MANY_UNMIXED:
        found.append(f"The chains have not mixed in {share:.0%} of the voxels. Raise --effort.")
    if ratio > _NOISY:
        found.append(
            f"The images vary about the model by {ratio:.1f} times the scenario's noise. If that "
            f"is their noise, set noise: {summary['noise']:.2g} and train again."
        )
    return found
