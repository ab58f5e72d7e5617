"""The interface of an objective, and the batch of tissues on which it is evaluated."""

import abc
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, PyTree

from autoprotocol.design.bound import OneSolver
from autoprotocol.errors import InputError, check_range
from autoprotocol.estimators.choices import NOISE_LEVELS
from autoprotocol.forward.draws import Parameters, draw
from autoprotocol.forward.model import KnownMap, Model
from autoprotocol.forward.noise import RicianNoise
from autoprotocol.forward.prior import Prior
from autoprotocol.forward.signals import signals
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule

_NOISE_STREAM = 2**16  # folded into the key that drew the tissues, clear of that draw's own keys


class Tissues(Mapping[str, Array]):
    """A batch of tissues from the prior: `tissues["amine.k_hz"]` has shape (tissue,).

    A search makes these. An objective only reads them.

    Args:
        model: What they were drawn from, or None for an objective of the schedule alone.
        values: Each quantity that varies, by name, in the unit that its name ends in.
        key: The key that drew them.
        solver: The solver that the search has chosen for this evaluation.
    """

    def __init__(
        self, model: Model | None, values: Parameters, key: Array, solver: OneSolver
    ) -> None:
        self._model = model
        self._values = values
        self._key = key
        self.solver = solver

    @property
    def model(self) -> Model:
        """The model that the tissues were drawn from."""
        if self._model is None:
            raise InputError(
                "the objective uses tissues, but has no prior to draw them from. Give it a prior "
                "and a noise, or pass model=scenario.model to the search."
            )
        return self._model

    @property
    def key(self) -> Array:
        """A random key of this batch, independent of its tissues."""
        return jax.random.fold_in(self._key, _NOISE_STREAM)

    def __getitem__(self, name: str) -> Float[Array, " tissue"]:
        if name in self._values:
            return self._values[name]
        if name not in self.model.priors:
            raise KeyError(f"{name} is none of {', '.join(self.model.priors)}")
        value = self.model.prior.evaluate(self._values, [name])[name]
        return jnp.broadcast_to(jnp.asarray(value, float), self._count)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def simulate(
        self, schedule: Schedule, changes: Mapping[str, ArrayLike] | None = None
    ) -> Float[Array, "tissue image"]:
        """Simulate these tissues without noise.

        Args:
            schedule: The schedule to play, usually the candidate that the objective was given.
            changes: Values that replace the drawn ones, in the scenario's units. Each is a number
                or has shape (tissue,). `{"amine.concentration_mm": 0}` removes that solute.

        Returns:
            Signals divided by that of a fully relaxed 90° image.
        """
        values = {n: x for n, x in self._values.items() if n not in self.model.prior.formulas}
        for name, value in (changes or {}).items():
            if name not in self.model.priors:
                raise InputError(
                    f"the objective changes {name!r}, which is no parameter. Use one of "
                    f"{', '.join(self.model.priors)}."
                )
            if formula := self.model.prior.formulas.get(name):
                raise InputError(
                    f"the objective changes {name}, which is computed from "
                    f"{', '.join(formula.names)}. Change one of those."
                )
            values[name] = jnp.broadcast_to(jnp.asarray(value, float), self._count)
        return signals(self.model, schedule, values, self.solver)

    def measure(self, schedule: Schedule) -> Float[Array, "tissue image"]:
        """Simulate these tissues with the model's noise, which is the same at every call.

        Args:
            schedule: The schedule to play.

        Returns:
            Magnitudes divided by the signal of a fully relaxed 90° image.
        """
        return RicianNoise(self.model.noise).sample(self.key, self.simulate(schedule))

    @property
    def _count(self) -> int:
        return max((len(value) for value in self._values.values()), default=1)


