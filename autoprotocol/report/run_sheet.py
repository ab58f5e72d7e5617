"""What to set and to know at the scanner, in words."""

from collections.abc import Sequence

import numpy as np

from autoprotocol import units
from autoprotocol.formats.results import SEGMENT_FILES
from autoprotocol.formats.schedules import table_format
from autoprotocol.forward.model import Model
from autoprotocol.report.segments import segment_lines, segment_names, value_range
from autoprotocol.schedule import bruker, power
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.epi import NAVIGATORS
from autoprotocol.schedule.file_segments import pseudo_adc_s
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.readout import vendor_length_s
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation
from autoprotocol.schedule.shapes import shape_name


def run_sheet(
    model: Model, schedule: Schedule, target: str, file_names: Sequence[str] = ()
) -> dict[str, list[str]]:
    """The sentences of the run sheet, by topic.

    Args:
        model: What the run was trained for.
        schedule: As NumPy arrays.
        target: The scenario's `scanner.target`.
        file_names: For each segment, the name of the file that it was read from, or "".
    """
    acquisition = model.acquisition
    parts = [(x, schedule.rows(rows)) for x, rows in acquisition.protocol.split(schedule.images)]
    companions = [f"A map of {known.name}, on the same grid." for known in model.known]
    if model.m0_known:
        companions.append("A fully relaxed 90° image, with the same readout and receiver gain.")
    is_standard = acquisition.protocol.standard
    saturations = [_saturation(x.saturation, rows) if x.saturation else None for x, rows in parts]
    topics = {
        "Frequency": [
            f"{units.t_to_mhz(acquisition.b0_t):.6g} MHz. Offsets in a Pulseq file are in Hz, so "
            "the scanner's frequency must match."
        ],
        "Segments": [] if is_standard else segment_lines(acquisition, schedule, file_names),
        "Saturation": _by_segment(acquisition, saturations),
        "Readout": _by_segment(acquisition, [_readout(*part) for part in parts]),
        "Files": file_notes(schedule, acquisition, target),
        "Image order": [_order(acquisition, schedule)],
        **_b1(acquisition, schedule),
        "Also acquire": companions or ["Nothing."],
    }
    return {topic: lines for topic, lines in topics.items() if lines}


def file_notes(schedule: Schedule, acquisition: Acquisition, target: str) -> list[str]:
    """A sentence or more on each of a run's scanner files. The arguments are the run sheet's."""
    segments = acquisition.protocol.segments
    is_copy = len(segments) == 1 and bool(segments[0].playback)
    sequence = sequence_note(schedule, acquisition, target == "pulseq-hybrid", is_copy)
    return [
        f"schedule.seq {sequence}",
        f"schedule.txt {table_note(schedule, acquisition, table_format(target, acquisition))}",
        *(
            f"{copy} is the run's copy of the file of {name}. The run needs it to open."
            for copy, name, segment in zip(SEGMENT_FILES, segment_names(acquisition), segments)
            if segment.playback
        ),
    ]


def sequence_note(
    schedule: Schedule, acquisition: Acquisition, is_hybrid: bool, is_copy: bool = False
) -> str:
    """What to know about a Pulseq file, as a sentence without its subject.

    Args:
        schedule: As NumPy arrays.
        acquisition: The protocol and the scanner.
        is_hybrid: Whether the file was written with pseudo-ADCs.
        is_copy: Whether it is a copy of the protocol's only file, and was not written by us.
    """
    note = _copy_note(schedule, acquisition) if is_copy else _readout_note(acquisition, is_hybrid)
    shapes = {x.pulse.shape for x, _ in power.pulses_of(schedule, acquisition) if x.role != "tip"}
    if not any(shape.is_phase_modulated for shape in shapes):
        return note
    return (
        f"{note} A pulse's phase has the sign of pulseq-cest and BMCTool, and an interpreter "
        "with the other sign sweeps it the other way. Before a study, compare a scan of water with "
        "`autoprotocol simulate`."
    )


def _copy_note(schedule: Schedule, acquisition: Acquisition) -> str:
    note = "is an unchanged copy of the given file"
    if not (readout := acquisition.protocol.segments[0].readout):
        return f"{note}, which plays its own readout."
    return (
        f"{note}, whose pseudo-ADCs call the vendor's readout. That must excite at once by "
        f"{value_range(schedule.flip_deg, '°')} and take "
        f"{1000 * pseudo_adc_s(readout, acquisition.hardware):.6g} ms; if it does not, set "
        "readout.flip_deg and readout.duration_s, and train again."
    )


