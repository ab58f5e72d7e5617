"""What the public ParaVision 360 method plays as it is written."""

import numpy as np

from autoprotocol.schedule.record import Schedule


def unplayable(schedule: Schedule) -> tuple[str, str] | None:
    """The first field that the method would refuse or silently change, and what it needs."""
    rules = (
        ("flip_deg", (schedule.flip_deg > 1) & (schedule.flip_deg <= 90), "above 1 and up to 90"),
        ("tsat_s", schedule.tsat_s > 0, "above 0"),
        ("b1_ut", schedule.b1_ut <= 50, "up to 50"),
        ("offset_ppm", np.abs(schedule.offset_ppm) <= 100, "from -100 to 100"),
    )
    return next(((field, needed) for field, holds, needed in rules if not holds.all()), None)
