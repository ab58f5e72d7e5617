"""The keys of a scenario's `blocks` list."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from autoprotocol.scenario.values import Section, number_within, whole_within
from autoprotocol.schedule import preparations
from autoprotocol.schedule.block import Block, Recovery, Spoiling, Wait

MAX_BLOCKS = 16

_Duration = Annotated[float, number_within(1e-4, 100)]
_Pulse = Annotated[float, number_within(1e-4, 0.1)]
_Peak = Annotated[float, number_within(0.1, 1000)]
_Sweep = Annotated[float, number_within(10, 100_000)]
_Flip = Annotated[float, number_within(1, 720)]
_Phase = Annotated[float, number_within(-360, 360)]


class NoKeys(Section):
    pass


class TimedKeys(Section):
    duration_s: _Duration | None = None
    """The whole block's length. By default it fills each image's `tsat_s`."""


class PeakKeys(Section):
    b1_ut: _Peak | None = None
    """The pulses' peak. By default 12, or the scanner's limit if that is lower."""


class SweptKeys(PeakKeys):
    pulse_s: _Pulse = preparations.AdiabaticPulse.pulse_s
    """The length of a pulse."""
    bandwidth_hz: _Sweep = preparations.AdiabaticPulse.bandwidth_hz
    """The frequency sweep of a full passage."""


class AdiabaticKeys(SweptKeys):
    half_passage: bool = False
    """End on resonance, which turns water by 90°."""


class CompositeKeys(PeakKeys):
    flips_deg: list[_Flip] = Field(default=[90.0, 180.0, 90.0], max_length=32)
    """Each pulse's flip angle. By default 90, 180, 90."""
    phases_deg: list[_Phase] = Field(default=[0.0, 90.0, 0.0], max_length=32)
    """Each pulse's phase. By default 0, 90, 0."""


class InversionKeys(SweptKeys, TimedKeys):
    pass


class NullingKeys(SweptKeys, TimedKeys):
    pulse_s: _Pulse = preparations.SaturationRecovery.pulse_s
    """The length of a pulse."""
    pulses: Annotated[int, whole_within(1, 16)] = preparations.SaturationRecovery.pulses
    """How many half passages."""


class T2Keys(PeakKeys, TimedKeys):
    refocusings: Annotated[int, whole_within(1, 32)] = preparations.T2Preparation.refocusings
    """How many 180° pulses."""


class FatKeys(Section):
    offset_ppm: Annotated[float, number_within(-20, 20)] = preparations.FatSaturation.offset_ppm
    """From water."""
    flip_deg: _Flip = preparations.FatSaturation.flip_deg
    """On that resonance."""
    pulse_s: _Pulse | None = None
    """By default 0.008 at 3 T, and inversely proportional to the field."""


_CLASSES: dict[str, type[Block]] = {
    "recovery": Recovery,
    "delay": Wait,
    "spoiler": Spoiling,
    "adiabatic": preparations.AdiabaticPulse,
    "composite": preparations.CompositePulse,
    "inversion_recovery": preparations.InversionRecovery,
    "saturation_recovery": preparations.SaturationRecovery,
    "t2_preparation": preparations.T2Preparation,
    "fat_saturation": preparations.FatSaturation,
}


class BlockEntry(Section):
    """A block's name, alone or with its keys."""

    saturation: NoKeys | None = None
    """The pulses of the `saturation` section, which fill `tsat_s`, and a spoiler."""
    readout: NoKeys | None = None
    """The `readout` section. If the list leaves it out, it follows the blocks that are listed."""
    recovery: NoKeys | None = None
    """What the other blocks leave of `trec_s`. If the list leaves it out, it comes last."""
    delay: TimedKeys | None = None
    """Free relaxation."""
    spoiler: NoKeys | None = None
    """A gradient that removes all transverse magnetization."""
    adiabatic: AdiabaticKeys | None = None
    """A hyperbolic secant pulse on water."""
    composite: CompositeKeys | None = None
    """Hard pulses on water, one after another."""
    inversion_recovery: InversionKeys | None = None
    """An adiabatic inversion, a spoiler and free relaxation."""
    saturation_recovery: NullingKeys | None = None
    """Adiabatic 90° pulses that null water, each with a spoiler, and free relaxation."""
    t2_preparation: T2Keys | None = None
    """90°, evenly spaced 180° pulses, -90° and a spoiler."""
    fat_saturation: FatKeys | None = None
    """A Gaussian pulse on the fat resonance, and a spoiler."""

    @model_validator(mode="before")
    @classmethod
    def _with_keys(cls, raw: Any) -> Any:
        entry = {raw: None} if isinstance(raw, str) else raw
        if not isinstance(entry, dict) or len(entry) != 1:
            raise ValueError(
                "must name one block. Write it as `- fat_saturation`, or with its keys inside "
                "braces, as `- delay: {duration_s: 0.1}`."
            )
        return {name: {} if keys is None else keys for name, keys in entry.items()}

    @property
    def name(self) -> str:
        return next(name for name, keys in self if keys is not None)

    def record(self) -> Block:
        """Of any block but the saturation and the readout, which have sections of their own."""
        return _CLASSES[self.name](**dict(getattr(self, self.name)))


Blocks = Annotated[list[BlockEntry], Field(min_length=1, max_length=MAX_BLOCKS)]
