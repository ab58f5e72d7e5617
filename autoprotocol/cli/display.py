"""What the commands print: results to standard output, progress and warnings to standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table

from autoprotocol.errors import TrainingError
from autoprotocol.formats.results import FIXED_FILES
from autoprotocol.runtime.cluster import is_writer

if TYPE_CHECKING:
    from autoprotocol import Run
    from autoprotocol.workflows.exporting import Exported


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """A bar for each stage. A log file, which cannot redraw, gets a line as each begins."""
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=console)
    tasks: dict[str, TaskID] = {}

    def update(stage: str, done: float) -> None:
        if not is_writer():
            return
        if stage not in tasks:
            bars.start()
            tasks[stage] = bars.add_task(stage, total=1)
            if not console.is_terminal:
                console.print(stage)
        bars.update(tasks[stage], completed=done)

    try:
        yield update
    finally:
        if tasks:
            bars.stop()


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """On Ctrl-C, say that the job can be resumed."""
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        raise


def templates(purposes: dict[str, str]) -> None:
    """Print each template's name and purpose."""
    for name, purpose in purposes.items():
        print(f"{name:16} {purpose}")


def run_summary(run: "Run") -> None:
    """Print a run's schedule, errors and warnings."""
    from autoprotocol.forward.model import unit_of
    from autoprotocol.report.run_sheet import file_notes
    from autoprotocol.report.segments import names_by_image
    from autoprotocol.workflows.run import segment_files

    schedule = run.schedule
    metrics = run.metrics
    acquisition = run.scenario.acquisition
    names = names_by_image(acquisition, schedule.images)
    rows = (
        [str(index + 1), *names[index : index + 1], *(f"{x:g}" for x in row)]
        for index, row in enumerate(zip(*schedule))
    )
    table(["image", *["segment"] * bool(names), *schedule._fields], rows)
    print(
        f"{schedule.images} images in {metrics['scan_time_s']:g} s, "
        f"with a B1 RMS of {metrics['b1_rms_ut']:.3f} uT."
    )
    errors = (
        [name, f"{rmse:.3g} {unit_of(name)}".strip(), f"{metrics['nrmse'][name]:.2%}"]
        for name, rmse in metrics["rmse"].items()
    )
    table(["parameter", "RMSE on held-out tissues", "of the range"], errors)
    files = (*FIXED_FILES["run"], *segment_files(run.scenario))
    print(*(run.folder / name for name in files), sep="\n")
    print(*file_notes(schedule, acquisition, run.scenario.scanner.intended_target), sep="\n")
    warn(metrics["warnings"])
    if is_writer() and not run.has_learned:  # another process would end it before it has written
        raise TrainingError(
            "nothing was learned, so do not play this schedule. See the report, and run "
            "`autoprotocol check` on the scenario."
        )


def export_summary(exported: "Exported", kind: str) -> None:
    """Print the file's name, and what to know about it at the scanner."""
    from autoprotocol.report.run_sheet import sequence_note, table_note

    path, schedule, acquisition, is_copy, notes = exported
    print(f"Wrote {path}")
    if kind.startswith("pulseq"):
        print("It", sequence_note(schedule, acquisition, "hybrid" in kind, is_copy))
    elif kind.startswith("bruker"):
        print("It", table_note(schedule, acquisition, kind))
    warn(notes)


def percentiles(arrays: dict) -> None:
    """Print a table of each map's median and its 5th and 95th percentiles."""
    from autoprotocol.report import overview

    rows = (
        [f"{name}.nii.gz", *(f"{x:.4g}" for x in overview.percentiles(values))]
        for name, values in arrays.items()
        if name != "flags"
    )
    table(["map", "median", "5%", "95%"], rows)


def table(headings: list[str], rows: Iterable[list[str]]) -> None:
    """Print a table whose first column is aligned left, and the others right."""
    grid = Table(box=box.SIMPLE_HEAD)
    for index, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    Console(markup=False, emoji=False).print(grid)


def warn(warnings: list[str]) -> None:
    """Print warnings to standard error, from the one process that writes results."""
    for warning in warnings if is_writer() else ():
        Console(stderr=True).out(f"Warning: {warning}", style="yellow", highlight=False)
