"""Text files."""

import contextlib
import io
import json
from collections.abc import Mapping
from pathlib import Path

from autoprotocol.errors import InputError
from autoprotocol.formats.folders import Output, staged

MAX_TEXT_BYTES = 200_000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read a UTF-8, UTF-16 or Windows-1252 file of at most `max_bytes`. Lines end in "\\n"."""
    import chardet  # here, so that commands that read no file start sooner

    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > max_bytes:
        raise InputError(
            f"{path}: the file is over {max_bytes // 1000:,} kB, the limit for its kind. "
            "Check that it is the right file."
        )
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=max_bytes)["encoding"]
    if encoding:
        with contextlib.suppress(UnicodeError):
            return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    raise InputError(
        f"{path}: the file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text, "
        "or a spreadsheet as CSV."
    )


def write_all(folder: Path, files: Mapping[str, object]) -> None:
    """Write each named file into the folder: a string as it is, and anything else as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
        (folder / name).write_text(text, encoding="utf-8")


def write_file(path: Path, content: object, force: bool) -> None:
    """Write one file as `write_all` does, atomically. `force` allows replacing an earlier one."""
    with staged(Output.of_file(path, force)) as stage:
        write_all(stage, {path.name: content})
