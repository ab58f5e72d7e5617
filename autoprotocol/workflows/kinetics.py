"""`dce`: from dynamic contrast-enhanced data to tracer-kinetic maps."""

import importlib.util
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from autoprotocol.dce import alignment, fitting, noise, results, scans
from autoprotocol.dce.preview import preview
from autoprotocol.dce.tissue import MODELS
from autoprotocol.errors import InputError, adding_remedy, check_range
from autoprotocol.estimators.background import foreground
from autoprotocol.estimators.choices import EFFORTS
from autoprotocol.formats import maps as folders
from autoprotocol.formats.folders import staged_if_given
from autoprotocol.formats.input_function import read_input_function
from autoprotocol.formats.text import write_all
from autoprotocol.images import Series, as_series, guess_image_axis
from autoprotocol.kspace import encoding, raw
from autoprotocol.report.kinetics import legends, write_report
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.training import Progress, generator, silent
from autoprotocol.workflows.arguments import key_of
from autoprotocol.workflows.inputs import naming_axis_options, paths_among
from autoprotocol.workflows.regions import labels_of
from autoprotocol.workflows.scans import Data, volume_of

_ISMRMRD = (".h5", ".hdf5", ".mrd")
_MAX_VALUES = 2 * 10**7  # voxels times frames; each chain keeps 19 derivatives of them
_MAX_KSPACE_VALUES = 2 * _MAX_VALUES  # of the whole matrix, about half of which a body fills


class KineticMaps(NamedTuple):
    """The result of `map_dce`."""

    arrays: dict[str, Float[np.ndarray, "*grid"]]
    """Each map under its file's name, with the shape of one image."""
    warnings: list[str]
    """What to check before trusting the maps."""
    summary: dict[str, Any]
    """The content of summary.json."""
    inputs: dict[str, Float[np.ndarray, " time"]]
    """The columns of inputs.csv."""


class _Scan(NamedTuple):
    grid: Series
    protocol: scans.Protocol
    wanted: Bool[np.ndarray, "*grid"]
    """The voxels to write. In k-space, the rest of the body is fitted too."""
    measure: Callable[[], tuple[encoding.Encoding, noise.Noise | None]]
    """Estimates the coils and the noise. That is slow, so all checks come first."""
    has_estimated_coils: bool = False


