"""Damped Gauss-Newton descent from a uniform start to the mode, with model selection."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit

from autoprotocol.dce import selection
from autoprotocol.dce.curvature import Curvature
from autoprotocol.dce.kinetics import DELAY, RANGES
from autoprotocol.dce.posterior import Posterior
from autoprotocol.dce.tissue import N_INPUT, Unknowns
from autoprotocol.kspace.recalibration import recalibrated

_FIRST_SELECTION_ROUND = 5
_RECALIBRATION_ROUND = 9
_FIRST_EDGE_ROUND = 11
_MIN_ROUNDS = 20
_MAX_ROUNDS = 40
_TOLERANCE = 2e-3  # of the median voxel's T1 and Ktrans logits in a round: about 0.5%
_ITERATIONS = 16
_FIRST_ANNEALING = 1e-2
_MAX_LOGIT_STEP = 1.0
_MAX_SCORE_STEP = 0.3
# Without it, a step can throw a voxel to where its signal no longer depends on a parameter.
_DAMPING = np.array([1, 60, 40, 6, 4, 2, 1], np.float32)[:, None]
# For the same reason, the first rounds stay above these.
_FLOORED_ROUNDS = 7
_FLOOR_VALUES = {"t1_s": 0.4, "ktrans_per_min": 0.02, "ve": 0.05, "vp": 0.03}
_FLOORS = np.array(
    [
        [logit(x.coordinate(_FLOOR_VALUES[n])) if n in _FLOOR_VALUES else -np.inf]
        for n, x in RANGES.items()
    ],
    np.float32,
)
_MIN_VARIANCE = 1e-7  # of the data's mean square, which is what float32 can fit


def descend(
    posterior: Posterior, unknowns: Unknowns, on_done: Callable[[float], None]
) -> tuple[Posterior, Unknowns]:
    """Find the posterior's mode, and choose each voxel's model on the way.

    The noise variance is estimated from the misfit. The first rounds understate it, so that the
    maps can leave their uniform start. They also constrain the input functions, so that those do
    not absorb the start's errors.

    Args:
        posterior: The density to maximize.
        unknowns: The starting point.
        on_done: Called with the fraction of the work that is done.

    Returns:
        The posterior, with the final noise variance, models and coil sensitivities, and its mode.
    """
    min_variance = _MIN_VARIANCE * posterior.variance
    damping = posterior.input_damping
    weight = posterior.input_weight
    damping_scale = 1.0
    converged_rounds = 0
    dof = max(posterior.encoding.observations - 2 * unknowns.logits.shape[1], 1)
    for index in range(_MAX_ROUNDS):
        if index == _RECALIBRATION_ROUND and posterior.has_estimated_coils:
            encoding = recalibrated(posterior.encoding, posterior.images(unknowns))
            posterior = posterior._replace(encoding=encoding)
        annealing = min(_FIRST_ANNEALING * 2.0**index, 1)
        variance = max(posterior.misfit(unknowns)[0] / dof * annealing, min_variance)
        posterior = posterior._replace(variance=variance, input_weight=weight + annealing**-2 - 1)
        if index == _FIRST_EDGE_ROUND:
            posterior = posterior._replace(smoothness=posterior.smoothness.keeping_edges())
        if index >= _FIRST_SELECTION_ROUND:
            posterior, unknowns = selection.select_models(posterior, unknowns)
        logit_damping = 1 + _DAMPING * (damping_scale * annealing**-0.5 - 0.9)
        damped = posterior._replace(input_damping=damping / annealing, damping=logit_damping)
        previous = unknowns
        unknowns, factor = _gauss_newton_step(damped, previous)
        damping *= factor
        is_rejected = unknowns is previous
        if index < _FLOORED_ROUNDS:
            unknowns = unknowns._replace(logits=np.maximum(unknowns.logits, _FLOORS))
        posterior, unknowns = _recentred(posterior, unknowns)
        damping_scale = 8 * damping_scale if is_rejected else max(damping_scale / 2, 1)
        on_done(min((index + 1) / _MIN_ROUNDS, 1))
        has_converged = (
            np.median(np.abs(unknowns.logits - previous.logits)[1:3], axis=1).max() < _TOLERANCE
        )
        converged_rounds = converged_rounds + 1 if has_converged else 0
        if index + 1 >= _MIN_ROUNDS and converged_rounds >= 2:
            break
    return posterior, unknowns


def _recentred(posterior: Posterior, unknowns: Unknowns) -> tuple[Posterior, Unknowns]:
    """Move the median delay into the input's peak time, which changes no signal."""
    delays = RANGES["delay_s"]
    logits = unknowns.logits.copy()
    delay_s = delays.at(expit(logits[DELAY]))
    median_s = np.median(delay_s)
    logits[DELAY] = logit(np.clip(delays.coordinate(delay_s - median_s), 0.005, 0.995))
    setting = posterior.setting._replace(peak_s=posterior.setting.peak_s + median_s)
    return posterior._replace(setting=setting), unknowns._replace(logits=logits)


def _gauss_newton_step(posterior: Posterior, start: Unknowns) -> tuple[Unknowns, float]:
    """Take a step with backtracking, and a short correction back into the curved valley.

    Returns:
        The new point, which is `start` itself if no step lowers the energy, and a factor for the
        input functions' damping.
    """
    energy, gradient = posterior.energy(start)
    curvature = Curvature(posterior, start)
    step = curvature.newton_step(gradient, _ITERATIONS)
    relative_size = float(np.abs(step[:N_INPUT]).max()) / _MAX_SCORE_STEP
    step -= curvature.with_voxel_response(step[:N_INPUT]) * (1 - 1 / max(relative_size, 1))
    for step_length in (1, 0.4, 0.1):
        trial = _add_step(start, step_length * step)
        trial_energy, gradient = posterior.energy(trial)
        corrected = _add_step(trial, curvature.newton_step(gradient, 4, with_inputs=False))
        best_energy, accepted = min(
            (trial_energy, trial), (posterior.energy(corrected)[0], corrected), key=lambda x: x[0]
        )
        if best_energy < energy:
            return accepted, min(max(2 * relative_size, 0.4), 4) / step_length**0.5
    return start, 4.0


def _add_step(unknowns: Unknowns, step: Float[np.ndarray, " unknown"]) -> Unknowns:
    """Add a step, shortened in each voxel whose logits would change too much."""
    scores, logits = Unknowns.of(step)
    logits /= np.maximum(np.abs(logits).max(axis=0) / _MAX_LOGIT_STEP, 1)
    return Unknowns(unknowns.scores + scores, unknowns.logits + logits)
