"""`optimize`: from a scenario to a run folder."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from autoprotocol.design.methods import METHODS, RandomSchedule
from autoprotocol.design.objective import LossFunction, Objective
from autoprotocol.design.search import Search
from autoprotocol.design.task import Design
from autoprotocol.errors import InputError, TrainingError
from autoprotocol.estimators.evaluation import Evaluation, evaluate, held_out
from autoprotocol.estimators.fitting import trainings, untrained
from autoprotocol.estimators.network import HIDDEN, Network
from autoprotocol.estimators.robustness import mismatched, robustness
from autoprotocol.formats.folders import Output, protecting, reserved, written_together
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.report.page import render
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.runtime.checkpoint import NO_CHECKPOINT, Checkpoint
from autoprotocol.runtime.cluster import is_writer
from autoprotocol.runtime.devices import run_concurrently
from autoprotocol.scenario.constraints import breaches
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Method, Scenario
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Progress, silent
from autoprotocol.workflows.arguments import as_played, key_of, output_folder
from autoprotocol.workflows.inputs import files_of_scenario
from autoprotocol.workflows.run import (
    Run,
    check_savable,
    checkpoint_stem,
    describe,
    provenance,
    save_run,
    segment_files,
    uninformed,
)
from autoprotocol.workflows.sources import ScheduleSource, flip_notes, starting_schedule
from autoprotocol.workflows.tasks import task_of


class Trained(NamedTuple):
    """A final network, its learning curve, its held-out estimates and their metrics."""

    network: Network
    curve: Curve
    evaluation: Evaluation
    metrics: dict[str, Any]


@keeping_compiled_code()
def optimize(
    scenario: Scenario,
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    method: Method | Search | None = None,
    objective: Objective | LossFunction | None = None,
    effort: float | None = None,
    starts: int | None = None,
    start: ScheduleSource | None = None,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Run:
    """Learn a schedule and its network, and write them to a run folder.

    A call that was interrupted resumes from its checkpoint when it is made again.

    Args:
        scenario: The tissues, targets and limits.
        output: The run folder. The default is a new one under `runs/`.
        seed: The same seed gives the same run.
        method: A search or its name, in place of the scenario's `optimizer.method`.
        objective: An `Objective`, or a JAX function `f(schedule)` or `f(schedule, tissues)` that
            returns the number to minimize. With it, the method "default" is `BasinHopping()`
            alone, since joint training would move the schedule to the network's optimum.
        effort: Scales the length of every stage, in place of `optimizer.effort`.
        starts: The number of descents in each round, in place of `optimizer.starts`.
        start: A schedule to improve on, a run, or a file. It fixes the image count. Of a Pulseq
            file with other pulses than the scenario's, the five values of each image are taken.
        time_unit: Of TR and Tsat, if `start` is a table.
        offset_unit: Of the offsets, if `start` is a table.
        force: Whether to replace an earlier run in `output`.
        progress: Called with a stage's name and the fraction of it that is done.

    Returns:
        The schedule, its network and their measured errors.
    """
    name = method if isinstance(method, str) else None
    scenario = changed(scenario, "optimizer", method=name, effort=effort, starts=starts)
    search, chosen = _search_and_objective(scenario, method, objective)
    if start is not None and isinstance(search, RandomSchedule):
        raise InputError("the random method improves on no schedule. Leave out --start.")
    check_playable(scenario)
    given = start if start is None else starting_schedule(scenario, start, time_unit, offset_unit)
    first = given.schedule if given else None
    task = task_of(scenario, first, progress, search, chosen)
    is_custom = objective is not None or isinstance(method, Search)

    def design(key: Array, checkpoint: Checkpoint) -> Design:
        result = search.solve(task._replace(checkpoint=checkpoint), key)
        if is_custom:
            _check_as_written(scenario, search, result.schedule)
        return result

    inputs: Any = first
    origin = None
    if is_custom:  # the scenario no longer says all that the design depends on
        inputs = (first, _source_of(search), vars(search), task.objective_digest())
        origin = {"search": type(search).__name__, "objective": chosen and task.objective.name}
    notes = flip_notes(scenario)
    with protecting(given.files if given else ()):
        return learn_run(scenario, design, inputs, output, seed, force, progress, notes, origin)


def trained(
    scenario: Scenario,
    design: Design,
    key: Array,
    progress: Progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Trained:
    """Train and test the final network on the schedule as written, with the numerical solver."""
    network_key, fit_key, test_key, noise_key = jax.random.split(key, 4)
    schedule = design.schedule
    network = design.network or HIDDEN
    if isinstance(network, tuple):
        network = untrained(scenario.model, schedule, network_key, network)
    # The test's scans are simulated on the core that the smaller regressor leaves first.
    *results, examples, scans = run_concurrently(
        *trainings(network, schedule, fit_key, scenario.optimizer.effort, progress, checkpoint),
        lambda: held_out(scenario.model, schedule, test_key),
        lambda: mismatched(scenario.model, schedule, test_key),
    )
    regressors, (curve, *_) = zip(*results)
    network = network.replace(regressors=regressors)
    progress("Testing", 0)
    evaluation = evaluate(network, schedule, examples, noise_key)
    if not np.isfinite([*curve.metrics[-1], *evaluation.nrmse.values()]).all():
        raise TrainingError("training diverged. Check the scenario's ranges, or try another seed.")
    metrics = describe(schedule, evaluation)
    metrics["mismatch"] = robustness(network, scans, noise_key)
    metrics["warnings"] = _warnings(scenario, schedule, metrics["rmse"])
    progress("Testing", 1)
    return Trained(network, curve, evaluation, metrics)


def learn_run(
    scenario: Scenario,
    design: Callable[[Array, Checkpoint], Design],
    given: object,
    output: str | os.PathLike[str] | None,
    seed: int,
    force: bool,
    progress: Progress,
    notes: Sequence[str] = (),
    origin: dict[str, Any] | None = None,
) -> Run:
    """Design a schedule, train its network and write the run, under one checkpoint.

    Args:
        scenario: The run's scenario.
        design: Makes the design from a key, keeping its state in the checkpoint.
        given: Whatever the design depends on besides the scenario and the seed.
        output: The run folder, or None for a new one.
        seed: The source of all keys.
        force: Whether to replace an earlier run.
        progress: Called with a stage's name and the fraction of it that is done.
        notes: Warnings to put first.
        origin: What designed the schedule, if that is not the scenario's method.
    """
    check_savable(scenario)
    design_key, key = jax.random.split(key_of(seed))
    name = f"{checkpoint_stem(scenario, seed, given)}.safetensors"
    folder = output_folder(output, scenario, unfinished=name)
    files = Output.fixed(folder, "run", force, files_of_scenario(scenario))
    files = files._replace(names=[*segment_files(scenario), *files.names])
    with reserved(files), Checkpoint(folder / name).until_done() as checkpoint:
        if checkpoint.is_resumed:
            progress("Resuming from the checkpoint", 1)
        result = design(design_key, checkpoint)
        network, curve, evaluation, metrics = trained(scenario, result, key, progress, checkpoint)
        metrics = provenance(seed) | metrics | {"stages": result.stages}
        if origin:
            metrics["designed_by"] = origin
        metrics["warnings"][:0] = notes
        run = Run(folder, scenario, result.schedule, network, metrics)
        target = scenario.scanner.intended_target
        if is_writer():
            names = [x.keys.file.path.name if x.keys.file else "" for x in scenario.parts]
            report = render(result, curve, evaluation, metrics, target, names)
            with written_together(files) as stage:
                run = save_run(run, stage, report)
    return run


def _search_and_objective(
    scenario: Scenario, method: Method | Search | None, objective: Objective | LossFunction | None
) -> tuple[Search, Objective | LossFunction | None]:
    if isinstance(method, Search):
        return method, objective
    if not isinstance(method, str | None):
        raise InputError(f"the method is {method!r}. Give a name, or an object: BasinHopping().")
    name = scenario.optimizer.method
    if objective is None:
        return METHODS[name]
    search, _ = METHODS["crlb" if name == "default" else name]
    return search, objective


def _source_of(search: Search) -> str:
    """The code of a search's class, so that an edited one does not resume the old one's work."""
    try:
        return inspect.getsource(type(search))
    except OSError, TypeError:  # a class defined at a prompt has no file
        return type(search).__qualname__


def _check_as_written(scenario: Scenario, search: Search, schedule: Schedule) -> None:
    """Refuse, before the network is trained, a schedule that no file could play as it is."""
    played, _ = as_played(scenario, schedule)
    if not np.allclose(played, schedule, rtol=0, atol=1e-7):
        raise InputError(
            f"{type(search).__name__} returned times that the scanner cannot play exactly. Return "
            "Design(task.space.rounded(point))."
        )


def _warnings(scenario: Scenario, schedule: Schedule, rmse: dict[str, float]) -> list[str]:
    warnings = uninformed(scenario.model, rmse)
    if broken := breaches(scenario, schedule):
        warnings.append(f"The schedule breaks the scenario's limits: {'; '.join(broken)}.")
    return warnings
