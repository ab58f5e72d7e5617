"""A run's seal: what its network was trained for, and the checksums of its files.

It finds accidents and well-meant edits. It is no protection against forgery.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autoprotocol.errors import InputError
from autoprotocol.formats.metrics import RESTORE
from autoprotocol.formats.results import SEGMENT_FILES, checksum
from autoprotocol.scenario.file import load_scenario
from autoprotocol.scenario.source import Keys, Source

_NETWORK = "network.safetensors"
_SCANNER_FILES = ("schedule.seq", "schedule.txt")
# These say how the schedule was found. Neither the network nor a file depends on them afterwards.
_UNSEALED_SECTIONS = ("optimizer", "schedule")


def seal_of(folder: Path) -> dict[str, Any]:
    """For a folder that holds all of a run's files but its metrics."""
    tree = load_scenario(folder / "scenario.yaml").source.tree
    copies = [name for name in SEGMENT_FILES if (folder / name).exists()]
    return {
        "files": {name: _checksum(folder / name) for name in (_NETWORK, *_SCANNER_FILES, *copies)},
        "scenario": _sealed_part(tree),
    }


def check_seal(folder: Path, source: Source, seal: dict[str, Any]) -> None:
    """Refuse a run whose scenario's values, network or scanner files are not as they were written.

    Comments and line endings may change, and the scanner files may have been moved away.
    """
    for keys, trained, now in _differences(seal["scenario"], _sealed_part(source.tree), ()):
        name = ".".join(keys).removeprefix("tissue.pools.")
        raise source.error(
            keys,
            f"{name} is {_shown(now)}, but was {_shown(trained)} when this run was trained. Undo "
            "the edit, or give a copy of this scenario to `autoprotocol train` for a new run.",
        )
    for name, written in seal["files"].items():
        if (path := folder / name).is_file() and _checksum(path) != written:
            other_remedy = " Or delete it, and `export` writes it again." * (name in _SCANNER_FILES)
            raise InputError(
                f"{path}: it was edited or damaged after training. {RESTORE}{other_remedy}"
            )


def _sealed_part(tree: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in tree.items() if key not in _UNSEALED_SECTIONS}


def _checksum(path: Path) -> str:
    if path.name == _NETWORK:
        return checksum(path)
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _differences(old: Any, new: Any, keys: Keys) -> Iterator[tuple[Keys, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), (*keys, key))
    elif old != new:
        yield keys, old, new


def _shown(value: Any) -> str:
    text = "absent" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) < 60 else f"{text[:56]} ..."
