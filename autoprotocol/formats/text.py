"""Text files."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autoprotocol.errors import InputError
from autoprotocol.formats.folders import staged

MAX_TEXT_BYTES = 200_000


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise InputError(
                f"{path}: the file is over {max_bytes // 1000:,} kB, the limit for its kind. "
                "Check that it is the right file."
            )
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None


def write_all(folder: Path, files: Mapping[str, Any]) -> None:
    """Text as it is, and anything else as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
        (folder / name).write_text(text, encoding="utf-8")


def write_file(path: Path, content: Any, force: bool) -> None:
    with staged(path.parent, [path.name], force) as stage:
        write_all(stage, {path.name: content})
