"""The arterial and the portal input function.

The arterial one has the form of Parker et al. (2006): two Gaussian passes, and a washout that a
sigmoid switches on. The first pass may also fall more slowly than it rises, as real ones do. The
portal one is the same blood, delayed and dispersed by the gut.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.dce.protocol import Protocol

# Each is log-normal about this value, with this standard deviation of its logarithm.
PRIORS = {
    "first_pass_mm_s": (0.809 * 60, 0.4),
    "first_pass_width_s": (0.0563 * 60, 0.4),
    "first_pass_skew": (1.0, 0.3),
    "second_pass_mm_s": (0.330 * 60, 0.4),
    "second_pass_width_s": (0.132 * 60, 0.3),
    "second_pass_lag_s": ((0.365 - 0.17046) * 60, 0.3),
    "washout_lag_s": ((0.483 - 0.17046) * 60, 0.3),
    "washout_rise_s": (60 / 38.078, 0.3),
    "washout_time_s": (60 / 0.1685, 0.5),
    "portal_delay_s": (4.0, 0.5),
    "portal_spread_s": (10.0, 0.5),
}
NAMES = ("peak_s", *PRIORS)
PARKER_PEAK_S = 0.17046 * 60
_PEAK_SD_S = 0.3
"""Nearly fixed, since the voxels' delays have the same effect. The descent moves its mean."""
_WASHOUT_MM = 1.05
"""Fixed to set the scale, since tissue shows only the product of the input and Ktrans."""
_PARKER_DOSE = 0.1


def values_of(
    scores: Float[Array | np.ndarray, " input *batch"], expected_peak_s: float | Array
) -> dict[str, Float[Array, "*batch"]]:
    """The input functions' parameters, under their `NAMES`.

    Args:
        scores: Their standard scores under the prior. Zeros give Parker's population.
        expected_peak_s: The prior mean of the first pass's peak time.
    """
    peak = {"peak_s": expected_peak_s + _PEAK_SD_S * scores[0]}
    return peak | {n: x * jnp.exp(sd * z) for (n, (x, sd)), z in zip(PRIORS.items(), scores[1:])}


def delayed(
    scores: Float[np.ndarray, "*batch input"], delay_s: Float[np.ndarray, "*batch"]
) -> Float[np.ndarray, "*batch input"]:
    """The standard scores of the same input functions, `delay_s` later."""
    later = scores.copy()
    later[..., 0] += delay_s / _PEAK_SD_S
    return later


def blood_mm(
    values: dict[str, Array], time_s: Float[Array | np.ndarray, "*time"]
) -> Float[Array, "*time"]:
    """The concentration in arterial blood at Parker's dose, for parameters from `values_of`."""
    time_s = time_s - values["peak_s"]

    def gaussian_pass(name: str, lag_s: Array | float, skew: Array | float) -> Array:
        width_s = values[f"{name}_width_s"]
        z = (time_s - lag_s) / width_s
        z /= skew ** jnp.tanh(z)
        return values[f"{name}_mm_s"] / width_s * jax.scipy.stats.norm.pdf(z)

    rise = jax.nn.sigmoid((time_s - values["washout_lag_s"]) / values["washout_rise_s"])
    decay = jnp.exp(-jnp.maximum(time_s + PARKER_PEAK_S, 0) / values["washout_time_s"])
    passes = gaussian_pass("first_pass", 0.0, values["first_pass_skew"])
    passes += gaussian_pass("second_pass", values["second_pass_lag_s"], 1.0)
    return passes + _WASHOUT_MM * rise * decay


def arterial_mm(
    values: dict[str, Array], protocol: Protocol, time_s: Float[Array | np.ndarray, "*time"]
) -> Float[Array, "*time"]:
    """The concentration in arterial plasma. A measured function is only shifted in time."""
    if protocol.measured_input is None:
        return blood_mm(values, time_s) * protocol.dose / _PARKER_DOSE / (1 - protocol.hematocrit)
    times_s, plasma_mm = protocol.measured_input
    table_s = time_s - values["peak_s"] + times_s[plasma_mm.argmax()]
    return jnp.interp(table_s, times_s, plasma_mm, left=0)


def portal_mm(
    values: dict[str, Array], protocol: Protocol, time_s: Float[np.ndarray, " time"]
) -> Float[Array, " time"]:
    """The concentration in portal plasma, at evenly spaced times that begin before the bolus."""
    step_s = time_s[1] - time_s[0]
    turnover = step_s / values["portal_spread_s"]
    time_s = time_s - values["portal_delay_s"]
    entering = arterial_mm(values, protocol, time_s - step_s * inflow_ages(turnover)[:, None])
    return compartment_mm(entering.mean(axis=0), turnover)


def inflow_ages(turnover: Float[Array | np.ndarray, "*batch"]) -> Float[Array, " 2 *batch"]:
    """How long before each step's end to sample the input of `compartment_mm`, in steps.

    The two ages have the mean and nearly the variance of the exponential weight within a step. So
    the mean of the two samples is accurate at any turnover.
    """
    safe = jnp.clip(turnover, 0.3, 40)  # the exact mean cancels below, and overflows above
    mean = jnp.where(turnover < 0.3, 0.5 - turnover / 12, 1 / safe - 1 / jnp.expm1(safe))
    sd = (12 + turnover**2) ** -0.5
    return jnp.stack([mean - sd, mean + sd])


def compartment_mm(
    entering: Float[Array | np.ndarray, " step *#batch"],
    turnover: Float[Array | np.ndarray, "*#batch"],
) -> Float[Array, " step *batch"]:
    """Solve dC/dt = k (Cin - C) for a well-mixed compartment that starts empty.

    Args:
        entering: The inflowing concentration Cin, taken as constant within each step.
        turnover: The rate k times the length of a step.

    Returns:
        The concentration C after each step.
    """
    exchanged = -jnp.expm1(-turnover)

    def step(concentration: Array, entering: Array) -> tuple[Array, Array]:
        concentration += exchanged * (entering - concentration)
        return concentration, concentration

    return jax.lax.scan(step, jnp.zeros_like(entering[0] * exchanged), jnp.asarray(entering))[1]
