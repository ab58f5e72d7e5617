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
    """The result of `landscape`.

    Attributes:
        folder: Where the figures and landscape.json are.
        surfaces: Each loss on each of the two grids.
        ranking: For each surface and each loss that needs no training: its rank correlation with
            the network's error, and its regret, which is that error at the loss's optimum divided
            by the least.
    """

    folder: Path
    surfaces: list[Surface]
    ranking: list[dict[str, Any]]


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
    """Draw the losses over peak B1 × Tsat and flip angle × TR, and three descents on a plane.

    Args:
        scenario: The tissues, targets and limits.
        output: The folder for the figures. The default is a new one under `runs/`.
        size: The number of values on each axis of a grid.
        seed: The same seed gives the same figures.
        effort: Scales the training of the network at each point of a grid.
        force: Whether to replace earlier figures in `output`.
        progress: Called with a stage's name and the fraction of it that is done.
    """
    if not 2 <= size <= _MAX_SIZE:
        raise InputError(f"size is {size}. Give a count from 2 to {_MAX_SIZE}.")
    task = task_of(changed(scenario, "optimizer", effort=effort), progress=progress)
    key = key_of(seed)
    folder = output_folder(output, scenario, "landscape")
    with staged(Output.fixed(folder, "landscape", force, files_of_scenario(scenario))) as stage:
        results = surfaces(task, key, size)
        write_surfaces(stage / "surfaces.png", results)
        progress("Descending", 0)
        write_paths(stage / "paths.png", plane(task, key, 6 * size))
        ranking = [
            {
                "surface": f"{surface.x_label} x {surface.y_label}",
                "loss": loss,
                "rank_correlation": surface.rank_correlation(loss),
                "regret": surface.regret(loss),
            }
            for surface in results
            for loss in LOSSES[:-1]
        ]
        grids = [
            {x.x_label: x.x.tolist(), x.y_label: x.y.tolist()}
            | {loss: values.tolist() for loss, values in x.losses.items()}
            for x in results
        ]
        write_all(stage, {"landscape.json": {"ranking": ranking, "surfaces": grids}})
        progress("Descending", 1)
    return Landscape(folder, results, ranking)
