"""From the options of `reconstruct` to an estimator."""

import dataclasses
import typing
from typing import Any

from autoprotocol.errors import InputError, check_range
from autoprotocol.estimators.choices import EFFORTS, ENTRY_COUNTS, Match, Method
from autoprotocol.estimators.estimator import Estimator, EstimatorFunction
from autoprotocol.estimators.methods import as_estimator
from autoprotocol.forward.model import SolverName

_METHODS_OF = {
    "match": ["dictionary"],
    "entries": ["dictionary"],
    "effort": ["self-supervised", "langevin"],
}
_RANGES = {"entries": ENTRY_COUNTS, "effort": EFFORTS}


def estimator_of(
    method: Method | Estimator | EstimatorFunction,
    match: Match | None,
    entries: int | None,
    effort: float | None,
) -> Estimator:
    """Build a named estimator with its options. An object carries its own."""
    estimator: Any = as_estimator(method)
    options: dict[str, Any] = {"match": match, "entries": entries, "effort": effort}
    given = {key: value for key, value in options.items() if value is not None}
    for key, value in given.items():
        if not isinstance(method, str):
            raise InputError(
                f"{key} is for a method given by name. Set it on the estimator, or leave it out."
            )
        if key in _RANGES:
            check_range(f"--{key}", value, *_RANGES[key])
        if method not in _METHODS_OF[key]:
            raise InputError(
                f"--{key} is for --method {' or '.join(_METHODS_OF[key])}. Add that, or leave it "
                "out."
            )
    return dataclasses.replace(estimator, **given) if given else estimator


def check_solver(solver: SolverName | None) -> None:
    """Refuse a name that no solver has. None leaves the choice open."""
    names = typing.get_args(SolverName)
    if solver not in (None, *names):
        raise InputError(f"no solver is called {solver!r}. Use one of {', '.join(names)}.")
