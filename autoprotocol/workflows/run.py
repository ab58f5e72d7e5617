"""The run folder."""

import json
import os
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.estimators.evaluation import Evaluation
from autoprotocol.estimators.network import Network
from autoprotocol.formats.metrics import (
    FORMAT_VERSION,
    METRICS,
    RESTORE,
    read_metrics,
    with_checksum,
)
from autoprotocol.formats.pulseq.source import SequenceSource
from autoprotocol.formats.results import SEGMENT_FILES
from autoprotocol.formats.schedules import Format, read_schedule, table_format
from autoprotocol.formats.text import write_all
from autoprotocol.formats.weights import read_network, write_network
from autoprotocol.forward.model import Model
from autoprotocol.runtime.trees import digest
from autoprotocol.scenario.file import dump_scenario, load_scenario
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.power import measures
from autoprotocol.schedule.record import Schedule
from autoprotocol.workflows.read_back import write_checked
from autoprotocol.workflows.seal import check_seal, seal_of

_UNINFORMED = 0.9  # of the error of a guess
_RECORDED_PACKAGES = ("autoprotocol", "jax", "flax", "optax", "pypulseq")


class Run(NamedTuple):
    """The result of `optimize` or `train`.

    Attributes:
        folder: Where its files are.
        scenario: With every default filled in.
        schedule: As it is written and played.
        network: Trained for that schedule.
        metrics: The content of metrics.json.
    """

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
    """Open the folder that `optimize` or `train` wrote. A damaged or edited one is refused.

    Args:
        folder: Of any released format.
    """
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
    """The keys of metrics.json that say how a run was made."""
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
    names = evaluation.model.estimate
    acquisition = evaluation.model.acquisition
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
    scanner = run.scenario.scanner
    kinds: dict[str, Format] = {
        "schedule.csv": "csv",
        "schedule.txt": table_format(scanner.intended_target, run.scenario.acquisition),
    }
    if file := lone_file(run.scenario):
        (folder / "schedule.seq").write_bytes(file.content)
    else:
        kinds["schedule.seq"] = "pulseq-hybrid" if scanner.target == "pulseq-hybrid" else "pulseq"
    for name, kind in kinds.items():
        write_checked(folder / name, run.schedule, run.scenario.model, kind)
    write_network(folder / "network.safetensors", run.network, run.schedule)
    write_all(folder, {"scenario.yaml": dump_scenario(run.scenario), "report.html": report})
    metrics = with_checksum(run.metrics | {"seal": seal_of(folder)})
    write_all(folder, {METRICS: metrics})
    return run._replace(metrics=json.loads(json.dumps(metrics)))


def check_savable(scenario: Scenario) -> None:
    """Refuse, before the search, a segment's file that schedule.seq could not hold."""
    if segment_files(scenario) and not lone_file(scenario):
        from autoprotocol.formats.pulseq.writer import check_segment_files

        check_segment_files(scenario.acquisition, scenario.scanner.target == "pulseq-hybrid")


def lone_file(scenario: Scenario) -> SequenceSource | None:
    """The Pulseq file that is the scenario's whole protocol, if there is one."""
    return scenario.parts[0].keys.file if len(scenario.parts) == 1 else None
