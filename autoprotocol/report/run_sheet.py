"""What to set and to know at the scanner, in words."""

import numpy as np

from autoprotocol import units
from autoprotocol.formats.schedules import table_format
from autoprotocol.forward.model import Model
from autoprotocol.schedule import bruker, power
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.epi import NAVIGATORS
from autoprotocol.schedule.readout import vendor_length_s
from autoprotocol.schedule.record import Schedule


def run_sheet(model: Model, schedule: Schedule, target: str) -> dict[str, list[str]]:
    acquisition = model.acquisition
    companions = [f"A map of {known.name}, on the same grid." for known in model.known]
    if model.m0_known:
        companions.append("A fully relaxed 90° image, with the same readout and receiver gain.")
    return {
        "Frequency": [
            f"{units.t_to_mhz(acquisition.b0_t):.6g} MHz. Offsets in a Pulseq file are in Hz, so "
            "the scanner's frequency must match."
        ],
        "Saturation": [_saturation(acquisition, schedule)],
        "Readout": [_readout(acquisition, schedule)],
        "Files": [
            f"schedule.seq {sequence_note(acquisition, target == 'pulseq-hybrid')}",
            f"schedule.txt {table_note(schedule, acquisition, table_format(target, acquisition))}",
        ],
        "Image order": [_order(acquisition, schedule)],
        **_b1(acquisition, schedule),
        "Also acquire": companions or ["Nothing."],
    }


def sequence_note(acquisition: Acquisition, is_hybrid: bool) -> str:
    """What to know about a Pulseq file, as a sentence without its subject."""
    note = _readout_note(acquisition, is_hybrid)
    if not acquisition.protocol.segments[0].saturation.shape.is_phase_modulated:
        return note
    return (
        f"{note} The pulse's phase has the sign of pulseq-cest and BMCTool, and an interpreter "
        "with the other sign sweeps it the other way. Before a study, compare a scan of water with "
        "`autoprotocol simulate`."
    )


def _readout_note(acquisition: Acquisition, is_hybrid: bool) -> str:
    if is_hybrid:
        vendor_s = vendor_length_s(acquisition.protocol.segments[0].readout, acquisition.hardware)
        return (
            "is a hybrid file, which calls the vendor's readout. That must excite at once and take "
            f"{1000 * vendor_s:.6g} ms; if it does not, set readout.duration_s and "
            "train again."
        )
    if acquisition.protocol.segments[0].readout.epi:
        return "is complete, and makes one EPI slice for each image."
    return "plays one FID or echo for each image. It has no encoding, and makes no image."


def table_note(schedule: Schedule, acquisition: Acquisition, kind: str) -> str:
    """What to know about a Bruker table of this format, as a sentence without its subject."""
    if misplay := bruker.misplay(schedule, acquisition, seven_columns=kind == "bruker-7"):
        return f"is only a record, which the scanner will not load: {misplay}"
    delay_s = acquisition.protocol.segments[0].readout.delay_s
    columns = "seven columns" if kind == "bruker-7" else "five columns (for seven, export bruker-7)"
    return (
        f"needs a method that reads {columns}, with dummy scans set to "
        f"{acquisition.dummy_images}. It must excite {1000 * delay_s:g} ms "
        f"after saturation, and end its readout within "
        f"{1000 * bruker.spare_time_s(schedule):.6g} ms of saturation, or it lengthens TRs."
    )


def _saturation(acquisition: Acquisition, schedule: Schedule) -> str:
    saturation = acquisition.protocol.segments[0].saturation
    tips = f", with tips of {1000 * saturation.tips.duration_s:g} ms" if saturation.tips else ""
    if not saturation.pulse_s:
        longest_s = (schedule.tsat_s * (schedule.b1_ut > 0)).max()
        return f"One block pulse for each image{tips}. The longest is {longest_s:g} s."
    counts = np.round(saturation.pulses(schedule.tsat_s))
    duty = saturation.pulse_s / (saturation.pulse_s + saturation.gap_s)
    return (
        f"Up to {counts.max():g} pulses of {1000 * saturation.pulse_s:g} ms{tips}, and "
        f"{'' if saturation.spoiled else 'un'}spoiled gaps of {1000 * saturation.gap_s:g} ms: a "
        f"duty cycle of {duty:.0%}."
    )


def _readout(acquisition: Acquisition, schedule: Schedule) -> str:
    readout, flips = acquisition.protocol.segments[0].readout, schedule.flip_deg
    angle = f"{flips.min():g}° to {flips.max():g}°" if np.ptp(flips) else f"{flips[0]:g}°"
    text = f"Excitation by {angle}, centred {1000 * readout.delay_s:g} ms after saturation."
    if epi := readout.epi:
        text += (
            f" Single-shot EPI of {epi.matrix} × {epi.matrix} over {1000 * epi.fov_m:g} mm, in one "
            f"slice of {1000 * epi.slice_m:g} mm, with {NAVIGATORS} navigator lines and no fat "
            f"suppression. TE {1000 * epi.echo_s:.3g} ms, echo spacing {1000 * epi.spacing_s:.3g} "
            f"ms, {1 / (epi.samples * epi.dwell_s):.0f} Hz for each pixel."
        )
    elif readout.kind == "spin-echo":
        text += f" A spin echo at TE {1000 * readout.echo_s:g} ms."
    elif readout.kind == "gre-train":
        text += (
            f" {readout.shots} spoiled shots, {1000 * readout.spacing_s:g} ms apart, with the "
            f"centre of k-space in shot {readout.centre_shot}."
        )
    return text


def _order(acquisition: Acquisition, schedule: Schedule) -> str:
    text = "As in the schedule, from full relaxation and with no pause."
    if acquisition.settle_s:
        return f"{text} Each image is repeated for {acquisition.settle_s:.3g} s, and then recorded."
    if acquisition.dummy_images:
        return (
            f"{text} The first is preceded by dummy images of itself: {acquisition.dummy_images}."
        )
    first = " The first is unsaturated, and counts as an image." * bool(schedule.b1_ut[0] == 0)
    return f"{text} There is no dummy image.{first}"


def _b1(acquisition: Acquisition, schedule: Schedule) -> dict[str, list[str]]:
    b1 = power.measures(schedule, acquisition)
    return {
        "B1 of saturation": [
            f"At most: peak {b1.peak:.3g} µT, mean over a pulse {b1.pulse_mean:.3g} µT, RMS over a "
            f"pulse {b1.pulse_rms:.3g} µT, RMS over a train {b1.train_rms:.3g} µT. RMS over the "
            f"scan {b1.scan_rms:.3g} µT."
        ],
        "B1 of all RF": [
            f"Peak {b1.all_peak:.3g} µT. RMS over the scan {b1.all_scan_rms:.3g} µT, and over the "
            f"worst 10 s {b1.all_10s_rms:.3g} µT. SAR depends on coil and subject, and is not "
            "checked."
        ],
    }
