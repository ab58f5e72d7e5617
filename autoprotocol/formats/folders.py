"""Output folders that never hold half a result and never lose an old one unasked.

Of a job's several processes, only the first touches them.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from autoprotocol.errors import InputError
from autoprotocol.runtime.cluster import is_writer


@contextlib.contextmanager
def staged(folder: Path, names: Sequence[str], force: bool) -> Iterator[Path]:
    """A place to write these files. They move into `folder` together, if the block succeeds."""
    with reserved(folder, names, force), written_together(folder, names, force) as stage:
        yield stage


def staged_if_given(
    folder: str | os.PathLike[str] | None, names: Sequence[str], force: bool
) -> contextlib.AbstractContextManager[Path | None]:
    if folder is None or not is_writer():
        return contextlib.nullcontext()
    return staged(Path(folder), names, force)


@contextlib.contextmanager
def reserved(folder: Path, names: Sequence[str], force: bool) -> Iterator[None]:
    """Before the work, finds a folder that cannot be written or that holds one of the files."""
    if not is_writer():
        yield
        return
    with _writing(folder):
        remedy = "Choose another place with -o, or overwrite with --force."
        _refuse_to_overwrite(folder, names, force, remedy)
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        Path(tempfile.mkdtemp(dir=folder)).rmdir()
    try:
        yield
    except BaseException:
        if is_new:
            with contextlib.suppress(OSError):  # something has been put there
                folder.rmdir()
        raise


@contextlib.contextmanager
def written_together(folder: Path, names: Sequence[str], force: bool) -> Iterator[Path]:
    """In a folder that is `reserved`."""
    with _writing(folder):
        stage = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder if is_writer() else None))
        try:
            yield stage
        except BaseException:
            shutil.rmtree(stage)
            raise
        if is_writer():
            remedy = f"It was written meanwhile, so this result is in {stage}."
            _refuse_to_overwrite(folder, names, force, remedy)
            for name in names:
                (stage / name).replace(folder / name)
        shutil.rmtree(stage)


def _refuse_to_overwrite(folder: Path, names: Sequence[str], force: bool, remedy: str) -> None:
    for path in (folder / name for name in names):
        try:
            os.fsencode(path)
        except UnicodeEncodeError:
            raise InputError(f"{path}: this locale cannot spell that. Set PYTHONUTF8=1.") from None
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: that is a folder or a device, not a file. Change -o.")
        if path.exists() and not force:
            raise InputError(f"{folder}: it already holds {path.name}. {remedy}")


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror or error}). Change -o."
        ) from None
