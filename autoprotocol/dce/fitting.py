"""Kinetic maps, input functions and their credible intervals, from several Markov chains."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import logit
from threadpoolctl import threadpool_limits

from autoprotocol.dce import chains, flags, inputs, kinetics, tissue
from autoprotocol.dce.kinetics import RANGES
from autoprotocol.dce.noise import Noise
from autoprotocol.dce.posterior import Posterior
from autoprotocol.dce.preview import TYPICAL_T1_S, Preview, rough_delays
from autoprotocol.dce.protocol import Protocol
from autoprotocol.dce.smoothness import Smoothness
from autoprotocol.dce.tissue import N_INPUT, N_TISSUE, Setting, Unknowns
from autoprotocol.errors import TrainingError
from autoprotocol.inference.diagnostics import Summary, summary
from autoprotocol.kspace.encoding import Encoding
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.training import Progress

_START = {
    "t1_s": TYPICAL_T1_S,
    "ktrans_per_min": 0.2,
    "ve": 0.25,
    "vp": 0.03,
    "arterial_fraction": 0.75,
}
_RISE_S = 3.0  # from the frame in which the bolus shows to the arterial peak
_CHUNK_VOXELS = 4096


class Options(NamedTuple):
    """The settings of a fit.

    Attributes:
        allowed: Whether each of `tissue.MODELS` may be chosen.
        labels: Voxels of one label above 0 share their model.
        t1_s: The native T1, if it is known.
        smoothing: Scales the spatial prior; 0 fits each voxel alone.
        chains: How many chains to run.
        effort: Scales the number of Langevin steps.
        has_estimated_coils: Whether the fit may refine the coil sensitivities.
    """

    allowed: Bool[np.ndarray, " model"]
    labels: Int[np.ndarray, " voxel"] | None
    t1_s: Float[np.ndarray, " voxel"] | None
    smoothing: float
    chains: int
    effort: float
    has_estimated_coils: bool


class Fit(NamedTuple):
    """The posterior's summaries, and the diagnostics of the fit."""

    maps: dict[str, Summary]
    chain_ktrans: Float[np.ndarray, "chain voxel"]
    """Each chain's mean Ktrans, in 1/min."""
    models: Int[np.ndarray, " voxel"]
    """The index in `tissue.MODELS` that most chains chose."""
    agreement: float
    """The fraction of the voxels in which all chains chose the same model."""
    inputs: dict[str, Summary]
    time_s: Float[np.ndarray, " time"]
    curves: dict[str, Summary]
    """The arterial and the portal plasma concentration in mM, at `time_s`."""
    noise: Noise | None
    misfit: flags.Misfit
    at_limits: dict[tuple[str, str], Bool[np.ndarray, " voxel"]]
    """For a parameter and an end of its range, whether each voxel is at that end."""
    fitted: Float[np.ndarray, "frame voxel"]
    """The first chain's mean images."""
    residual: Float[np.ndarray, "frame voxel"]
    """Their residual, fit minus data, back-projected to the images."""


