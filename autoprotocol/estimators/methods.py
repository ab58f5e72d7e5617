"""The built-in estimators, and the table of their names."""

import dataclasses
import functools
import typing
from collections.abc import Iterator, Mapping
from types import MappingProxyType

import jax
import numpy as np
from jaxtyping import Float

from autoprotocol.errors import InputError, check_range
from autoprotocol.estimators import fits, sampling
from autoprotocol.estimators.choices import EFFORTS, ENTRY_COUNTS, Match
from autoprotocol.estimators.dictionary import ENTRIES, Dictionary
from autoprotocol.estimators.estimator import Estimator, EstimatorFunction, FunctionEstimator, Job
from autoprotocol.estimators.likelihood import one_scale
from autoprotocol.estimators.network import predict
from autoprotocol.estimators.opposite_offsets import paired_scales
from autoprotocol.estimators.self_supervised import fit_to_scan
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.batches import Arrays
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule

_PARTS_AT_ONCE = 16  # in one query of a dictionary


@dataclasses.dataclass(frozen=True)
class NeuralNetwork(Estimator):
    """Apply the network that was trained for the schedule."""

    linearizations = 0
    part_size = 2**14

    def prepare(self, job: Job) -> EstimatorFunction:
        if job.network is None:
            raise InputError(
                "this estimator needs a trained network. Pass network=train_network(...), or use "
                "an estimator that needs none, such as LeastSquares()."
            )
        return functools.partial(predict, job.network)


@dataclasses.dataclass(frozen=True)
class DictionaryMatching(Estimator):
    """Find the simulated tissue whose fingerprint is nearest, exactly, with a k-d tree.

    Attributes:
        entries: The number of random tissues in the dictionary.
        match: "dot-product" fits one scale to each voxel. "euclidean" fits none if M0 is known,
            and is then the default. "zhou" scales each pair of opposite offsets on its own and
            leaves out semisolid pools.
    """

    entries: int = ENTRIES
    match: Match | None = None

    def __post_init__(self) -> None:
        check_range("entries", self.entries, *ENTRY_COUNTS)
        matches = typing.get_args(Match)
        if self.match not in (None, *matches):
            raise InputError(f"no match is called {self.match!r}. Use one of {', '.join(matches)}.")

    def dictionary(self, job: Job) -> Dictionary:
        """The dictionary of this job. Its entries are simulated a block at a time, on demand.

        Args:
            job: Its likelihood simulates the entries.
        """
        return Dictionary(job.likelihood, jax.random.key(0), self.entries)

    def prepare(self, job: Job) -> EstimatorFunction:
        simulated = [] if job.simulated is None else [job.simulated]

        def parts() -> Iterator[Voxels]:
            for start in range(0, len(job.parts), _PARTS_AT_ONCE):
                yield job.scan.take(np.concatenate(job.parts[start : start + _PARTS_AT_ONCE]))[0]
            yield from simulated

        dictionary = self.dictionary(job)
        on_done = functools.partial(job.progress, "Matching the dictionary")
        on_done(0)
        count = len(job.scan.chosen) + sum(len(voxels.indices) for voxels in simulated)
        return _lookup(dictionary.match(parts, count, on_done))

    def reduced_model(self, model: Model) -> Model:
        if self.match != "zhou":
            return model
        reduced = model.without([pool.name for pool in model.pools if pool.lineshape])
        if not reduced.estimate:
            raise InputError(
                "the zhou match maps no semisolid pool, which is all that this run estimates."
            )
        return reduced

    def scales(self, model: Model, schedule: Schedule) -> Float[np.ndarray, "image scale"] | None:
        if self.match == "dot-product":
            return one_scale(schedule.images)
        if self.match == "zhou":
            return paired_scales(schedule)
        return super().scales(model, schedule)

    def simulations(self, model: Model, voxels: int) -> int:
        # The default dictionary is small enough for whichever solver suits the voxels.
        return super().simulations(model, voxels) + self.entries * (self.entries != ENTRIES)


