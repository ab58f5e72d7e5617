"""The files that a scenario's sequence is read from."""

import os
from pathlib import Path
from typing import Any

from autoprotocol.formats.shape_file import read_shape
from autoprotocol.scenario.sequence import PULSES


def with_sequence_files(data: Any, folder: Path) -> Any:
    """The samples take the file's place, so that a run's scenario needs no other file."""
    match data:
        case {"saturation": {"pulse": str(name), **rest}} if name not in PULSES and (
            Path(name).suffix or os.path.isfile(folder / name)  # noqa: PTH113
        ):
            samples = {key: list(x) for key, x in read_shape(folder / name)._asdict().items()}
            return {**data, "saturation": {"pulse": samples, **rest}}
    return data


def sequence_file_names(tree: Any) -> list[str]:
    """The names, relative to a valid scenario, that may be those of its sequence's files."""
    name = (tree.get("saturation") or {}).get("pulse")
    return [name] if isinstance(name, str) else []
