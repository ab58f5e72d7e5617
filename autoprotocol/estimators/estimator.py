"""The interface of an estimator, and what it is given for one scan."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from autoprotocol.errors import InputError
from autoprotocol.estimators.likelihood import Likelihood, usual_scales
from autoprotocol.estimators.network import Network, predict
from autoprotocol.estimators.problem import Problem
from autoprotocol.estimators.scan import Scan
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.batches import Arrays, simulator, solver_for
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress

type Values = Mapping[str, Float[np.ndarray, " voxel"]]
type EstimatorFunction = Callable[[Voxels], Estimate | Values]


class Job(NamedTuple):
    """One scan to map.

    Attributes:
        schedule: The schedule that was played.
        likelihood: Its `model` is the estimator's, and its `simulate(values)` gives signals
            (voxel, image) divided by M0.
        network: The network trained for the schedule, if there is one.
        scan: All voxels. `scan.take(indices)` returns some, with their M0.
        parts: The indices that this process will be asked for.
        simulated: Noisy tissues from the prior, which will also be asked for, to learn how large
            a residual is usual. Their indices follow the scan's. None if there are none.
        progress: Called with a stage's name and the fraction of it that is done.
        is_denoised: If so, the scatter of the signals about a fit says nothing of their error.
    """

    schedule: Schedule
    likelihood: Likelihood
    network: Network | None
    scan: Scan
    parts: Sequence[Int[np.ndarray, " voxel"]]
    simulated: Voxels | None
    progress: Progress
    is_denoised: bool = False

    @property
    def model(self) -> Model:
        """The model that the estimator inverts."""
        return self.likelihood.model

    def initial_values(self, voxels: Voxels) -> Arrays:
        """A start for a fit: the network's estimates, or else the middle of each range.

        Args:
            voxels: The voxels to fit.

        Returns:
            Each unknown by name, with shape (voxel,).
        """
        if self.network is not None:
            return predict(self.network, voxels).value
        names = (*self.model.estimate, *self.model.nuisances)
        count = len(voxels.signals)
        return {name: np.full(count, self.model.priors[name].middle) for name in names}

    def linearized(self, voxels: Voxels, values: Values) -> Estimate:
        """Turn point estimates into an `Estimate`, by linearizing the forward model at them.

        Args:
            voxels: The voxels that were estimated.
            values: Parameters in the scenario's units. Those left out take `initial_values`, and
                those beyond their range are moved to its end.
        """
        problem = Problem(self.likelihood, voxels)
        names = problem.box.names
        _check_values(values, names, len(voxels.signals))
        if not values.keys() >= set(names):
            values = {**self.initial_values(voxels), **values}
        points = np.clip(problem.box.points(values).astype(float), 0, 1)
        return problem.estimate(problem.linearize(points, np.arange(len(points))))


class Estimator(abc.ABC):
    """A way to turn signals into parameters. A subclass defines `prepare`."""

    linearizations: ClassVar[int] = 1
    """About how many Jacobians it needs for each voxel, which decides the solver."""
    part_size: ClassVar[int] = 2**10
    """How many voxels it is given at a time, on a CPU."""

    @abc.abstractmethod
    def prepare(self, job: Job) -> EstimatorFunction:
        """Do the work that a scan needs once, such as building a dictionary.

        Args:
            job: The scan, its schedule and its likelihood.

        Returns:
            A function that several threads call with parts of the voxels. It returns an
            `Estimate`, or just a dictionary of values (voxel,) that `Job.linearized` completes.
        """

    @property
    def name(self) -> str:
        """What a summary calls it."""
        return type(self).__name__

    def extra_maps(self, model: Model) -> list[str]:
        """The names of the maps that its estimates hold in `extras`.

        Args:
            model: The model that it inverts.
        """
        return []

    def reduced_model(self, model: Model) -> Model:
        """The part of the model that it inverts.

        Args:
            model: The run's whole model.
        """
        return model

    def scales(self, model: Model, schedule: Schedule) -> Float[np.ndarray, "image scale"] | None:
        """Which images share an unknown scale, as in `Likelihood`.

        Args:
            model: The model that it inverts.
            schedule: The schedule that was played.

        Returns:
            1 where an image has that scale and 0 elsewhere, or None if M0 is known.
        """
        return usual_scales(model, schedule)

    def simulations(self, model: Model, voxels: int) -> int:
        """About how many fingerprints it simulates for this many voxels.

        Args:
            model: The model that it inverts.
            voxels: The number of voxels.
        """
        return voxels * (1 + self.linearizations * (1 + len(model.varying)))

    def likelihood(
        self, model: Model, schedule: Schedule, voxels: int, solver: SolverName | None
    ) -> Likelihood:
        """Build the likelihood of its reduced model.

        Args:
            model: The run's whole model.
            schedule: The schedule that was played.
            voxels: The number of voxels.
            solver: The solver, or None to choose it by the amount of work.
        """
        model = self.reduced_model(model)
        solver = solver or solver_for(model, self.simulations(model, voxels) * schedule.images)
        return Likelihood(model, simulator(model, schedule, solver), self.scales(model, schedule))

    def bind(self, job: Job) -> Callable[[Voxels], Estimate]:
        """Call `prepare`, and make its function always return an `Estimate`.

        Args:
            job: The scan, its schedule and its likelihood.
        """
        function = self.prepare(job)

        def estimate(voxels: Voxels) -> Estimate:
            result = function(voxels)
            if isinstance(result, Estimate):
                return result
            if not isinstance(result, Mapping):
                raise InputError(
                    f"the estimator {self.name} returns {type(result).__name__}. Return a "
                    "dictionary from parameter names to arrays of one value for each voxel."
                )
            return job.linearized(voxels, result)

        return estimate


@dataclasses.dataclass(frozen=True)
class FunctionEstimator(Estimator):
    """A plain function of `Voxels`, which needs no preparation."""

    function: EstimatorFunction

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def prepare(self, job: Job) -> EstimatorFunction:
        return self.function


def _check_values(values: Values, names: Sequence[str], voxels: int) -> None:
    if not values.keys() & set(names):
        raise InputError(
            f"the estimator returns {', '.join(values) or 'nothing'}, but none of the unknowns. "
            f"Return one or more of {', '.join(names)}."
        )
    for name, value in values.items():
        if np.shape(value) != (voxels,):
            raise InputError(
                f"the estimator's {name} has shape {np.shape(value)}, but it was given {voxels} "
                "voxels. Return one value for each."
            )
