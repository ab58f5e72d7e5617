"""The bits of a `flags` map, and the counts of flagged voxels in a summary."""

from collections import Counter
from collections.abc import Callable

OUTSIDE = 1
"""The bit for a value beyond its range."""
UNEXPLAINED = 2
"""The bit for a residual above the 99th percentile of those expected."""


def outside_counts(
    counts: Counter[tuple[str, str]], words: Callable[[str, str], str]
) -> dict[str, dict[str, int]]:
    """A summary's counts of flagged voxels by parameter and by end of range, most first.

    Args:
        counts: By a parameter's name and an end of its range, "low" or "high".
        words: From those two to the end's description.
    """
    by_parameter = Counter[str]()
    for (name, _), count in counts.items():
        by_parameter[name] += count
    return {
        "outside_by_parameter": dict(by_parameter.most_common()),
        "outside_by_end": {words(*end): count for end, count in counts.most_common()},
    }
