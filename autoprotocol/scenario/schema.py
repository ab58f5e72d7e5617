"""The keys of a scenario file, and the plain records that they turn into."""

import math
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, ValidationInfo, field_validator

from autoprotocol import units
from autoprotocol.forward.model import Model
from autoprotocol.scenario.sequence import Readout, Saturation
from autoprotocol.scenario.tissue import Question, longest_water_t2_s
from autoprotocol.scenario.values import (
    Section,
    bound_of,
    image_count,
    number_within,
    whole_within,
)
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.limits import Bound
from autoprotocol.schedule.shapes import MAX_SAMPLES

_SIDEBAND_PPM = 7.5
_LONG_T2_S = 0.2
_MANY_ISOCHROMATS = 128


class ScheduleLimits(Section):
    images: Annotated[tuple[int, int], image_count()]
    """How many. For `[low, high]`, the search picks a count."""
    max_time_s: Annotated[float, number_within(1e-3, 1e5)]
    """The sum of `tsat_s` + `trec_s` over all that is played, dummy and M0 images included."""
    max_b1_rms_ut: Annotated[float, number_within(1e-3, 100)] | None = None
    """The root mean square of the saturation's B1 over the whole scan."""
    m0_recovery_s: Annotated[float, number_within(1e-3, 100)] | None = None
    """An unsaturated image at the largest flip angle comes first, and this recovery follows it.
    It is the schedule's first row and an input of the network; `images` does not count it."""
    b1_ut: Annotated[Bound, bound_of("b1_ut")]
    """The saturation's RMS over one pulse, or a spin-lock's plateau."""
    tsat_s: Annotated[Bound, bound_of("tsat_s")]
    """The saturation's length, with the gaps of a train."""
    offset_ppm: Annotated[Bound, bound_of("offset_ppm")]
    """The saturation's frequency, from water."""
    flip_deg: Annotated[Bound, bound_of("flip_deg")]
    """The excitation."""
    trec_s: Annotated[Bound, bound_of("trec_s")]
    """From the end of saturation to the start of the next. It includes `readout.delay_s` and the
    readout, which for `single` takes 0.004, and in a Bruker method `readout.duration_s`."""


Method: TypeAlias = Literal[
    "default", "autocest", "loas", "crlb", "dot-product", "euclidean", "scone", "random"
]


class Optimizer(Section):
    method: Method = "default"
    """How the schedule is designed."""
    effort: Annotated[float, number_within(0.01, 100)] = 1.0
    """Scales the length of every stage."""
    starts: Annotated[int, whole_within(8, 4096)] | None = None
    """The search's descents at once: 16 on a CPU and 256 on a GPU, unless you say."""
    weights: dict[str, Annotated[float, number_within(0.001, 1000)]] = Field(default={})
    """How often each estimated parameter's log error counts; once, unless you say."""


class Scenario(Question):
    """A validated scenario file. Make one with `load_scenario`."""

    schedule: ScheduleLimits | None = None
    """The limits that `optimize` needs."""
    saturation: Saturation = Saturation.model_validate({})
    """The pulses that fill Tsat."""
    readout: Readout = Readout.model_validate({})
    """What follows each saturation."""
    optimizer: Optimizer = Optimizer()
    """How to optimize."""

    @field_validator("saturation", mode="wrap")
    @classmethod
    def _finely_sampled(cls, raw: Any, validate: Any, info: ValidationInfo) -> Saturation:
        """A shape's steps put a sideband at their own rate, which must miss the solutes."""
        found, scanner = validate(raw), info.data.get("scanner")
        is_ours = found.samples and isinstance(found.pulse, str) and isinstance(raw, dict)
        if not (is_ours and scanner and raw.get("samples") is None):
            return found
        needed = math.ceil(_SIDEBAND_PPM * units.t_to_mhz(scanner.field_t) * found.pulse_s)
        return found.model_copy(update={"samples": min(max(needed, found.samples), MAX_SAMPLES)})

    @field_validator("saturation", mode="wrap")
    @classmethod
    def _densely_averaged(cls, raw: Any, validate: Any, info: ValidationInfo) -> Saturation:
        """With a long T2, each pulse acts on the ripple of many earlier ones."""
        saturation = validate(raw)
        has_ripple = saturation.pulse_s and not (saturation.spoil or saturation.name == "spin-lock")
        is_default = isinstance(raw, dict) and raw.get("isochromats") is None
        if has_ripple and is_default and longest_water_t2_s(info.data) > _LONG_T2_S:
            return saturation.model_copy(update={"isochromats": _MANY_ISOCHROMATS})
        return saturation

    def __hash__(self) -> int:
        """So that a scenario can be a static argument of `jit`."""
        return hash(self.model)

    @property
    def acquisition(self) -> Acquisition:
        """How a schedule is played: the field, the pulses, the readout and the scanner's limits."""
        hardware, settle_s = self.scanner.hardware, 0.0
        if self.readout.steady_state:
            # No start is more than 2 away from the steady state, and none decays slower than T1.
            slowest_s = max(self.prior.marginals[t1].high for t1, _ in self.prior.relaxation_pairs)
            settle_s = round(slowest_s * math.log(20 / self.noise), 3)
        return Acquisition(
            self.scanner.field_t,
            self.saturation.record(hardware),
            self.readout.record(hardware),
            hardware,
            self.readout.dummy_images,
            settle_s,
        )

    @property
    def model(self) -> Model:
        """What is imaged, how, and what is asked of it."""
        return self.model_for(self.acquisition)
