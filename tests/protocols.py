"""Protocols of several blocks, a block from outside the package, and a file from pypulseq."""

from dataclasses import dataclass

import numpy as np
import pypulseq

import autoprotocol as ap

UNEVEN = ap.Shape(np.array([0, 1j, 1.5, -0.5, 0]) / 0.975**0.5, [1, 3, 7, 6, 3])
"""Complex, with zeros at its ends and steps of several lengths."""


@dataclass(frozen=True)
class Events(ap.Block):
    """A user's block, which plays these events in every image."""

    played: tuple

    def events(self, schedule, scanner):
        return self.played


def acquisition(*segments, readout=None, **keys):
    """At 3 T. Each segment is a list of blocks, played twice, with any missing readout added."""
    built = []
    for blocks in segments:
        if isinstance(blocks, ap.Segment):
            built.append(blocks)
            continue
        kinds = set(map(type, blocks))
        rest = [x for x in (readout or ap.Readout(), ap.Recovery()) if type(x) not in kinds]
        built.append(ap.Segment([*blocks, *rest], 2, isochromats=1))
    return ap.Acquisition(3.0, ap.Protocol(built), **keys)


def schedule_for(acquisition, seed=0, flip_deg=40.0):
    """Random values that the protocol can play."""
    rng = np.random.default_rng(seed)
    parts = []
    for segment in acquisition.protocol.segments:
        if segment.playback:
            parts.append(segment.playback.schedule)
            continue
        low, high = [0.5, 0.06, -4, flip_deg, 0.5], [3, 0.12, 4, flip_deg, 1.2]
        part = ap.Schedule(*rng.uniform(low, high, (segment.images, 5)).T.round(5))
        parts.append(part._replace(tsat_s=part.tsat_s * bool(segment.tsat_block)))
    return acquisition.with_whole_pulses(ap.Schedule(*np.concatenate(parts, axis=1)))


def write_preparation_file(path, spoiler_s=0.0065, v141=False):
    """Two images in the style of pulseq-cest: Gaussian pulses, a spoiler and a pseudo-ADC."""
    system = pypulseq.Opts(
        max_grad=40,
        grad_unit="mT/m",
        max_slew=130,
        slew_unit="T/m/s",
        rf_dead_time=1e-4,
        rf_ringdown_time=3e-5,
    )
    sequence = pypulseq.Sequence(system)
    sequence.set_definition("B0", 3)
    sequence.set_definition("offsets_ppm", [3.5, -1])
    for offset_hz in (447.0, -128.0):
        sequence.add_block(pypulseq.make_delay(0.4))
        for phase_rad in (0, 1):
            keys = {"freq_offset": offset_hz, "phase_offset": phase_rad, "system": system}
            sequence.add_block(
                pypulseq.make_gauss_pulse(3, duration=2e-3, dwell=5e-5, delay=1e-4, **keys)
            )
        if spoiler_s:
            keys = {"amplitude": 5e5, "duration": spoiler_s, "rise_time": 1e-4, "system": system}
            sequence.add_block(*(pypulseq.make_trapezoid(axis, **keys) for axis in "xyz"))
        sequence.add_block(pypulseq.make_adc(1, duration=1e-3))
    sequence.write(str(path), v141_compat=v141)
    return path
