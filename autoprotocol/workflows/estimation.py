"""Training a network and estimating parameters in memory, with no run folder."""

from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from autoprotocol.errors import InputError, TrainingError, check_range
from autoprotocol.estimators.choices import EFFORTS, NOISE_LEVELS, Method
from autoprotocol.estimators.estimator import Estimator, EstimatorFunction, Job
from autoprotocol.estimators.examples import drawn
from autoprotocol.estimators.fitting import trainings, untrained
from autoprotocol.estimators.mapping import m0_regression, part_size
from autoprotocol.estimators.methods import as_estimator
from autoprotocol.estimators.network import Network
from autoprotocol.estimators.scan import Noise, Scan
from autoprotocol.estimators.voxels import Estimate, joined
from autoprotocol.forward.batches import Arrays, simulator
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.images import Series
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.runtime.checkpoint import NO_CHECKPOINT
from autoprotocol.runtime.devices import in_parallel, run_concurrently
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import checked_schedule, key_of
from autoprotocol.workflows.reconstruction_options import check_solver


@keeping_compiled_code()
def train_network(
    model: Model | Scenario,
    schedule: Schedule,
    *,
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress = silent,
) -> Network:
    """Train a network for a schedule, as `train` does, without testing it or writing a run.

    Args:
        model: The tissues, noise and targets, or a scenario that states them.
        schedule: It is simulated exactly as given, by the numerical solver.
        seed: The same seed gives the same network.
        effort: Scales the number of tissues and of steps.
        progress: Called with a stage's name and the fraction of it that is done.

    Returns:
        The `network` argument of `estimate`.
    """
    model = _model_of(model)
    schedule = checked_schedule(schedule)
    check_range("effort", effort, *EFFORTS)
    network_key, fit_key = jax.random.split(key_of(seed))
    network = untrained(model, schedule, network_key)
    jobs = trainings(network, schedule, fit_key, effort, progress, NO_CHECKPOINT)
    regressors, curves = zip(*run_concurrently(*jobs))
    if not np.isfinite(curves[0].metrics[-1]).all():
        raise TrainingError("training diverged. Check the prior's ranges, or try another seed.")
    return network.replace(regressors=regressors)


@keeping_compiled_code()
def estimate(
    model: Model | Scenario,
    schedule: Schedule,
    signals: Float[np.ndarray | jax.Array, "*voxel image"],
    method: Method | Estimator | EstimatorFunction = "network",
    *,
    network: Network | None = None,
    known: Mapping[str, ArrayLike] | None = None,
    noise: float | None = None,
    solver: SolverName | None = None,
    progress: Progress = silent,
) -> Estimate:
    """Estimate the parameters of every voxel of an array.

    Unlike `reconstruct`, it needs no run, masks nothing, and gives no residual or flags.

    Args:
        model: The tissues, noise and targets, or a scenario that states them.
        schedule: The schedule that was played.
        signals: Magnitudes, divided by M0 if the model knows that, or else at any scale.
        method: An estimator, its name, or a function from `Voxels` to a dictionary of values.
        network: From `train_network` or a run. Fits start from its estimates, or without one
            from the middle of the ranges.
        known: Each of the model's known maps, in the scenario's units, broadcast to (*voxel,).
        noise: The standard deviation of each channel, divided by M0. The default is the model's.
        solver: The default is numerical, or auto if there is much work.
        progress: Called with a stage's name and the fraction of it that is done.

    Returns:
        Values and standard deviations by name, each of shape (*voxel,), in the scenario's units.
    """
    model = _model_of(model)
    estimator = as_estimator(method)
    schedule = checked_schedule(schedule)
    check_solver(solver)
    if noise is not None:
        check_range("noise", noise, *NOISE_LEVELS)
    series = _series_of(signals, schedule)
    count = len(series.signals)
    _check_network(network, model, schedule)
    maps = _known_maps(known or {}, model, series.shape)

    likelihood = estimator.likelihood(model, schedule, count, solver)
    indices = np.arange(count)
    scan = Scan(series, indices, maps, np.ones(count), Noise(noise or model.noise))
    if not model.m0_known:
        simulate = likelihood.simulate if likelihood.model == model else simulator(model, schedule)
        examples = joined(drawn(model, simulate, jax.random.key(1), 1))
        scan = scan._replace(m0=m0_regression(model, examples))
    parts = scan.parts(part_size(estimator, schedule))
    function = estimator.bind(Job(schedule, likelihood, network, scan, parts, None, progress))
    results = []
    for result in in_parallel(lambda part: function(scan.take(part)[0]), parts):
        results.append(result)
        progress("Mapping", len(results) / len(parts))
    return jax.tree.map(lambda x: x.reshape(series.shape), joined(results))


def _model_of(model: Model | Scenario) -> Model:
    return model.model if isinstance(model, Scenario) else model


def _series_of(signals: ArrayLike, schedule: Schedule) -> Series:
    array = np.abs(np.atleast_2d(signals)).astype(np.float32)
    if array.shape[-1] != schedule.images or not array.size:
        raise InputError(
            f"the signals have shape {np.shape(signals)}, but the schedule has {schedule.images} "
            "images. Give one or more voxels, with the images on the last axis."
        )
    flat = array.reshape(-1, schedule.images)
    if unusable := np.count_nonzero(~(np.isfinite(flat).all(axis=1) & flat.any(axis=1))):
        raise InputError(
            f"{unusable} voxels have signals that are not finite or all 0. Leave them out."
        )
    return Series(flat, array.shape[:-1], None, False, flat[:, :0])


def _check_network(network: Network | None, model: Model, schedule: Schedule) -> None:
    if network is None:
        return
    images = len(network.regressors[0].centre) - len(network.model.known)
    if network.model != model or images != schedule.images:
        raise InputError(
            "the network was trained for another model or number of images. Give the model and "
            "schedule that it was trained for, or train another."
        )


def _known_maps(known: Mapping[str, ArrayLike], model: Model, shape: tuple[int, ...]) -> Arrays:
    names = [entry.name for entry in model.known]
    if known.keys() != set(names):
        raise InputError(
            f"known has {', '.join(known) or 'no map'}, but the model takes "
            f"{', '.join(names) or 'none'}. Give exactly those."
        )
    maps = {}
    for name, values in known.items():
        try:
            maps[name] = np.broadcast_to(np.asarray(values, np.float32), shape).ravel()
        except ValueError:
            raise InputError(
                f"the map of {name} has shape {np.shape(values)}, but the voxels have {shape}."
            ) from None
    return maps
