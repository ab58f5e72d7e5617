"""`landscape`: how four losses see the same schedules."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from autoprotocol.design.surfaces import LOSSES, Surface, plane, surfaces
from autoprotocol.errors import InputError
from autoprotocol.formats.folders import Output, staged
from autoprotocol.formats.text import write_all
from autoprotocol.report.surfaces import write_paths, write_surfaces
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.schema import Scenario
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import key_of, output_folder
from autoprotocol.workflows.inputs import files_of_scenario
from autoprotocol.workflows.tasks import task_of

_MAX_SIZE = 50


class Landscape(NamedTuple):
    folder: Path
    surfaces: list[Surface]
    ranking: list[dict[str, Any]]
    """For each surface and cheap loss: its rank correlation with the network's error, and that
    error at its optimum over the least."""


@keeping_compiled_code()
def landscape(
    scenario: Scenario,
    output: str | os.PathLike[str] | None = None,
    *,
    size: int = 9,
    seed: int = 0,
    effort: float | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Landscape:
    """Draw the losses over peak B1 × Tsat and flip angle × TR, and three descents on a plane."""
    if not 2 <= size <= _MAX_SIZE:
        raise InputError(f"size is {size}. Give a count from 2 to {_MAX_SIZE}.")
    task, key = task_of(changed(scenario, "optimizer", effort=effort), None, progress), key_of(seed)
    folder = output_folder(output, scenario, "landscape")
    with staged(Output.fixed(folder, "landscape", force, files_of_scenario(scenario))) as stage:
        found = surfaces(task, key, size)
        write_surfaces(stage / "surfaces.png", found)
        progress("Descending", 0)
        write_paths(stage / "paths.png", plane(task, key, 6 * size))
        ranking = [
            {
                "surface": f"{surface.x_label} x {surface.y_label}",
                "loss": loss,
                "rank_correlation": surface.rank_correlation(loss),
                "regret": surface.regret(loss),
            }
            for surface in found
            for loss in LOSSES[:-1]
        ]
        grids = [
            {x.x_label: x.x.tolist(), x.y_label: x.y.tolist()}
            | {loss: values.tolist() for loss, values in x.losses.items()}
            for x in found
        ]
        write_all(stage, {"landscape.json": {"ranking": ranking, "surfaces": grids}})
        progress("Descending", 1)
    return Landscape(folder, found, ranking)
