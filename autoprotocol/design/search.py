"""The interface of a search over schedules."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar

import jax
from jax import Array

from autoprotocol.design.cramer_rao import CramerRao
from autoprotocol.design.objective import LossFunction, Objective
from autoprotocol.design.space import DesignSpace
from autoprotocol.design.task import Design, Task
from autoprotocol.errors import InputError
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress, silent


class Search(abc.ABC):
    """A way to design a schedule. A subclass defines `design`."""

    takes_objective: ClassVar[bool] = True
    """False for a search that has a loss of its own, or none."""
    needs_model: ClassVar[bool] = False
    """True for a search that trains a network."""

    @abc.abstractmethod
    def design(self, task: Task, key: Array) -> Design:
        """Solve a design problem.

        Every point of `task.space`, an array of its `shape` in [0, 1], is a schedule within the
        limits, so a search needs no constraints of its own.

        Args:
            task: The design spaces, the objective and the settings.
            key: The source of all random numbers.

        Returns:
            A design whose schedule is `task.space.rounded(point)`.
        """

    def run(
        self,
        space: DesignSpace | Sequence[DesignSpace],
        objective: Objective | LossFunction | None = None,
        *,
        model: Model | None = None,
        seed: int = 0,
        effort: float = 1.0,
        start: Schedule | None = None,
        progress: Progress = silent,
    ) -> Design:
        """Design a schedule in memory.

        Args:
            space: The schedules to choose from, or one such space for each image count to try.
            objective: An `Objective`, or a JAX function `f(schedule)` or `f(schedule, tissues)`
                that returns the number to minimize. The default is `CramerRao()`.
            model: Supplies the prior, noise and targets that the objective does not state.
            seed: The same seed gives the same design.
            effort: Scales the length of every stage.
            start: A schedule to improve on. It fixes the image count.
            progress: Called with a stage's name and the fraction of it that is done.

        Returns:
            The schedule, rounded and within the limits, with the search's history.
        """
        if not effort > 0:
            raise InputError(f"the effort is {effort:g}. Give a positive number; 1 is the usual.")
        spaces = [space] if isinstance(space, DesignSpace) else space
        task = self.task(spaces, objective, model, start=start)
        return self.solve(task._replace(effort=effort, progress=progress), jax.random.key(seed))

    def task(
        self,
        spaces: Sequence[DesignSpace],
        objective: Objective | LossFunction | None,
        model: Model | None,
        weights: Mapping[str, float] | None = None,
        start: Schedule | None = None,
    ) -> Task:
        """Check the arguments of `run`, and assemble them into a task.

        Args:
            spaces: One design space for each image count to try.
            objective: As for `run`.
            model: As for `run`.
            weights: How many times each target's error counts, unless the objective has weights.
            start: A schedule to improve on.
        """
        if objective is not None and not self.takes_objective:
            raise InputError(
                f"{type(self).__name__} takes no objective. Leave it out, or use a search that "
                "does, such as BasinHopping."
            )
        spaces = _spaces_for(spaces, start)
        weights = weights or {}
        chosen = CramerRao() if objective is None else objective
        if not isinstance(chosen, Objective):
            chosen = Objective.from_function(chosen)
        acquisition = spaces[0].limits.acquisition
        if model is not None:
            model = dataclasses.replace(model, acquisition=acquisition)
        tissue_model = chosen.model(acquisition, model)
        task = Task(
            spaces,
            chosen.weighted(weights),
            tissue_model,
            network_model=model or tissue_model,
            weights=weights,
            start=start,
            has_given_objective=objective is not None,
        )
        if self.needs_model and not (task.network_model and task.network_model.estimate):
            raise InputError(
                f"{type(self).__name__} trains a network, so it needs a model with targets. Pass "
                "model=scenario.model."
            )
        if objective is not None or (self.takes_objective and tissue_model is None):
            task.check_objective()
        return task

    def solve(self, task: Task, key: Array) -> Design:
        """Call `design`, unless the limits leave nothing to choose.

        Args:
            task: From the method `task`.
            key: The source of all random numbers.
        """
        if len(task.spaces) == 1 and task.space.is_held:
            return Design(task.space.limits.low, model=task.network_model)
        design = self.design(task, key)
        if not isinstance(design, Design):
            raise InputError(
                f"{type(self).__name__}.design returns {type(design).__name__}. Return "
                "Design(task.space.rounded(point))."
            )
        return design._replace(model=task.network_model)


def _spaces_for(spaces: Sequence[DesignSpace], start: Schedule | None) -> list[DesignSpace]:
    by_images = {space.limits.images: space for space in spaces}
    if not by_images:
        raise InputError("there is no design space to search. Give one or more.")
    if start is None:
        return [by_images[images] for images in sorted(by_images)]
    if start.images not in by_images:
        raise InputError(
            f"the schedule to start from has {start.images} images, but the design space has "
            f"{' or '.join(map(str, sorted(by_images)))}. Give a space with that many."
        )
    return [by_images[start.images]]
