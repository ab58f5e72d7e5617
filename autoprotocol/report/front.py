"""The figure of `sweep`: error against scan time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from autoprotocol.report.style import panels


def write_front(path: Path, points: Sequence[dict[str, Any]], shortest_s: float | None) -> None:
    """Plot each parameter's error against scan time, on logarithmic axes.

    Args:
        path: The image file to write.
        points: For each run, its `scan_time_s`, its `nrmse` by parameter, and their `mean`.
        shortest_s: The time of the shortest scan that meets the target errors, if one does.
    """
    times_s = [point["scan_time_s"] for point in points]
    with panels(1, 1, 7, 4) as (figure, ((ax,),)):
        for name in points[0]["nrmse"]:
            errors = [100 * point["nrmse"][name] for point in points]
            ax.loglog(times_s, errors, "o-", ms=4, linewidth=1, label=f" {name}")
        if len(points[0]["nrmse"]) > 1:
            means = [100 * point["mean"] for point in points]
            ax.loglog(times_s, means, "s-", ms=5, color="black", label=" Geometric mean")
        if shortest_s:
            ax.axvline(
                shortest_s, color="0.4", linestyle="--", label=" Shortest that meets the target"
            )
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())
        ax.set(xlabel="Scan time (s)", ylabel="RMSE (% of range)")
        ax.grid(color="0.9")
        figure.legend(loc="outside right center")
        figure.savefig(path)
