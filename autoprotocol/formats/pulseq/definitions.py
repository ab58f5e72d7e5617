"""The [DEFINITIONS] of an exported file, with the names that pulseq-cest's scripts read."""

import numpy as np

from autoprotocol import units
from autoprotocol.formats.pulseq.epi import epi_definitions
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.readout import vendor_length_s
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation

type Definitions = dict[str, object]

_M0_OFFSET_PPM = 300.0


def definitions(schedule: Schedule, acquisition: Acquisition, hybrid: bool) -> Definitions:
    """Describe a file. A list has one value for each ADC or echo train.

    A hybrid file's dummy images have an ADC. A key that would not hold for every image is left out.
    """
    segments = acquisition.protocol.segments
    dummy_images = acquisition.dummy_images if hybrid else 0
    counts = [rows.stop - rows.start for _, rows in acquisition.protocol.split(schedule.images)]
    counts[0] += dummy_images
    schedule = schedule.rows(acquisition.played_rows(schedule.images)) if hybrid else schedule
    saturations = {segment.saturation for segment in segments}
    saturation = saturations.pop() if len(saturations) == 1 else None
    described: Definitions = {
        "B0": acquisition.b0_t,
        "FREQ": units.t_to_mhz(acquisition.b0_t),
        "num_meas": schedule.images,
        **(_train(saturation, schedule) if saturation else {}),
        **_offsets(schedule, dummy_images, has_m0=_starts_relaxed(segments[0], schedule)),
        "Tsat": schedule.tsat_s,
        "Trec": schedule.trec_s,
        **({"B1pa": schedule.b1_ut * saturation.shape.mean} if saturation else {}),
        "B1rms": schedule.b1_ut,
        "seq_id_string": "autoprotocol",
    }
    if len(segments) > 1:
        described["segment_images"] = counts
    readouts = [segment.readout for segment in segments if segment.readout]
    if hybrid:
        return described | {
            "readout_flip_deg": float(schedule.flip_deg[0]),
            "readout_s": vendor_length_s(readouts[0], acquisition.hardware),
            "dummy_images": acquisition.dummy_images,
        }
    if len({readout.pulses_around_adc for readout in readouts}) == 1:
        described["readout_pulses"] = list(readouts[0].pulses_around_adc)
    epi = next((readout.epi for readout in readouts if readout.epi), None)
    return described | (epi_definitions(epi) if epi else {})


def _starts_relaxed(segment: Segment, schedule: Schedule) -> bool:
    """Whether the first image has no preparation, so that it measures M0."""
    return segment.is_standard and not schedule.is_saturated[0]


def _train(saturation: Saturation, schedule: Schedule) -> Definitions:
    pulse_s = saturation.pulse_s
    return {
        "n_pulses": np.round(saturation.pulses(schedule.tsat_s)) if pulse_s else 1,
        "tp": pulse_s or schedule.tsat_s,
        "td": saturation.gap_s,
        "DCsat": pulse_s / (pulse_s + saturation.gap_s) if pulse_s else 1,
    }


def _offsets(schedule: Schedule, dummy_images: int, has_m0: bool) -> Definitions:
    """pulseq-cest's evaluation scripts normalize by the images listed at `M0_offset` or beyond.

    That is an unprepared first image with its dummies, or else the images farthest from water if
    they are at least 300 ppm away. Otherwise no image is listed there.
    """
    offsets_ppm = np.array(schedule.offset_ppm)
    farthest_ppm = offsets_ppm[np.abs(offsets_ppm).argmax()]
    is_far = abs(farthest_ppm) >= _M0_OFFSET_PPM
    m0_ppm = farthest_ppm if is_far else -_M0_OFFSET_PPM
    if has_m0:
        others_ppm = np.abs(offsets_ppm[dummy_images + 1 :]).max(initial=0)
        m0_ppm = -_M0_OFFSET_PPM * (1 + others_ppm // _M0_OFFSET_PPM)
        offsets_ppm[: dummy_images + 1] = m0_ppm
    return {"offsets_ppm": offsets_ppm, "M0_offset": m0_ppm}
