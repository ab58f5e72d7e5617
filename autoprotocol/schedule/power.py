"""The measures of a schedule's saturation B1 that a scanner's limits refer to."""

import numpy as np

from autoprotocol.schedule.record import Schedule


def starts_s(schedule: Schedule) -> np.ndarray:
    """When each image's saturation starts."""
    tr_s = np.asarray(schedule.tsat_s + schedule.trec_s)
    return np.cumsum(tr_s) - tr_s


def worst_b1_rms_ut(schedule: Schedule, window_s: float) -> float:
    """The largest RMS over any window of this length, with no RF before or after the scan."""
    starts = starts_s(schedule)
    edges = np.column_stack([starts, starts + schedule.tsat_s]).ravel()
    energies = np.asarray(schedule.b1_ut**2 * schedule.tsat_s)
    spent = np.column_stack([energies.cumsum() - energies, energies.cumsum()]).ravel()
    # The energy is piecewise linear in time, so the worst window has an end on a pulse's edge.
    opens = np.concatenate([edges, edges - window_s])
    within = np.interp(opens + window_s, edges, spent) - np.interp(opens, edges, spent)
    return float(np.sqrt(within.max() / window_s))
