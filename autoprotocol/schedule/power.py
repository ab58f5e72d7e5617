"""The measures of RF power that limits refer to. Energies are ∫ B1² dt, in µT² s."""

from typing import NamedTuple

import numpy as np

from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.hardware import WINDOW_S
from autoprotocol.schedule.pulses import Counted, Role, counted_pulses
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.timeline import Play, envelopes, plays
from autoprotocol.units import Values, namespace

MAX_PULSES = 500_000


class Energies(NamedTuple):
    """The RF energy of each image, played once."""

    preparation: Values
    tips: Values
    readout: Values


class Measures(NamedTuple):
    """B1 in µT. The first five leave out the readout, and the first four are the largest ones."""

    peak: float
    pulse_mean: float
    pulse_rms: float
    train_rms: float
    scan_rms: float
    all_peak: float
    all_scan_rms: float
    all_10s_rms: float


def pulses_of(schedule: Schedule, acquisition: Acquisition) -> list[tuple[Counted, slice]]:
    """Every pulse, with the rows of its segment."""
    return [
        (pulse, rows)
        for _, layout, rows in acquisition.layouts(schedule)
        for pulse in counted_pulses(layout.events)
    ]


def energies(schedule: Schedule, acquisition: Acquisition) -> Energies:
    """Differentiable."""
    xp = namespace(*schedule)
    segments = [
        (list(counted_pulses(layout.events)), np.zeros(rows.stop - rows.start))
        for _, layout, rows in acquisition.layouts(schedule)
    ]

    def total(role: Role) -> Values:
        return xp.concatenate(
            [sum((x.energy for x in pulses if x.role == role), zero) for pulses, zero in segments]
        )

    return Energies(total("preparation"), total("tip"), total("readout"))


def energy_terms(schedule: Schedule, acquisition: Acquisition) -> tuple[Values, Values]:
    """Each image's preparation energy as a B1² + b: the time a in s, and b. Differentiable."""
    without_b1, at_one_ut = (
        energies(schedule._replace(b1_ut=np.full(schedule.images, b1_ut)), acquisition).preparation
        for b1_ut in (0.0, 1.0)
    )
    return at_one_ut - without_b1, without_b1


def scan_rms_ut(schedule: Schedule, acquisition: Acquisition, with_readout: bool = False) -> float:
    """The RMS of B1 during the whole scan."""
    preparation, tips, readout = energies(schedule, acquisition)
    energy = acquisition.plays(schedule) @ (preparation + tips + with_readout * readout)
    return float(np.sqrt(energy / acquisition.time_s(schedule)))


def peak_ut(schedule: Schedule, acquisition: Acquisition) -> float:
    """The peak of all RF."""
    pulses = pulses_of(schedule, acquisition)
    return max((x.largest_rms_ut * x.pulse.shape.peak for x, _ in pulses), default=0.0)


def worst_window_rms_ut(schedule: Schedule, acquisition: Acquisition) -> float:
    """The largest RMS of all RF in any 10 s, with none before or after the scan."""
    edges = []
    spent = []
    total = 0.0
    image = -1
    for play in plays(schedule, acquisition):
        if play.image != image:
            image = play.image
            times_s, energy = _cumulative_energy(play)
        edges.append(play.start_s + times_s)
        spent.append(total + energy)
        total += energy[-1]
    times_s = np.concatenate(edges)
    energy = np.concatenate(spent)
    # The energy is piecewise linear in time, so the worst window has an end on an edge.
    opens_s = np.concatenate([times_s, times_s - WINDOW_S])
    within = np.interp(opens_s + WINDOW_S, times_s, energy) - np.interp(opens_s, times_s, energy)
    return float(np.sqrt(within.max() / WINDOW_S))


def measures(schedule: Schedule, acquisition: Acquisition) -> Measures:
    """Every measure of B1 that a run reports."""
    preparation, tips, _ = energies(schedule, acquisition)
    pulses = [x for x, _ in pulses_of(schedule, acquisition) if x.role == "preparation"]
    # Where no block fills Tsat, or others add pulses, all RF cannot be shorter than its pulses.
    on_s = np.zeros(schedule.images)
    for counted, rows in pulses_of(schedule, acquisition):
        on_s[rows] += (counted.role == "preparation") * counted.times * counted.pulse.duration_s
    train_s = np.maximum(np.maximum(schedule.tsat_s, on_s), 1e-9)
    return Measures(
        peak=max((x.largest_rms_ut * x.pulse.shape.peak for x in pulses), default=0.0),
        pulse_mean=max((x.largest_rms_ut * x.pulse.shape.mean for x in pulses), default=0.0),
        pulse_rms=max((x.largest_rms_ut for x in pulses), default=0.0),
        train_rms=float(np.sqrt(np.max((preparation + tips) / train_s))),
        scan_rms=scan_rms_ut(schedule, acquisition),
        all_peak=peak_ut(schedule, acquisition),
        all_scan_rms=scan_rms_ut(schedule, acquisition, with_readout=True),
        all_10s_rms=worst_window_rms_ut(schedule, acquisition),
    )


def excess_of_pulses(schedule: Schedule, acquisition: Acquisition) -> str | None:
    """Say how many pulses a file of this schedule would hold, if that is too many."""
    repetitions = acquisition.plays(schedule)
    count = sum(
        (repetitions[rows] * counted.times).sum()
        for counted, rows in pulses_of(schedule, acquisition)
        if counted.role != "tip"
    )
    if count <= MAX_PULSES:
        return None
    return f"{count:,.0f} pulses, but the limit is {MAX_PULSES:,}. Use fewer or longer ones."


def _cumulative_energy(play: Play) -> tuple[np.ndarray, np.ndarray]:
    """The edges of every step of every pulse, and the energy up to each."""
    pulses = list(envelopes(play)) or [(np.zeros(2), np.zeros(1))]
    steps = [np.append(0, b1_ut**2 * np.diff(edges_s)) for edges_s, b1_ut in pulses]
    return np.concatenate([edges_s for edges_s, _ in pulses]), np.concatenate(steps).cumsum()
