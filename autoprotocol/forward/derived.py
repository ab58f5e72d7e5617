"""The range and the spread of each formula, and the check that it is valid over the unit box.

Formulas are evaluated on random points and corners of the box. That is exact for one that is
monotonic in up to about ten quantities, and otherwise close.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autoprotocol.forward.distributions import Distribution, Marginal, Numbers, Summary
from autoprotocol.forward.formula import Formula
from autoprotocol.forward.parameters import PriorError, limits_of

_PROBES = 2**14
_DIGITS = 6  # of a range's ends, so that they do not depend on the machine's rounding
_SINGLE_PRECISION_ERROR = 1e-3  # of the range


def summaries(
    formulas: Mapping[str, Formula],
    free: Mapping[str, Marginal],
    draws: Mapping[str, np.ndarray],
) -> dict[str, Summary]:
    """Check each formula, and summarize its distribution.

    Args:
        formulas: By name, each after those that it reads.
        free: The quantities that have no formula.
        draws: A sample of those that vary, each of shape (voxel,).

    Raises:
        PriorError: If a formula is not finite or not physical somewhere in the box. Fits search
            all of it, also where a table or a mixture has no tissue.
    """
    rng = np.random.RandomState(1)
    read = {name for formula in formulas.values() for name in formula.names}
    middle = {name: x.middle for name, x in free.items() if name in read}
    box: dict[str, Any] = dict(middle)
    drawn: dict[str, Any] = dict(middle)
    extremes: dict[str, Any] = dict(middle)  # the draws, with independent axes at the corners too
    for name in (name for name in middle if free[name].width):
        marginal = free[name]
        corners = np.where(rng.random_sample(_PROBES) < 0.5, marginal.low, marginal.high)
        box[name] = np.r_[corners, marginal.at(rng.random_sample(_PROBES)), marginal.middle]
        drawn[name] = draws[name]
        is_independent = isinstance(marginal, Distribution)
        ends = corners if is_independent else np.resize(draws[name], _PROBES)
        extremes[name] = np.r_[ends, draws[name], marginal.middle]
    single: dict[str, Any] = {name: np.float32(x) for name, x in box.items()}

    result = {}
    for name, formula in formulas.items():
        for values in (middle, box, drawn, extremes, single):
            values[name] = formula.evaluate(values)
        _check(name, formula, box, single[name])
        low = float(f"{np.min(extremes[name]):.{_DIGITS}g}")
        high = float(f"{np.max(extremes[name]):.{_DIGITS}g}")
        centre = float(np.clip(middle[name], low, high))
        spread = float(np.std(drawn[name])) if low < high else 0.0
        result[name] = Summary(low, high, "formula", centre, spread)
    return result


def _check(name: str, formula: Formula, box: Mapping[str, Any], single: Numbers) -> None:
    values = np.atleast_1d(box[name])

    def refuse(index: np.intp, problem: str) -> PriorError:
        inputs = [f"{x} = {np.broadcast_to(box[x], values.shape)[index]:g}" for x in formula.names]
        where = f" at {', '.join(inputs)}" if inputs else ""
        return PriorError(name, f"the formula of {name} gives {values[index]:g}{where}, {problem}")

    remedy = "Change the formula, or the ranges that it reads."
    if not np.isfinite(values).all():
        raise refuse(np.isfinite(values).argmin(), f"but must be finite. {remedy}")
    if formula.has_pole(box):
        raise PriorError(
            name,
            f"the formula of {name} is infinite within the ranges of {', '.join(formula.names)}, "
            f"where it divides by 0 or takes the log of 0. {remedy}",
        )
    lowest, highest = limits_of(name)
    if values.min() < lowest:
        raise refuse(values.argmin(), f"but must be at least {lowest:g}. {remedy}")
    if values.max() > highest:
        raise refuse(values.argmax(), f"but must be at most {highest:g}. {remedy}")
    errors = np.nan_to_num(np.abs(single - values), nan=np.inf)
    if errors.max() > _SINGLE_PRECISION_ERROR * (np.ptp(values) + 1e-2 * np.abs(values).max()):
        raise refuse(
            errors.argmax(),
            "but not in single precision, which the simulator uses. Rearrange it so that no part "
            "is beyond 1e±37, and no large parts cancel.",
        )
