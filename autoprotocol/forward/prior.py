"""The distribution of tissues. Importing this module, and building a prior, do not import JAX."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.forward import derived
from autoprotocol.forward.definitions import (
    Value,
    checked_parts,
    implied_formulas,
    in_dependency_order,
)
from autoprotocol.forward.distributions import Distribution, Marginal, Summary, array_namespace
from autoprotocol.forward.formula import Formula
from autoprotocol.forward.joint import Mixture, SampleTable
from autoprotocol.forward.parameters import PoolLayout, PriorError, group_of

if TYPE_CHECKING:
    from jax import Array
    from jaxtyping import Float

    from autoprotocol.physics.pools import Tissue
    from autoprotocol.units import Values

MAX_REDRAWS = 200
SELECTORS = 2
"""Uniform numbers that a draw needs beside one for each varying quantity: a class and a row."""
_REFERENCE_DRAWS = 2**14
_HOPELESS_DRAWS = 500  # if none of this many has T2 ≤ T1, redrawing will not end in time
_MIN_UNIT_SD = 3e-3  # so that perfectly correlated quantities leave the precision finite
_MAX_SEMISOLID_T2_S = 1e-3


class Moments(NamedTuple):
    """The mean and the covariance of some axes of the unit box."""

    mean: Float[np.ndarray, " axis"]
    covariance: Float[np.ndarray, "axis axis"]


@dataclass(frozen=True, init=False)
class Prior:
    """The tissues that a scan may meet: how they are drawn, and what follows from a draw.

    A quantity is a parameter, such as `water.t1_s` or `amide.k_hz`, or a variable, such as `ph`.
    Each is free or has a formula. The free ones that vary are the axes of the unit box. A prior is
    immutable and hashable, so it can be a static argument of `jax.jit`.

    Args:
        values: Each quantity by name, in the unit that its name ends in: a number, a uniform range
            `(low, high)`, a `Distribution`, or a formula as text. Water needs `t1_s` and `t2_s`. A
            pool needs those, `shift_ppm`, `k_hz`, and either `f` or `concentration_mm` with
            `protons`; `lineshape` makes it semisolid. `field.b0_shift_ppm` is 0 and
            `field.b1_scale` is 1 unless given.
        samples: Correlated quantities, as columns of shape (row,) by name. They replace `values`.
        classes: A mixture. Each class has a `share`, and numbers, ranges or distributions by name
            that replace `values`. Shares are relative, and equal if none is given.
        pools: The exchanging pools. By default, every group that the names mention.

    Raises:
        InputError: For a missing or unknown name, a cycle of formulas, or a value that is not
            finite or not physical anywhere in the unit box.

    Example:
        >>> prior = Prior({
        ...     "ph": (6.0, 7.6), "water.t1_s": (1, 3), "water.t2_s": 0.1,
        ...     "a.shift_ppm": 4.2, "a.f": Distribution.log_uniform(1e-4, 1e-3),
        ...     "a.k_hz": "300 * 10 ** (ph - 6.8)", "a.t1_s": 1, "a.t2_s": 0.03,
        ... })
        >>> prior.varying
        ('ph', 'water.t1_s', 'a.f')
    """

    definitions: tuple[tuple[str, Distribution | Formula], ...]
    pools: tuple[PoolLayout, ...]
    table: SampleTable | None
    mixture: Mixture | None

    def __init__(
        self,
        values: Mapping[str, Value],
        *,
        samples: Mapping[str, Any] | None = None,
        classes: Mapping[str, Mapping[str, Value]] | None = None,
        pools: Sequence[PoolLayout] | None = None,
    ) -> None:
        parts = checked_parts(
            values, {} if samples is None else dict(samples), classes or {}, pools
        )
        fields = parts._asdict() | {"definitions": tuple(parts.definitions.items())}
        self.__dict__.update(fields)
        self._check_relaxation()

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.definitions, self.pools, self.table, self.mixture))

    @functools.cached_property
    def formulas(self) -> Mapping[str, Formula]:
        """The quantities that have a formula, each after those that it reads."""
        written = {name: x for name, x in self.definitions if isinstance(x, Formula)}
        return in_dependency_order(written | implied_formulas(dict(self.definitions), self.pools))

    @functools.cached_property
    def varying(self) -> tuple[str, ...]:
        """The free quantities that have a range: the axes of the unit box."""
        return tuple(n for n, x in self.definitions if isinstance(x, Distribution) and x.width)

    @property
    def correlated(self) -> tuple[str, ...]:
        """The axes that the table or the mixture draws."""
        return tuple(name for joint in self._joints for name in joint.names)

    @functools.cached_property
    def marginals(self) -> Mapping[str, Marginal]:
        """Every quantity's `low`, `high`, `width`, `middle` and `spread`, by name."""
        marginals = self._free_marginals
        if self.formulas:
            marginals = marginals | derived.summaries(
                self.formulas, marginals, self.reference_draws
            )
        return {name: marginals[name] for name, _ in self.definitions}

    def sample(self, key: Array, voxels: int) -> dict[str, Float[Array, " voxel"]]:
        """Draw tissues. One in which a pool's T2 is above its T1 is drawn again.

        Args:
            key: A JAX random key.
            voxels: How many.

        Returns:
            Every quantity that varies, free or not, by name.
        """
        from autoprotocol.forward.draws import sample

        return sample(self, key, voxels)

    def moments(self, names: Sequence[str] | None = None) -> Moments:
        """The mean and the covariance in the unit box, which the bound and the fits use.

        Independent ranges have their own moments, without regard to T2 ≤ T1.

        Args:
            names: Some of `varying`, in any order. By default, all of it.

        Returns:
            `mean` of shape (axis,), and `covariance` of shape (axis, axis).
        """
        axes = [self.varying.index(name) for name in (self.varying if names is None else names)]
        mean, covariance = self._moments
        return Moments(mean[axes], covariance[np.ix_(axes, axes)])

    def to_unit(
        self, values: Mapping[str, Any], names: Sequence[str] | None = None
    ) -> Float[Any, "*voxel axis"]:
        """Map values to the unit box, in which each range runs from 0 to 1.

        A log range is mapped logarithmically. Fits, networks and the bound all use this map.

        Args:
            values: NumPy or JAX arrays of shape (*voxel,) by name, in the names' units.
            names: The axes. By default, `varying`.
        """
        names = self.varying if names is None else names
        columns = [self.marginals[name].coordinate(values[name]) for name in names]
        return array_namespace(*columns).stack(columns, axis=-1)

    def from_unit(
        self, points: Float[Any, "*voxel axis"], names: Sequence[str] | None = None
    ) -> dict[str, Float[Any, "*voxel"]]:
        """Invert `to_unit`.

        Args:
            points: In the unit box.
            names: Their axes. By default, `varying`.
        """
        names = self.varying if names is None else names
        return {name: self.marginals[name].at(points[..., i]) for i, name in enumerate(names)}

    def evaluate(
        self, values: Mapping[str, Any], names: Collection[str] | None = None
    ) -> dict[str, Any]:
        """Compute quantities, such as the targets, from the values of others.

        Args:
            values: Numbers, NumPy arrays or JAX arrays by name, which broadcast together. A free
                quantity that is left out takes its `middle`. A value for a formula replaces it,
                unless everything that the formula varies with is given too.
            names: What to return. By default, every quantity.

        Returns:
            Each quantity by name. One that depends on no given array is a number.
        """
        known = {name: x.middle for name, x in self._free_marginals.items()} | dict(values)
        needed = self.formulas if names is None else self.dependencies(names)
        for name, formula in self.formulas.items():
            if name in needed and (name not in values or self._is_determined(name, values)):
                known[name] = formula.evaluate(known)
        return {name: known[name] for name in (self.marginals if names is None else names)}

    def tissue(self, values: Mapping[str, Any], b0_t: float) -> Tissue:
        """The pools that the simulator plays, with rates in 1/s and shifts in rad/s.

        Args:
            values: As for `evaluate`.
            b0_t: The field, in T.
        """
        from autoprotocol.forward.tissue import pools_at

        return pools_at(self, values, b0_t)

    def check_consistent(self, values: Mapping[str, Any]) -> None:
        """Refuse values that give a formula, and all that it varies with, and disagree.

        Args:
            values: As for `evaluate`, but not traced by JAX.
        """
        for name in self.formulas:
            if name in values and self._is_determined(name, values):
                computed = self.evaluate(values, [name])[name]
                if not np.allclose(
                    values[name], computed, 1e-3, 1e-4 * self.marginals[name].spread
                ):
                    axes = ", ".join(self.axes_of([name]))
                    raise InputError(
                        f"the values of {name} differ from what its formula gives for the values "
                        f"of {axes}. Leave out {name} to compute it, or {axes} to replace it."
                    )

    def clipped(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Move each axis that a formula reads into its range, outside which that may be undefined.

        Args:
            values: NumPy arrays by name, such as measured maps.
        """
        inside = {
            name: np.clip(values[name], self.marginals[name].low, self.marginals[name].high)
            for name in self.axes_of(self.formulas)
            if name in values
        }
        return {**values, **inside}

    def dependencies(self, names: Collection[str]) -> set[str]:
        """Find some quantities, and all that their formulas read, directly or not.

        Args:
            names: Those quantities.
        """
        needed = set(names)
        for name, formula in reversed(list(self.formulas.items())):
            if name in needed:
                needed.update(formula.names)
        return needed

    def axes_of(self, names: Collection[str]) -> tuple[str, ...]:
        """Find the axes of the unit box that some quantities vary with.

        Args:
            names: Those quantities.
        """
        needed = self.dependencies(names)
        return tuple(name for name in self.varying if name in needed)

    def independent(self) -> dict[str, Distribution]:
        """Each parameter as a free quantity over its own range, for building a related prior."""
        return {
            name: x if isinstance(x, Distribution) else Distribution(x.low, x.high)
            for name, x in self.marginals.items()
            if group_of(name)
        }

    def without(self, pools: Collection[str]) -> Prior:
        """Remove pools, and the variables that then say nothing about the signals.

        Args:
            pools: Their names.
        """
        kept = self.dependencies([n for n in self.marginals if group_of(n) not in ("", *pools)])
        for name, formula in self.formulas.items():
            if not group_of(name) and kept.issuperset(self.axes_of([name])):
                kept |= self.dependencies(formula.names) | {name}
        remaining = [pool for pool in self.pools if pool.name not in pools]
        values = dict(self.definitions)
        values |= {n: x for n, x in self.formulas.items() if group_of(n) in pools}
        classes = {}
        if self.mixture:
            for i, label in enumerate(self.mixture.class_names):
                class_values = {name: x[i] for name, x in self.mixture.columns if name in kept}
                classes[label] = {"share": self.mixture.shares[i], **class_values}
        return Prior(
            {name: x for name, x in values.items() if name in kept},
            samples={n: x for n, x in self.table.columns if n in kept} if self.table else None,
            classes=classes,  # type: ignore[arg-type]
            pools=remaining,
        )

    def from_uniform(self, uniform: Float[Values, "number voxel"]) -> dict[str, Any]:
        """Turn uniform numbers into values of the axes, without regard to T2 ≤ T1.

        Args:
            uniform: A row for each of `varying`. With a table or a mixture, `SELECTORS` more
                follow, and the last picks the class.
        """
        by_name = dict(zip(self.varying, uniform))
        values = {
            name: x.quantile(by_name[name])
            for name, x in self.definitions
            if isinstance(x, Distribution) and name in by_name and name not in self.correlated
        }
        if self.table:
            values |= self.table.draw(uniform[-2], by_name)
        if self.mixture:
            values |= self.mixture.draw(uniform[-1], by_name)
        return values

    @functools.cached_property
    def relaxation_pairs(self) -> tuple[tuple[str, str], ...]:
        """The names of T1 and T2, for water and then for each pool."""
        groups = ("water", *(pool.name for pool in self.pools))
        return tuple((f"{group}.t1_s", f"{group}.t2_s") for group in groups)

    @functools.cached_property
    def reference_draws(self) -> Mapping[str, Float[np.ndarray, " voxel"]]:
        """A fixed sample of the axes, from which moments without a closed form are taken."""
        # NumPy guarantees this generator's stream, so a stored run gets the same ranges again.
        rng = np.random.RandomState(0)
        uniform = rng.random_sample((len(self.varying) + SELECTORS, _REFERENCE_DRAWS))
        uniform[-1] = (np.arange(_REFERENCE_DRAWS) + 0.5) / _REFERENCE_DRAWS
        uniform[-2] = rng.permutation(uniform[-1])
        values = self.from_uniform(uniform)
        pending = np.arange(_REFERENCE_DRAWS)
        for _ in range(MAX_REDRAWS):
            tissues = self._with_formulas({name: x[pending] for name, x in values.items()})
            excess = {t2: tissues[t2] > tissues[t1] for t1, t2 in self.relaxation_pairs}
            is_invalid = functools.reduce(np.logical_or, excess.values(), pending < 0)
            pending = pending[is_invalid]
            if not pending.size:
                return values
            if is_invalid.all() and pending.size > _HOPELESS_DRAWS:
                break
            fresh = np.vstack(
                [rng.random_sample((len(uniform) - 1, len(pending))), uniform[-1:, pending]]
            )
            for name, x in self.from_uniform(fresh).items():
                values[name][pending] = x
        name = max(excess, key=lambda t2: np.sum(excess[t2]))
        label = None
        if self.mixture and name in self.mixture.names:
            label = self.mixture.class_names[self.mixture.class_of(uniform[-1, pending])[0]]
        raise PriorError(
            name,
            f"{name} is above {group_of(name)}.t1_s in nearly all tissues"
            f"{f' of the class {label}' if label else ''}, but T2 cannot be above T1. Lower it; "
            "both are times in seconds, not rates.",
            label,
        )

    @property
    def _joints(self) -> list[SampleTable | Mixture]:
        return [joint for joint in (self.table, self.mixture) if joint]

    def _with_formulas(self, axes: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Like `evaluate`, for values of all axes, before the marginals are known."""
        values = {n: x.low for n, x in self.definitions if isinstance(x, Distribution)} | dict(axes)
        for name, formula in self.formulas.items():
            values[name] = formula.evaluate(values)
        return values

    def _is_determined(self, name: str, values: Collection[str]) -> bool:
        axes = self.axes_of([name])
        return bool(axes) and all(axis in values for axis in axes)

    @functools.cached_property
    def _free_marginals(self) -> dict[str, Marginal]:
        marginals: dict[str, Marginal] = {
            name: x for name, x in self.definitions if isinstance(x, Distribution)
        }
        for joint in self._joints:
            for name, ends in joint.ranges.items():
                draws = self.reference_draws[name]
                marginals[name] = Summary(
                    ends.low,
                    ends.high,
                    "samples" if joint is self.table else "classes",
                    float(draws.mean()),
                    float(draws.std()),
                    ends.is_log,
                )
        return marginals

    @functools.cached_property
    def _moments(self) -> Moments:
        definitions: dict[str, Any] = dict(self.definitions)
        pairs = [definitions[name].unit_moments for name in self.varying]
        mean, sd = np.reshape(pairs, (-1, 2)).T.copy()
        covariance = np.diag(sd**2)
        for joint in self._joints:
            axes = [self.varying.index(name) for name in joint.names]
            points = self.to_unit(self.reference_draws, joint.names)
            variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
            mean[axes] = points.mean(axis=0)
            floored = np.maximum(variances, _MIN_UNIT_SD**2)
            covariance[np.ix_(axes, axes)] = (directions * floored) @ directions.T
        return Moments(mean, covariance)

    def _check_relaxation(self) -> None:
        definitions = dict(self.definitions)
        for t1_name, t2_name in self.relaxation_pairs:
            t1 = definitions[t1_name]
            t2 = definitions[t2_name]
            if isinstance(t1, Formula) or isinstance(t2, Formula):
                continue  # `reference_draws` checks those
            if t2.low > t1.high or (t2.low == t1.high and (t1.width or t2.width)):
                raise PriorError(
                    t2_name,
                    f"{t2_name} is at least {t2.low:g} s and t1_s at most {t1.high:g} s, but T2 "
                    "cannot be above T1. Lower t2_s; both are times in seconds, not rates.",
                )
        marginals = self.marginals  # which checks the formulas
        for name in (f"{pool.name}.t2_s" for pool in self.pools if pool.lineshape):
            if marginals[name].high > _MAX_SEMISOLID_T2_S:
                raise PriorError(
                    name,
                    f"{name} reaches {marginals[name].high:g} s, but a semisolid pool's is at most "
                    f"{_MAX_SEMISOLID_T2_S:g}. Write 10 µs as 10e-6, or remove the lineshape.",
                )
