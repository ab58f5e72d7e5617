"""The prior, as the tables of a report."""

import itertools
from typing import NamedTuple

import numpy as np

from autoprotocol.forward.distributions import Marginal
from autoprotocol.forward.model import Model, unit_of
from autoprotocol.forward.prior import Prior

_MIN_CORRELATION = 0.3
_MAX_PAIRS = 12


class Assumptions(NamedTuple):
    """Rows of text.

    Attributes:
        quantities: Each parameter's and variable's name, value and role.
        classes: A heading, and then each quantity's value in each class. Empty without a mixture.
        correlations: The most strongly correlated pairs, each with its coefficient.
    """

    quantities: list[tuple[str, str, str]]
    classes: list[list[str]]
    correlations: list[tuple[str, str, str]]


def assumptions(model: Model) -> Assumptions:
    """Describe what a model takes the tissues to be."""
    quantities = [(name, _value(model.prior, name), _role(model, name)) for name in model.priors]
    return Assumptions(quantities, _classes(model.prior), _correlations(model.prior))


def _range(name: str, marginal: Marginal) -> str:
    ends = f"{marginal.low:.4g} to {marginal.high:.4g}" if marginal.width else f"{marginal.low:.4g}"
    kind = f"({marginal.kind})" if marginal.kind in ("log", "normal") else ""
    return " ".join(filter(None, (ends, unit_of(name), kind)))


def _value(prior: Prior, name: str) -> str:
    text = _range(name, prior.marginals[name])
    if formula := prior.formulas.get(name):
        return f"{formula.text} = {text}"
    if prior.table and name in prior.table.names:
        return f"{text} (from {len(prior.table.rows):,} samples)"
    return f"{text} (by class)" if name in prior.correlated else text


def _role(model: Model, name: str) -> str:
    if name in model.estimate:
        return "estimated"
    if any(known.name == name for known in model.known):
        return "known map"
    if name in model.prior.formulas:
        return "computed"
    return "nuisance" if name in model.varying else "fixed"


def _classes(prior: Prior) -> list[list[str]]:
    if not (mixture := prior.mixture):
        return []
    labels = (f"{label} ({x:.0%})" for label, x in zip(mixture.class_names, mixture.shares))
    rows = ([name, *(_range(name, x) for x in column)] for name, column in mixture.columns)
    return [["Class", *labels], *rows]


def _correlations(prior: Prior) -> list[tuple[str, str, str]]:
    names = prior.correlated
    covariance = prior.moments(names).covariance
    sd = np.sqrt(np.diag(covariance))
    matrix = covariance / np.outer(sd, sd)
    pairs = sorted(itertools.combinations(range(len(names)), 2), key=lambda x: -abs(matrix[x]))
    return [
        (names[i], names[j], f"{matrix[i, j]:.2f}")
        for i, j in pairs[:_MAX_PAIRS]
        if abs(matrix[i, j]) >= _MIN_CORRELATION
    ]
