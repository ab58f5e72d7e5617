"""The keys of a scenario that say what is imaged and what is asked of it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from autoprotocol import units
from autoprotocol.forward.model import KnownMap, Model, PoolLayout, Prior
from autoprotocol.scenario.parameters import prior_within
from autoprotocol.scenario.sequence import Scanner
from autoprotocol.scenario.source import Source
from autoprotocol.scenario.values import (
    Section,
    number_within,
)
from autoprotocol.schedule.acquisition import Acquisition

MAX_POOLS = 20
_T1 = Annotated[Prior, prior_within(1e-4, 100)]
_T2 = Annotated[Prior, prior_within(1e-7, 100)]


class Water(Section):
    t1_s: _T1
    """Longitudinal relaxation time."""
    t2_s: _T2
    """Transverse relaxation time."""


class Pool(Section):
    lineshape: Literal["lorentzian", "super-lorentzian", "gaussian"] | None = None
    """Makes the pool semisolid. One pool can be."""
    shift_ppm: Annotated[Prior, prior_within(-1000, 1000)]
    """From water; positive is the amide side."""
    f: Annotated[Prior, prior_within(0, 1)] | None = None
    """Protons relative to water's. Give this, or `concentration_mm` with `protons`."""
    concentration_mm: Annotated[Prior, prior_within(0, units.WATER_PROTONS_MM)] | None = None
    """Against 110,000 mM of water protons."""
    protons: Annotated[float, number_within(1e-3, 1e6)] | None = None
    """That exchange, in each molecule."""
    k_hz: Annotated[Prior, prior_within(0, 1e6)]
    """The rate from the pool to water, per second."""
    t1_s: _T1
    """Longitudinal relaxation time."""
    t2_s: _T2
    """Transverse relaxation time. A semisolid pool's is at most 0.001."""


class Tissue(Section):
    water: Water
    """Free water."""
    pools: dict[str, Pool] = Field(default={}, max_length=MAX_POOLS)
    """The pools that exchange with water, under your own names."""


class FieldErrors(Section):
    b0_shift_ppm: Annotated[Prior, prior_within(-10, 10)] = Prior(0, 0)
    """Moves every pool by this much."""
    b1_scale: Annotated[Prior, prior_within(0.01, 3)] = Prior(1, 1)
    """Scales saturation and excitation."""


class MapError(Section):
    relative_error: Annotated[float, number_within(0, 1)] = 0.0
    """The sd of the map's error, over its value."""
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
    scanner: Scanner
    """The field, the file target and the hardware limits."""
    tissue: Tissue
    """What a voxel holds."""
    field: FieldErrors = FieldErrors()
    """The errors of B0 and B1."""


class Question(Specimen):
    """A specimen, and what is to be estimated of it."""

    estimate: list[str] = Field(min_length=1)
    """The parameters to map, such as `amine.k_hz`. Each needs a range."""
    known: Annotated[dict[str, MapError], BeforeValidator(names_to_mapping)] = Field(default={})
    """Parameters that you bring maps of: a list of names, or their errors by name."""
    noise: Annotated[float, number_within(1e-6, 0.2)]
    """The sd of each noise channel, over the signal of a fully relaxed 90° image."""
    m0: Literal["unknown", "known"] = "unknown"
    """`known` if you bring that image. It counts as exact and costs no scan time."""

    _source: Source = PrivateAttr(default_factory=Source)

    @property
    def source(self) -> Source:
        return self._source

    def model_for(self, acquisition: Acquisition) -> Model:
        pools = self.tissue.pools
        groups: dict[str, Section] = {"water": self.tissue.water, **pools, "field": self.field}
        return Model(
            acquisition=acquisition,
            pools=tuple(PoolLayout(name, p.lineshape, p.protons) for name, p in pools.items()),
            parameters=tuple(
                (f"{group}.{key}", value)
                for group, section in groups.items()
                for key, value in section
                if isinstance(value, Prior)
            ),
            estimate=tuple(self.estimate),
            known=tuple(error.record(name) for name, error in self.known.items()),
            noise=self.noise,
            m0_known=self.m0 == "known",
        )
