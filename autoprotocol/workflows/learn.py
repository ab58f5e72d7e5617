"""`optimize`: from a scenario to a run folder."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from autoprotocol.design.methods import METHODS
from autoprotocol.design.task import Design
from autoprotocol.errors import InputError, TrainingError
from autoprotocol.estimators.evaluation import Evaluation, evaluate, held_out
from autoprotocol.estimators.fitting import trainings, untrained
from autoprotocol.estimators.network import HIDDEN, Network
from autoprotocol.estimators.robustness import mismatched, robustness
from autoprotocol.formats.folders import Output, reserved, written_together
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
from autoprotocol.workflows.arguments import key_of, output_folder
from autoprotocol.workflows.inputs import files_of_scenario
from autoprotocol.workflows.run import (
    Run,
    checkpoint_stem,
    describe,
    provenance,
    save_run,
    uninformed,
)
from autoprotocol.workflows.tasks import task_of


class Trained(NamedTuple):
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
    method: Method | None = None,
    effort: float | None = None,
    starts: int | None = None,
    start: Schedule | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Run:
    """Learn a schedule and its network, and write them to the run folder `output`.

    The default folder is a new one under `runs/`. Files are overwritten only with `force`.
    `method`, `effort` and `starts` replace the scenario's. `start` is a schedule to improve on.
    A call that was cut short goes on from its checkpoint when it is made again.
    """
    scenario = changed(scenario, "optimizer", method=method, effort=effort, starts=starts)
    if start is not None and scenario.optimizer.method == "random":
        raise InputError("the random method improves on no schedule. Leave out --start.")
    check_playable(scenario)
    task = task_of(scenario, start, progress)

    def design(key: Array, checkpoint: Checkpoint) -> Design:
        if len(task.spaces) == 1 and task.space.is_held:
            return Design(task.space.limits.low)
        return METHODS[scenario.optimizer.method](task._replace(checkpoint=checkpoint), key)

    return learn_run(scenario, design, start, output, seed, force, progress)


def trained(
    scenario: Scenario,
    design: Design,
    key: Array,
    progress: Progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Trained:
    """The network is trained last on the very schedule that is written, by the numerical solver."""
    network_key, fit_key, test_key, noise_key = jax.random.split(key, 4)
    schedule, network = design.schedule, design.network or HIDDEN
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
    given: Any,
    output: str | os.PathLike[str] | None,
    seed: int,
    force: bool,
    progress: Progress,
    notes: Sequence[str] = (),
) -> Run:
    """`given` is what the design depends on besides the scenario and the seed."""
    design_key, key = jax.random.split(key_of(seed))
    name = f"{checkpoint_stem(scenario, seed, given)}.safetensors"
    folder = output_folder(output, scenario, unfinished=name)
    files = Output.fixed(folder, "run", force, files_of_scenario(scenario))
    with reserved(files), Checkpoint(folder / name).until_done() as checkpoint:
        if checkpoint.is_resumed:
            progress("Resuming from the checkpoint", 1)
        found = design(design_key, checkpoint)
        network, curve, evaluation, metrics = trained(scenario, found, key, progress, checkpoint)
        metrics = provenance(seed) | metrics | {"stages": found.stages}
        metrics["warnings"][:0] = notes
        run = Run(folder, scenario, found.schedule, network, metrics)
        target = scenario.scanner.intended_target
        if is_writer():
            with written_together(files) as stage:
                run = save_run(run, stage, render(found, curve, evaluation, metrics, target))
    return run


def _warnings(scenario: Scenario, schedule: Schedule, rmse: dict[str, float]) -> list[str]:
    warnings = uninformed(scenario.model, rmse)
    if found := breaches(scenario, schedule):
        warnings.append(f"The schedule breaks the scenario's limits: {'; '.join(found)}.")
    return warnings
