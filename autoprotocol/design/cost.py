"""What a step costs, so that the work can be cut to keep a run's length within reason."""

import numpy as np

from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.protocol import Segment

_LONGEST = 3.0  # times the length of a continuous wave's analytical stage
_NUMERICAL = 30
_OPEN_IMAGES = 20  # what a segment is taken to have if its count is open


def stage_part(acquisition: Acquisition, solver: str = "analytical", fixed: float = 0.0) -> float:
    """The part of a stage's steps to take, where each also has this `fixed` cost.

    Costs are in analytical steps of a continuous wave.
    """
    segments = acquisition.protocol.segments
    counts = [segment.images or _OPEN_IMAGES for segment in segments]
    cost = float(np.average([_image_cost(segment, solver) for segment in segments], weights=counts))
    if acquisition.settle_s:
        cost *= 3
    return min(1, _LONGEST * (1 + fixed) / (cost + fixed))


def numerical_image(acquisition: Acquisition) -> float:
    """What one image on the numerical solver adds to a step of joint training."""
    return 0.2 if acquisition.is_plain else 0.5


def _image_cost(segment: Segment, solver: str) -> float:
    saturation = segment.saturation
    readout = segment.readout
    cost = _NUMERICAL if solver == "numerical" or segment.is_numerical else 1
    if readout:
        cost += 2 * bool(readout.epi) + 3 * (readout.shots > 1)
    if saturation and not saturation.is_plain:
        cost += 3 + 3 * len(saturation.shape.stretches()) + 4 * bool(saturation.tips)
    return cost
