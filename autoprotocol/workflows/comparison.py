"""`compare`: schedules side by side."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jax import Array

from autoprotocol.design.precision import precision
from autoprotocol.design.task import Design
from autoprotocol.errors import InputError
from autoprotocol.estimators.dictionary import ENTRIES
from autoprotocol.estimators.evaluation import geometric_mean, monte_carlo
from autoprotocol.formats.folders import Output, staged
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.formats.text import write_all
from autoprotocol.report.comparison import render_comparison
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.schema import Scenario
from autoprotocol.training import Progress, labelled, silent
from autoprotocol.workflows.arguments import as_played, key_of, output_folder
from autoprotocol.workflows.inputs import files_of_scenario
from autoprotocol.workflows.learn import trained
from autoprotocol.workflows.sources import Given, ScheduleSource, given_schedule

_GAIN_KEPT = 0.5  # of its logarithm


class Comparison(NamedTuple):
    """The result of `compare`.

    Attributes:
        folder: Where compare.html and compare.json are.
        scores: The content of compare.json, under each schedule's name.
        warnings: Each starts with a schedule's name.
    """

    folder: Path
    scores: dict[str, dict[str, Any]]
    warnings: list[str]


@keeping_compiled_code()
def compare(
    scenario: Scenario,
    schedules: Mapping[str, ScheduleSource],
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    effort: float | None = None,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Comparison:
    """Score schedules on the same tissues, each with a new network.

    Args:
        scenario: The tissues, the targets, the scanner and the readout.
        schedules: By name. Gains are over the first. Each is a `Schedule`, a run, or the name of a
            run folder, a table or any Pulseq file. Runs and Pulseq files keep their own pulses.
        output: The folder. The default is a new one under `runs/`.
        seed: The same seed gives the same scores.
        effort: Scales the length of training, in place of `optimizer.effort`.
        time_unit: Of the TR and Tsat of scanner tables.
        offset_unit: Of the offsets of scanner tables.
        force: Whether to replace an earlier comparison in `output`.
        progress: Called with a stage's name and the fraction of it that is done.
    """
    scenario = changed(scenario, "optimizer", effort=effort)
    key = key_of(seed)
    if not schedules:
        raise InputError("there is no schedule to compare. Give one or more.")
    entrants: dict[str, Given] = {}
    for label, source in schedules.items():
        # The units are for the tables that a run's own schedule.csv is compared with.
        is_ours = isinstance(source, str | os.PathLike) and Path(source).name == "schedule.csv"
        units = (None, None) if is_ours and len(schedules) > 1 else (time_unit, offset_unit)
        given = given_schedule(scenario, source, *units, keeps_pulses=True)
        try:
            schedule, notes = as_played(given.scenario, given.schedule)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        entrants[label] = given._replace(schedule=schedule, notes=given.notes + notes)

    folder = output_folder(output, scenario, "compare")
    inputs = files_of_scenario(scenario) + [x for given in entrants.values() for x in given.files]
    scores: dict[str, dict[str, Any]] = {}
    with staged(Output.fixed(folder, "comparison", force, inputs)) as stage:
        for label, given in entrants.items():
            score = scores[label] = _score(given, key, labelled(progress, label))
            _add_gains(score, next(iter(scores.values())))
            score["warnings"] += given.notes
        warnings = [f"{label}: {x}" for label, score in scores.items() for x in score["warnings"]]
        played = {label: given.schedule for label, given in entrants.items()}
        page = render_comparison(scenario.model, played, scores, warnings)
        write_all(stage, {"compare.html": page, "compare.json": scores})
    return Comparison(folder, scores, warnings)


def _score(given: Given, key: Array, progress: Progress) -> dict[str, Any]:
    scenario = given.scenario
    schedule = given.schedule
    score = trained(scenario, Design(schedule), key, progress).metrics
    progress("Matching a dictionary", 0)
    entries = round(ENTRIES * min(scenario.optimizer.effort, 1))
    errors = monte_carlo(scenario.model, schedule, key, entries)
    score["dictionary"], score["dictionary_noise"] = errors
    score |= {"images": schedule.images, "bound": precision(scenario.model, schedule, key).nrmse}
    progress("Matching a dictionary", 1)
    return score


def _add_gains(score: dict[str, Any], first: dict[str, Any]) -> None:
    gain = score["gain"] = geometric_mean(first["nrmse"]) / geometric_mean(score["nrmse"])
    means = score["mismatch_mean"] = {k: geometric_mean(v) for k, v in score["mismatch"].items()}
    gains = score["mismatch_gain"] = {k: first["mismatch_mean"][k] / v for k, v in means.items()}
    score["gain_lost"] = [
        case for case, left in gains.items() if gain > 1.1 and left < gain**_GAIN_KEPT
    ]
    score["warnings"] += [
        f"Its gain of {gain:.2f} falls to {gains[case]:.2f} in this case: {case}."
        for case in score["gain_lost"]
    ]
