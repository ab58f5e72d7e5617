"""A user's images and the files that go with them, checked against a run."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from autoprotocol.errors import InputError
from autoprotocol.estimators.background import foreground
from autoprotocol.formats.volumes import as_volume, read_volume
from autoprotocol.forward.batches import Arrays, simulator
from autoprotocol.forward.model import Model, unit_of
from autoprotocol.images import Series, Volume, as_series
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.as_recorded import difference
from autoprotocol.schedule.record import Schedule
from autoprotocol.workflows.run import Run

type Data = str | os.PathLike[str] | np.ndarray


class Usable(NamedTuple):
    """The result of `usable`."""

    chosen: Bool[np.ndarray, " voxel"]
    known: Arrays
    warnings: list[str]


def volume_of(name: str, data: Data) -> Volume:
    """Read a file, or wrap an array, which messages call `name`."""
    return read_volume(data) if isinstance(data, str | os.PathLike) else as_volume(name, data)


def series_of(
    images: Data, schedule: Schedule, acquisition: Acquisition, image_axis: int | None, leading: int
) -> Series:
    """Read a scan, and refuse one whose header contradicts the schedule."""
    volume = volume_of("the images", images)
    series = as_series(volume, schedule.images, image_axis, acquisition.dummy_images, leading)
    if mismatch := difference(schedule, acquisition, series.leading.shape[1], *volume.played):
        raise InputError(f"{volume.name}: {mismatch}")
    return series


def check_companions(model: Model, known: Mapping[str, Data], m0_sources: int) -> None:
    """Refuse known maps or M0 images that are not exactly those that the model takes."""
    needed = [known_map.name for known_map in model.known]
    for name in known:
        if name not in needed:
            raise InputError(
                f"this run takes no map of {name}; it takes {', '.join(needed) or 'none'}. "
                "Leave it out, or list it under `known` and train again."
            )
    for name in needed:
        if name not in known:
            raise InputError(f"this run was trained with a map of {name}. Give --map {name}=FILE.")
    if model.m0_known and m0_sources != 1:
        raise InputError(
            "this run has `m0: known`. Give the fully relaxed image with either --m0 FILE or "
            "--m0-first."
        )
    if m0_sources and not model.m0_known:
        raise InputError(
            "this run has `m0: unknown`, and cannot use one. Leave out --m0, and drop a leading M0 "
            "image with --skip 1."
        )


def usable(
    run: Run, series: Series, mask: Data | None, known: Mapping[str, Data], m0: np.ndarray | None
) -> Usable:
    """The voxels to map, and the known maps on the images' grid."""
    model = run.scenario.model
    level = _rms(series.signals)
    if mask is None:
        middle = {name: np.array([model.priors[name].middle]) for name in model.varying}
        typical = float(_rms(simulator(model, run.schedule)(middle))[0])
        chosen = foreground(level, model.noise / typical)
    else:
        chosen = (level > 0) & (series.flatten(volume_of("the mask", mask), is_discrete=True) > 0)
    if m0 is not None:
        chosen &= np.isfinite(m0) & (m0 > 0)
    given = {}
    warnings = []
    for name, data in known.items():
        given[name], is_near = _known_map(model, name, volume_of(name, data), series, chosen)
        if left_out := np.count_nonzero(chosen & ~is_near):
            warnings.append(
                f"{left_out} voxels are NaN: {name} is missing or far outside its range there."
            )
        chosen &= is_near
    if not chosen.any():
        raise InputError("no voxel has a signal to map. Check the images, the mask and the maps.")
    return Usable(chosen, given, warnings)


def _rms(signals: Float[np.ndarray, "voxel image"]) -> Float[np.ndarray, " voxel"]:
    """The RMS of each voxel's images; 0 if one is not finite."""

    def energy(part: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.einsum("vi,vi->v", part, part, dtype=np.float64)

    parts = np.split(signals, range(2**16, len(signals), 2**16))
    total = np.concatenate(list(in_parallel(energy, parts)))
    return np.nan_to_num(np.sqrt(total / signals.shape[1]), posinf=0)


def _known_map(
    model: Model, name: str, volume: Volume, series: Series, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The map's values, and where they are close enough to the trained range to be used."""
    values = series.flatten(volume)
    prior = model.priors[name]
    (known,) = (known for known in model.known if known.name == name)
    low, high = (
        end + sign * (prior.width / 10 + 3 * known.sd(end))
        for end, sign in ((prior.low, -1), (prior.high, 1))
    )
    # Fitting programs write 0 where they fail.
    measured = np.isfinite(values) & ((values > 0) | (prior.low <= 0))
    is_near = measured & (values >= low) & (values <= high)
    if (inside := values[chosen & measured]).size and is_near[chosen].sum() < inside.size / 10:
        unit = unit_of(name) or "no unit"
        raise InputError(
            f"{volume.name}: its median is {np.median(inside):.4g}, but this run knows {name} from "
            f"{prior.low:g} to {prior.high:g} ({unit}). Convert the map to that unit, or widen the "
            "range and train again."
        )
    return values, is_near
