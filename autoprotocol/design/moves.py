"""Random starts, and the discrete moves between basins that no gradient step makes."""

import numpy as np
from jaxtyping import Float

from autoprotocol.design.space import DesignSpace
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule

_OFFSET = Schedule._fields.index("offset_ppm")
_IMAGES_PER_MOVE = 8
_LONGEST_RUN = 3  # images


def solute_shifts_ppm(model: Model | None) -> list[float]:
    """The centre of each solute's narrow line. A semisolid pool has none."""
    if model is None:
        return []
    solutes = (pool for pool in model.pools if not pool.lineshape)
    return [model.priors[f"{pool.name}.shift_ppm"].middle for pool in solutes]


def random_point(
    model: Model | None, space: DesignSpace, rng: np.random.Generator
) -> Float[np.ndarray, "field image"]:
    """Draw a uniform point, then put about half of its offsets on a solute's line."""
    point = rng.uniform(size=space.shape)
    images = point.shape[1]
    if shifts_ppm := solute_shifts_ppm(model):
        offsets_ppm = np.asarray(rng.choice(shifts_ppm, images))
        on_line = space.limits.low._replace(offset_ppm=offsets_ppm)
        chosen = rng.uniform(size=images) < 0.5
        point[_OFFSET, chosen] = space.locate(on_line)[_OFFSET, chosen]
    return point


def mutate(
    model: Model | None,
    space: DesignSpace,
    point: Float[np.ndarray, "field image"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "field image"]:
    """Copy a point, and swap, move, replace or repeat a few images within their segments.

    A coordinate is relative to its segment's bounds and pulses, so it means nothing in another.
    """
    point = point.copy()
    segments = space.segments
    if not segments:
        return point
    sizes = np.array([point[:, segment].shape[1] for segment in segments])
    for _ in range(rng.integers(1, 2 + sizes.sum() // _IMAGES_PER_MOVE)):
        index = rng.choice(len(segments), p=sizes / sizes.sum()) if len(segments) > 1 else 0
        segment = segments[index]
        images = sizes[index]
        part = point[:, segment]  # a view
        i, j = rng.integers(images, size=2)
        # Magnetization carries over between neighbours, so a run of images is moved whole.
        run = np.arange(rng.integers(1, 1 + _LONGEST_RUN))
        match rng.choice(["swap", "move", "replace", "repeat"]):
            case "swap":
                part[:, [i, j]] = part[:, [j, i]]
            case "move":
                moved = np.unique((j + run) % images)
                rest = np.delete(np.arange(images), moved)
                part[:] = part[:, np.insert(rest, min(int(i), len(rest)), moved)]
            case "replace":
                part[:, i] = random_point(model, space, rng)[:, segment][:, i]
            case "repeat":
                part[:, (i + run) % images] = part[:, (j + run) % images]
    return point
