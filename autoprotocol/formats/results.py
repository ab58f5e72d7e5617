"""Which files of a folder are the results of earlier jobs, so that none is left stale or lost.

A run, a comparison, a sweep and a landscape have fixed file names. Other results, and whatever was
made from a result and put beside it, are listed in a hidden record in the folder.
"""

import hashlib
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from autoprotocol.errors import InputError

RECORD = ".autoprotocol.json"
DENOISER = "denoiser.safetensors"
MAX_SEGMENTS = 8
SEGMENT_FILES = tuple(f"segment-{number}.seq" for number in range(1, MAX_SEGMENTS + 1))
"""A run's copies of its segments' Pulseq files. It has only those that it needs."""
FIXED_FILES = {
    "run": (
        *("schedule.csv", "schedule.txt", "schedule.seq", "network.safetensors"),
        *("scenario.yaml", "report.html", "metrics.json"),
    ),
    "comparison": ("compare.html", "compare.json"),
    "sweep": ("front.png", "sweep.json"),
    "landscape": ("surfaces.png", "paths.png", "landscape.json"),
}
_MARKERS = {
    "run": "network.safetensors",
    "comparison": "compare.json",
    "sweep": "sweep.json",
    "landscape": "landscape.json",
    "maps": "maps.html",
    "contrasts": "contrasts.png",
}
"""The file that shows that a folder holds this kind of result."""
_BESIDE_MAPS = (
    *("summary.json", "overview.png", "other_values.nii", "other_values.json"),
    *("maps.mat", "regions.csv", "inputs.csv"),
)
_UNKNOWN = "unknown"


class Result(BaseModel):
    """The files that one job wrote into a folder."""

    files: dict[str, str | None]
    """Each file's checksum when it was written, or None if its name shows that it belongs."""
    made_from: list[str] = []
    """The results in the same folder that it was made from."""


type Results = dict[str, Result]
"""By kind. That of a result of one file comes from `kind_of_file`."""
_RECORDS = TypeAdapter(Results)


def results_in(folder: Path) -> Results:
    """The results that a folder holds, with those of their files that are still there."""
    present = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    results = read_record(folder)
    for kind, marker in _MARKERS.items():
        if marker in present and kind not in results:
            results[kind] = _unrecorded(kind, present)
    if "run" in results:
        denoiser = Result(files={DENOISER: None}, made_from=["run"])
        results.setdefault(kind_of_file(DENOISER), denoiser)
    for result in results.values():
        result.files = {name: x for name, x in result.files.items() if name in present}
    return {kind: result for kind, result in results.items() if result.files}


def kind_of_file(name: str) -> str:
    """The key in `Results` of a result that is one file of this name."""
    return f"file {name}"


def read_record(folder: Path) -> Results:
    """Read a folder's hidden list of results. It is empty if there is none."""
    path = folder / RECORD
    try:
        return _RECORDS.validate_json(path.read_bytes()) if path.is_file() else {}
    except ValidationError:
        raise InputError(
            f"{path}: this list of the folder's results is damaged. Delete it, or change -o."
        ) from None


def record_text(results: Results) -> bytes:
    """The content of that list's file."""
    return _RECORDS.dump_json(results, indent=2) + b"\n"


def with_dependents(kind: str, results: Results) -> Results:
    """The result of this kind, and all that was made from it, directly or not."""
    kinds = {kind}
    for _ in results:
        kinds |= {other for other, result in results.items() if kinds & set(result.made_from)}
    return {other: result for other, result in results.items() if other in kinds}


def checksum(path: Path) -> str:
    """The file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _unrecorded(kind: str, present: set[str]) -> Result:
    """Without a record, maps can only be guessed: by their names, and by having a sidecar."""
    if kind in FIXED_FILES:
        return Result(files=dict.fromkeys(FIXED_FILES[kind] + SEGMENT_FILES * (kind == "run")))
    names = [_MARKERS[kind], *(_BESIDE_MAPS if kind == "maps" else ())]
    for stem in (name.removesuffix(".nii.gz") for name in sorted(present)):
        if {f"{stem}.nii.gz", f"{stem}.json"} <= present:
            names += [f"{stem}.nii.gz", f"{stem}.json"]
    return Result(files=dict.fromkeys(names, _UNKNOWN))
