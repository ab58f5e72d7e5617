"""`export`: a run's schedule for another scanner or file version."""

import os
import typing
from pathlib import Path

from autoprotocol.errors import InputError
from autoprotocol.formats.folders import Output, staged
from autoprotocol.formats.schedules import Format, check_exportable, is_pulseq
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.playing import check_rasters
from autoprotocol.workflows.inputs import files_of_run
from autoprotocol.workflows.read_back import write_checked
from autoprotocol.workflows.run import Run, load_run


@keeping_compiled_code()
def export(
    run: Run | str | os.PathLike[str],
    format: Format,
    output: str | os.PathLike[str],
    *,
    force: bool = False,
) -> Path:
    """Write the schedule, unless the file as read back would not give the trained signals."""
    path, formats = Path(output), typing.get_args(Format)
    if format not in formats:
        raise InputError(f"no format is called {format!r}. Use one of {', '.join(formats)}.")
    if is_pulseq(path) != format.startswith("pulseq"):
        raise InputError(f"{path}: Pulseq files, and no others, end in .seq. Change the name.")
    run = run if isinstance(run, Run) else load_run(run)
    if is_pulseq(path):
        check_rasters(run.scenario)
    check_exportable(run.schedule, run.scenario.acquisition, format)
    with staged(Output.of_file(path, force, files_of_run(run.folder))) as stage:
        write_checked(stage / path.name, run.schedule, run.scenario.model, format)
    return path
