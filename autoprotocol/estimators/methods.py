"""The ways to map a scan. A new one is a function, a row here and a name in `choices`."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import jax
import numpy as np

from autoprotocol.estimators import fits, sampling
from autoprotocol.estimators.choices import Choices
from autoprotocol.estimators.dictionary import ENTRIES, Dictionary
from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.network import Network, predict
from autoprotocol.estimators.problem import Problem
from autoprotocol.estimators.scan import Scan
from autoprotocol.estimators.self_supervised import fit_to_scan
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.batches import Arrays
from autoprotocol.forward.model import Model
from autoprotocol.training import Progress

Estimator: TypeAlias = Callable[[Voxels], Estimate]


class Job(NamedTuple):
    network: Network
    likelihood: Likelihood
    scan: Scan
    parts: Sequence[np.ndarray]
    """The places that this process will be asked for."""
    simulated: Voxels
    """Tissues from the ranges, with the scan's noise. Their places follow the scan's."""
    choices: Choices
    progress: Progress
    is_denoised: bool
    """Then the signals' scatter about a fit says nothing of their error."""


def by_network(job: Job) -> Estimator:
    return functools.partial(predict, job.network)


def by_fit(fit: Callable[..., Estimate], job: Job) -> Estimator:
    return lambda voxels: fit(job.likelihood, voxels, predict(job.network, voxels).value)


def by_bayes(job: Job) -> Estimator:
    return by_fit(functools.partial(fits.bayes, infers_noise=not job.is_denoised), job)


def by_sampling(job: Job) -> Estimator:
    """Simulated tissues only show how good a fit should be, so they are not sampled."""

    def estimator(voxels: Voxels) -> Estimate:
        effort = (job.choices.effort or 1) * (voxels.place[0] < len(job.scan.chosen))
        return sampling.langevin(job.likelihood, voxels, predict(job.network, voxels).value, effort)

    return estimator


def by_dictionary(job: Job) -> Estimator:
    def parts() -> Iterator[Voxels]:
        for start in range(0, len(job.parts), 16):
            yield job.scan.take(np.concatenate(job.parts[start : start + 16]))[0]
        yield job.simulated

    dictionary = Dictionary(job.likelihood, jax.random.key(0), job.choices.entries or ENTRIES)
    on_done = functools.partial(job.progress, "Matching the dictionary")
    on_done(0)
    return _looking_up(job, dictionary.match(parts, job.simulated.place[-1] + 1, on_done))


def by_self_supervision(job: Job) -> Estimator:
    """Simulated tissues form no image, so the run's network maps them."""
    on_done = functools.partial(job.progress, "Fitting a network to the images")
    on_done(0)
    found = fit_to_scan(
        job.likelihood, job.scan, jax.random.key(0), job.choices.effort or 1, on_done
    )
    others = predict(job.network, job.simulated).value
    return _looking_up(job, {name: np.append(x, others[name]) for name, x in found.items()})


def _looking_up(job: Job, values: Arrays) -> Estimator:
    def estimator(voxels: Voxels) -> Estimate:
        problem = Problem(job.likelihood, voxels)
        points = problem.box.points({name: x[voxels.place] for name, x in values.items()})
        return problem.estimate(problem.linearize(points.astype(float), np.arange(len(points))))

    return estimator


class Recipe(NamedTuple):
    prepare: Callable[[Job], Estimator]
    linearizations: int
    """About how many it needs for each voxel."""
    extras: Callable[[Model], list[str]] = lambda model: []
    part: int = 2**10
    """How many voxels it is given at a time."""


METHODS: dict[str, Recipe] = {
    "network": Recipe(by_network, 0, part=2**14),
    "dictionary": Recipe(by_dictionary, 1),
    "least-squares": Recipe(functools.partial(by_fit, fits.least_squares), 10),
    "bayes": Recipe(by_bayes, 5, lambda model: ["noise", "free_energy"]),
    "self-supervised": Recipe(by_self_supervision, 10),
    "langevin": Recipe(by_sampling, 10_000, sampling.sampled_names, part=2**8),
}
