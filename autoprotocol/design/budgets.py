"""The limits on RF power, as differentiable sums over images."""

import math
from typing import NamedTuple

from autoprotocol.schedule.hardware import WINDOW_S
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.power import energies, energy_terms
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.readout import length_s
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values, namespace


class Budgets(NamedTuple):
    """Each holds while `seconds @ b1_ut² ≤ allowed`."""

    shares: Values
    """(budget, image): how much of the image's saturation counts."""
    seconds: Values
    allowed: Values

    def slack(self, b1_ut: Values) -> Values:
        return self.allowed - (self.seconds * b1_ut**2).sum(axis=-1)


class _Shares(NamedTuple):
    """How much of each part of each image a budget counts, (budget, image)."""

    saturation: Values
    readout: Values
    others: Values
    """Of the RF that no B1 of the schedule scales, such as a file's or an inversion's."""


def limits_power(limits: Limits) -> bool:
    """Whether any budget of RF power is finite."""
    hardware = limits.acquisition.hardware
    least_ut = min(limits.max_b1_rms_ut, hardware.max_b1_rms_ut, hardware.max_b1_rms_10s_ut)
    return math.isfinite(least_ut)


def budgets(limits: Limits, schedule: Schedule, margin: float) -> Budgets:
    """The budgets at this schedule's times, less what all RF but the saturation spends."""
    acquisition = limits.acquisition
    hardware = acquisition.hardware
    xp = namespace(*schedule)
    plays = xp.asarray(acquisition.plays(schedule, smooth=True), float)[None]
    time_s = acquisition.time_s(schedule, smooth=True)
    rows: list[tuple[float, Values | float, _Shares]] = [
        (limits.max_b1_rms_ut, time_s, _Shares(plays, 0 * plays, plays)),
        (hardware.max_b1_rms_ut, time_s, _Shares(plays, plays, plays)),
    ]
    if math.isfinite(hardware.max_b1_rms_10s_ut):
        rows.append((hardware.max_b1_rms_10s_ut, WINDOW_S, _window_shares(limits, schedule)))
    rows = [row for row in rows if math.isfinite(row[0])]

    _, tips, readout = energies(schedule, acquisition)
    on_s, others = energy_terms(schedule, acquisition)
    allowed = []
    for limit_ut, duration_s, counted in rows:
        spent = counted.saturation * tips + counted.readout * readout
        if not acquisition.protocol.standard:
            spent += counted.others * others
        allowed.append((limit_ut * (1 - margin)) ** 2 * duration_s - spent.sum(axis=-1))
    shares = xp.concatenate([counted.saturation for *_, counted in rows])
    return Budgets(shares, shares * on_s, xp.concatenate(allowed))


def _window_shares(limits: Limits, schedule: Schedule) -> _Shares:
    """For the windows that open or close with a saturation, whose RF is taken as spread evenly."""
    acquisition = limits.acquisition
    xp = namespace(*schedule)

    def lead_s_of(segment: Segment, rows: slice) -> Values | float:
        return segment.layout(schedule.rows(rows), acquisition.scanner).lead_s

    def readout_s_of(segment: Segment, _: slice) -> float:
        return length_s(segment.readout, acquisition.hardware) if segment.readout else 0.0

    played = acquisition.played_rows(schedule.images) if acquisition.dummy_images else slice(None)
    tsat_s = xp.asarray(schedule.tsat_s)[played]
    tr_s = xp.asarray(schedule.tsat_s + schedule.trec_s)[played]
    lead_s = acquisition.per_image(schedule.images, lead_s_of)[played]
    readout_s = acquisition.per_image(schedule.images, readout_s_of)[played]
    before_readout_s = tsat_s
    plays = acquisition.plays(schedule, smooth=True) if acquisition.settle_s else 1.0
    if acquisition.settle_s:
        tsat_s = readout_s = tr_s = plays * tr_s
        lead_s = before_readout_s = 0 * tr_s
    image_starts_s = xp.cumsum(tr_s) - tr_s
    starts_s = image_starts_s + lead_s
    opens_s = xp.concatenate([starts_s, starts_s + tsat_s - WINDOW_S])[:, None]

    def shares(start_s: Values, span_s: Values) -> Values:
        inside_s = xp.clip(opens_s + WINDOW_S - start_s, 0, span_s)
        inside_s -= xp.clip(opens_s - start_s, 0, span_s)
        each = plays * inside_s / xp.maximum(span_s, 1e-9)
        first, rest = xp.split(each, [acquisition.dummy_images + 1], axis=1)
        return xp.column_stack([first.sum(axis=1), rest])

    return _Shares(
        shares(starts_s, tsat_s),
        shares(starts_s + before_readout_s, readout_s),
        shares(image_starts_s, tr_s),
    )
