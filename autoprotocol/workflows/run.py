"""The run folder."""

import json
import os
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.estimators.evaluation import Evaluation
from autoprotocol.estimators.examples import simulate_examples
from autoprotocol.estimators.network import Network
from autoprotocol.formats.metrics import (
    FORMAT_VERSION,
    METRICS,
    RESTORE,
    read_metrics,
    with_checksum,
)
from autoprotocol.formats.results import SEGMENT_FILES
from autoprotocol.formats.schedules import Format, read_schedule, table_format, write_schedule
from autoprotocol.formats.text import write_all
from autoprotocol.formats.weights import read_network, write_network
from autoprotocol.forward.model import Model
from autoprotocol.runtime.trees import digest
from autoprotocol.scenario.file import dump_scenario, load_scenario
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.power import measures
from autoprotocol.schedule.record import Schedule
from autoprotocol.workflows.seal import check_seal, seal_of

_UNINFORMED = 0.9  # of the error of a guess
_FILE_DIGITS = 5e-5  # what a file's six digits and float32 alone can do to a signal
_RECORDED_PACKAGES = ("autoprotocol", "jax", "flax", "optax", "pypulseq")


class Run(NamedTuple):
    """A schedule, its network, and the content of metrics.json."""

    folder: Path
    scenario: Scenario
    schedule: Schedule
    network: Network
    metrics: dict[str, Any]

    @property
    def checksum(self) -> str:
        """It tells this run from every other."""
        return with_checksum(self.metrics)["checksum"]

    @property
    def has_learned(self) -> bool:
        """Whether any parameter is estimated clearly better than it is guessed."""
        rmse = self.metrics["rmse"]
        return len(uninformed(self.scenario.model, rmse)) < len(rmse)


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open the folder that `optimize` or `train` wrote. A damaged or edited one is refused."""
    folder = Path(folder)
    metrics = read_metrics(folder)
    scenario = load_scenario(folder / "scenario.yaml")
    if "seal" in metrics:
        check_seal(folder, scenario.source, metrics["seal"])
    schedule = read_schedule(folder / "schedule.csv")
    network = read_network(
        folder / "network.safetensors", scenario.model, schedule, metrics["format_version"]
    )
    if metrics["rmse"].keys() != set(scenario.estimate):
        raise InputError(f"{folder / METRICS}: these are another run's metrics. {RESTORE}")
    return Run(folder, scenario, schedule, network, metrics)


def provenance(seed: int) -> dict[str, Any]:
    versions = {package: metadata.version(package) for package in _RECORDED_PACKAGES}
    return {"format_version": FORMAT_VERSION, "versions": versions, "seed": seed}


def checkpoint_stem(scenario: Scenario, seed: int, *given: Any) -> str:
    """The same only for the same job. `given` is what else its result depends on."""
    files = [part.keys.file.checksum for part in scenario.parts if part.keys.file]
    return f"checkpoint-{digest((dump_scenario(scenario), files, provenance(seed), given))}"


def segment_files(scenario: Scenario) -> dict[str, bytes]:
    """A run's copies of its segments' Pulseq files, by name."""
    pairs = zip(SEGMENT_FILES, scenario.parts)
    return {name: part.keys.file.content for name, part in pairs if part.keys.file}


def describe(schedule: Schedule, evaluation: Evaluation) -> dict[str, Any]:
    """The figures of metrics.json."""
    names, acquisition = evaluation.model.estimate, evaluation.model.acquisition
    b1_ut = measures(schedule, acquisition)
    return {
        "nrmse": evaluation.nrmse,
        "rmse": {name: evaluation.rmse(name) for name in names},
        "rmse_interval": {name: list(evaluation.interval(name)) for name in names},
        "within_one_sd": {name: evaluation.coverage(name) for name in names},
        "within_two_sd": {name: evaluation.coverage(name, 2) for name in names},
        "as_known": {name: evaluation.as_known(name) for name in names},
        "median_residual": evaluation.median_residual,
        "scan_time_s": round(float(acquisition.time_s(schedule)), 6),
        "b1_rms_ut": b1_ut.scan_rms,
        "b1_ut": b1_ut._asdict(),
    }


def uninformed(model: Model, rmse: dict[str, float]) -> list[str]:
    """A warning for each parameter that is estimated little better than it is guessed."""
    return [
        f"The images say almost nothing about {name}: its error is {share:.0%} of that of a guess. "
        "Do not read its map."
        for name, error in rmse.items()
        if (share := error / model.priors[name].spread) > _UNINFORMED
    ]


def save_run(run: Run, folder: Path, report: str) -> Run:
    """Write the run's files to this folder, and return the run with its seal."""
    for name, content in segment_files(run.scenario).items():
        (folder / name).write_bytes(content)
    write_checked(folder / "schedule.csv", run, "csv")
    table = table_format(run.scenario.scanner.intended_target, run.scenario.acquisition)
    write_checked(folder / "schedule.txt", run, table)
    is_hybrid = run.scenario.scanner.target == "pulseq-hybrid"
    write_checked(folder / "schedule.seq", run, "pulseq-hybrid" if is_hybrid else "pulseq")
    write_network(folder / "network.safetensors", run.network, run.schedule)
    write_all(folder, {"scenario.yaml": dump_scenario(run.scenario), "report.html": report})
    metrics = with_checksum(run.metrics | {"seal": seal_of(folder)})
    write_all(folder, {METRICS: metrics})
    return run._replace(metrics=json.loads(json.dumps(metrics)))


def write_checked(path: Path, run: Run, kind: Format) -> None:
    """Writes the schedule, reads it back, and refuses a file that changes the signals."""
    model = run.scenario.model
    write_schedule(path, run.schedule, model.acquisition, kind)
    played = read_schedule(
        path,
        time_unit="ms",
        offset_unit="hz" if kind == "bruker-hz" else "ppm",
        acquisition=model.acquisition,
    )
    if np.array_equal(played, run.schedule):
        return
    key = jax.random.key(0)
    trained, found = (simulate_examples(model, s, key, 1).signals for s in (run.schedule, played))
    if not (difference := float(abs(found - trained).max())) <= max(model.noise / 10, _FILE_DIGITS):
        raise InputError(
            f"{path.name}, read back, changes the signals by up to {difference:.2g}, more than a "
            f"tenth of the noise, {model.noise:g}. It was not written."
        )
