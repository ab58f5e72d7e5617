"""The keys of a scenario that say what is imaged and what is asked of it."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from autoprotocol.errors import InputError
from autoprotocol.forward.distributions import Distribution
from autoprotocol.forward.formula import Formula
from autoprotocol.forward.model import KnownMap, Model
from autoprotocol.forward.parameters import LIMITS, MAX_MAGNITUDE
from autoprotocol.forward.prior import Prior
from autoprotocol.scenario.classes import TissueClass
from autoprotocol.scenario.parameters import parameter_within
from autoprotocol.scenario.samples import Samples
from autoprotocol.scenario.sequence import Scanner
from autoprotocol.scenario.source import Source
from autoprotocol.scenario.values import Section, number_within
from autoprotocol.schedule.acquisition import Acquisition

MAX_POOLS = 20
type Parameter = Distribution | Formula
_T1 = Annotated[Parameter, parameter_within(*LIMITS["t1_s"])]
_T2 = Annotated[Parameter, parameter_within(*LIMITS["t2_s"])]
_Variable = Annotated[Parameter, parameter_within(-MAX_MAGNITUDE, MAX_MAGNITUDE)]


class Water(Section):
    """Free water. The samples or the classes may give a key instead."""

    t1_s: _T1 | None = None
    """Longitudinal relaxation time."""
    t2_s: _T2 | None = None
    """Transverse relaxation time."""


class Pool(Section):
    """A pool that exchanges with water. The samples or the classes may give a key instead."""

    lineshape: Literal["lorentzian", "super-lorentzian", "gaussian"] | None = None
    """Makes the pool semisolid. One pool can be."""
    shift_ppm: Annotated[Parameter, parameter_within(*LIMITS["shift_ppm"])] | None = None
    """From water; positive is the amide side."""
    f: Annotated[Parameter, parameter_within(*LIMITS["f"])] | None = None
    """Protons relative to water's. Give this, or `concentration_mm` with `protons`."""
    concentration_mm: Annotated[Parameter, parameter_within(*LIMITS["concentration_mm"])] | None = (
        None
    )
    """Relative to 110,000 mM of water protons."""
    protons: Annotated[float, number_within(1e-3, 1e6)] | None = None
    """The exchanging protons of each molecule."""
    k_hz: Annotated[Parameter, parameter_within(*LIMITS["k_hz"])] | None = None
    """The exchange rate from the pool to water, per second."""
    t1_s: _T1 | None = None
    """Longitudinal relaxation time."""
    t2_s: _T2 | None = None
    """Transverse relaxation time. A semisolid pool's is at most 0.001."""


class Tissue(Section):
    """Water and its pools, and how their parameters vary together."""

    water: Water = Water()
    """Free water."""
    pools: dict[str, Pool] = Field(default={}, max_length=MAX_POOLS)
    """The pools that exchange with water, under your own names."""
    samples: Samples | None = None
    """A table of correlated values, with parameter names as headings. Its columns replace those
    parameters' keys, which may be left out."""
    classes: dict[str, TissueClass] | None = None
    """A mixture of tissues, under your own names. A class's values replace those parameters' keys,
    which may be left out if every class gives them."""


class FieldErrors(Section):
    """How the fields in a voxel differ from the nominal ones."""

    b0_shift_ppm: Annotated[Parameter, parameter_within(*LIMITS["b0_shift_ppm"])] = Distribution(
        0, 0
    )
    """Moves every pool by this much."""
    b1_scale: Annotated[Parameter, parameter_within(*LIMITS["b1_scale"])] = Distribution(1, 1)
    """Scales saturation and excitation."""


