"""The values that one of a schedule's five fields may take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike


class Bound(NamedTuple):
    """A range for all images, or one for each. A held value has equal ends."""

    low: float | tuple[float, ...]
    """The least value, in the field's unit."""
    high: float | tuple[float, ...]
    """The largest value."""
    shared: bool | tuple[int, ...] = False
    """Whether all images take one learned value; or for each, the number of the group that does.
    Group 0 shares nothing."""
    exclude: tuple[Any, Any] | None = None
    """The ends of a band, for all images or for each, inside which no learned value may lie."""

    @classmethod
    def of(
        cls,
        low: ArrayLike,
        high: ArrayLike,
        shared: bool | Sequence[int] = False,
        exclude: Sequence[ArrayLike] | None = None,
    ) -> Bound:
        """Make a bound from numbers or arrays.

        Args:
            low: The least value.
            high: The largest value.
            shared: As the field of that name.
            exclude: As the field of that name.
        """
        low, high = np.broadcast_arrays(low, high)
        band = None if exclude is None else tuple(map(_hashable, exclude))
        return cls(
            _hashable(low),
            _hashable(high),
            shared if isinstance(shared, bool) else tuple(shared),
            band,
        )

    def groups(self, images: int) -> Int[np.ndarray, " image"]:
        """Each image's group, which shares one value unless it is 0.

        Args:
            images: How many there are.
        """
        return np.broadcast_to(np.array(self.shared, int), images)

    def ends(self, images: int) -> Float[np.ndarray, "4 image"]:
        """The least value, the excluded band's two ends, and the largest value, in rising order.

        An end of the range that lies inside the band moves to the band's edge. Where no value
        is left, the first exceeds the last.

        Args:
            images: How many there are.
        """
        low = np.full(images, self.low, float)
        high = np.full(images, self.high, float)
        below, above = np.broadcast_arrays(*(self.exclude or (low, low)))
        is_learned = low < high
        low = np.where(is_learned & (below < low) & (low < above), above, low)
        high = np.where(is_learned & (below < high) & (high < above), below, high)
        return np.array([low, np.clip(below, low, high), np.clip(above, low, high), high])


type BoundLike = Bound | float | Sequence[float]
"""A bound, a value to hold, or `(low, high)`."""


def joined_bound(bounds: Sequence[Bound], counts: Sequence[int]) -> Bound:
    """One bound for several runs of images, of these counts. Each shares only within itself."""
    if len(bounds) == 1:
        return bounds[0]
    low, below, above, high = np.hstack([x.ends(n) for x, n in zip(bounds, counts)])
    groups = [(x.groups(n) > 0) * index for index, (x, n) in enumerate(zip(bounds, counts), 1)]
    shared = np.concatenate(groups).tolist()
    exclude = (below, above) if np.any(below < above) else None
    return Bound.of(low, high, any(shared) and shared, exclude)


def _hashable(values: ArrayLike) -> Any:
    plain = np.asarray(values, float).tolist()
    return tuple(plain) if isinstance(plain, list) else plain
