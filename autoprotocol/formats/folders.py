"""Output folders that never hold half a result and never lose an old one unasked."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from autoprotocol.errors import InputError


@contextlib.contextmanager
def staged(folder: Path, names: Sequence[str], force: bool) -> Iterator[Path]:
    """A place to write these files. They move into `folder` together, if the block succeeds.

    A folder that cannot be written, or that holds one of the files, is found before the block.
    """

    def refuse_to_overwrite(remedy: str) -> None:
        taken = [name for name in names if (folder / name).exists()]
        if taken and not force:
            raise InputError(f"{folder}: it already holds {taken[0]}. {remedy}")

    try:
        refuse_to_overwrite("Choose another folder with -o, or overwrite with --force.")
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder))
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror}). Choose another folder with -o."
        ) from None
    try:
        yield stage
    except BaseException:
        shutil.rmtree(stage)
        if is_new:
            with contextlib.suppress(OSError):  # something else has been put there
                folder.rmdir()
        raise
    refuse_to_overwrite(f"It was written meanwhile, so this result is in {stage}.")
    for name in names:
        (stage / name).replace(folder / name)
    stage.rmdir()