@dataclasses.dataclass(frozen=True)
class Objective(abc.ABC):
    """What a search minimizes. A subclass defines `loss`.

    Whatever is left as None comes from the scenario, or from the `model` given to `Search.run`.

    Attributes:
        prior: The tissues that the loss is evaluated on.
        noise: The noise, or its standard deviation divided by the signal of a fully relaxed 90°
            image.
        targets: The names of the quantities to estimate.
        known: The maps that come with a scan. A bare name is a map without error.
        m0_known: Whether a fully relaxed image comes with a scan, and gives the signals' scale.
    """

    prior: Prior | None = None
    noise: RicianNoise | float | None = None
    targets: Sequence[str] | None = None
    _: dataclasses.KW_ONLY
    known: Sequence[KnownMap | str] | None = None
    m0_known: bool | None = None

    needs_targets: ClassVar[bool] = False
    """True for a loss that means nothing without targets."""

    @staticmethod
    def from_function(
        function: LossFunction,
        prior: Prior | None = None,
        noise: RicianNoise | float | None = None,
    ) -> Objective:
        """Make an objective of a plain function, with tissues of its own.

        Args:
            function: A JAX function `f(schedule)` or `f(schedule, tissues)` that returns the
                number to minimize.
            prior: The tissues that it is given.
            noise: The noise, or its standard deviation.
        """
        if callable(function) and not isinstance(function, type):
            for count in (1, 2):
                if _accepts(function, count):
                    return _FunctionObjective(
                        prior, noise, function=function, takes_tissues=count == 2
                    )
        raise InputError(
            f"the objective is {function!r}. Give an object such as CramerRao(), or a function "
            "f(schedule) or f(schedule, tissues) that returns the number to minimize."
        )

    @abc.abstractmethod
    def loss(self, schedule: Schedule, tissues: Tissues) -> Float[Array, ""]:
        """Score a schedule on a batch of tissues. Lower is better.

        JAX compiles and differentiates it with respect to the schedule.

        Args:
            schedule: A candidate within the limits. Each field has shape (image,).
            tissues: New draws at each step of a descent, and fixed ones for validation.
        """

    @property
    def name(self) -> str:
        """What reports call it."""
        return type(self).__name__

    def draw(self, model: Model, key: Array, count: int) -> Parameters:
        """Draw `count` tissues to evaluate the loss on.

        Args:
            model: Holds the prior.
            key: A JAX random key.
            count: The number of tissues.

        Returns:
            Each quantity that varies, by name, with shape (count,).
        """
        return draw(model, key, count)

    def statistics(self, schedule: Schedule, tissues: Tissues) -> PyTree[Array]:
        """Evaluate one validation batch, to a tree of arrays for `validation_loss`.

        Args:
            schedule: A candidate within the limits.
            tissues: One of the fixed batches.
        """
        return self.loss(schedule, tissues)

    def validation_loss(self, statistics: Sequence[PyTree[Array]]) -> float:
        """Pool the `statistics` of several batches into the loss of all their tissues.

        Args:
            statistics: One entry for each batch.
        """
        return float(np.mean(statistics))

    def reported(self, loss: float) -> float:
        """Convert a loss to the value that a design's history shows.

        Args:
            loss: A value of `validation_loss`.
        """
        return loss

    def weighted(self, weights: Mapping[str, float]) -> Self:
        """Adopt a scenario's weights of the targets, if this objective has any use for them.

        Args:
            weights: How many times each target's error counts, by name.
        """
        return self

    def model(self, acquisition: Acquisition, default: Model | None = None) -> Model | None:
        """Build the model to draw tissues from, taking from `default` what is not given here.

        Args:
            acquisition: The protocol and the scanner, as in `space.limits.acquisition`.
            default: The scenario's model, or the one given to `Search.run`, if any.

        Returns:
            The model, or None if neither has a prior.
        """
        given = self._model_fields()
        if default is None:
            if self.prior is None:
                return None
            if self.noise is None:
                raise InputError(
                    f"{self.name} has a prior but no noise. Give its sd, as noise=0.01."
                )
            default = Model(acquisition, self.prior)
        model = dataclasses.replace(default, acquisition=acquisition, **given)
        if self.needs_targets and not model.estimate:
            raise InputError(
                f"{self.name} has no targets. Give targets=[...], from {', '.join(model.varying)}."
            )
        return model

    def _model_fields(self) -> dict[str, Any]:
        """The fields of a `Model` that this objective states."""
        if not isinstance(self.prior, Prior | None):
            raise InputError(f"the prior is {self.prior!r}. Give a Prior, such as scenario.prior.")
        for field in ("targets", "known"):
            if isinstance(names := getattr(self, field), str):
                raise InputError(f"{field} is one string. Give a list: [{names!r}].")
        noise = self.noise.sd if isinstance(self.noise, RicianNoise) else self.noise
        fields: dict[str, Any] = {"prior": self.prior, "m0_known": self.m0_known}
        if noise is not None:
            check_range("the noise", noise, *NOISE_LEVELS)
            fields["noise"] = float(noise)
        if self.targets is not None:
            fields["estimate"] = tuple(self.targets)
        if self.known is not None:
            fields["known"] = tuple(KnownMap(x) if isinstance(x, str) else x for x in self.known)
        return {name: value for name, value in fields.items() if value is not None}


type LossFunction = Callable[[Schedule], Array] | Callable[[Schedule, Tissues], Array]


@dataclasses.dataclass(frozen=True)
class _FunctionObjective(Objective):
    function: Callable[..., Array] = dataclasses.field(kw_only=True)
    takes_tissues: bool = dataclasses.field(kw_only=True)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def loss(self, schedule: Schedule, tissues: Tissues) -> Float[Array, ""]:
        return self.function(schedule, tissues) if self.takes_tissues else self.function(schedule)


def _accepts(function: Callable[..., Array], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError, ValueError:
        return False
    return True
