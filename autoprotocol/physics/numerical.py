"""The Bloch-McConnell equations, solved by the matrix exponential."""

import functools
import operator
from collections.abc import Callable
from typing import ClassVar

from jax import Array

from autoprotocol.physics.affine import step_of
from autoprotocol.physics.dephasing import dephase
from autoprotocol.physics.equations import Equations, Vector
from autoprotocol.physics.exponential import cache_width
from autoprotocol.physics.numerical_train import train_matrix
from autoprotocol.physics.partials import by_partials
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.solver import Step
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Train


class Numerical:
    """M(t) = exp(At) M(0), exact to rounding for any pools, offset and duration."""

    elementwise: ClassVar[bool] = False

    def __init__(self, tissue: Tissue) -> None:
        self.equations = Equations(tissue)

    def saturate(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Step:
        equations = self.equations
        one = equations.one
        x = equations.x
        y = equations.y
        change, sin, cos = equations.along_field(amplitude_rad_s, offset_rad_s, duration_s)

        def step(state: Magnetization) -> Magnetization:
            start = equations.tilted(dict(enumerate((*state.z, 1.0))), sin, cos)
            end = tuple(equations.tilted(_advance(change, start), -sin, cos).values())
            isochromat = Magnetization(z=end[:one], x=end[x:y], y=end[y:])
            return dephase(isochromat, equations.tissue, amplitude_rad_s, offset_rad_s, duration_s)

        return step

    def train(self, train: Train) -> Callable[[Train], Step]:
        tissue = self.equations.tissue
        width = cache_width(self.equations.size)
        delays_s = (train.gap_s, *(pause.duration_s for pause in train.lead[1:]))
        delays = [self.equations.change(0.0, 0.0, delay_s) for delay_s in delays_s]
        return lambda one: step_of(by_partials(train_matrix, tissue, one, *delays, width=width))

    def relax(self, duration_s: Array) -> Step:
        change = self.equations.longitudinal(duration_s)

        def step(state: Magnetization) -> Magnetization:
            end = _advance(change, {i: z - 1 for i, z in enumerate(state.z)})
            return Magnetization(z=tuple(1 + z for z in end.values()))

        return step


def _advance(change: Array, start: Vector) -> Vector:
    """(I + change) · start."""
    columns = (change[:, j] * value for j, value in start.items())
    moved = materialize(functools.reduce(operator.add, columns))
    return {i: row + start.get(i, 0.0) for i, row in enumerate(moved)}
