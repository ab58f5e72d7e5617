"""`optimize` and `train`: from a scenario to a run folder."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax import Array

from autoprotocol.design.methods import METHODS
from autoprotocol.design.task import Design
from autoprotocol.errors import InputError, TrainingError
from autoprotocol.estimators.evaluation import Evaluation, evaluate
from autoprotocol.estimators.fitting import fit, untrained
from autoprotocol.estimators.network import HIDDEN, Network
from autoprotocol.estimators.robustness import robustness
from autoprotocol.formats.folders import staged
from autoprotocol.formats.schedules import check_exportable
from autoprotocol.report.page import render
from autoprotocol.scenario.constraints import limits_for
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Method, Scenario
from autoprotocol.schedule.limits import scanner_breaches
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Progress, silent
from autoprotocol.workflows.arguments import as_played, key_of, output_folder, task_of
from autoprotocol.workflows.run import FILES, Run, describe, provenance, save_run

_UNINFORMED = 0.9  # of the error of a guess


class Trained(NamedTuple):
    network: Network
    curve: Curve
    evaluation: Evaluation
    metrics: dict[str, Any]


def optimize(
    scenario: Scenario,
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    method: Method | None = None,
    effort: float | None = None,
    start: Schedule | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Run:
    """Learn a schedule and its network, and write them to the run folder `output`.

    The default folder is a new one under `runs/`. Files are overwritten only with `force`.
    `method` and `effort` replace the scenario's. `start` is a schedule to improve on.
    """
    scenario = changed(scenario, "optimizer", method=method, effort=effort)
    if start is not None and scenario.optimizer.method == "random":
        raise InputError("the random method improves on no schedule. Leave out --start.")
    check_playable(scenario)
    task = task_of(scenario, start, progress)

    def design(key: Array) -> Design:
        if len(task.spaces) == 1 and task.space.is_held:
            return Design(task.space.limits.low)
        return METHODS[scenario.optimizer.method](task, key)

    return _learn(scenario, design, output, seed, force, progress)


def train(
    scenario: Scenario,
    schedule: Schedule,
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    effort: float | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Run:
    """Like `optimize`, for a schedule that is already fixed. It may break the scenario's limits."""
    scenario = changed(scenario, "optimizer", effort=effort)
    check_playable(scenario)
    schedule, notes = as_played(scenario, schedule)
    if scenario.scanner.target == "pulseq-hybrid":
        check_exportable(schedule, scenario.acquisition, "pulseq-hybrid")
    return _learn(scenario, lambda _: Design(schedule), output, seed, force, progress, notes)


def trained(scenario: Scenario, design: Design, key: Array, progress: Progress) -> Trained:
    """The network is trained last on the very schedule that is written, by the numerical solver."""
    network_key, fit_key, test_key = jax.random.split(key, 3)
    schedule, network = design.schedule, design.network or HIDDEN
    if isinstance(network, tuple):
        network = untrained(scenario.model, schedule, network_key, network)
    curve = fit(network, schedule, fit_key, scenario.optimizer.effort, progress)
    progress("Testing", 0)
    evaluation = evaluate(network, schedule, test_key)
    if not all(map(math.isfinite, evaluation.nrmse.values())):
        raise TrainingError("training diverged. Check the scenario's ranges, or try another seed.")
    metrics = describe(schedule, evaluation)
    metrics["mismatch"] = robustness(network, schedule, test_key)
    metrics["warnings"] = _warnings(scenario, schedule, metrics["rmse"])
    progress("Testing", 1)
    return Trained(network, curve, evaluation, metrics)


def _learn(
    scenario: Scenario,
    design: Callable[[Array], Design],
    output: str | os.PathLike[str] | None,
    seed: int,
    force: bool,
    progress: Progress,
    notes: Sequence[str] = (),
) -> Run:
    design_key, key = jax.random.split(key_of(seed))
    folder = output_folder(output, scenario)
    with staged(folder, FILES, force) as stage:
        found = design(design_key)
        network, curve, evaluation, metrics = trained(scenario, found, key, progress)
        metrics = provenance(seed) | metrics | {"stages": found.stages}
        metrics["warnings"][:0] = notes
        run = Run(folder, scenario, found.schedule, network, metrics)
        words = (scenario.saturation.name, scenario.scanner.target)
        save_run(run, stage, render(found, curve, evaluation, metrics, *words))
    return run


def _warnings(scenario: Scenario, schedule: Schedule, rmse: dict[str, float]) -> list[str]:
    priors = scenario.model.priors
    warnings = [
        f"The images say almost nothing about {name}: its error is "
        f"{error / priors[name].spread:.0%} of that of a guess. Do not read its map."
        for name, error in rmse.items()
        if error > _UNINFORMED * priors[name].spread
    ]
    if scenario.schedule:
        found = limits_for(scenario, schedule.images).breaches(schedule)
    else:
        found = scanner_breaches(schedule, scenario.acquisition)
    if found:
        warnings.append(f"The schedule breaks the scenario's limits: {'; '.join(found)}.")
    return warnings
