"""What is imaged and what is asked of it, as records that `jit` takes as static. No JAX."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.forward.definitions import suggestion
from autoprotocol.forward.distributions import Marginal, Numbers
from autoprotocol.forward.parameters import PoolLayout, group_of, key_of
from autoprotocol.forward.prior import Prior
from autoprotocol.schedule.acquisition import Acquisition

if TYPE_CHECKING:
    from jaxtyping import Float

SolverName = Literal["numerical", "analytical", "auto"]

_UNITS = {"mm": "mM", "hz": "1/s", "s": "s", "ppm": "ppm"}


class RoleError(InputError):
    """A target or a known map that cannot be one.

    Attributes:
        keys: Where it stands: ("estimate", index), or ("known", name).
    """

    def __init__(self, keys: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.keys = keys


class KnownMap(NamedTuple):
    """A map that is measured separately, and its Gaussian errors.

    Attributes:
        name: The parameter or variable that it shows, which may have a formula.
        relative_error: The standard deviation of one error, divided by the true value.
        absolute_error: That of a further error, in the quantity's unit.
        correlation: Pairs of another known map's name, and the correlation of the two maps' errors.
    """

    name: str
    relative_error: float = 0.0
    absolute_error: float = 0.0
    correlation: tuple[tuple[str, float], ...] = ()

    @property
    def is_exact(self) -> bool:
        """Whether it has neither error."""
        return not (self.relative_error or self.absolute_error)

    def sd(self, value: Numbers) -> Any:
        """The standard deviation of both errors together.

        Args:
            value: The true value, as a number or an array, in the quantity's unit.
        """
        return ((self.relative_error * value) ** 2 + self.absolute_error**2) ** 0.5


@dataclass(frozen=True)
class Model:
    """An estimation problem, apart from the schedule.

    Attributes:
        acquisition: How a schedule is played.
        prior: The tissues.
        estimate: The targets: any parameters, variables or formulas that vary.
        known: The maps that come with a scan.
        noise: The standard deviation of each noise channel, divided by the signal of a fully
            relaxed 90° image.
        m0_known: Whether that image comes with a scan. If not, the signals' scale is unknown.

    Raises:
        InputError: For a target or a known map that the prior lacks or holds fixed, or a target
            about which there is nothing to learn.
    """

    acquisition: Acquisition
    prior: Prior
    estimate: tuple[str, ...] = ()
    known: tuple[KnownMap, ...] = ()
    noise: float = 0.01
    m0_known: bool = False

    def __post_init__(self) -> None:
        for section in ("estimate", "known"):
            if isinstance(names := getattr(self, section), str):
                raise InputError(f"{section} is one string. Give a list: [{names!r}].")
        object.__setattr__(self, "estimate", tuple(self.estimate))
        known = (KnownMap(x) if isinstance(x, str) else x for x in self.known)
        object.__setattr__(self, "known", tuple(known))
        _check_names(self)
        _check_targets(self)
        _check_correlations(self)

    @property
    def priors(self) -> Mapping[str, Marginal]:
        """The marginal of every parameter and variable, by name."""
        return self.prior.marginals

    @property
    def pools(self) -> tuple[PoolLayout, ...]:
        """The pools that exchange with water."""
        return self.prior.pools

    @property
    def varying(self) -> tuple[str, ...]:
        """The free quantities that have a range. They determine a voxel's signals."""
        return self.prior.varying

    @property
    def derived(self) -> tuple[str, ...]:
        """The targets that have a formula."""
        return tuple(name for name in self.estimate if name in self.prior.formulas)

    @property
    def nuisances(self) -> tuple[str, ...]:
        """What of `varying` is not asked for, and is not known exactly."""
        exact = {known.name for known in self.known if known.is_exact}
        return tuple(name for name in self.varying if name not in {*self.estimate, *exact})

    @property
    def unknowns(self) -> tuple[str, ...]:
        """What a fit solves for: the free targets, and then the nuisances."""
        return (*(name for name in self.estimate if name in self.varying), *self.nuisances)

    @property
    def inexact_maps(self) -> tuple[KnownMap, ...]:
        """The known maps that have errors."""
        return tuple(known for known in self.known if not known.is_exact)

    @property
    def measurements(self) -> tuple[KnownMap, ...]:
        """The known maps that fix no axis: `inexact_maps`, and then exact maps of formulas."""
        formulas = (x for x in self.known if x.is_exact and x.name in self.prior.formulas)
        return (*self.inexact_maps, *formulas)

    @property
    def error_correlation(self) -> Float[np.ndarray, "map map"]:
        """The correlation matrix of the errors of `inexact_maps`."""
        names = [known.name for known in self.inexact_maps]
        matrix = np.eye(len(names))
        for i, known in enumerate(self.inexact_maps):
            for other, value in known.correlation:
                if other in names:
                    matrix[i, names.index(other)] = matrix[names.index(other), i] = value
        return matrix

    @property
    def error_whitening(self) -> Float[np.ndarray, "map map"]:
        """The matrix that decorrelates the standardized errors of `measurements`."""
        matrix = np.eye(len(self.measurements))
        count = len(self.inexact_maps)
        matrix[:count, :count] = np.linalg.inv(np.linalg.cholesky(self.error_correlation))
        return matrix

    def with_prior(self, prior: Prior) -> Model:
        """A model that only simulates: the same scan of other tissues, with no targets or maps.

        Args:
            prior: Those tissues.
        """
        return replace(self, prior=prior, estimate=(), known=())

    def without(self, pools: Collection[str]) -> Model:
        """Remove pools, with the targets and the known maps that belong to them.

        Args:
            pools: Their names.
        """
        prior = self.prior.without(pools)
        kept = {name for name in prior.marginals if group_of(name) not in pools}
        known = (
            x._replace(correlation=tuple(pair for pair in x.correlation if pair[0] in kept))
            for x in self.known
            if x.name in kept
        )
        return replace(
            self,
            prior=prior,
            estimate=tuple(name for name in self.estimate if name in kept),
            known=tuple(known),
        )


