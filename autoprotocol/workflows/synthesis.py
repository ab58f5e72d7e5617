"""`synthesize`: from maps to the images of another schedule, and to conventional contrasts."""

import os
from pathlib import Path

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.estimators import contrasts
from autoprotocol.formats import maps as folders
from autoprotocol.formats.folders import staged_if_given
from autoprotocol.forward.batches import Arrays
from autoprotocol.forward.model import Model
from autoprotocol.images import Series, Volume
from autoprotocol.report.overview import write_overview
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.schedule.record import Schedule
from autoprotocol.workflows.arguments import as_played
from autoprotocol.workflows.inputs import files_of_run, paths_among
from autoprotocol.workflows.run import Run, load_run
from autoprotocol.workflows.scans import Data, series_of
from autoprotocol.workflows.sources import with_one_saturation

_MEANINGS = {
    "images": "Synthesized images, on the scale of the scan that was mapped",
    "difference": "Acquired minus synthesized images, divided by M0",
    "reference_plus": "Z of water and the semisolid pool alone, at the positive offset",
    "reference_minus": "Z of water and the semisolid pool alone, at the negative offset",
    "apt": "The reference minus Z, at the positive offset",
    "noe": "The reference minus Z, at the negative offset",
    "mtr_asym": "Z at the negative offset minus Z at the positive one",
    "mtr_star": "The pool's drop in Z at its own offset, in an ideal two-pool model",
}
_PAIRED = ("reference_plus", "reference_minus", "apt", "noe", "mtr_asym")
_FAR_PPM = 100  # from here on, an image is taken for an unsaturated one


@keeping_compiled_code()
def synthesize(
    run: Run | str | os.PathLike[str],
    maps: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    schedule: Schedule | None = None,
    images: Data | None = None,
    image_axis: int | None = None,
    offset_ppm: float = 3.5,
    force: bool = False,
) -> dict[str, np.ndarray]:
    """Play a schedule on the maps in the folder that `reconstruct` wrote for this run.

    Args:
        run: A run, or its folder.
        maps: The folder of maps.
        output: The folder to write the images and contrasts to. Without it, nothing is written.
        schedule: What to play. The default is 2 s at 2 µT, at ±`offset_ppm`.
        images: A scan that was acquired with `schedule`, as an array (*voxel, image) or a path.
            The contrasts then use it in place of synthesized images.
        image_axis: The axis of those images, if their count does not identify it.
        offset_ppm: The offset of the contrasts.
        force: Whether to replace earlier files in `output`.

    Returns:
        `images` of shape (*voxel, image), on the scale of the mapped scan, and each contrast by
        name, in units of the unsaturated signal.
    """
    run = run if isinstance(run, Run) else load_run(run)
    model = run.scenario.model
    if not 0 < offset_ppm < _FAR_PPM:
        raise InputError(f"--offset-ppm is {offset_ppm:g}. Give one above 0 and below {_FAR_PPM}.")
    if schedule is None:
        if images is not None:
            raise InputError(
                "--images needs the schedule that they were acquired with. Give --schedule."
            )
        schedule = Schedule(*np.array([[2, 2, x * offset_ppm, 90, 20] for x in (1, -1)], float).T)
    is_standard = bool(model.acquisition.protocol.standard)
    # A run's own segments give its images. Contrasts need one kind of saturation for all images.
    has_contrasts = is_standard or not np.array_equal(schedule, run.schedule)
    scenario = with_one_saturation(run.scenario) if has_contrasts else run.scenario
    model = scenario.model
    schedule, _ = as_played(scenario, schedule)
    pairs = contrasts.opposite_pairs(schedule, offset_ppm) if has_contrasts else []
    saturating = np.flatnonzero(schedule.is_saturated & has_contrasts)
    solutes = [pool for pool in model.pools if not pool.lineshape and saturating.size]
    names = ["images", *["difference"] * (images is not None), *(_PAIRED if pairs else ())]
    names += [f"{pool.name}.mtr_star" for pool in solutes]
    files = [*folders.files_of(names), "contrasts.png"]
    inputs = [*files_of_run(run.folder), Path(maps, folders.REST[0]), *paths_among(images)]
    with staged_if_given(output, "contrasts", files, force, inputs) as stage:
        grid, values = _tissue(run, Path(maps))
        is_mapped = np.isfinite(values["m0"])
        values = {name: x[is_mapped] for name, x in values.items()}
        m0 = values.pop("m0")[:, None]
        signals = measured = contrasts.synthesized(model, schedule, values)
        results = {"images": signals * m0}
        if images is not None:
            acquired = series_of(images, schedule, model.acquisition, image_axis, 0)
            measured = _over_m0(_on_grid(acquired, grid)[is_mapped], signals, m0, schedule)
            results["difference"] = measured - signals
        if pairs:
            results |= _contrasts(model, schedule, values, measured, pairs)
        for pool in solutes:
            away = np.abs(schedule.offset_ppm - model.priors[f"{pool.name}.shift_ppm"].middle)
            image = Schedule(*(x[[saturating[away[saturating].argmin()]]] for x in schedule))
            results[f"{pool.name}.mtr_star"] = contrasts.mtr_star(model, pool, image, values)
        arrays = {name: _spread(x, is_mapped, grid) for name, x in results.items()}
        if stage:
            _write(stage, arrays, grid)
    return arrays


