"""Any estimator applied to a scan of any size, with residuals and flags of where it fails."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from autoprotocol.errors import InputError
from autoprotocol.estimators.denoised import Denoised, quiet_scan
from autoprotocol.estimators.estimator import Estimator, Job
from autoprotocol.estimators.examples import Examples, drawn, scanned
from autoprotocol.estimators.flags import OUTSIDE, UNEXPLAINED
from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.network import Network
from autoprotocol.estimators.noise import measure_noise
from autoprotocol.estimators.scan import Noise, Scan, rough_m0
from autoprotocol.estimators.voxels import Estimate, Voxels, joined
from autoprotocol.forward.batches import Arrays, simulator
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.images import Series
from autoprotocol.runtime.cluster import distributed_map, own_share
from autoprotocol.runtime.devices import batch_size, in_parallel
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress

_SIMULATED = 2048
_LONG = 64  # images; longer schedules get smaller parts, to bound the memory
_KNOWN_SD = 3
_SIGNS = {"low": -1, "high": 1}


class Mapped(NamedTuple):
    """The maps of a scan, and what a report needs beside them.

    Attributes:
        maps: Shape (voxel,) for all the series' voxels, with NaN where they were not chosen.
        rest: What else is needed to simulate a voxel again: nuisances, exactly known values, `m0`.
        scan: The voxels as acquired, with their noise.
        likelihood: That of the estimator.
        simulated_misfit: The same estimator's RMS residual on tissues from the prior, divided by
            the scan's noise.
        outside: For a parameter and an end of its range, "low" or "high", how many voxels are
            flagged as beyond it.
        noise_left: The noise divided by M0, after any denoising.
    """

    maps: Arrays
    rest: Arrays
    scan: Scan
    likelihood: Likelihood
    simulated_misfit: Float[np.ndarray, " tissue"]
    outside: Counter[tuple[str, str]]
    noise_left: float


def map_names(model: Model, estimator: Estimator) -> list[str]:
    """The names of the maps that this estimator gives for its reduced model."""
    values = (name + suffix for name in model.estimate for suffix in ("", "_sd"))
    return [*values, "residual", "flags", *estimator.extra_maps(model)]


def part_size(estimator: Estimator, schedule: Schedule) -> int:
    """How many voxels the estimator is given at a time on this device."""
    return estimator.part_size * batch_size(1, 16) // (1 if schedule.images <= _LONG else 4)


def m0_regression(
    model: Model, examples: Examples
) -> Callable[[Float[np.ndarray, "voxel image"]], Float[np.ndarray, " voxel"]]:
    """Fit a function from signals to a rough M0 to these examples."""
    return rough_m0(scanned(model, examples, jax.random.key(1), model.noise).signals)


def map_scan(
    estimator: Estimator,
    network: Network,
    schedule: Schedule,
    series: Series,
    chosen: Bool[np.ndarray, " voxel"],
    known: Arrays,
    m0: Float[np.ndarray, " voxel"] | None,
    *,
    noise: float | None,
    solver: SolverName | None,
    progress: Progress,
    denoised: Denoised | None = None,
) -> Mapped:
    """Estimate every chosen voxel, simulate it again for its residual, and flag it.

    Args:
        estimator: Turns signals into values.
        network: The run's, which holds the model, measures the noise and starts the fits.
        schedule: The schedule that was played.
        series: The acquired images.
        chosen: Which voxels to map.
        known: The model's known maps, each of shape (voxel,).
        m0: The fully relaxed image, if there is one.
        noise: The noise divided by M0, or None to measure it from the images.
        solver: The solver, or None to choose it by the amount of work.
        progress: Called with a stage's name and the fraction of it that is done.
        denoised: Images to take the values from. The residual is always of the acquired ones.
    """
    progress("Measuring the noise", 0)
    key = jax.random.key(1)
    likelihood = estimator.likelihood(network.model, schedule, int(chosen.sum()), solver)
    model = likelihood.model
    simulate = likelihood.simulate if model == network.model else simulator(network.model, schedule)
    examples: Examples = joined(drawn(network.model, simulate, key, _SIMULATED))
    scale = m0_regression(network.model, examples) if m0 is None else m0
    scan = Scan(series, np.flatnonzero(chosen), known, scale, Noise(noise or model.noise))
    if noise is None:
        scan = scan._replace(noise=measure_noise(scan, network, likelihood))
    progress("Measuring the noise", 1)

    quiet, sd_factors = (scan, {}) if denoised is None else quiet_scan(scan, denoised, network)
    examples = jax.tree.map(lambda x: x[:_SIMULATED], examples)
    as_acquired = scanned(network.model, examples, key, scan.noise.level)
    simulated = scanned(network.model, examples, key, quiet.noise.level)
    simulated = simulated._replace(indices=simulated.indices + len(scan.chosen))
    size = part_size(estimator, schedule)
    parts = scan.parts(size)
    is_denoised = denoised is not None
    estimate = estimator.bind(
        Job(
            schedule, likelihood, network, quiet, own_share(parts), simulated, progress, is_denoised
        )
    )
    progress("Mapping", 0)
    simulated_misfit = _simulated_misfit(estimate, likelihood, simulated, as_acquired, size)
    limit = np.nanpercentile(simulated_misfit, 99)

    rest_names = [*(name for name in model.varying if name not in model.estimate), "m0"]
    maps = _empty_maps(map_names(model, estimator), series)
    rest = _empty_maps(rest_names, series)
    ends = list(itertools.product(model.priors, _SIGNS))

    def map_part(indices: np.ndarray) -> Arrays:
        voxels, m0 = scan.take(indices)
        result = estimate(voxels if quiet is scan else quiet.take(indices)[0])
        result = _widened(result, sd_factors, model)
        misfit, scale = likelihood.misfit(result.best or result.value, voxels)
        outside = _with_known_maps(result.outside, model, voxels)
        flags = OUTSIDE * np.any(list(outside.values()), axis=0)
        flags += UNEXPLAINED * ~(misfit <= limit * voxels.noise)
        values = voxels.known | result.value | (result.extras or {})
        values |= {f"{name}_sd": sd for name, sd in result.sd.items()}
        values["residual"] = misfit / np.maximum(scale, 1e-6) / model.noise
        values["flags"] = flags
        values["m0"] = m0 * scale
        if missing := [name for name in maps | rest if name not in values]:
            raise InputError(
                f"the estimator {estimator.name} gives no {missing[0]}. Add it to its estimates."
            )
        counts = [np.count_nonzero(outside.get(name, 0) == _SIGNS[end]) for name, end in ends]
        return {name: values[name] for name in maps | rest} | {"outside": np.array(counts)}

    counts = Counter[tuple[str, str]]()
    inputs = (network, series.signals[scan.chosen[scan.sample(64)]])
    results = distributed_map(map_part, parts, inputs)
    for done, (indices, result) in enumerate(zip(parts, results), 1):
        counts += Counter(dict(zip(ends, result["outside"].tolist())))
        for name, values in (maps | rest).items():
            values[scan.chosen[indices]] = result[name]
        progress("Mapping", done / len(parts))
    return Mapped(maps, rest, scan, likelihood, simulated_misfit, counts, quiet.noise.level)


def _empty_maps(names: list[str], series: Series) -> Arrays:
    return {name: np.full(len(series.signals), np.nan, np.float32) for name in names}


def _widened(estimate: Estimate, sd_factors: dict[str, float], model: Model) -> Estimate:
    """Scale the standard deviations and intervals, to allow for a denoiser's bias."""
    sd = dict(estimate.sd)
    extras = dict(estimate.extras or {})
    for name in sd_factors.keys() & sd.keys():
        factor = sd_factors[name]
        value = estimate.value[name]
        prior = model.priors[name]
        sd[name] = sd[name] * factor
        for end in {f"{name}_low", f"{name}_high"} & extras.keys():
            extras[end] = np.clip(value + factor * (extras[end] - value), prior.low, prior.high)
    return estimate._replace(sd=sd, extras=extras)


def _simulated_misfit(
    estimate: Callable[[Voxels], Estimate],
    likelihood: Likelihood,
    voxels: Voxels,
    as_acquired: Voxels,
    size: int,
) -> Float[np.ndarray, " tissue"]:
    def misfit(which: np.ndarray) -> np.ndarray:
        acquired = as_acquired.of(which)
        return likelihood.misfit(estimate(voxels.of(which)).value, acquired)[0] / acquired.noise

    parts = np.array_split(np.arange(_SIMULATED), math.ceil(_SIMULATED / size))
    return joined(in_parallel(misfit, parts))


def _with_known_maps(outside: Arrays, model: Model, voxels: Voxels) -> Arrays:
    """Also flag a known map that is beyond its range by more than its error allows."""
    for known in model.known:
        prior = model.priors[known.name]
        value = voxels.known[known.name]
        nearest = np.clip(value, prior.low, prior.high)
        is_beyond = np.abs(value - nearest) > _KNOWN_SD * known.sd(nearest) + 1e-5 * prior.width
        sign = np.where(is_beyond, np.sign(value - nearest), outside.get(known.name, 0))
        outside = outside | {known.name: sign}
    return outside
