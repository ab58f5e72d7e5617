"""Starts, and the moves between basins that no gradient makes."""

import numpy as np

from autoprotocol.design.space import DesignSpace
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule

_OFFSET = Schedule._fields.index("offset_ppm")


def random_point(model: Model, space: DesignSpace, rng: np.random.Generator) -> np.ndarray:
    """Uniform, except that about half of the offsets start on a solute's narrow line."""
    point = rng.uniform(size=space.shape)
    lines = [model.priors[f"{p.name}.shift_ppm"].middle for p in model.pools if not p.lineshape]
    if lines:
        on_line = space.limits.low._replace(offset_ppm=rng.choice(lines, point.shape[1]))
        chosen = rng.uniform(size=point.shape[1]) < 0.5
        point[_OFFSET, chosen] = space.locate(on_line)[_OFFSET, chosen]
    return point


def altered(
    model: Model, space: DesignSpace, point: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """After one or a few moves."""
    point, images = point.copy(), point.shape[1]
    for _ in range(rng.integers(1, 2 + images // 8)):
        i, j = rng.integers(images, size=2)
        # Images work in runs, through carry-over, so a run is moved or copied whole.
        run = np.arange(rng.integers(1, 4))
        match rng.choice(["swap", "move", "replace", "repeat"]):
            case "swap":
                point[:, [i, j]] = point[:, [j, i]]
            case "move":
                taken = np.unique((j + run) % images)
                rest = np.delete(np.arange(images), taken)
                point = point[:, np.insert(rest, min(i, len(rest)), taken)]
            case "replace":
                point[:, i] = random_point(model, space, rng)[:, i]
            case "repeat":
                point[:, (i + run) % images] = point[:, (j + run) % images]
    return point
