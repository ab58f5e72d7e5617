"""Text files that users write."""

from pathlib import Path

from autoprotocol.errors import InputError

MAX_TEXT_BYTES = 200_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{path}: the file is over {MAX_TEXT_BYTES // 1000} kB, more than any scenario or "
                "schedule. Check that it is the right file."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
