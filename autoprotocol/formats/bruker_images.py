"""A ParaVision reconstruction, and the schedule that its method file records."""

import re
from pathlib import Path

import numpy as np
from brukerapi.dataset import LOAD_STAGES, Dataset
from brukerapi.jcampdx import JCAMPDX

from autoprotocol.errors import InputError
from autoprotocol.formats.echoes import echo_index
from autoprotocol.images import Played, Volume, scanner_header
from autoprotocol.images.reading import reading
from autoprotocol.images.sizes import check_array

_COLUMNS = {
    "Fp_TRs": "tr_ms",
    "Fp_SatPows": "b1_ut",
    "Fp_SatOffset": "offset",
    "Fp_FlipAngle": "flip_deg",
    "Fp_SatDur": "tsat_ms",
}


def find(path: Path) -> Path | None:
    """The 2dseq file, given itself, its folder or its scan's folder."""
    candidates = (path, path / "2dseq", path / "pdata" / "1" / "2dseq")
    return next((x for x in candidates if x.name == "2dseq" and x.is_file()), None)


def read(scan: Path, echo: int | None = None) -> Volume:
    """Read a reconstruction, with each frame's slope and transposition applied.

    Args:
        scan: A path in which `find` finds a 2dseq file.
        echo: Which of several echoes, counted from 1.

    Returns:
        Values of shape (x, y, slice, image).
    """
    path = (find(scan) or scan).resolve()
    with reading(path, "Bruker image"):
        dataset = _load(path)
        data = dataset.data
        kinds = [kind.strip("<>") for kind in dataset.dim_type]
        lengths = dict(zip(kinds, data.shape))
        if lengths.get("FG_COIL", 1) > 1:
            raise InputError(
                f"{path}: it holds an image from each of {lengths['FG_COIL']} coils. Reconstruct "
                "it with the coils combined."
            )
        index = echo_index(scan, _echo_times_ms(dataset, lengths.get("FG_ECHO", 1)), echo)
        if "FG_ECHO" in kinds:
            data = np.take(data, [index], axis=kinds.index("FG_ECHO"))
        if "FG_SLICE" in kinds:
            data = np.moveaxis(data, kinds.index("FG_SLICE"), 2)
        elif kinds.count("spatial") == 2:
            data = data[:, :, None]
        if len(counts := [n for n in data.shape[3:] if n > 1]) > 1:
            raise InputError(
                f"{path}: each slice has {' by '.join(map(str, counts))} frames, so their order "
                "is unknown. Export a single series."
            )
        data = data.reshape(*data.shape[:3], -1)
        return Volume(str(path), data, scanner_header(dataset.affine), _played(path))


def _load(path: Path) -> Dataset:
    """Check the parameters, and only then read the frames."""
    dataset = Dataset(path, load=LOAD_STAGES["parameters"])
    shape = [*_listed(dataset, "VisuCoreSize"), *_listed(dataset, "VisuCoreFrameCount")]
    bits = re.search(r"\d+", str(dataset["VisuCoreWordType"].value))
    check_array(path, shape, int(bits[0]) // 8 if bits else 1, max_ratio=1, working_itemsize=8)
    if "PHASE_IMAGE" in _listed(dataset, "VisuCoreFrameType"):
        raise InputError(f"{path}: it holds phase images. Give the magnitude reconstruction.")
    dataset.load_properties()
    if len(dataset.slice_packages_index()) > 1:
        raise InputError(f"{path}: it has several slice packages. Export one at a time.")
    dataset.load_schema()
    dataset.load_data()
    return dataset


def _listed(dataset: Dataset, key: str) -> list:
    return np.ravel(dataset[key].value).tolist() if key in dataset else []


def _echo_times_ms(dataset: Dataset, echoes: int) -> list[float]:
    times_ms = _listed(dataset, "VisuAcqEchoTime")
    return times_ms if len(times_ms) == echoes else [0.0] * echoes


def _played(path: Path) -> Played:
    """Read the frequency and the schedule from the scan's parameter files, where they have them."""
    recorded = {}
    for file in (path.with_name("visu_pars"), *(x / "method" for x in path.parents[2:3])):
        if file.is_file():
            parameters = JCAMPDX(file)
            for key in ("VisuAcqImagingFrequency", "PVM_FrqWork", *_COLUMNS):
                if key in parameters:
                    recorded[key] = np.ravel(parameters.get_value(key)).astype(float)
    frequency = recorded.get("PVM_FrqWork", recorded.get("VisuAcqImagingFrequency"))
    columns = {name: recorded[key] for key, name in _COLUMNS.items() if key in recorded}
    return Played(None if frequency is None else float(frequency[0]), columns)