def _readout_note(acquisition: Acquisition, is_hybrid: bool) -> str:
    readouts = [segment.readout for segment in acquisition.protocol.segments if segment.readout]
    if is_hybrid:
        vendor_s = vendor_length_s(readouts[0], acquisition.hardware)
        return (
            "is a hybrid file, which calls the vendor's readout. That must excite at once and take "
            f"{1000 * vendor_s:.6g} ms; if it does not, set readout.duration_s and "
            "train again."
        )
    if any(readout.epi for readout in readouts):
        return "is complete, and makes one EPI slice for each image."
    return "plays one FID or echo for each image. It has no encoding, and makes no image."


def table_note(schedule: Schedule, acquisition: Acquisition, kind: str) -> str:
    """What to know about a Bruker table of this format, as a sentence without its subject."""
    if misplay := bruker.misplay(schedule, acquisition, seven_columns=kind == "bruker-7"):
        return f"is only a record, which the scanner will not load: {misplay}"
    assert acquisition.protocol.standard
    delay_s = acquisition.protocol.standard[1].delay_s
    columns = "seven columns" if kind == "bruker-7" else "five columns (for seven, export bruker-7)"
    return (
        f"needs a method that reads {columns}, with dummy scans set to "
        f"{acquisition.dummy_images}. It must excite {1000 * delay_s:g} ms "
        f"after saturation, and end its readout within "
        f"{1000 * bruker.spare_time_s(schedule):.6g} ms of saturation, or it lengthens TRs."
    )


def _by_segment(acquisition: Acquisition, texts: Sequence[str | None]) -> list[str]:
    """Each distinct text once. Unless it holds for all segments, their names go before it."""
    if len(set(texts)) == 1:
        return [text for text in texts[:1] if text]
    names = segment_names(acquisition)
    return [
        f"{', '.join(name for name, other in zip(names, texts) if other == text)}: {text}"
        for text in dict.fromkeys(filter(None, texts))
    ]


def _saturation(saturation: Saturation, schedule: Schedule) -> str:
    tips = f", with tips of {1000 * saturation.tips.duration_s:g} ms" if saturation.tips else ""
    if not saturation.pulse_s:
        longest_s = (schedule.tsat_s * (schedule.b1_ut > 0)).max()
        return f"One block pulse for each image{tips}. The longest is {longest_s:g} s."
    counts = np.round(saturation.pulses(schedule.tsat_s))
    kind = "spin-lock" if saturation.tips else shape_name(saturation.shape)
    duty = saturation.pulse_s / (saturation.pulse_s + saturation.gap_s)
    return (
        f"Up to {counts.max():g} {kind} pulses of {1000 * saturation.pulse_s:g} ms{tips}, and "
        f"{'' if saturation.spoiled else 'un'}spoiled gaps of {1000 * saturation.gap_s:g} ms: a "
        f"duty cycle of {duty:.0%}."
    )


def _readout(segment: Segment, schedule: Schedule) -> str:
    angle = value_range(schedule.flip_deg, "°")
    if not (readout := segment.readout):
        if segment.playback:
            return f"The file's own, with excitations of {angle}."
        return "The blocks' own pulses and ADC."
    when = f"{1000 * readout.delay_s:g} ms after "
    when += "saturation" if segment.is_standard else "the block before it"
    text = f"Excitation by {angle}, centred {'on the pseudo-ADC' if segment.playback else when}."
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
    is_unsaturated = acquisition.protocol.segments[0].is_standard and schedule.b1_ut[0] == 0
    first = " The first is unsaturated, and counts as an image." * bool(is_unsaturated)
    return f"{text} There is no dummy image.{first}"


def _b1(acquisition: Acquisition, schedule: Schedule) -> dict[str, list[str]]:
    b1 = power.measures(schedule, acquisition)
    return {
        f"B1 of {'saturation' if acquisition.protocol.standard else 'preparation'}": [
            f"At most: peak {b1.peak:.3g} µT, mean during a pulse {b1.pulse_mean:.3g} µT, RMS "
            f"during a pulse {b1.pulse_rms:.3g} µT, RMS during a train {b1.train_rms:.3g} µT. RMS "
            f"during the scan {b1.scan_rms:.3g} µT."
        ],
        "B1 of all RF": [
            f"Peak {b1.all_peak:.3g} µT. RMS during the scan {b1.all_scan_rms:.3g} µT, and in the "
            f"worst 10 s {b1.all_10s_rms:.3g} µT. SAR depends on coil and subject, and is not "
            "checked."
        ],
    }
