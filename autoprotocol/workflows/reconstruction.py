"""`reconstruct`: from acquired images to maps."""

import functools
import os
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autoprotocol.denoising.choices import DenoiserName
from autoprotocol.errors import InputError, check_range
from autoprotocol.estimators.choices import NOISE_LEVELS, Match, Method
from autoprotocol.estimators.estimator import Estimator, EstimatorFunction
from autoprotocol.estimators.flags import OUTSIDE, UNEXPLAINED, outside_counts
from autoprotocol.estimators.mapping import Mapped, map_names, map_scan
from autoprotocol.formats import maps as folders
from autoprotocol.formats.calibration import read_calibration
from autoprotocol.formats.folders import staged_if_given
from autoprotocol.formats.results import DENOISER
from autoprotocol.formats.text import write_all
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.inference.diagnostics import POOR_R_HAT
from autoprotocol.report.legends import legend, range_end
from autoprotocol.report.maps import write_report
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.runtime.devices import run_concurrently
from autoprotocol.training import Progress, silent
from autoprotocol.workflows import denoising, regions
from autoprotocol.workflows.inputs import files_of_run, paths_among
from autoprotocol.workflows.reconstruction_options import check_solver, estimator_of
from autoprotocol.workflows.run import Run, load_run, uninformed
from autoprotocol.workflows.scans import Data, check_companions, series_of, usable, volume_of

_POOR_FIT = 3  # times the residual of simulated scans
_MANY_FLAGGED = 0.25
_MANY_UNMIXED = 0.1
_NOISY = 2.5  # times the scenario's


class Maps(NamedTuple):
    """The result of `reconstruct`.

    Attributes:
        arrays: Each map under its file's name, with the shape of one image.
        warnings: What to check before trusting the maps.
        summary: The content of summary.json.
        regions: The rows of regions.csv.
    """

    arrays: dict[str, np.ndarray]
    warnings: list[str]
    summary: dict[str, Any]
    regions: list[dict[str, Any]]


