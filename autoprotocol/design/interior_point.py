"""A local search by SciPy's interior-point method, as used for dictionary discrimination."""

import dataclasses
import math

import jax
import numpy as np
from jax import Array
from scipy import optimize

from autoprotocol.design.cost import stage_part
from autoprotocol.design.search import Search
from autoprotocol.design.task import Design, Task
from autoprotocol.errors import TrainingError
from autoprotocol.runtime import compiler
from autoprotocol.training import generator

_ITERATIONS = 300
_STAGE = "Searching by interior points"


@dataclasses.dataclass(frozen=True)
class InteriorPoint(Search):
    """Minimize the objective on 512 fixed tissues from one start, with SciPy's `trust-constr`."""

    def design(self, task: Task, key: Array) -> Design:
        task.progress(_STAGE, 0)
        space = task.space
        start = np.clip(task.first_point(generator(key)), 0.01, 0.99)
        tissues = task.fixed_tissues(key, start)
        fraction = stage_part(space.limits.acquisition, tissues.solver)
        iterations = math.ceil(_ITERATIONS * task.effort * fraction)

        def loss(flat: Array) -> Array:
            return task.objective.loss(space.schedule(flat.reshape(space.shape)), tissues)

        compiled = compiler.jit(jax.value_and_grad(loss), one_thread=False, quick_compile=False)

        def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = compiled(flat)
            if not (np.isfinite(value) and np.isfinite(gradient).all()):
                raise TrainingError(
                    f"the objective {task.objective.name} or its gradient is not finite at a "
                    "schedule. Check any logarithm, root or quotient that can meet 0."
                )
            return float(value), np.asarray(gradient, float)

        result = optimize.minimize(
            value_and_gradient,
            start.ravel().astype(float),
            jac=True,
            hess=_QuietBfgs(),
            method="trust-constr",
            bounds=optimize.Bounds(0, 1, keep_feasible=True),
            options={"maxiter": iterations, "initial_barrier_parameter": 1e-3},
            callback=lambda _, state: task.progress(_STAGE, state.nit / iterations),
        )
        task.progress(_STAGE, 1)
        point = result.x.reshape(space.shape)
        return Design(space.rounded(point), point=point)


class _QuietBfgs(optimize.BFGS):
    """BFGS that does not warn of a step too small to change a float32 gradient."""

    def update(self, delta_x: np.ndarray, delta_grad: np.ndarray) -> None:
        if delta_grad.any():
            super().update(delta_x, delta_grad)