@keeping_compiled_code()
def map_dce(
    data: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    flip_deg: float | Sequence[float] | None = None,
    tr_s: float | None = None,
    frame_s: float | None = None,
    t1_s: float | Data | None = None,
    aif: str | os.PathLike[str] | None = None,
    relaxivity: float = 4.5,
    hematocrit: float = 0.42,
    dose: float = 0.1,
    models: Sequence[str] = MODELS,
    labels: Data | None = None,
    mask: Data | None = None,
    smoothing: float = 1.0,
    slice_index: int | None = None,
    image_axis: int | None = None,
    chains: int = 2,
    effort: float = 1.0,
    seed: int = 0,
    force: bool = False,
    progress: Progress = silent,
) -> KineticMaps:
    """Fit tracer-kinetic maps and input functions to a dynamic contrast-enhanced scan.

    The protocol's settings override what a file records.

    Args:
        data: k-space (.h5, .mrd or .npz), or images as a file or an array.
        output: The folder to write, if any.
        flip_deg: Each frame's flip angle. The last holds for the remaining frames.
        tr_s: The repetition time.
        frame_s: The time from one frame to the next.
        t1_s: The native T1, as a number or a map. It is needed if there is only one flip angle.
        aif: A table of the measured arterial input function, in s and plasma mM. By default the
            function is fitted.
        relaxivity: The agent's r1, in 1/s per mM.
        hematocrit: As a fraction.
        dose: In mmol/kg. With 0, only T1 and the proton density are mapped.
        models: Those to choose from in each voxel: "tofts", "extended-tofts" and "liver".
        labels: Regions, in each of which all voxels get the same model.
        mask: The voxels to map. In k-space the whole body is still fitted.
        smoothing: Scales the spatial prior; 0 fits each voxel alone.
        slice_index: Which slice of an ISMRMRD file.
        image_axis: The axis that runs over the frames. By default it is inferred.
        chains: How many Markov chains to run.
        effort: Scales the number of Langevin steps.
        seed: Seeds all random numbers.
        force: Overwrite an earlier output.
        progress: Told how much is done.

    Returns:
        The maps, the warnings, the summary and the input functions.
    """
    _check(models, smoothing, chains, effort)
    rng = generator(key_of(seed))
    names = legends()
    files = [*folders.files_of(names), "inputs.csv", "summary.json", "overview.png", "maps.html"]
    inputs = paths_among(data, t1_s, aif, labels, mask)
    with staged_if_given(output, "maps", files, force, inputs) as stage:
        progress("Reading", 0)
        stated = scans.Stated(flip_deg, tr_s, frame_s, relaxivity, hematocrit, dose)
        grid, protocol, wanted, measure, has_estimated_coils = _scan(
            data, stated, mask, slice_index, image_axis
        )
        table = None if aif is None else read_input_function(Path(aif))
        if table:
            with adding_remedy(alignment.CoarseTableError, "Or leave out --aif."):
                alignment.check_table(*table, np.ptp(protocol.time_s), str(aif))
        if t1_s is None and np.ptp(protocol.flip_deg) == 0:
            raise InputError(
                "one flip angle cannot give the native T1. Give --t1-s, as a number or a map, or "
                "put frames of other angles first and list them in --flip-deg."
            )
        regions = None
        if labels is not None:
            regions = grid.unflatten(labels_of(volume_of("the labels", labels), grid))
        known_t1_s = None if t1_s is None else _t1_map(t1_s, grid)

        measured, noise_level = measure()
        inside = measured.mask
        scan_preview = preview(measured, protocol)
        if table:
            dynamic = slice(scan_preview.first_dynamic, None)
            mean_signal = protocol.time_s[dynamic], scan_preview.level[dynamic]
            on_frames = alignment.aligned(*table, *mean_signal, str(aif))
            protocol = protocol._replace(measured_input=on_frames)
        progress("Reading", 1)
        regions, known_t1_s = (x if x is None else x[inside] for x in (regions, known_t1_s))
        allowed = np.isin(MODELS, models)
        options = fitting.Options(
            allowed, regions, known_t1_s, smoothing, chains, effort, has_estimated_coils
        )
        fit = fitting.fit(measured, protocol, scan_preview, noise_level, options, rng, progress)

        arrays = {name: np.full(grid.shape, np.nan, np.float32) for name in names}
        for name, values in results.maps_of(fit, protocol).items():
            arrays[name][inside] = values
            arrays[name][~wanted] = np.nan
        table_peak_s = table and table[0][table[1].argmax()]
        summary = results.summary_of(fit, protocol, table_peak_s, _option_name)
        maps = KineticMaps(arrays, summary["warnings"], summary, results.curves_of(fit))
        if stage:
            _write(stage, maps, grid, results.examples_of(fit, protocol))
    return maps


