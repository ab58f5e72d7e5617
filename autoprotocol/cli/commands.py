"""Each command is one call of a public function."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import autoprotocol
from autoprotocol.cli import analysis, denoising, display, imaging, kinetics, processes
from autoprotocol.cli.options import (
    Effort,
    Folder,
    Force,
    OffsetUnit,
    OutputFile,
    RunFolder,
    ScenarioFile,
    Seed,
    Starts,
    TimeUnit,
)
from autoprotocol.formats.schedules import Format
from autoprotocol.scenario.playing import check_rasters
from autoprotocol.scenario.schema import Method

app = typer.Typer(
    help="Learn a CEST or MT fingerprinting schedule, export it, and turn its images into maps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def init(
    name: Annotated[str | None, Argument(help="A template; leave it out to list them.")] = None,
    output: OutputFile = Path("scenario.yaml"),
    force: Force = False,
) -> None:
    """Write a commented scenario from a template."""
    if name is None:
        display.templates(autoprotocol.list_templates())
    else:
        path = autoprotocol.init(name, output, force=force)
        typer.echo(f"Wrote {path}. Edit it, then run: autoprotocol optimize {path}")


@app.command()
def schema(output: OutputFile = Path("scenario.schema.json"), force: Force = False) -> None:
    """Write the scenario's JSON Schema, for an editor.

    A file that ends in .md gets a table of the keys instead.
    """
    typer.echo(f"Wrote {autoprotocol.write_schema(output, force=force)}")


@app.command()
def check(scenario: ScenarioFile, seed: Seed = 0) -> None:
    """Validate, and say what precision is within reach."""
    loaded = autoprotocol.load_scenario(scenario)
    if loaded.schedule is None:
        check_rasters(loaded)
        typer.echo(f"{scenario} is valid. With a schedule section, this also predicts its errors.")
        return
    with display.progress_bars() as progress:
        result = autoprotocol.check(loaded, seed=seed, progress=progress)
    analysis.check_summary(result, loaded)


@app.command()
def optimize(
    scenario: ScenarioFile,
    output: RunFolder = None,
    seed: Seed = 0,
    method: Annotated[Method | None, Option(help="[default: the scenario's]")] = None,
    effort: Effort = None,
    starts: Starts = None,
    start: Annotated[Path | None, Option(help="A schedule to improve on.")] = None,
    time_unit: TimeUnit = None,
    offset_unit: OffsetUnit = None,
    force: Force = False,
) -> None:
    """Learn a schedule and its network: the main job."""
    loaded = autoprotocol.load_scenario(scenario)
    with display.resumable(), display.progress_bars() as progress:
        run = autoprotocol.optimize(
            loaded,
            output,
            seed=seed,
            method=method,
            effort=effort,
            starts=starts,
            start=start,
            time_unit=time_unit,
            offset_unit=offset_unit,
            force=force,
            progress=progress,
        )
    display.run_summary(run)


@app.command()
def train(
    scenario: ScenarioFile,
    schedule: Annotated[Path, Option(help="schedule.csv, a scanner table or any .seq file.")],
    output: RunFolder = None,
    seed: Seed = 0,
    effort: Effort = None,
    time_unit: TimeUnit = None,
    offset_unit: OffsetUnit = None,
    force: Force = False,
) -> None:
    """Train a network for a schedule that is already fixed."""
    loaded = autoprotocol.load_scenario(scenario)
    with display.resumable(), display.progress_bars() as progress:
        run = autoprotocol.train(
            loaded,
            schedule,
            output,
            seed=seed,
            effort=effort,
            time_unit=time_unit,
            offset_unit=offset_unit,
            force=force,
            progress=progress,
        )
    display.run_summary(run)


@app.command()
def compare(
    scenario: ScenarioFile,
    schedules: Annotated[
        list[Path], Argument(help="Schedule files or run folders. Gains are over the first.")
    ],
    output: Folder = None,
    seed: Seed = 0,
    effort: Effort = None,
    time_unit: TimeUnit = None,
    offset_unit: OffsetUnit = None,
    force: Force = False,
) -> None:
    """Score schedules side by side, each with a new network."""
    loaded = autoprotocol.load_scenario(scenario)
    named = {str(path): path for path in schedules}
    with display.progress_bars() as progress:
        result = autoprotocol.compare(
            loaded,
            named,
            output,
            seed=seed,
            effort=effort,
            time_unit=time_unit,
            offset_unit=offset_unit,
            force=force,
            progress=progress,
        )
    analysis.comparison_summary(result)


@app.command()
def sweep(
    scenario: ScenarioFile,
    output: Folder = None,
    error: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]ERROR",
            help="Find the shortest scan within this RMSE: 5% of the ranges, or amine.k_hz=20.",
        ),
    ] = None,
    points: Annotated[int, Option(help="How many time budgets to try.")] = 5,
    seed: Seed = 0,
    effort: Effort = None,
    starts: Starts = None,
    force: Force = False,
) -> None:
    """Optimize ever shorter scans, and plot error against time."""
    loaded = autoprotocol.load_scenario(scenario)
    with display.resumable(), display.progress_bars() as progress:
        result = autoprotocol.sweep(
            loaded,
            output,
            errors=error or (),
            points=points,
            starts=starts,
            seed=seed,
            effort=effort,
            force=force,
            progress=progress,
        )
    analysis.sweep_summary(result)


@app.command()
def landscape(
    scenario: ScenarioFile,
    output: Folder = None,
    size: Annotated[int, Option(help="Grid points along each axis.")] = 9,
    seed: Seed = 0,
    effort: Effort = None,
    force: Force = False,
) -> None:
    """Draw four losses over pairs of schedule values."""
    loaded = autoprotocol.load_scenario(scenario)
    with display.progress_bars() as progress:
        result = autoprotocol.landscape(
            loaded, output, size=size, seed=seed, effort=effort, force=force, progress=progress
        )
    analysis.landscape_summary(result)


@app.command()
def export(
    source: Annotated[
        Path, Argument(metavar="RUN", help="A run folder; or with --schedule, a scenario file.")
    ],
    format: Annotated[Format, Option(help="pulseq is version 1.5; bruker has five columns.")],
    output: OutputFile,
    schedule: Annotated[
        Path | None, Option(help="Your own schedule.csv, scanner table or .seq file.")
    ] = None,
    time_unit: TimeUnit = None,
    offset_unit: OffsetUnit = None,
    force: Force = False,
) -> None:
    """Write a run's schedule, or your own, for another scanner or version."""
    from autoprotocol.workflows.exporting import export_file

    scenario = None
    if schedule:
        is_run = source.is_dir()
        scenario = autoprotocol.load_scenario(source / "scenario.yaml" if is_run else source)
    exported = export_file(
        schedule or source, format, output, scenario, time_unit, offset_unit, force
    )
    display.export_summary(exported, format)


@app.command()
def simulate(
    tissue: Annotated[Path, Argument(help="A scenario or a pulseq-cest pool file.")],
    schedule: Annotated[Path, Argument(help="schedule.csv, a scanner table or any .seq file.")],
    output: OutputFile,
    time_unit: TimeUnit = None,
    offset_unit: OffsetUnit = None,
    force: Force = False,
) -> None:
    """Write the signals of one tissue to a CSV file."""
    spectrum = autoprotocol.simulate_file(
        tissue, schedule, output, time_unit=time_unit, offset_unit=offset_unit, force=force
    )
    typer.echo(f"Wrote {output}: {len(spectrum.mz)} images of {spectrum.method}.")


app.callback()(processes.options)
app.command()(imaging.reconstruct)
app.command()(imaging.synthesize)
app.command()(denoising.denoise)
app.command()(denoising.train_denoiser)
app.command()(kinetics.dce)
