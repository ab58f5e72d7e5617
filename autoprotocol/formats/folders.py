"""Output folders that never hold half a result or a stale one, and never lose a user's file.

Of a job's several processes, only the first touches them.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.formats import results
from autoprotocol.runtime.cluster import is_writer

_CHANGE_OUTPUT = "Choose another place with -o"
_outer_inputs: ContextVar[tuple[Path, ...]] = ContextVar("outer_inputs", default=())


class Output(NamedTuple):
    """What a job writes."""

    folder: Path
    kind: str
    """`force` replaces the folder's earlier result of this kind, and all that was made from it."""
    names: Sequence[str]
    force: bool
    inputs: Sequence[Path] = ()
    """The files that the job reads. None is overwritten or deleted."""

    @classmethod
    def of_file(cls, path: Path, force: bool, inputs: Sequence[Path] = ()) -> Output:
        return cls(path.parent, results.kind_of_file(path.name), [path.name], force, inputs)

    @classmethod
    def fixed(cls, folder: Path, kind: str, force: bool, inputs: Sequence[Path] = ()) -> Output:
        """Of a kind whose files always have the same names."""
        return cls(folder, kind, results.FIXED_FILES[kind], force, inputs)


@contextlib.contextmanager
def protecting(paths: Iterable[Path]) -> Iterator[None]:
    """Count these among the inputs of jobs in the block, which get only their contents."""
    token = _outer_inputs.set((*_outer_inputs.get(), *paths))
    try:
        yield
    finally:
        _outer_inputs.reset(token)


@contextlib.contextmanager
def staged(output: Output) -> Iterator[Path]:
    """A place to write the files. They move into the folder together, if the block succeeds."""
    with reserved(output), written_together(output) as stage:
        yield stage


def staged_if_given(
    folder: str | os.PathLike[str] | None,
    kind: str,
    names: Sequence[str],
    force: bool,
    inputs: Sequence[Path],
) -> contextlib.AbstractContextManager[Path | None]:
    """`staged` for an `Output` of these fields, or no place at all if there is no folder."""
    if folder is None or not is_writer():
        return contextlib.nullcontext()
    return staged(Output(Path(folder), kind, names, force, inputs))


@contextlib.contextmanager
def reserved(output: Output) -> Iterator[None]:
    """Before the work, finds a folder that cannot be written or that holds something in the way."""
    folder = output.folder
    if not is_writer():
        yield
        return
    with _writing(folder):
        check_replaceable(output)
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
def written_together(output: Output) -> Iterator[Path]:
    """In a folder that is `reserved`."""
    folder = output.folder
    with _writing(folder):
        stage = Path(tempfile.mkdtemp(prefix="unfinished-", dir=folder if is_writer() else None))
        try:
            yield stage
        except BaseException:
            shutil.rmtree(stage)
            raise
        if is_writer():
            _move_in(output, stage)
        shutil.rmtree(stage)


def remove_run(folder: Path, inputs: Sequence[Path]) -> None:
    """Delete a run and what was made from it there, and then the folder if it is empty."""
    with written_together(Output(folder, "run", (), True, inputs)):
        pass
    with contextlib.suppress(OSError):
        folder.rmdir()


def _move_in(output: Output, stage: Path) -> None:
    try:
        stale = check_replaceable(output)
    except InputError as error:
        raise InputError(f"{error} That changed meanwhile; this result is in {stage}.") from None
    record = _record_after(output, stage)
    for name in stale if record else (*stale, results.RECORD):
        (output.folder / name).unlink(missing_ok=True)
    if record:
        (stage / results.RECORD).write_bytes(results.record_text(record))
    for name in (*[results.RECORD] * bool(record), *output.names):
        (stage / name).replace(output.folder / name)


def _record_after(output: Output, stage: Path) -> results.Results:
    earlier = results.results_in(output.folder)
    kept = earlier.keys() - results.with_dependents(output.kind, earlier).keys()
    record = {kind: x for kind, x in results.read_record(output.folder).items() if kind in kept}
    made_from = [kind for kind in sorted(kept) if _inputs_among(output, earlier[kind].files)]
    if made_from or not (output.kind in results.FIXED_FILES or len(output.names) == 1):
        files: dict[str, str | None] = {x: results.checksum(stage / x) for x in output.names}
        record[output.kind] = results.Result(files=files, made_from=made_from)
    return record


def check_replaceable(output: Output) -> list[str]:
    """Refuse a job that would lose a file. Returns the stale files that it must delete."""
    folder = output.folder
    in_the_way = [name for name in output.names if _holds_file(folder / name)]
    earlier = results.results_in(folder)
    replaced = results.with_dependents(output.kind, earlier)
    old_files = {name: x for result in replaced.values() for name, x in result.files.items()}
    for name in _inputs_among(output, [*in_the_way, *old_files]):
        raise InputError(f"{folder / name}: that is an input of this job. {_CHANGE_OUTPUT}.")
    for name in in_the_way:
        owners = [kind for kind, result in earlier.items() if name in result.files]
        if name not in old_files and (owners or len(output.names) > 1):
            whose = f"the {owners[0]} there" if owners else f"no earlier {output.kind}"
            raise InputError(
                f"{folder}: it holds {name}, which belongs to {whose}, so even --force leaves it. "
                f"{_CHANGE_OUTPUT}, or move that file."
            )
    for name in [] if output.force else [*in_the_way, *old_files]:
        raise InputError(
            f"{folder}: it already holds {name}. {_CHANGE_OUTPUT}, or overwrite with --force."
        )
    stale = [name for name in old_files if name not in output.names]
    if doubtful := [
        x for x in stale if old_files[x] and old_files[x] != results.checksum(folder / x)
    ]:
        raise InputError(
            f"{folder}: these would be left beside the new result, but may have been edited or be "
            f"your own: {', '.join(doubtful)}. {_CHANGE_OUTPUT}, or move or delete them."
        )
    return stale


def _inputs_among(output: Output, names: Iterable[str]) -> list[str]:
    inputs = [path for path in (*output.inputs, *_outer_inputs.get()) if os.path.isfile(path)]  # noqa: PTH113
    paths = (output.folder / name for name in names)
    return [path.name for path in paths if path.exists() and any(map(path.samefile, inputs))]


def _holds_file(path: Path) -> bool:
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise InputError(f"{path}: this locale cannot spell that. Set PYTHONUTF8=1.") from None
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: that is a folder or a device, not a file. Change -o.")
    return path.exists()


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write there ({error.strerror or error}). Change -o."
        ) from None