def prior_of(
    variables: Mapping[str, Parameter] | None, tissue: Tissue, field: FieldErrors
) -> Prior:
    """Build the prior of these sections. Raises `PriorError` if they do not fit together."""
    values: dict[str, Any] = dict(variables or {})
    groups: dict[str, Section] = {"water": tissue.water, **tissue.pools, "field": field}
    for group, section in groups.items():
        given = ((key, x) for key, x in section if x is not None or key == "lineshape")
        values |= {f"{group}.{key}": x for key, x in given}
    classes = ((name, tuple(x.items())) for name, x in (tissue.classes or {}).items())
    return _cached_prior(
        tuple(values.items()), tuple((tissue.samples or {}).items()), tuple(classes)
    )


@functools.lru_cache(maxsize=32)
def _cached_prior(values: tuple, samples: tuple, classes: tuple) -> Prior:
    """A prior with formulas or samples takes a moment to check, and is asked for often."""
    return Prior(dict(values), samples=dict(samples), classes={n: dict(x) for n, x in classes})


def longest_water_t2_s(sections: Mapping[str, Any]) -> float:
    """From the sections that pydantic has validated so far; 0 if they hold a mistake."""
    with contextlib.suppress(KeyError, InputError):
        prior = prior_of(sections["variables"], sections["tissue"], sections["field"])
        return prior.marginals["water.t2_s"].high
    return 0.0


class MapError(Section):
    """The Gaussian errors of a known map."""

    relative_error: Annotated[float, number_within(0, 1)] = 0.0
    """The sd of the map's error, divided by its value."""
    absolute_error: Annotated[float, number_within(0, 1e6)] = 0.0
    """The sd of a further error, in the parameter's unit."""
    correlation: dict[str, Annotated[float, number_within(-1, 1)]] | None = None
    """Of the map's error with other known maps' errors."""

    def record(self, name: str) -> KnownMap:
        correlation = tuple((self.correlation or {}).items())
        return KnownMap(name, self.relative_error, self.absolute_error, correlation)


def names_to_mapping(raw: Any) -> Any:
    """`known` is a list of names, a mapping from names to errors, or a list of both."""
    merged: dict[Any, Any] = {}
    for item in raw if isinstance(raw, list | tuple) else [raw]:
        if isinstance(item, dict):
            merged |= item
        elif isinstance(item, str):
            merged[item] = None
        elif item is not None:
            raise ValueError("must list parameter names, as in [water.t1_s].")
    return {name: {} if error is None else error for name, error in merged.items()}


class Specimen(Section):
    """A scanner, and what is put into it."""

    scanner: Scanner
    """The field, the file target and the hardware limits."""
    variables: dict[str, _Variable] | None = None
    """Your own quantities, free or as formulas. Formulas can read them, and any of them can be
    estimated or known."""
    tissue: Tissue
    """What a voxel holds."""
    field: FieldErrors = FieldErrors()
    """The errors of B0 and B1."""

    @property
    def prior(self) -> Prior:
        """The distribution of tissues."""
        return prior_of(self.variables, self.tissue, self.field)


class Question(Specimen):
    """A specimen, and what is to be estimated of it."""

    estimate: list[str] = Field(min_length=1)
    """The parameters or variables to map, such as `amine.k_hz`. Each must vary."""
    known: Annotated[dict[str, MapError], BeforeValidator(names_to_mapping)] = Field(default={})
    """Parameters that you bring maps of: a list of names, or their errors by name."""
    noise: Annotated[float, number_within(1e-6, 0.2)]
    """The sd of each noise channel, divided by the signal of a fully relaxed 90° image."""
    m0: Literal["unknown", "known"] = "unknown"
    """`known` if you bring that image. It counts as exact and costs no scan time."""

    _source: Source = PrivateAttr(default_factory=Source)

    @property
    def source(self) -> Source:
        return self._source

    def model_for(self, acquisition: Acquisition) -> Model:
        """The estimation problem, for a schedule that is played like this."""
        return Model(
            acquisition=acquisition,
            prior=self.prior,
            estimate=tuple(self.estimate),
            known=tuple(error.record(name) for name, error in self.known.items()),
            noise=self.noise,
            m0_known=self.m0 == "known",
        )
