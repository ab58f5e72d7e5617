"""Whether a scenario's blocks and readout make sense, and whether its target can play them."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.physics.order import stages
from autoprotocol.scenario.constraints import affordable_limits, check_bruker_limits
from autoprotocol.scenario.protocol import Part
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.sequence import PULSE_KEYS, READOUT_KEYS
from autoprotocol.scenario.values import Section
from autoprotocol.schedule import power, readout, targets
from autoprotocol.schedule.epi import Epi
from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.narrowing import LimitError
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation

_US = 1e-6


def check_sequence(scenario: Scenario) -> None:
    """Check what even a simulation needs."""
    keys = scenario.readout
    scanner = scenario.scanner
    for key, tick_s, name in (("rf_raster_s", _US, "1 µs"), ("raster_s", scanner.rf_raster_s, "")):
        if not math.isclose(ticks := getattr(scanner, key) / tick_s, round(ticks)):
            raise _error(
                scenario, f"scanner.{key}", f"must be a multiple of {name or 'rf_raster_s'}."
            )
    if (keys.centre_shot or 0) > (keys.shots or 0):
        raise _error(scenario, "readout.centre_shot", f"must be from 1 to shots, {keys.shots}.")
    if (keys.matrix or 0) % 2:
        raise _error(scenario, "readout.matrix", "must be even.")
    if keys.steady_state and keys.dummy_images:
        raise _error(scenario, "readout.dummy_images", "does nothing in a steady state. Remove it.")
    for part in scenario.parts:
        with part.placing_errors(scenario.source):
            _check_part(scenario, part)
    _check_segments(scenario)


def _check_part(scenario: Scenario, part: Part) -> None:
    pulse = part.saturation.name
    kind = scenario.readout.kind
    taken = PULSE_KEYS.get(pulse, PULSE_KEYS["gaussian"])
    _check_keys("saturation", part.saturation, pulse, taken, PULSE_KEYS)
    _check_keys("readout", scenario.readout, kind, READOUT_KEYS[kind], READOUT_KEYS)
    for key in ("saturation", "blocks", "schedule") if part.keys.file else ("samples",):
        if getattr(part.keys, key):
            why = "in a file, which is played as it is" if part.keys.file else "without a file"
            raise _key_error(key, f"does nothing {why}. Remove it.")
    if part.keys.saturation and not part.has_saturation:
        raise _key_error("saturation", "does nothing unless blocks lists it. Add it there.")
    for name in ("readout", "saturation"):
        if sum(entry.name == name for entry in part.blocks or ()) > 1:
            raise _key_error("blocks", f"lists {name} twice, but an image has only one.")
    scanner = Scanner(scenario.scanner.field_t, scenario.scanner.hardware)
    try:
        segment = part.record(scanner, scenario.readout)
        segment.check_playable(scanner)
        if not segment.playback:
            stages(segment.layout(Schedule(*np.ones((5, 1))), scanner).events)
    except InputError as error:
        raise LimitError(("file" if part.keys.file else "blocks",), str(error)) from None
    if segment.playback:
        _check_file(scenario, part, segment)
    margin_s = segment.saturation.margin_s if segment.saturation else 0.0
    for key, value, least in (
        ("saturation.gap_s", part.saturation.gap_s, 2 * margin_s),
        ("readout.delay_s", scenario.readout.delay_s, margin_s),
    ):
        if value is not None and value < round(least, 9):
            raise _key_error(key, f"is {value:g}, but the spin-lock's tips need {least:g}.")


def _check_keys(
    name: str,
    section: Section,
    kind: str,
    taken: Mapping[str, Any],
    tables: Mapping[str, Mapping[str, Any]],
) -> None:
    for key, value in section:
        users = [other for other, keys in tables.items() if key in keys]
        if users and value is not None and key not in taken:
            remedy = f"Remove it, or choose {' or '.join(users)}."
            raise _key_error(f"{name}.{key}", f"does nothing for {kind}. {remedy}")


def _check_file(scenario: Scenario, part: Part, segment: Segment) -> None:
    assert part.keys.file
    name = part.keys.file.path.name
    if scenario.readout.steady_state or (scenario.readout.dummy_images and not part.position):
        key = "steady_state" if scenario.readout.steady_state else "dummy_images"
        raise _key_error(f"readout.{key}", f"would repeat images of {name}. Remove it.")
    if segment.readout:
        return
    remedy = "Use a file with pseudo-ADCs, such as a hybrid file."
    if len(scenario.parts) > 1:
        raise _key_error("file", f"{name} plays its own readout, so it must be alone. {remedy}")
    if scenario.readout.kind in ("epi", "spin-echo"):
        raise _key_error(
            "readout.kind",
            f"is {scenario.readout.kind}, but {name} plays its own readout, whose slice and "
            f"crusher gradients are not simulated. {remedy} Or state its pulses under saturation.",
        )


def _check_segments(scenario: Scenario) -> None:
    parts = scenario.parts
    names = [part.name for part in parts]
    for part in parts:
        if names.count(part.name) > 1:
            raise part.error(scenario.source, ("name",), "the name stands twice. Change one.")
    if scenario.saturation.name != "cw" and not any(
        part.has_saturation and not part.keys.saturation for part in parts
    ):
        raise _error(
            scenario, "saturation", "is played by no image. Remove it, or list it under blocks."
        )
    is_open = [x for x in parts if not x.keys.file and len(set(x.bounds.images or (0, 1))) > 1]
    if len(is_open) > 1:
        raise is_open[1].error(
            scenario.source,
            (),
            f"the count of images is open, as in {is_open[0].name}, but only one segment's can be. "
            "Give it a fixed one, as schedule: {images: 10}.",
        )


def check_playable(scenario: Scenario) -> None:
    """Check that a sequence file has real time for what the model does in an instant."""
    acquisition = scenario.acquisition
    check_rasters(scenario)
    for part, segment in zip(scenario.parts, acquisition.protocol.segments):
        with part.placing_errors(scenario.source):
            _check_times(scenario, part, segment, acquisition.hardware)
    if scenario.schedule:
        check_bruker_limits(scenario)
        _check_pulse_count(scenario)
    if epi := scenario.readout.record(acquisition.hardware).epi:
        _check_gradients(scenario, epi)
    if problem := targets.unplayable_sequence(scenario.scanner.target, acquisition):
        reason, remedy = problem
        raise _error(
            scenario, "scanner.target", f"is {scenario.scanner.target}, but {reason}. {remedy}"
        )


def _check_times(scenario: Scenario, part: Part, segment: Segment, hardware: Hardware) -> None:
    if not segment.readout:
        return
    keys = scenario.readout
    spacing_s = readout.shortest_spacing_s(segment.readout, hardware)
    times: list[tuple[str, float | None, float, str]] = []
    if not segment.playback:
        pairs = itertools.pairwise(segment.blocks)
        before = [a for a, b in pairs if isinstance(a, Saturation) and b is segment.readout]
        margin_s = before[0].margin_s if before else 0.0
        delay_s = readout.shortest_delay_s(segment.readout, hardware, margin_s)
        times.append(("readout.delay_s", keys.delay_s, delay_s, "spoiler and pulses"))
    if saturation := segment.saturation:
        gap_s = saturation.shortest_gap_s(hardware)
        times.append(("saturation.pulse_s", part.saturation.pulse_s, 0, "the raster"))
        times.append(("saturation.gap_s", part.saturation.gap_s, gap_s, "what lies between pulses"))
    times.append(("readout.spacing_s", keys.spacing_s, spacing_s, "each shot"))
    times.append(("readout.echo_s", keys.echo_s, 2 * spacing_s, "the crushers"))
    for key, value, least, room in times:
        if value is not None and (value < round(least, 9) or not hardware.is_on_raster(value)):
            raise _key_error(
                key,
                f"is {value:g}, which a sequence file cannot play. Make it a multiple of "
                f"{hardware.raster_s / _US:g} µs and at least {least:g}, to fit {room}.",
            )


def check_rasters(scenario: Scenario) -> None:
    """A Siemens interpreter plays a file on its own rasters, whichever the file declares."""
    scanner = scenario.scanner
    for key in ("rf_raster_s", "raster_s") if scanner.is_siemens else ():
        given_s = getattr(scanner, key)
        fixed_s = getattr(Hardware(), key)
        if not math.isclose(given_s, fixed_s):
            raise _error(
                scenario,
                f"scanner.{key}",
                f"is {given_s / _US:g} µs, but a Siemens scanner's is always {fixed_s / _US:g} µs. "
                "Remove the key.",
            )


def _check_pulse_count(scenario: Scenario) -> None:
    """With the longest saturations that the time allows."""
    limits = affordable_limits(scenario)[-1]
    spare_s = limits.max_time_s - limits.acquisition.time_s(limits.low)
    tsat_s = np.minimum(limits.high.tsat_s, limits.low.tsat_s + spare_s / limits.images)
    longest = limits.low._replace(tsat_s=tsat_s)
    if excess := power.excess_of_pulses(longest, limits.acquisition):
        raise scenario.source.error(("schedule",), f"a schedule could play {excess}")


def _check_gradients(scenario: Scenario, epi: Epi) -> None:
    limit = scenario.scanner.max_gradient_mt_m
    for key, gradient, remedy in (
        ("bandwidth_hz", epi.line, "Lower it or matrix, or raise fov_mm."),
        ("slice_mm", epi.select, "Raise it or pulse_s."),
    ):
        if gradient.amplitude_mt_m > limit:
            raise _error(
                scenario,
                f"readout.{key}",
                f"needs a gradient of {gradient.amplitude_mt_m:.4g} mT/m, but "
                f"scanner.max_gradient_mt_m is {limit:g}. {remedy}",
            )


def _error(scenario: Scenario, key: str, problem: str) -> InputError:
    return scenario.source.error(tuple(key.split(".")), f"{key} {problem}")


def _key_error(key: str, problem: str) -> LimitError:
    return LimitError(tuple(key.split(".")), f"{key} {problem}")