@keeping_compiled_code()
def reconstruct(
    run: Run | str | os.PathLike[str],
    images: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    method: Method | Estimator | EstimatorFunction = "network",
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
    """Turn a scan of the run's schedule into maps, with standard deviations, residuals and flags.

    Args:
        run: A run, or its folder.
        images: An array (*voxel, image) or a path. So are `mask`, `m0`, `roi` and the `known` maps.
        output: The folder to write the maps and a report to. Without it, nothing is written.
        method: An estimator, its name, or a function from `Voxels` to a dictionary of values.
        mask: The voxels to map. The default is all but the background.
        known: The run's known maps by parameter name, in the scenario's units.
        maps_from: The folder of an earlier reconstruction, to take known maps from.
        m0: The fully relaxed image.
        m0_first: Whether the first of `images` is that image.
        skip: The number of leading images to drop, after any M0 image.
        image_axis: The axis of the images, if their count does not identify it.
        noise: The noise divided by M0. By default it is measured from the images.
        solver: The default is numerical, or auto if there is much work.
        match: The metric of the method "dictionary".
        entries: The size of the method "dictionary".
        effort: Scales the length of the methods "self-supervised" and "langevin".
        denoise: Whether to denoise the images first, or the denoiser's name.
        roi: Labelled regions, for a table of means.
        ph: For the name of a rate, a table of pH against that rate, which gives a pH map.
        mat: Whether to write maps.mat too.
        force: Whether to replace earlier maps in `output`.
        progress: Called with a stage's name and the fraction of it that is done.

    Returns:
        The maps, in the scenario's units. Voxels outside the mask or with a NaN signal are NaN.
    """
    estimator = estimator_of(method, match, entries, effort)
    check_solver(solver)
    if noise is not None:
        check_range("--noise", noise, *NOISE_LEVELS)
    if skip < 0:
        raise InputError(f"--skip is {skip}. Give the number of leading images to drop.")
    run = run if isinstance(run, Run) else load_run(run)
    known = {**_maps_in(maps_from, run.scenario.model), **(known or {})}
    check_companions(run.scenario.model, known, (m0 is not None) + m0_first)
    denoiser = "network" if denoise is True else denoise
    weights = run.folder / DENOISER if (run.folder / DENOISER).exists() else None
    image_filter = denoising.filter_of(denoiser, weights) if denoiser else None
    model = estimator.reduced_model(run.scenario.model)
    to_ph = _calibrations(model, ph or {})
    files = [*folders.files_of([*map_names(model, estimator), *to_ph]), *folders.REST]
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
        if image_filter:
            progress("Denoising", 0)
            denoised = denoising.denoised_scan(image_filter, series, chosen, scale)
            progress("Denoising", 1)
        mapped = map_scan(
            estimator,
            run.network,
            run.schedule,
            series,
            chosen,
            given,
            scale,
            noise=noise,
            solver=solver,
            progress=progress,
            denoised=denoised,
        )
        flat = mapped.maps | {name: of(mapped.maps[rate]) for name, (rate, of) in to_ph.items()}
        method_name = method if isinstance(method, str) else estimator.name
        summary = {"method": method_name} | _summary(mapped)
        if denoiser:
            summary |= {"denoiser": denoiser, "noise_after_denoising": float(mapped.noise_left)}
        measured = {legend(n, model): flat[n] for n in (*model.estimate, *to_ph, "residual")}
        table = [] if labels is None else regions.region_table(labels, measured, flat["flags"])
        warnings += _warnings(summary) + regions.flag_warnings(table)
        warnings += uninformed(run.scenario.model, run.metrics["rmse"])
        arrays = {name: series.unflatten(values) for name, values in flat.items()}
        maps = Maps(arrays, warnings, summary | {"warnings": warnings}, table)
        if stage:
            progress("Writing", 0)
            _write(stage, maps, mapped, run, mat)
            progress("Writing", 1)
    return maps


def _summary(mapped: Mapped) -> dict[str, Any]:
    chosen = mapped.scan.chosen
    noise = float(mapped.scan.noise.level)
    stated = mapped.likelihood.model.noise
    flags = mapped.maps["flags"][chosen].astype(np.uint8)
    r_hat = mapped.maps.get("r_hat")
    mixing = {} if r_hat is None else {"not_mixed": int(np.count_nonzero(r_hat > POOR_R_HAT))}
    return mixing | {
        "voxels": len(flags),
        "outside_range": int(np.count_nonzero(flags & OUTSIDE)),
        **outside_counts(mapped.outside, functools.partial(range_end, mapped.likelihood.model)),
        "unexplained": int(np.count_nonzero(flags & UNEXPLAINED)),
        "flagged": int(np.count_nonzero(flags)),
        "noise": noise,
        "scenario_noise": stated,
        "median_residual": float(np.median(mapped.maps["residual"][chosen])),
        "simulated_median_residual": float(np.nanmedian(mapped.simulated_misfit)) * noise / stated,
    }


def _write(folder: Path, maps: Maps, mapped: Mapped, run: Run, mat: bool) -> None:
    model = mapped.likelihood.model
    series = mapped.scan.series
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
    if not (present := {name: path for name, path in paths.items() if path.is_file()}):
        raise InputError(
            f"{folder}: it holds none of the maps that this run takes. It takes "
            f"{', '.join(paths) or 'none'}. Give the folder of the first scan's maps."
        )
    return present


def _calibrations(
    model: Model, files: Mapping[str, str | os.PathLike[str]]
) -> dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]]:
    """For each pH map, the name of its rate and the function from that rate to pH."""
    rates = [name for name in model.estimate if name.endswith(".k_hz")]
    for name in files:
        if name not in rates:
            raise InputError(
                f"--ph names {name}, but the rates that this run maps are: "
                f"{', '.join(rates) or 'none'}."
            )
    return {n.removesuffix("k_hz") + "ph": (n, read_calibration(Path(x))) for n, x in files.items()}


def _warnings(summary: dict[str, Any]) -> list[str]:
    warnings = []
    ratio = summary["noise"] / summary["scenario_noise"]
    median = summary["median_residual"]
    expected = summary["simulated_median_residual"]
    if median > _POOR_FIT * max(expected, 1) or summary["unexplained"] > summary["voxels"] / 2:
        warnings.append(
            f"The median residual is {median:.1f}, where simulated scans give {expected:.1f}. The "
            "model does not explain most voxels: check the image order, the readout and the ranges."
        )
    elif summary["flagged"] > _MANY_FLAGGED * summary["voxels"]:
        warning = f"{summary['flagged'] / summary['voxels']:.0%} of the voxels are flagged."
        if summary["outside_range"] > summary["flagged"] / 2:
            warning += f" The commonest cause is {next(iter(summary['outside_by_end']))}."
        warnings.append(warning)
    if (share := summary.get("not_mixed", 0) / summary["voxels"]) > _MANY_UNMIXED:
        warnings.append(f"The chains have not mixed in {share:.0%} of the voxels. Raise --effort.")
    if ratio > _NOISY:
        warnings.append(
            f"The images vary about the model by {ratio:.1f} times the scenario's noise. If that "
            f"is their noise, set noise: {summary['noise']:.2g} and train again."
        )
    return warnings