def unit_of(name: str) -> str:
    """The unit that a name ends in, such as "mM" for `agent_mm`; "" if it ends in none."""
    stem, _, ending = key_of(name).rpartition("_")
    return _UNITS.get(ending, "") if stem else ""


def _check_names(model: Model) -> None:
    listed: list[tuple[str, str | int, str]] = [
        *(("estimate", index, name) for index, name in enumerate(model.estimate)),
        *(("known", known.name, known.name) for known in model.known),
    ]
    seen = set()
    for section, key, name in listed:
        if name not in model.priors:
            usable = [other for other, marginal in model.priors.items() if marginal.width]
            remedy = suggestion(name, model.priors) or f" Use one of {', '.join(usable)}."
            raise RoleError(
                (section, key), f"{section} names {name!r}, no parameter or variable.{remedy}"
            )
        if name in seen:
            raise RoleError(
                (section, key), f"{name} stands twice under estimate and known. Keep one."
            )
        seen.add(name)
        if not model.priors[name].width:
            subject = "what its formula reads" if name in model.prior.formulas else "it"
            raise RoleError(
                (section, key),
                f"{name} is under {section}, but is fixed at {model.priors[name].low:g}. "
                f"Give {subject} a range [low, high], or take it out of {section}.",
            )


def _check_targets(model: Model) -> None:
    prior = model.prior
    exact = {known.name for known in model.known if known.is_exact}
    observed = [*filter(group_of, prior.marginals), *(known.name for known in model.known)]
    informed = {*prior.axes_of(observed), *prior.correlated}
    for index, name in enumerate(model.estimate):
        axes = prior.axes_of([name])
        if exact.issuperset(axes):
            raise RoleError(
                ("estimate", index),
                f"{name} follows from the exactly known {', '.join(axes)}, so there is nothing to "
                "estimate. Take it out of estimate, or give the known maps an error.",
            )
        if informed.isdisjoint(axes):
            raise RoleError(
                ("estimate", index),
                f"no parameter depends on {' or '.join(axes)}, so the images say nothing about "
                f"{name}. Use {axes[0]} in a parameter's formula, or take {name} out of estimate.",
            )


def _check_correlations(model: Model) -> None:
    names = {known.name for known in model.known}
    pairs = [(known.name, other) for known in model.known for other, _ in known.correlation]
    for name, other in pairs:
        if other == name or other not in names:
            raise RoleError(
                ("known", name),
                f"{name} is correlated with {other!r}, which is no other known map.",
            )
    if pairs and np.linalg.eigvalsh(model.error_correlation).min(initial=1) < 1e-6:
        raise RoleError(("known",), "no errors can have all these correlations. Make them weaker.")
