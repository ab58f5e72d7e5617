"""A schedule to start from: cheap descents on the Cramér-Rao bound, and moves between basins."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from autoprotocol.design.bound import OneSolver, cramer_rao_bound
from autoprotocol.design.cost import stage_part
from autoprotocol.design.moves import altered, random_point
from autoprotocol.design.space import DesignSpace, clip_to_box
from autoprotocol.design.task import Task
from autoprotocol.errors import TrainingError
from autoprotocol.forward.draws import draw
from autoprotocol.runtime import compiler
from autoprotocol.runtime.cluster import distributed_map
from autoprotocol.runtime.devices import batch_size, in_parallel
from autoprotocol.training import Trainer, generator

_GROUP, _GPU_GROUP = 8, 128  # descents in one compiled batch
_GROUPS = 2
_STEPS = 6000  # of each descent, over all rounds
_FIRST_STEPS, _LATER_STEPS = 300, 100
# By field. An offset goes slowly, or it is shaken off the narrow line that it has found.
_FIRST_RATES = np.array([[0.05], [0.05], [0.02], [0.05], [0.05]])
_LATER_RATES = np.array([[0.03], [0.03], [0.003], [0.03], [0.03]])
_TRIAL = 0.2  # of the rounds, after which two image counts are compared
_PARENTS = 2
_FINALISTS = 4
_BATCH = 32
_JUDGES = 512  # tissues in one panel
_PANELS = 8  # for a group's best: errors have heavy tails, and basins differ by a percent

_bound = compiler.jit(cramer_rao_bound, static_argnums=(0, 3))


class Found(NamedTuple):
    space: DesignSpace
    point: np.ndarray
    best_by_round: list[float]
    """The bound's geometric mean over the estimated parameters."""


def search(task: Task, key: Array, is_rough: bool = False) -> Found:
    """Image counts are tried from the largest down, for as long as fewer do better.

    Unless the search `is_rough`, the numerical solver chooses among its best few.
    """
    best, least = None, math.inf
    for space in reversed(task.spaces):
        stage = f"Searching, {space.limits.images} images"
        task.progress(stage, 0)
        population = _Population(task, space, key, functools.partial(task.progress, stage))
        if (trial := population.advance(_TRIAL)) > least:
            break
        best, least = population, trial
    assert best
    best.advance(1)
    panels = _PANELS if task.model.acquisition.is_plain else 1
    judge = functools.partial(best.judge, "numerical", panels=panels)
    scores, points, best_by_round = best.state
    scores = scores if is_rough else np.array(list(in_parallel(judge, points)))
    return Found(best.space, points[np.argmin(scores)], best_by_round.tolist())


class _State(NamedTuple):
    scores: np.ndarray
    points: np.ndarray
    """The best first."""
    best_by_round: np.ndarray


class _Population:
    """The best points so far for one image count."""

    def __init__(
        self, task: Task, space: DesignSpace, key: Array, on_done: Callable[[float], None]
    ) -> None:
        self.model, self.space, self.key, self.on_done = task.model, space, key, on_done
        self.task, rng = task, generator(key)
        self.group = min(batch_size(_GROUP, _GPU_GROUP), task.starts or _GPU_GROUP)
        count = self.group * math.ceil((task.starts or _GROUPS * self.group) / self.group)
        self.panels = [draw(task.model, own, _JUDGES) for own in jax.random.split(key, _PANELS)]
        self.starts = np.array([random_point(task.model, space, rng) for _ in range(count)])
        self.solver = task.solver_for(space, self.starts[:4], self.panels[0])
        steps = math.ceil(_STEPS * task.effort * stage_part(task.model.acquisition, self.solver))
        self.first_steps = min(steps, _FIRST_STEPS)
        self.rounds = 1 + round((steps - self.first_steps) / _LATER_STEPS)
        self.state = _State(np.empty(0), np.empty((0, *space.shape), np.float32), np.empty(0))

        def loss(points: Array, key: Array, _: None) -> tuple[Array, Array]:
            values = draw(task.model, key, _BATCH)
            scores = jax.vmap(functools.partial(task.log_bound, space, self.solver, values))(points)
            return scores.sum(), scores

        self.trainer = Trainer(loss, clip_to_box, quick_compile=False)
        if task.start:
            # The random starts run beside it, so a poor one does not hold the search back.
            first = task.first_point(space, rng)
            self.state = _State(
                np.array([self.judge(self.solver, first)]), first[None], np.empty(0)
            )
            self.starts[: count // 2] = [first, *self._children(rng)[1 : count // 2]]
        self.name = task.checkpoint.name(key, self.starts, steps)
        self.state = task.checkpoint.get(self.name, self.state)

    def judge(self, solver: OneSolver, point: np.ndarray, panels: int = _PANELS) -> float:
        schedule = self.space.schedule(point)
        bounds = [_bound(self.model, schedule, values, solver) for values in self.panels[:panels]]
        score = float(np.log(np.square(bounds).mean(axis=0)) @ self.task.shares / 2)
        return score if math.isfinite(score) else math.inf

    def advance(self, part: float) -> float:
        """Up to this part of the rounds, for the bound there."""
        rounds = math.ceil(part * self.rounds)
        while (done := len(self.state.best_by_round)) < rounds:
            self.on_done(done / self.rounds)
            self._round(done)
            self.task.checkpoint.put(self.name, self.state)
        self.on_done(done / self.rounds)
        return self.state.best_by_round[rounds - 1]

    def _round(self, index: int) -> None:
        """The first is from the starts, and the others from the best points' children."""
        key = jax.random.fold_in(self.key, index)
        starts = self._children(generator(key)) if index else self.starts
        groups = np.split(starts.astype(np.float32), len(starts) // self.group)
        jobs = list(zip(groups, jax.random.split(key, len(groups))))
        found = [self.state._asdict(), *distributed_map(self._descend, jobs, self.model)]
        scores, points = (np.concatenate([x[name] for x in found]) for name in _State._fields[:2])
        if math.isinf(scores.min()):
            raise TrainingError("the bound is not finite for any schedule. Check the tissue.")
        kept = np.argsort(scores, kind="stable")[:_FINALISTS]
        best_by_round = np.append(self.state.best_by_round, math.exp(scores.min()))
        self.state = _State(scores[kept], points[kept], best_by_round)

    def _descend(self, job: tuple[np.ndarray, Array]) -> dict[str, np.ndarray]:
        is_first = not self.state.best_by_round.size
        steps, rate = (self.first_steps, _FIRST_RATES) if is_first else (_LATER_STEPS, _LATER_RATES)
        points, curve = self.trainer.run(*job, steps=steps, rates=rate, entries=1)
        likely = np.asarray(points)[np.argsort(curve.metrics[-1])[:_GROUP]]
        best = sorted(likely, key=lambda point: self.judge(self.solver, point, 1))[:_PARENTS]
        scores = [self.judge(self.solver, point) for point in best]
        return {"scores": np.array(scores), "points": np.array(best)}

    def _children(self, rng: np.random.Generator) -> np.ndarray:
        parents = np.resize(self.state.points[:_PARENTS], self.starts.shape)
        return np.array([altered(self.model, self.space, parent, rng) for parent in parents])
