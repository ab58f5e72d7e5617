"""`sweep`: error against scan time."""

import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.estimators.evaluation import geometric_mean
from autoprotocol.formats.folders import (
    Output,
    check_replaceable,
    remove_run,
    reserved,
    written_together,
)
from autoprotocol.formats.text import read_text, write_all, write_file
from autoprotocol.report.front import write_front
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.runtime.cluster import broadcast, is_writer
from autoprotocol.scenario.constraints import affordable_limits
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import nearest
from autoprotocol.training import Progress, labelled, silent
from autoprotocol.workflows.arguments import output_folder
from autoprotocol.workflows.inputs import files_of_scenario
from autoprotocol.workflows.learn import optimize
from autoprotocol.workflows.run import checkpoint_stem

_SHORTEST = 1 / 16  # of max_time_s
_MAX_POINTS = 30
_SAME = 1.03  # budgets within this ratio are not worth two runs
_AIM = 0.99  # of the wanted error, so that an interpolated budget tends to meet it

_Point = dict[str, Any]


class Sweep(NamedTuple):
    """The result of `sweep`."""

    folder: Path
    """Where the runs, front.png and sweep.json are."""
    points: list[_Point]
    """From the shortest scan up. Each names its run folder, inside `folder`."""
    errors: Sequence[str]
    """The target errors, as given."""
    shortest: _Point | None
    """The shortest scan that meets `errors`, if any does."""


@keeping_compiled_code()
def sweep(
    scenario: Scenario,
    output: str | os.PathLike[str] | None = None,
    *,
    errors: Sequence[str] = (),
    points: int = 5,
    seed: int = 0,
    effort: float | None = None,
    starts: int | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Sweep:
    """Optimize at up to `points` time budgets, from `max_time_s` down. Each is a whole run.

    Args:
        scenario: The tissues, targets and limits.
        output: The folder for the runs and the figure. The default is a new one under `runs/`.
        errors: RMSEs to meet. "5%" is the geometric mean of all targets, each relative to its
            range. "amine.k_hz=20" and "amine.k_hz=2%" are for one target. With any, the budgets
            converge on the shortest scan that meets all.
        points: The largest number of budgets.
        seed: The same seed gives the same runs.
        effort: Scales the length of every stage, in place of `optimizer.effort`.
        starts: The number of descents in each round, in place of `optimizer.starts`.
        force: Whether to replace an earlier sweep in `output`.
        progress: Called with a stage's name and the fraction of it that is done.
    """
    scenario = changed(scenario, "optimizer", effort=effort, starts=starts)
    check_playable(scenario)
    errors = [errors] if isinstance(errors, str) else errors
    excesses = [_excess(scenario, text) for text in errors]
    if not 2 <= points <= _MAX_POINTS:
        raise InputError(f"points is {points}. Give a count from 2 to {_MAX_POINTS}.")
    longest_s = affordable_limits(scenario)[0].max_time_s
    shortest_s = _least_budget_s(scenario, longest_s)
    mark = f"{checkpoint_stem(scenario, seed, errors, points)}.json"
    folder = output_folder(output, scenario, "sweep", mark)
    front = list[_Point]()
    files = Output.fixed(folder, "sweep", force, files_of_scenario(scenario))
    with reserved(files):
        earlier_runs = _runs_of_earlier_sweep(folder)
        for run in earlier_runs:
            check_replaceable(Output(run, "run", (), True, files.inputs))
        done = json.loads(broadcast(lambda: _finished(folder / mark)))
        write_file(folder / mark, done, force=True)
        for index in range(points):
            if excesses and front:
                budget_s = _next_budget_s(front, shortest_s, longest_s)
            else:
                budget_s = longest_s * (shortest_s / longest_s) ** (index / (points - 1))
            budget_s = min(math.ceil(10 * budget_s) / 10, longest_s)
            if any(1 / _SAME < budget_s / point["budget_s"] < _SAME for point in front):
                continue
            name = f"{budget_s:g}s"
            shortened = changed(scenario, "schedule", max_time_s=budget_s)
            if name not in done:
                done[name] = _run_metrics(
                    shortened, folder / name, seed, force, labelled(progress, name)
                )
                write_file(folder / mark, done, force=True)
            point = done[name] | {"run": name, "budget_s": budget_s}
            point["mean"] = geometric_mean(point["nrmse"])
            point["excess"] = max((excess(point) for excess in excesses), default=None)
            front = sorted([*front, point], key=lambda point: point["budget_s"])
        meeting = (point for point in front if excesses and point["excess"] <= 1)
        shortest = min(meeting, key=lambda point: point["scan_time_s"], default=None)
        summary = {
            "errors": list(errors),
            "shortest": shortest and shortest["run"],
            "points": front,
        }
        if is_writer():
            for run in earlier_runs - {folder / point["run"] for point in front}:
                remove_run(run, files.inputs)
            with written_together(files) as stage:
                write_front(
                    stage / "front.png", front, shortest["scan_time_s"] if shortest else None
                )
                write_all(stage, {"sweep.json": summary})
            (folder / mark).unlink()
    return Sweep(folder, front, errors, shortest)


def _run_metrics(
    scenario: Scenario, folder: Path, seed: int, force: bool, progress: Progress
) -> _Point:
    """Optimize, and give every process the writer's metrics, so all choose the same next budget."""
    run = optimize(scenario, folder, seed=seed, force=force, progress=progress)
    point = {key: run.metrics[key] for key in ("scan_time_s", "nrmse", "rmse")}
    return json.loads(broadcast(json.dumps(point | {"images": run.schedule.images}).encode))


def _runs_of_earlier_sweep(folder: Path) -> set[Path]:
    path = folder / "sweep.json"
    if not (is_writer() and path.is_file()):
        return set()
    try:
        names = {point["run"] for point in json.loads(read_text(path))["points"]}
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path}: it does not list its runs. Delete it, or change -o.") from None
    return {run for run in folder.iterdir() if run.name in names}


