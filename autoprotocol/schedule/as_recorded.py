"""Whether a scanner's record of a scan is the run's schedule."""

from collections.abc import Mapping

import numpy as np

from autoprotocol import units
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule

_FREQUENCY_TOLERANCE = 0.01  # a "7 T" is 297.2 to 300.3 MHz, but a Siemens "3 T" is 3.5% below 3 T
_ROUNDING = {"tr_ms": 1, "b1_ut": 0.006, "offset": 0.006, "flip_deg": 0.51, "tsat_ms": 1}


def difference(
    schedule: Schedule,
    acquisition: Acquisition,
    leading: int,
    frequency_mhz: float | None,
    columns: Mapping[str, np.ndarray] | None,
) -> str | None:
    """Compare a scan's header with the run. Return a message for the first mismatch, or None.

    Args:
        schedule: The run's.
        acquisition: The run's.
        leading: How many images came before the schedule's.
        frequency_mhz: The scanner's frequency, if the header has it.
        columns: What the header says was played, by the names of a scanner table's columns.
    """
    run_mhz = units.t_to_mhz(acquisition.b0_t)
    if frequency_mhz and abs(frequency_mhz / run_mhz - 1) > _FREQUENCY_TOLERANCE:
        return (
            f"it was acquired at {frequency_mhz:.5g} MHz, but the run is for {run_mhz:.5g} MHz. "
            f"Set scanner.frequency_mhz to {frequency_mhz:.6g} in place of b0_t, and train again."
        )
    b1_ut, tsat_s, offset_ppm, flip_deg, trec_s = map(np.asarray, schedule)
    table = (1000 * (tsat_s + trec_s), b1_ut, offset_ppm, flip_deg, 1000 * tsat_s)
    remedy = "Use the run that this scan played, or train one for its schedule."
    for (name, rounding), trained in zip(_ROUNDING.items(), table):
        if (played := (columns or {}).get(name)) is None:
            continue
        # Some methods list the leading images, and some pad their lists.
        played = played[leading if len(played) >= leading + len(trained) else 0 :][: len(trained)]
        if len(played) < len(trained):
            mismatch = f"it records {len(played)} values of {name}"
            return f"{mismatch}, but the run has {len(trained)}. {remedy}"
        # An offset is in ppm or in Hz, depending on the method's version.
        scales = (1, run_mhz) if name == "offset" else (1,)
        matters = schedule.is_saturated if name == "offset" else True
        wrong = min(
            (
                ~np.isclose(played / x, trained, rtol=0.01 if x > 1 else 2e-3, atol=rounding)
                & matters
                for x in scales
            ),
            key=np.count_nonzero,
        )
        for i in np.flatnonzero(wrong)[:1]:
            mismatch = f"image {i + 1} was played with {name} {played[i]:g}"
            return f"{mismatch}, but the run has {trained[i]:g}. {remedy}"
    return None