@dataclasses.dataclass(frozen=True)
class LeastSquares(Estimator):
    """Fit each voxel by Levenberg-Marquardt, within the ranges."""

    linearizations = 10

    def prepare(self, job: Job) -> EstimatorFunction:
        return lambda voxels: fits.least_squares(job.likelihood, voxels, job.initial_values(voxels))


@dataclasses.dataclass(frozen=True)
class VariationalBayes(Estimator):
    """Fit a Gaussian posterior to each voxel. It also maps the noise and the free energy."""

    linearizations = 5

    def prepare(self, job: Job) -> EstimatorFunction:
        def estimate(voxels: Voxels) -> Estimate:
            start = job.initial_values(voxels)
            return fits.bayes(job.likelihood, voxels, start, infers_noise=not job.is_denoised)

        return estimate

    def extra_maps(self, model: Model) -> list[str]:
        return ["noise", "free_energy"]


@dataclasses.dataclass(frozen=True)
class SelfSupervised(Estimator):
    """Fit a convolutional network to the scan through the forward model, with no labels.

    Attributes:
        effort: Scales the length of its training.
    """

    effort: float = 1.0

    linearizations = 10

    def __post_init__(self) -> None:
        check_range("effort", self.effort, *EFFORTS)

    def prepare(self, job: Job) -> EstimatorFunction:
        on_done = functools.partial(job.progress, "Fitting a network to the images")
        on_done(0)
        key = jax.random.key(0)
        values = fit_to_scan(
            job.likelihood, job.scan, job.initial_values, key, self.effort, on_done
        )
        if job.simulated is None:
            return _lookup(values)
        # Simulated tissues form no image, so the run's network maps them.
        simulated = job.initial_values(job.simulated)
        return _lookup({name: np.append(x, simulated[name]) for name, x in values.items()})


@dataclasses.dataclass(frozen=True)
class Langevin(Estimator):
    """Sample each voxel's posterior. It also maps intervals, correlations and R-hat.

    Attributes:
        effort: Scales the length of the chains.
    """

    effort: float = 1.0

    linearizations = 10_000
    part_size = 2**8

    def __post_init__(self) -> None:
        check_range("effort", self.effort, *EFFORTS)

    def prepare(self, job: Job) -> EstimatorFunction:
        def estimate(voxels: Voxels) -> Estimate:
            # Simulated tissues only show how good a fit should be, so they are not sampled.
            is_simulated = voxels.indices[0] >= len(job.scan.chosen)
            effort = 0 if is_simulated else self.effort
            return sampling.langevin(job.likelihood, voxels, job.initial_values(voxels), effort)

        return estimate

    def extra_maps(self, model: Model) -> list[str]:
        return sampling.sampled_names(model)


ESTIMATORS: Mapping[str, Estimator] = MappingProxyType(
    {
        "network": NeuralNetwork(),
        "dictionary": DictionaryMatching(),
        "least-squares": LeastSquares(),
        "bayes": VariationalBayes(),
        "self-supervised": SelfSupervised(),
        "langevin": Langevin(),
    }
)
"""Each name that `reconstruct` takes as its method."""


def as_estimator(method: str | Estimator | EstimatorFunction) -> Estimator:
    """Look up a name, or wrap a function of `Voxels`. An estimator is returned as is."""
    if isinstance(method, Estimator):
        return method
    if isinstance(method, str) and method in ESTIMATORS:
        return ESTIMATORS[method]
    if callable(method) and not isinstance(method, type):
        return FunctionEstimator(method)
    raise InputError(
        f"no method is called {method!r}. Use one of {', '.join(ESTIMATORS)}, or in Python an "
        "object such as LeastSquares()."
    )


def _lookup(values: Arrays) -> EstimatorFunction:
    """Serve values that are already estimated for every voxel."""
    return lambda voxels: {name: x[voxels.indices] for name, x in values.items()}