def _option_name(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _check(models: Sequence[str], smoothing: float, chains: int, effort: float) -> None:
    check_range("--effort", effort, *EFFORTS)
    check_range("--smoothing", smoothing, 0, 100)
    check_range("--chains", chains, 1, 16)
    if not models or not set(models) <= set(MODELS):
        raise InputError(f"the models are {list(models)}. Choose from {', '.join(MODELS)}.")


def _scan(
    data: Data, stated: scans.Stated, mask: Data | None, slice_index: int | None, axis: int | None
) -> _Scan:
    path = Path(data) if isinstance(data, str | os.PathLike) else Path()
    mask_volume = None if mask is None else volume_of("the mask", mask)

    def wanted(grid: Series) -> Bool[np.ndarray, "*grid"]:
        if mask_volume is None:
            return np.ones(grid.shape, bool)
        return grid.unflatten(grid.flatten(mask_volume, is_discrete=True) > 0)

    if slice_index is not None and path.suffix.lower() not in _ISMRMRD:
        raise InputError("--slice is for ISMRMRD files. Choose the voxels of others with --mask.")
    if path.suffix.lower() in (".npz", *_ISMRMRD):
        raw_data = _k_space(path, slice_index).checked(str(path))
        protocol = scans.protocol_of(
            int(raw_data.frame.max()) + 1, raw_data.recorded, stated, str(path), _option_name
        )
        remedy = "Give a smaller matrix, or fewer frames."
        _check_size(math.prod(raw_data.matrix), protocol, _MAX_KSPACE_VALUES, remedy)
        grid = Series.grid(raw_data.matrix, raw_data.header)
        return _Scan(
            grid,
            protocol,
            wanted(grid),
            lambda: (
                raw_data.encoding(protocol.flip_deg),
                noise.kspace_noise(raw_data.kspace, raw_data.trajectory),
            ),
            has_estimated_coils=raw_data.coils is None,
        )

    volume = volume_of("the images", data)
    with naming_axis_options():
        axis = guess_image_axis(volume, mask_volume) if axis is None else axis
    grid = as_series(volume, None, axis)
    protocol = scans.protocol_of(
        grid.signals.shape[1], raw.Recorded(), stated, volume.name, _option_name
    )
    level = np.nan_to_num(grid.signals.mean(axis=1, dtype=float), posinf=0)
    inside = grid.unflatten(foreground(level, 0) if mask_volume is None else level > 0) & wanted(
        grid
    )
    if not inside.any():
        raise InputError("no voxel has a signal to map. Check the images and the mask.")
    _check_size(inside.sum(), protocol, _MAX_VALUES, "Fit fewer slices, or give a smaller --mask.")
    images = grid.unflatten(grid.signals)[inside].T
    return _Scan(
        grid,
        protocol,
        inside,
        lambda: (
            encoding.Images(images, inside),
            noise.image_noise(images, inside, protocol.flip_deg),
        ),
    )


def _check_size(voxels: int, protocol: scans.Protocol, limit: int, remedy: str) -> None:
    frames = len(protocol.time_s)
    if voxels * frames > limit:
        raise InputError(
            f"{voxels:,} voxels in {frames} frames are over the limit of {limit:,} values. {remedy}"
        )


def _k_space(path: Path, slice_index: int | None) -> raw.Raw:
    if not all(map(importlib.util.find_spec, ("finufft", "ismrmrd"))):
        raise InputError('k-space needs the dce extra. Install it: python -m pip install ".[dce]"')
    from autoprotocol.kspace.mrd import SliceError, read_ismrmrd

    if path.suffix.lower() not in _ISMRMRD:
        return raw.read_npz(path)
    with adding_remedy(SliceError, "Pick one with --slice."):
        return read_ismrmrd(path, slice_index)


def _t1_map(t1_s: float | Data, grid: Series) -> Float[np.ndarray, "*grid"]:
    """The native T1 in s on the images' grid. Voxels without a value take the median."""
    if isinstance(t1_s, int | float):
        values = np.full(grid.shape, float(t1_s))
    else:
        values = grid.unflatten(grid.flatten(volume_of("the T1 map", t1_s))).astype(float)
    is_measured = np.isfinite(values) & (values > 0)
    median = float(np.median(values[is_measured])) if is_measured.any() else 0.0
    if not 0.02 <= median <= 6:
        raise InputError(f"the native T1 is about {median:g}. Give it in seconds.")
    return np.clip(np.where(is_measured, values, median), 0.02, 6)


def _write(folder: Path, maps: KineticMaps, grid: Series, examples: dict[str, Any]) -> None:
    sidecars = {name: x.sidecar for name, x in legends().items()}
    folders.write_maps(folder, maps.arrays, sidecars, grid.header)
    table = np.column_stack(list(maps.inputs.values()))
    heading = ",".join(maps.inputs)
    formats = ["%.13g" if name == "time_s" else "%.5g" for name in maps.inputs]
    np.savetxt(folder / "inputs.csv", table, formats, ",", header=heading, comments="")
    write_all(folder, {"summary.json": maps.summary})
    write_report(folder, maps.arrays, maps.summary, maps.inputs, examples, grid.aspect)
