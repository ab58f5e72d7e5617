"""The default search: short stochastic descents, with discrete moves between them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, PyTree

from autoprotocol.design.bound import OneSolver
from autoprotocol.design.cost import stage_part
from autoprotocol.design.moves import mutate, random_point
from autoprotocol.design.search import Search
from autoprotocol.design.space import DesignSpace, clip_to_box
from autoprotocol.design.task import VALIDATION_TISSUES, Design, Task, reported_name, solver_for
from autoprotocol.errors import InputError, TrainingError
from autoprotocol.forward.draws import Parameters
from autoprotocol.runtime import compiler
from autoprotocol.runtime.cluster import distributed_map
from autoprotocol.runtime.devices import batch_size, in_parallel
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Trainer, generator

_CPU_GROUP = 8  # descents in one compiled batch
_GPU_GROUP = 128
_GROUPS = 2
_STEPS = 6000  # of each descent, summed over all rounds
_FIRST_STEPS = 300
_LATER_STEPS = 100
# Learning rates by field. An offset goes slowly, or it is shaken off a narrow line.
_FIRST_RATES = np.array([[0.05], [0.05], [0.02], [0.05], [0.05]])
_LATER_RATES = np.array([[0.03], [0.03], [0.003], [0.03], [0.03]])
_TRIAL = 0.2  # the fraction of the rounds after which two image counts are compared
_PARENTS = 2
_FINALISTS = 4
_BATCH = 32  # tissues in one step
_VALIDATION_BATCHES = 8  # errors have heavy tails, and basins differ by a percent


@dataclasses.dataclass(frozen=True)
class BasinHopping(Search):
    """Descend with Adam from many starts, then again and again from mutations of the best two.

    A mutation swaps, moves, replaces or repeats a few images. Each step draws new tissues, and
    points are ranked on fixed ones. Image counts are tried from the largest down, for as long as
    fewer do better. The result is no worse than the task's `start` on the validation tissues.

    Attributes:
        starts: The number of descents in each round. The default is 16 on a CPU and 256 on a GPU.
        rank_numerically: Whether the numerical solver chooses among the best few points.
    """

    starts: int | None = None
    rank_numerically: bool = True

    def __post_init__(self) -> None:
        if self.starts is not None and self.starts < 2:
            raise InputError(f"starts is {self.starts}. Give 2 or more.")

    def design(self, task: Task, key: Array) -> Design:
        # The second half of the key is left for a stage that follows, such as joint training.
        return self.hop(task, jax.random.split(key)[0])

    def hop(self, task: Task, key: Array) -> Design:
        """Run the search.

        Args:
            task: The design spaces, the objective and the settings.
            key: The source of all random numbers. Unlike in `design`, it is not split first.
        """
        population = _best_population(task._replace(starts=self.starts or task.starts), key)
        population.advance(1)
        losses, points, history = population.state
        space = population.space
        if self.rank_numerically:
            batches = _VALIDATION_BATCHES if space.limits.acquisition.is_plain else 1
            validate = functools.partial(population.validation_loss, "numerical", batches=batches)
            losses = np.array(list(in_parallel(validate, points)))
        point = points[np.argmin(losses)]
        return Design(
            space.rounded(point),
            search=[task.objective.reported(loss) for loss in history.tolist()],
            objective=reported_name(task.objective),
            point=point,
        )


class _State(NamedTuple):
    losses: Float[np.ndarray, " finalist"]
    points: Float[np.ndarray, "finalist field image"]
    """The best first."""
    history: Float[np.ndarray, " round"]
    """The least loss after each round."""


class _Population:
    """The best points so far for one image count."""

    def __init__(
        self, task: Task, space: DesignSpace, key: Array, on_done: Callable[[float], None]
    ) -> None:
        self.task = task
        self.space = space
        self.key = key
        self.on_done = on_done
        rng = generator(key)
        self.group = min(batch_size(_CPU_GROUP, _GPU_GROUP), task.starts or _GPU_GROUP)
        count = self.group * math.ceil((task.starts or _GROUPS * self.group) / self.group)
        self.validation_batches = [
            (task.draw(batch_key, VALIDATION_TISSUES), batch_key)
            for batch_key in jax.random.split(key, _VALIDATION_BATCHES)
        ]
        self.starts = np.array([random_point(task.tissue_model, space, rng) for _ in range(count)])
        probe_values, _ = self.validation_batches[0]
        self.solver = solver_for(task.tissue_model, space, self.starts[:4], probe_values)
        steps = math.ceil(_STEPS * task.effort * stage_part(space.limits.acquisition, self.solver))
        self.first_steps = min(steps, _FIRST_STEPS)
        self.rounds = 1 + round((steps - self.first_steps) / _LATER_STEPS)
        self.trainer = Trainer(self._batch_loss, clip_to_box, quick_compile=False)
        self.statistics = compiler.jit(self._statistics, static_argnames="solver")

        self.state = _State(np.empty(0), np.empty((0, *space.shape), np.float32), np.empty(0))
        if task.start is not None:
            first = space.locate(task.start).astype(np.float32)
            loss = self.validation_loss(self.solver, first)
            self.state = _State(np.array([loss]), first[None], np.empty(0))
            # Half of the starts stay random, so that a poor one does not hold the search back.
            self.starts[: count // 2] = [first, *self._children(rng)[1 : count // 2]]
        self.name = task.checkpoint.name(key, self.starts, steps)
        self.state = task.checkpoint.get(self.name, self.state)

    def validation_loss(
        self,
        solver: OneSolver,
        point: Float[np.ndarray, "field image"],
        batches: int = _VALIDATION_BATCHES,
    ) -> float:
        """The objective on the first `batches` fixed batches. Infinite if it is not finite."""
        if not np.isfinite(point).all():
            return math.inf
        schedule = self.space.schedule(point)
        statistics = [
            self.statistics(schedule, values, key, solver=solver)
            for values, key in self.validation_batches[:batches]
        ]
        loss = self.task.objective.validation_loss(statistics)
        return loss if math.isfinite(loss) else math.inf

    def advance(self, fraction: float) -> float:
        """Run up to this fraction of the rounds, and return the least loss there."""
        rounds = math.ceil(fraction * self.rounds)
        while (done := len(self.state.history)) < rounds:
            self.on_done(done / self.rounds)
            self._round(done)
            self.task.checkpoint.put(self.name, self.state)
        self.on_done(done / self.rounds)
        return self.state.history[rounds - 1]

    def _batch_loss(self, points: Array, key: Array, _: None) -> tuple[Array, Array]:
        tissues = self.task.tissues(self.task.draw(key, _BATCH), key, self.solver)

        def loss(point: Array) -> Array:
            return self.task.objective.loss(self.space.schedule(point), tissues)

        losses = jax.vmap(loss)(points)
        return losses.sum(), losses

    def _statistics(
        self, schedule: Schedule, values: Parameters, key: Array, solver: OneSolver
    ) -> PyTree[Array]:
        return self.task.objective.statistics(schedule, self.task.tissues(values, key, solver))

    def _round(self, index: int) -> None:
        """Descend from the starts in the first round, and later from the best points' children."""
        key = jax.random.fold_in(self.key, index)
        starts = self._children(generator(key)) if index else self.starts
        groups = np.split(starts.astype(np.float32), len(starts) // self.group)
        jobs = list(zip(groups, jax.random.split(key, len(groups))))
        results = list(distributed_map(self._descend, jobs, self.task.tissue_model))
        losses = np.concatenate([self.state.losses, *(result["losses"] for result in results)])
        points = np.concatenate([self.state.points, *(result["points"] for result in results)])
        if math.isinf(losses.min()):
            raise TrainingError(
                f"the objective {self.task.objective.name} or its gradient is not finite for any "
                "schedule. Check the tissue, and any logarithm, root or quotient that can meet 0."
            )
        kept = np.argsort(losses, kind="stable")[:_FINALISTS]
        kept = kept[np.isfinite(losses[kept])]
        self.state = _State(losses[kept], points[kept], np.append(self.state.history, losses.min()))

    def _descend(self, job: tuple[np.ndarray, Array]) -> dict[str, np.ndarray]:
        is_first = not self.state.history.size
        steps = self.first_steps if is_first else _LATER_STEPS
        rates = _FIRST_RATES if is_first else _LATER_RATES
        points, curve = self.trainer.run(*job, steps=steps, rates=rates, entries=1)
        shortlist = np.asarray(points)[np.argsort(curve.metrics[-1])[:_CPU_GROUP]]
        validate = functools.partial(self.validation_loss, self.solver)
        best = sorted(shortlist, key=functools.partial(validate, batches=1))[:_PARENTS]
        return {"losses": np.array([validate(point) for point in best]), "points": np.array(best)}

    def _children(self, rng: np.random.Generator) -> Float[np.ndarray, "start field image"]:
        parents = np.resize(self.state.points[:_PARENTS], self.starts.shape)
        return np.array([mutate(self.task.tissue_model, self.space, x, rng) for x in parents])


def _best_population(task: Task, key: Array) -> _Population:
    """Give each image count a trial, from the largest down, until one does worse."""
    best = None
    least_loss = math.inf
    for space in reversed(task.spaces):
        on_done = functools.partial(task.progress, f"Searching, {space.limits.images} images")
        on_done(0)
        population = _Population(task, space, key, on_done)
        loss = population.advance(_TRIAL)
        if loss > least_loss:
            break
        best = population
        least_loss = loss
    assert best
    return best