def _finished(checkpoint: Path) -> bytes:
    return checkpoint.read_bytes() if checkpoint.exists() else b"{}"


def _excess(scenario: Scenario, text: str) -> Callable[[_Point], float]:
    """Make a function from a point to its error divided by the wanted one."""
    name, _, number = (part.strip() for part in text.rpartition("="))
    if name and name not in scenario.estimate:
        raise InputError(
            f"{name!r} is not estimated. Did you mean {nearest(name, scenario.estimate)}?"
        )
    try:
        wanted = float(number.removesuffix("%"))
    except ValueError:
        wanted = math.nan
    if not (0 < wanted < math.inf and (name or number.endswith("%"))):
        raise InputError(
            f"the error {text!r} is not understood. Write 5% for the mean over the ranges, or "
            f"{scenario.estimate[0]}=20 in that parameter's unit."
        )
    if not number.endswith("%"):
        return lambda point: point["rmse"][name] / wanted
    return lambda point: 100 * (point["nrmse"][name] if name else point["mean"]) / wanted


def _least_budget_s(scenario: Scenario, longest_s: float) -> float:
    """The shortest budget that leaves the smallest image count a little room to move."""
    limits = affordable_limits(scenario)[0]
    budget_s = max(_SHORTEST * longest_s, 1.02 * float(limits.acquisition.time_s(limits.low, True)))
    while budget_s < longest_s:
        shortened = limits._replace(max_time_s=budget_s)
        if not shortened.breaches(shortened.gentlest()):
            break
        budget_s *= 1.1
    return min(budget_s, longest_s)


def _next_budget_s(front: list[_Point], shortest_s: float, longest_s: float) -> float:
    """The budget that meets the wanted error, by a power law through the nearest points."""
    long = next((point for point in front if point["excess"] <= 1), front[-1])
    power = -0.8  # noise alone would give -0.5; fixed costs make it steeper
    if len(front) > 1:
        other = front[abs(front.index(long) - 1)]  # the next shorter one, or else the next longer
        slope = math.log(other["excess"] / long["excess"], other["budget_s"] / long["budget_s"])
        power = slope if slope < 0 else power
    ratio = math.exp(min(math.log(_AIM / long["excess"]) / power, 10))
    return min(max(long["budget_s"] * ratio, shortest_s), longest_s)
