"""Events to a Pulseq file.

The model's spoilers, excitations and ADCs take no time. Here they take theirs out of the delays
around them, so that each pulse and each excitation's centre falls where the model has it.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from autoprotocol import units
from autoprotocol.formats.pulseq.blocks import ADC_DEAD_TIME_S, Blocks
from autoprotocol.formats.pulseq.epi import epi_definitions, write_echo_train
from autoprotocol.formats.pulseq.version_131 import write_131
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.events import Adc, Excitation, Refocusing, Rf, Spoiler
from autoprotocol.schedule.readout import FID_S, vendor_length_s
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.timeline import Play, plays

_FID_SAMPLES = 16
_PSEUDO_ADC_S = 1e-3
_M0_OFFSET_PPM = 300.0
_RF_SPOILING_RAD = math.radians(117)


def write_pulseq(
    path: Path, schedule: Schedule, acquisition: Acquisition, version: str, hybrid: bool = False
) -> None:
    """Version 1.5, 1.4.1 or 1.3.1. A hybrid file calls the vendor's readout in place of its own."""
    # The first pulse's dead time comes out of the last recovery.
    lead_s = acquisition.hardware.up(acquisition.hardware.rf_dead_time_s)
    blocks = Blocks(acquisition.hardware, -lead_s)
    for play in plays(schedule, acquisition):
        _write_play(blocks, play, acquisition, hybrid)
    blocks.wait_until(float(acquisition.time_s(schedule)) - lead_s)

    sequence = blocks.sequence
    for key, value in _definitions(schedule, acquisition, hybrid).items():
        sequence.set_definition(key, value)
    passed, problems = sequence.check_timing()
    assert passed, problems
    if version == "1.3.1":
        write_131(path, sequence)
    else:
        sequence.write(str(path), v141_compat=version == "1.4.1")


def _write_play(blocks: Blocks, play: Play, acquisition: Acquisition, hybrid: bool) -> None:
    readout = play.segment.readout
    assert readout
    on = acquisition.hardware
    phase_rad = 0.0
    shots = 0

    def turn(time_s: float, pulse: Excitation, use: str, phase_rad: float) -> None:
        # A flip of 0 still needs a pulse, to mark the image.
        amplitude = float(pulse._replace(flip_rad=pulse.flip_rad or 1e-9).amplitude_rad_s)
        start_s, select = time_s - pulse.duration_s / 2, readout.epi and readout.epi.select
        blocks.pulse(
            start_s,
            pulse.duration_s,
            amplitude,
            pulse.shape,
            select,
            use=use,
            phase_offset=phase_rad,
        )

    for time_s, event in play.events:
        time_s += play.start_s
        match event:
            case Rf(amplitude, offset, duration_s, shape):
                # The phase follows the frequency as the file holds it, in six digits.
                hz = float(f"{units.rad_s_to_hz(float(offset)):.6g}")
                keys: dict[str, Any] = {
                    "freq_offset": hz,
                    "phase_offset": phase_rad,
                    "use": "saturation",
                }
                blocks.pulse(time_s, float(duration_s), float(amplitude), shape, **keys)
                phase_rad += units.hz_to_rad_s(hz) * float(duration_s)
            case Spoiler():
                blocks.spoiler_due = True
            case Excitation() if hybrid:
                blocks.wait_until(time_s)
                blocks.adc(1, _PSEUDO_ADC_S)
                blocks.end_s = round(time_s + vendor_length_s(readout, on), 9)
                return
            case Excitation():
                phase_rad, shots = _RF_SPOILING_RAD * shots * (shots + 1) / 2, shots + 1
                turn(time_s, event, "excitation", phase_rad)
            case Refocusing(pulse):
                half_s = pulse.duration_s / 2 + on.up(on.rf_dead_time_s)
                blocks.wait_until(time_s - half_s - on.shortest_spoiler_s)
                blocks.crush("z", on.shortest_spoiler_s)
                turn(time_s, pulse, "refocusing", math.pi / 2)
                blocks.crush("z", on.shortest_spoiler_s)
            case Adc() if readout.epi:
                write_echo_train(blocks, readout.epi, play.image if play.is_recorded else None)
            case Adc():
                blocks.wait_until(max(time_s - FID_S / 2 - ADC_DEAD_TIME_S, blocks.end_s))
                if play.is_recorded:
                    blocks.adc(_FID_SAMPLES, FID_S, phase_rad)


def _definitions(schedule: Schedule, acquisition: Acquisition, hybrid: bool) -> dict[str, Any]:
    """One value for each ADC or echo train. A hybrid file's dummy images have one."""
    assert acquisition.protocol.standard
    saturation, readout = acquisition.protocol.standard
    schedule = schedule.rows(acquisition.played_rows(schedule.images)) if hybrid else schedule
    pulse_s = saturation.pulse_s
    definitions: dict[str, Any] = {
        "B0": acquisition.b0_t,
        "FREQ": units.t_to_mhz(acquisition.b0_t),
        "num_meas": schedule.images,
        "n_pulses": np.round(saturation.pulses(schedule.tsat_s)) if pulse_s else 1,
        "tp": pulse_s or schedule.tsat_s,
        "td": saturation.gap_s,
        "DCsat": pulse_s / (pulse_s + saturation.gap_s) if pulse_s else 1,
        **_offset_definitions(schedule, acquisition.dummy_images if hybrid else 0),
        "Tsat": schedule.tsat_s,
        "Trec": schedule.trec_s,
        "B1pa": schedule.b1_ut * saturation.shape.mean,
        "B1rms": schedule.b1_ut,
        "seq_id_string": "autoprotocol",
    }
    if hybrid:
        return definitions | {
            "readout_flip_deg": float(schedule.flip_deg[0]),
            "readout_s": vendor_length_s(readout, acquisition.hardware),
            "dummy_images": acquisition.dummy_images,
        }
    definitions["readout_pulses"] = list(readout.pulses_around_adc)
    return definitions | (epi_definitions(readout.epi) if readout.epi else {})


def _offset_definitions(schedule: Schedule, dummy_images: int) -> dict[str, Any]:
    """pulseq-cest's evaluation scripts normalize by the images listed at `M0_offset` or beyond.

    That is an unsaturated first image with its dummies, or else the images farthest from water if
    they are at least 300 ppm away. Otherwise no image is listed there.
    """
    offsets_ppm = np.array(schedule.offset_ppm)
    farthest_ppm = offsets_ppm[np.abs(offsets_ppm).argmax()]
    is_far = abs(farthest_ppm) >= _M0_OFFSET_PPM
    m0_ppm = farthest_ppm if is_far else -_M0_OFFSET_PPM
    if not schedule.is_saturated[0]:
        others_ppm = np.abs(offsets_ppm[dummy_images + 1 :]).max(initial=0)
        m0_ppm = -_M0_OFFSET_PPM * (1 + others_ppm // _M0_OFFSET_PPM)
        offsets_ppm[: dummy_images + 1] = m0_ppm
    return {"offsets_ppm": offsets_ppm, "M0_offset": m0_ppm}