def fit(
    encoding: Encoding,
    protocol: Protocol,
    preview: Preview,
    noise: Noise | None,
    options: Options,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    """Fit the maps and the input functions, sample about the fit, and test its residuals.

    Args:
        encoding: The data, and how they were measured.
        protocol: The acquisition. A measured input function must already be aligned with its
            frames.
        preview: A preview of the same data, for the chains' start.
        noise: Estimated without a fit. It is used only to test the residuals.
        options: The settings.
        rng: Seeds the chains.
        progress: Told how much is done.

    Raises:
        TrainingError: If the sampler diverges.
    """
    progress("Fitting and sampling", 0)
    # Single precision cannot hold the time of day to a fraction of a second.
    start_s = protocol.time_s[0]
    posterior = _posterior(encoding, protocol.since(start_s), preview, options)
    delay_s = rough_delays(preview, posterior.setting)
    done = np.zeros(options.chains)

    def run(job: tuple[int, np.random.Generator]) -> chains.Draws:
        index, rng = job

        def on_done(fraction: float) -> None:
            done[index] = fraction
            progress("Fitting and sampling", done.mean())

        start = _start(preview.density, delay_s, rng)
        return chains.run(posterior, start, rng, options.effort, on_done)

    with threadpool_limits(1):
        draws = list(in_parallel(run, enumerate(rng.spawn(options.chains))))
    return _summarize(draws, noise, start_s)


def _summarize(draws: list[chains.Draws], noise: Noise | None, start_s: float) -> Fit:
    """Pool the draws of all chains. The misfit is that of the first chain."""
    peaks_s = np.array([x.posterior.setting.peak_s for x in draws])
    scores = inputs.delayed(np.array([x.scores for x in draws]), (peaks_s - peaks_s[0])[:, None])
    unit_values = np.array([x.unit_values for x in draws])
    if not (np.isfinite(unit_values).all() and np.isfinite(scores).all()):
        raise TrainingError("the sampler diverged. Check the flip angles, TR and times.")
    *_, posterior, images = draws[0]
    setting = posterior.setting
    encoding = posterior.encoding
    mean_unit_values = unit_values[0].mean(axis=0)
    mean = Unknowns(scores[0].mean(axis=0), logit(np.clip(mean_unit_values, 1e-7, 1 - 1e-7)))
    back_projected = encoding.misfit(images, range(len(images)))[1]
    misfit = flags.assess_misfit(posterior, mean, images, back_projected, noise)

    values = tissue.values_of(np.moveaxis(unit_values, 2, 0), float(setting.typical_density))
    typical_delay_s = _typical_delay(values["delay_s"])
    values["delay_s"] = values["delay_s"] - typical_delay_s[..., None]
    scores = inputs.delayed(scores, typical_delay_s)
    maps = dict(zip(values, in_parallel(_summary, values.values())))
    ranges = tissue.ranges_of(float(setting.typical_density))
    input_values = inputs.values_of(np.moveaxis(scores, 2, 0), setting.peak_s)
    parameters = {name: np.asarray(x, float) for name, x in input_values.items()}
    parameters["peak_s"] += start_s
    models = np.array([tissue.models_of(x.posterior.is_free) for x in draws])
    votes = (models == models[:, None]).sum(axis=1)
    return Fit(
        {
            name: flags.widened(maps[name], error, ranges[name])
            for name, error in zip(RANGES, misfit.model_error)
        },
        values["ktrans_per_min"].mean(axis=1),
        models[votes.argmax(axis=0), np.arange(models.shape[1])],
        float(np.mean(votes[0] == len(models))),
        {name: summary(x) for name, x in parameters.items()},
        start_s + np.asarray(setting.fine_s, float),
        {name: _summary(x) for name, x in tissue.input_curves(setting, scores).items()},
        noise,
        misfit,
        flags.at_limits(mean_unit_values, posterior.is_free),
        images,
        encoding.density_compensated(back_projected, 1) / encoding.diagonal,
    )


def _typical_delay(
    delay_s: Float[np.ndarray, "chain draw voxel"],
) -> Float[np.ndarray, "chain draw"]:
    """The mean delay of the middle fifth of the voxels.

    The data fix only the sum of a delay and the input's peak time. Moving this part of every delay
    into the peak time changes no signal, and makes both mean the same in every draw and chain.
    """
    order = delay_s.mean(axis=(0, 1)).argsort()
    left_out = 2 * len(order) // 5
    return delay_s[..., order[left_out : len(order) - left_out]].mean(axis=-1)


def _posterior(
    encoding: Encoding, protocol: Protocol, preview: Preview, options: Options
) -> Posterior:
    voxels = encoding.diagonal.shape[1]
    if protocol.measured_input is None:
        peak_s = protocol.time_s[preview.arrival] + _RISE_S
    else:
        table_s, plasma_mm = protocol.measured_input
        peak_s = table_s[plasma_mm.argmax()]
    fixed_values = np.zeros((N_TISSUE, voxels), np.float32)
    is_free = np.ones((N_TISSUE, voxels), bool)
    fixed_values[-1] = 1
    is_free[-2:] = options.allowed[1:, None]
    if options.t1_s is not None:
        fixed_values[1] = RANGES["t1_s"].coordinate(options.t1_s)
        is_free[1] = False
    typical_density = float(preview.level[: max(preview.arrival, 1)].mean())
    fine_s = kinetics.fine_times(protocol.time_s)
    setting = Setting(protocol, fine_s, peak_s, typical_density, fixed_values)
    return Posterior(
        jax.device_put(setting),
        encoding,
        Smoothness(encoding.mask, options.smoothing, options.labels),
        range_prior_weight=0.1 if options.smoothing else 1.0,
        is_free=is_free,
        variance=preview.mean_square,
        allowed=options.allowed,
        labels=options.labels,
        input_damping=voxels / 10,
        damping=1.0,
        input_weight=voxels,
        has_estimated_coils=options.has_estimated_coils,
    )


def _start(
    density: Float[np.ndarray, " voxel"],
    delay_s: Float[np.ndarray, " voxel"],
    rng: np.random.Generator,
) -> Unknowns:
    """The same kinetics everywhere, and input functions from their prior, at half its width."""
    values = {"proton_density": density, "delay_s": delay_s} | _START
    unit_values = np.broadcast_arrays(*(x.coordinate(values[name]) for name, x in RANGES.items()))
    logits = (
        logit(unit_values)
        + 0.15 * rng.standard_normal((N_TISSUE, 1)) * (np.arange(N_TISSUE) > 0)[:, None]
    )
    return Unknowns.of(np.append(0.5 * rng.standard_normal(N_INPUT), logits))


def _summary(draws: Float[np.ndarray | jax.Array, "chain draw voxel"]) -> Summary:
    parts = np.split(
        np.asarray(draws), range(_CHUNK_VOXELS, draws.shape[-1], _CHUNK_VOXELS), axis=-1
    )
    return Summary(*map(np.concatenate, zip(*map(summary, parts))))
