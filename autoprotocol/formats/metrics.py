"""A run's metrics.json, which also gives the folder's format and holds its seal."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text

METRICS = "metrics.json"
FORMAT_VERSION = 3
FIRST_SEALED_VERSION = 3
RESTORE = "Restore the file, or run `autoprotocol train` for a new run."


class _Versioned(BaseModel, strict=True):
    format_version: Annotated[int, Field(ge=1)]


class _Required(BaseModel, strict=True):
    """What commands read of the metrics."""

    rmse: Annotated[dict[str, FiniteFloat], Field(min_length=1)]
    nrmse: dict[str, FiniteFloat]
    as_known: dict[str, dict[str, FiniteFloat | dict[str, FiniteFloat]]]


def read_metrics(folder: Path) -> dict[str, Any]:
    """Read a run's metrics.json, and refuse one that is damaged, edited or too new."""
    path = folder / METRICS
    if not path.is_file():
        raise InputError(
            f"{folder}: not a run folder, since it has no {METRICS}. "
            "Give the folder that optimize or train wrote."
        )
    text = read_text(path)
    try:
        version = _Versioned.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder}: written in format {version}, but this release reads up to "
                f"{FORMAT_VERSION}. Upgrade autoprotocol."
            )
        metrics = json.loads(text)
        if version == 1:
            rmse = _Required.model_validate(metrics | {"as_known": {}}).rmse
            metrics["as_known"] = {name: {"absolute_error": x} for name, x in rmse.items()}
        _Required.model_validate(metrics)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise InputError(f"{path}: not a run's metrics ({problem}). {RESTORE}") from None
    is_sealed = version >= FIRST_SEALED_VERSION or "seal" in metrics
    if is_sealed and metrics.get("checksum") != with_checksum(metrics)["checksum"]:
        raise InputError(f"{path}: it was edited or damaged after training. {RESTORE}")
    return metrics


def with_checksum(metrics: dict[str, Any]) -> dict[str, Any]:
    """Add a checksum of all the other values, which does not depend on the file's layout."""
    others = {key: value for key, value in metrics.items() if key != "checksum"}
    canonical = json.loads(json.dumps(others), parse_int=float)
    digest = hashlib.sha256(json.dumps(canonical, sort_keys=True).encode())
    return others | {"checksum": digest.hexdigest()}
