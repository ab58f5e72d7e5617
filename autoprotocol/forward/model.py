"""What is imaged and what is asked of it, as plain records that `jit` takes as static."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from autoprotocol.forward.distributions import Marginal
from autoprotocol.forward.parameters import PoolLayout, group_of, key_of
from autoprotocol.forward.prior import Prior
from autoprotocol.schedule.acquisition import Acquisition

SolverName: TypeAlias = Literal["numerical", "analytical", "auto"]

_UNITS = {"mm": "mM", "hz": "1/s", "s": "s", "ppm": "ppm"}


class KnownMap(NamedTuple):
    """A measured map, and the standard deviations of its two kinds of error."""

    name: str
    relative_error: float = 0.0
    """Divided by the true value."""
    absolute_error: float = 0.0
    """In the quantity's unit."""
    correlation: tuple[tuple[str, float], ...] = ()
    """Of its error with other maps' errors."""

    @property
    def is_exact(self) -> bool:
        return not (self.relative_error or self.absolute_error)

    def sd(self, value: Any) -> Any:
        """Of both errors together, for a number or an array of true values."""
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
    """

    acquisition: Acquisition
    prior: Prior
    estimate: tuple[str, ...] = ()
    known: tuple[KnownMap, ...] = ()
    noise: float = 0.01
    m0_known: bool = False

    @property
    def priors(self) -> dict[str, Marginal]:
        """The marginal of every parameter and variable, by name."""
        return dict(self.prior.marginals)

    @property
    def parameters(self) -> tuple[tuple[str, Marginal], ...]:
        """The items of `priors`."""
        return tuple(self.prior.marginals.items())

    @property
    def pools(self) -> tuple[PoolLayout, ...]:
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
    def error_correlation(self) -> np.ndarray:
        """The correlation matrix of the errors of `inexact_maps`."""
        names = [known.name for known in self.inexact_maps]
        matrix = np.eye(len(names))
        for i, known in enumerate(self.inexact_maps):
            for other, value in known.correlation:
                if other in names:
                    matrix[i, names.index(other)] = matrix[names.index(other), i] = value
        return matrix

    @property
    def error_whitening(self) -> np.ndarray:
        """The matrix that decorrelates the standardized errors of `measurements`."""
        matrix = np.eye(len(self.measurements))
        count = len(self.inexact_maps)
        matrix[:count, :count] = np.linalg.inv(np.linalg.cholesky(self.error_correlation))
        return matrix

    def without(self, pools: Collection[str]) -> "Model":
        """Remove pools, with the targets and the known maps that belong to them."""
        prior = self.prior.without(pools)
        kept = {name for name in prior.marginals if group_of(name) not in pools}
        return replace(
            self,
            prior=prior,
            estimate=tuple(name for name in self.estimate if name in kept),
            known=tuple(known for known in self.known if known.name in kept),
        )


def unit_of(name: str) -> str:
    """The unit that a name ends in, such as "mM" for `agent_mm`; "" if it ends in none."""
    stem, _, ending = key_of(name).rpartition("_")
    return _UNITS.get(ending, "") if stem else ""
