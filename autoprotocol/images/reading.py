"""The errors of a file that cannot be read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from autoprotocol.errors import InputError


@contextlib.contextmanager
def reading(path: Path, kind: str, remedy: str = "Save it again.") -> Iterator[None]:
    """Turn a library's failure to read a file into an `InputError`.

    Args:
        path: The file.
        kind: What it should be, such as "DICOM file".
        remedy: A sentence that says what to do if it is damaged.
    """
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path}: it is too large for the memory that this process may use "
            f"({str(error) or 'none is left'}). Crop it, split it by slices, or allow more memory."
        ) from None
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}. Check who may read it.") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path}: not a readable {kind} ({error}). {remedy}") from None