def _tissue(run: Run, folder: Path) -> tuple[Series, Arrays]:
    model = run.scenario.model
    values, header, sidecar = folders.read_values(folder)
    if (
        sidecar.get("Run", run.checksum) != run.checksum
        or sidecar.get("Schedule") != np.array(run.schedule).tolist()
        or values.keys() != {*model.varying, *model.estimate, "m0"}
    ):
        raise InputError(
            f"{folder}: these maps were not made with the whole model of {run.folder}. Give the "
            "run that made them."
        )
    return Series.grid(values["m0"].shape, header), {name: x.ravel() for name, x in values.items()}


def _on_grid(acquired: Series, grid: Series) -> np.ndarray:
    images = (
        Volume("the images", acquired.unflatten(x), acquired.header) for x in acquired.signals.T
    )
    return np.column_stack([grid.flatten(image) for image in images]).astype(np.float32)


def _over_m0(
    acquired: np.ndarray, signals: np.ndarray, m0: np.ndarray, schedule: Schedule
) -> np.ndarray:
    """Unsaturated images set the scale if there are any, since the receiver's gain may differ."""
    is_plain = ~schedule.is_saturated | (np.abs(schedule.offset_ppm) >= _FAR_PPM)
    if is_plain.any():
        m0 = (acquired[:, is_plain].sum(axis=1) / signals[:, is_plain].sum(axis=1))[:, None]
    return acquired / np.where(m0 > 0, m0, np.nan)


def _contrasts(
    model: Model,
    schedule: Schedule,
    values: Arrays,
    signals: np.ndarray,
    pairs: list[tuple[int, int]],
) -> Arrays:
    full = contrasts.synthesized(model, contrasts.unsaturated(schedule), values)
    columns = np.squeeze(np.transpose(pairs), axis=1 if len(pairs) == 1 else ())
    (plus, minus), (above, below) = (
        [x[:, side] / full[:, side] for side in columns]
        for x in (contrasts.semisolid_only(model, schedule, values), signals)
    )
    return dict(zip(_PAIRED, (plus, minus, plus - above, minus - below, below - above)))


def _spread(values: np.ndarray, is_mapped: np.ndarray, grid: Series) -> np.ndarray:
    whole = np.full((len(is_mapped), *values.shape[1:]), np.nan, np.float32)
    whole[is_mapped] = values
    return grid.unflatten(whole)


def _write(folder: Path, arrays: Arrays, grid: Series) -> None:
    sidecars = {
        name: {
            "Units": "arbitrary" if name == "images" else "1",
            "Description": _MEANINGS[name.rpartition(".")[2]],
        }
        for name in arrays
    }
    # NIfTI keeps its third axis for slices.
    space = (*grid.shape, 1, 1)[: max(len(grid.shape), 3)]
    files = {
        name: x if x.shape == grid.shape else x.reshape(*space, -1) for name, x in arrays.items()
    }
    folders.write_maps(folder, files, sidecars, grid.header)
    firsts = {name: x if x.shape == grid.shape else x[..., 0] for name, x in arrays.items()}
    units = dict.fromkeys(arrays, "Z") | {
        "images": "signal of image 1",
        "difference": "of image 1, divided by M0",
    }
    write_overview(folder / "contrasts.png", firsts, units, grid.aspect)
