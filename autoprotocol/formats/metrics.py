"""A run's metrics.json, which also gives the folder's format."""

import json
from pathlib import Path
from typing import Any

from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text

FORMAT_VERSION = 2


def read_metrics(folder: Path) -> dict[str, Any]:
    path = folder / "metrics.json"
    if not path.is_file():
        raise InputError(
            f"{folder}: not a run folder, since it has no metrics.json. "
            "Give the folder that optimize or train wrote."
        )
    try:
        metrics = json.loads(read_text(path))
        is_newer = metrics["format_version"] > FORMAT_VERSION
        if metrics["format_version"] == 1:
            metrics["as_known"] = {k: {"absolute_error": x} for k, x in metrics["rmse"].items()}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: not a run's metrics. Restore the file.") from None
    if is_newer:
        raise InputError(
            f"{folder}: written in format {metrics['format_version']}, but this release reads up "
            f"to {FORMAT_VERSION}. Upgrade autoprotocol."
        )
    return metrics
