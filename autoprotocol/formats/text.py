"""Text files that users write."""

from pathlib import Path

from autoprotocol.errors import InputError

MAX_TEXT_BYTES = 200_000


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path}: the file is over {max_bytes // 1000:,} kB, the limit for its kind. "
                "Check that it is the right file."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
