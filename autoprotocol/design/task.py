"""What every search is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.design.bound import OneSolver
from autoprotocol.design.cramer_rao import CramerRao, target_shares
from autoprotocol.design.objective import Objective, Tissues
from autoprotocol.design.space import DesignSpace
from autoprotocol.errors import InputError
from autoprotocol.estimators.network import Network
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.forward.signals import inexact_images
from autoprotocol.runtime.checkpoint import NO_CHECKPOINT, Checkpoint
from autoprotocol.runtime.trees import digest
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Progress, generator, silent

VALIDATION_TISSUES = 512
"""The size of a fixed batch of tissues."""


class Task(NamedTuple):
    """A design problem, as a search receives it.

    Attributes:
        spaces: One design space for each image count to try, in rising order.
        objective: What to minimize.
        tissue_model: The model that the objective's tissues are drawn from, if it has one.
        network_model: The model that a network is trained for, if there is one.
        effort: Scales the length of every stage.
        weights: How many times each target's error counts in a network's loss.
        start: A schedule to improve on.
        starts: The number of simultaneous descents, if not the device's usual one.
        progress: Called with a stage's name and the fraction of it that is done.
        checkpoint: Where a search keeps its state, to resume after an interruption.
        has_given_objective: False if the caller left the objective to the search.
    """

    spaces: Sequence[DesignSpace]
    objective: Objective
    tissue_model: Model | None
    network_model: Model | None
    effort: float = 1.0
    weights: Mapping[str, float] = MappingProxyType({})
    start: Schedule | None = None
    starts: int | None = None
    progress: Progress = silent
    checkpoint: Checkpoint = NO_CHECKPOINT
    has_given_objective: bool = False

    @property
    def space(self) -> DesignSpace:
        """The middle design space, for searches that do not choose an image count."""
        return self.spaces[len(self.spaces) // 2]

    @property
    def model(self) -> Model:
        """The network's model, for searches that cannot do without one."""
        if self.network_model is None:
            raise InputError("this search needs a model. Pass model=scenario.model.")
        return self.network_model

    @property
    def shares(self) -> Float[np.ndarray, " target"]:
        """The weights of the network's targets, normalized to a sum of 1."""
        return target_shares(self.model, self.weights)

    def mean_log(self, errors: Float[Array, "*batch target"]) -> Float[Array, "*batch"]:
        """The weighted mean of the targets' log errors.

        Args:
            errors: Positive errors of the network's targets, in the order of `model.estimate`.
        """
        return (jnp.log(errors) * self.shares).sum(axis=-1)

    def draw(self, key: Array, count: int) -> Parameters:
        """Draw `count` tissues for the objective. Without a model there are none.

        Args:
            key: A JAX random key.
            count: The number of tissues.
        """
        if self.tissue_model is None:
            return {}
        return self.objective.draw(self.tissue_model, key, count)

    def tissues(self, values: Parameters, key: Array, solver: OneSolver) -> Tissues:
        """Wrap the values that `draw` gave for this key.

        Args:
            values: Each of shape (tissue,).
            key: The key that drew them.
            solver: "analytical" or "numerical".
        """
        return Tissues(self.tissue_model, values, key, solver)

    def fixed_tissues(self, key: Array, probe: Float[np.ndarray, "field image"]) -> Tissues:
        """Draw 512 tissues, with the solver that suits the point `probe` of `space`.

        Args:
            key: A JAX random key.
            probe: A point at which the analytical solver's accuracy is measured.
        """
        values = self.draw(key, VALIDATION_TISSUES)
        solver = solver_for(self.tissue_model, self.space, probe[None], values)
        return self.tissues(values, key, solver)

    def loss_function(
        self, key: Array
    ) -> Callable[[Float[Array, "field image"]], Float[Array, ""]]:
        """Fix 512 tissues, so that the objective is a function of a point alone.

        Args:
            key: Draws the tissues.

        Returns:
            A JAX function from a point of `space` to its loss.
        """
        tissues = self.fixed_tissues(key, self.first_point(generator(key)))
        return lambda point: self.objective.loss(self.space.schedule(point), tissues)

    def first_point(self, rng: np.random.Generator) -> Float[np.ndarray, "field image"]:
        """Locate `start` in `space`, or else draw a uniformly random point.

        Args:
            rng: Draws the random point.
        """
        if self.start is None:
            return rng.uniform(size=self.space.shape).astype(np.float32)
        return self.space.locate(self.start).astype(np.float32)

    def check_objective(self) -> None:
        """Trace the objective once, and refuse it unless it returns one real number."""
        result = jax.eval_shape(self._traceable_loss, *self._example_arguments())
        is_array = isinstance(result, jax.ShapeDtypeStruct)
        if is_array and result.shape == () and jnp.issubdtype(result.dtype, jnp.floating):
            return
        returned = f"{result.dtype} of shape {result.shape}" if is_array else type(result).__name__
        raise InputError(
            f"the objective {self.objective.name} returns {returned}, but must return one real "
            "number. Reduce it, for example with .mean()."
        )

    def objective_digest(self) -> str:
        """Digest the objective's compiled program, with every constant that it closes over."""
        traced = jax.jit(self._traceable_loss).trace(*self._example_arguments())
        return digest((traced.lower().as_text(), traced.jaxpr.consts))

    def _traceable_loss(self, schedule: Schedule, key: Array) -> Array:
        return self.objective.loss(schedule, self.tissues(self.draw(key, 2), key, "analytical"))

    def _example_arguments(self) -> tuple[Schedule, Array]:
        return self.space.limits.high, jax.random.key(0)


def solver_for(
    model: Model | None,
    space: DesignSpace,
    points: Float[np.ndarray, "point field image"],
    values: Parameters,
) -> OneSolver:
    """Choose the analytical solver if it is measured to be accurate for most images of the points.

    Pulse trains always get it: the numerical solver would leave too few steps to find anything.
    """
    if model is None or not model.acquisition.is_plain:
        return "analytical"
    inexact = [inexact_images(model, space.schedule(point), values) for point in points]
    return "numerical" if np.mean(inexact) > 0.5 else "analytical"


def reported_name(objective: Objective) -> str | None:
    """The value of `Design.objective` for a search on this objective."""
    return None if type(objective) is CramerRao else objective.name


class Design(NamedTuple):
    """A schedule as it will be written, and how it was reached.

    Attributes:
        schedule: Rounded to the scanner's steps, and within the limits.
        network: A network to go on training, or the hidden layers' widths for a new one.
        search: The best value of the objective after each round of the search.
        joint: The learning curve of joint training.
        held_out: The error after joint training, with the schedule held and with it moving.
        objective: The name of what `search` records, or None for the Cramér-Rao bound.
        point: The schedule's point in the design space, before rounding.
        model: The prior, targets, noise and protocol that it was designed for, if any. It is the
            first argument of `train_network` and `estimate`.
    """

    schedule: Schedule
    network: Network | tuple[int, ...] | None = None
    search: Sequence[float] = ()
    joint: Curve | None = None
    held_out: Sequence[float] = ()
    objective: str | None = None
    point: Float[np.ndarray, "field image"] | None = None
    model: Model | None = None

    @property
    def stages(self) -> dict[str, float]:
        """What each stage reached. Errors are geometric means of RMSE / range."""
        stages = {}
        if self.search:
            prefix = "objective" if self.objective else "bound"
            stages[f"{prefix}_after_starts"] = self.search[0]
            stages[f"{prefix}_after_moves"] = self.search[-1]
        return stages | dict(zip(("schedule_held", "schedule_moved"), self.held_out))
