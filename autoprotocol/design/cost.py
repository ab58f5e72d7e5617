"""What a step costs, so that the work can be cut to keep a run's length within reason."""

from autoprotocol.schedule.acquisition import Acquisition

_LONGEST = 3.0  # times the length of a continuous wave's analytical stage
_NUMERICAL = 30


def stage_part(acquisition: Acquisition, solver: str = "analytical", fixed: float = 0.0) -> float:
    """The part of a stage's steps to take, where each also has this `fixed` cost.

    Costs are in analytical steps of a continuous wave.
    """
    saturation, readout = acquisition.saturation, acquisition.readout
    cost = (
        (_NUMERICAL if solver == "numerical" else 1)
        + 2 * bool(readout.epi)
        + 3 * (readout.shots > 1)
    )
    if not saturation.is_plain:
        cost += 3 + 3 * len(saturation.shape.stretches()) + 4 * bool(saturation.tips)
    if acquisition.settle_s:
        cost *= 3
    return min(1, _LONGEST * (1 + fixed) / (cost + fixed))


def numerical_image(acquisition: Acquisition) -> float:
    """What one image on the numerical solver adds to a step of joint training."""
    return 0.2 if acquisition.is_plain else 0.5
