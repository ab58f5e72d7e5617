"""The files that a scenario's sequence is read from."""

import os
from pathlib import Path
from typing import Any

from autoprotocol.formats.pulseq.source import SequenceSource
from autoprotocol.formats.results import MAX_SEGMENTS
from autoprotocol.formats.shape_file import read_shape
from autoprotocol.scenario.sequence import PULSES


def with_sequence_files(data: Any, folder: Path) -> Any:
    """Put the content of each shape file and each segment's Pulseq file in place of its name."""
    match data:
        case {"segments": [*segments]} if len(segments) <= MAX_SEGMENTS:
            loaded = [_with_shape(_with_pulseq(x, folder), folder) for x in segments]
            data = {**data, "segments": loaded}
    return _with_shape(data, folder)


def _with_shape(keys: Any, folder: Path) -> Any:
    match keys:
        case {"saturation": {"pulse": str(name), **rest}} if name not in PULSES and (
            Path(name).suffix or os.path.isfile(folder / name)  # noqa: PTH113
        ):
            samples = {key: list(x) for key, x in read_shape(folder / name)._asdict().items()}
            return {**keys, "saturation": {"pulse": samples, **rest}}
    return keys


def _with_pulseq(keys: Any, folder: Path) -> Any:
    match keys:
        case {"file": str(name)}:
            return {**keys, "file": SequenceSource(folder / name)}
    return keys


def sequence_file_names(tree: Any) -> list[str]:
    """The names, relative to a valid scenario, that may be those of its sequence's files."""
    levels = [tree, *(tree.get("segments") or ())]
    names = [(keys.get("saturation") or {}).get("pulse") for keys in levels]
    names += [keys.get("file") for keys in levels]
    return [name for name in names if isinstance(name, str)]
