"""What every method of design is given, and what it returns."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.design.bound import OneSolver, cramer_rao_bound
from autoprotocol.design.space import DesignSpace
from autoprotocol.estimators.network import Network
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.forward.signals import inexact_images
from autoprotocol.runtime.checkpoint import NO_CHECKPOINT, Checkpoint
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Progress, silent
from autoprotocol.units import Values


class Task(NamedTuple):
    model: Model
    spaces: Sequence[DesignSpace]
    """One for each image count to try, in rising order."""
    effort: float = 1.0
    weights: Sequence[float] = ()
    """Of the estimated parameters, if they differ."""
    start: Schedule | None = None
    progress: Progress = silent
    starts: int | None = None
    """Of the search's descents at once, if not the device's usual count."""
    checkpoint: Checkpoint = NO_CHECKPOINT

    @property
    def space(self) -> DesignSpace:
        """For methods that choose no image count: the middle one."""
        return self.spaces[len(self.spaces) // 2]

    @property
    def shares(self) -> np.ndarray:
        weights = np.array(self.weights or [1.0] * len(self.model.estimate))
        return weights / weights.sum()

    def mean_log(self, errors: Values) -> Array:
        """Of each parameter's error, so that none drowns the others."""
        return (jnp.log(errors) * self.shares).sum(axis=-1)

    def log_bound(
        self, space: DesignSpace, solver: OneSolver, values: Parameters, point: Array
    ) -> Array:
        return self.mean_log(cramer_rao_bound(self.model, space.schedule(point), values, solver))

    def first_point(self, space: DesignSpace, rng: np.random.Generator) -> np.ndarray:
        """The user's schedule, or else a random one."""
        point = space.locate(self.start) if self.start else rng.uniform(size=space.shape)
        return point.astype(np.float32)

    def solver_for(self, space: DesignSpace, points: np.ndarray, values: Parameters) -> OneSolver:
        """Analytical if it is measured to be right for most images of these points.

        A train's numerical steps would be too few to find anything.
        """
        if not self.model.acquisition.is_plain:
            return "analytical"
        inexact = [inexact_images(self.model, space.schedule(point), values) for point in points]
        return "numerical" if np.mean(inexact) > 0.5 else "analytical"


class Design(NamedTuple):
    """A schedule as it will be written, and how it was reached."""

    schedule: Schedule
    network: Network | tuple[int, ...] | None = None
    """One to go on training, or the hidden layers of a new one."""
    search: Sequence[float] = ()
    joint: Curve | None = None
    held_out: Sequence[float] = ()
    """The error after joint training, with the schedule held and with it moving."""

    @property
    def stages(self) -> dict[str, float]:
        """What each stage reached, as mean errors over the ranges."""
        found = dict(
            zip(("bound_after_starts", "bound_after_moves"), [*self.search[:1], *self.search[-1:]])
        )
        return found | dict(zip(("schedule_held", "schedule_moved"), self.held_out))
