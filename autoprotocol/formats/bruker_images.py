"""A ParaVision reconstruction, and the schedule that its method file records."""

from pathlib import Path

import numpy as np
from brukerapi.dataset import Dataset
from brukerapi.jcampdx import JCAMPDX

from autoprotocol.errors import InputError
from autoprotocol.images import Played, Volume, scanner_header

_COLUMNS = {
    "Fp_TRs": "tr_ms",
    "Fp_SatPows": "b1_ut",
    "Fp_SatOffset": "offset",
    "Fp_FlipAngle": "flip_deg",
    "Fp_SatDur": "tsat_ms",
}


def find(path: Path) -> Path | None:
    """The 2dseq file, given itself, its folder or its scan's folder."""
    places = (path, path / "2dseq", path / "pdata" / "1" / "2dseq")
    return next((x for x in places if x.name == "2dseq" and x.is_file()), None)


def read(path: Path) -> Volume:
    """As (x, y, slice, image), with each frame's slope and transposition applied."""
    path = path.resolve()
    dataset = Dataset(path)
    data, kinds = dataset.data, [kind.strip("<>") for kind in dataset.dim_type]
    if len(dataset.slice_packages_index()) > 1:
        raise InputError(f"{path}: it has several slice packages. Export one at a time.")
    if "FG_SLICE" in kinds:
        data = np.moveaxis(data, kinds.index("FG_SLICE"), 2)
    elif kinds.count("spatial") == 2:
        data = data[:, :, None]
    if len(counts := [n for n in data.shape[3:] if n > 1]) > 1:
        raise InputError(
            f"{path}: each slice has {' by '.join(map(str, counts))} frames, as of echoes and "
            "repetitions. Export a single series."
        )
    data = data.reshape(*data.shape[:3], -1)
    return Volume(str(path), data, scanner_header(dataset.affine), _played(path))


def _played(path: Path) -> Played:
    found = {}
    for file in (path.with_name("visu_pars"), *(x / "method" for x in path.parents[2:3])):
        if file.is_file():
            parameters = JCAMPDX(file)
            for key in ("VisuAcqImagingFrequency", "PVM_FrqWork", *_COLUMNS):
                if key in parameters:
                    found[key] = np.ravel(parameters.get_value(key)).astype(float)
    frequency = found.get("PVM_FrqWork", found.get("VisuAcqImagingFrequency"))
    columns = {name: found[key] for key, name in _COLUMNS.items() if key in found}
    return Played(None if frequency is None else float(frequency[0]), columns)
