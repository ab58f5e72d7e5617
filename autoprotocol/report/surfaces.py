"""Loss landscapes."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from autoprotocol.design.surfaces import LOSSES, NETWORK_LOSS, Plane, Surface
from autoprotocol.report.style import ACCENT, panels

_LABELS = ("‖I − DᵀD‖ / N", "1 / RMS distance", "RMSE (% of range)", "RMSE (% of range)")


def write_surfaces(path: Path, surfaces: list[Surface]) -> None:
    """Draw a row of heat maps for each surface, with each loss's optimum marked."""
    with panels(len(surfaces), len(LOSSES), 3.3, 2.9) as (figure, axes):
        for row, surface in zip(axes, surfaces):
            for ax, loss, label in zip(row, LOSSES, _LABELS):
                _heat_map(
                    ax,
                    surface.x,
                    surface.y,
                    surface.losses[loss] * (100 if "%" in label else 1),
                    label,
                )
                for name, marker, size in ((NETWORK_LOSS, "o", 11), (loss, "*", 10)):
                    y, x = surface.optimum(name)
                    face = ACCENT if marker == "*" else "none"
                    ax.plot(surface.x[x], surface.y[y], marker, ms=size, mfc=face, mec="white")
                rank = f"\nrank correlation {surface.rank_correlation(loss):.2f}"
                title = loss + (rank if loss != NETWORK_LOSS else "\n")
                ax.set(title=title, xlabel=surface.x_label, ylabel=surface.y_label)
        figure.supxlabel("Star: this loss's optimum. Ring: the trained network's.", fontsize=9)
        figure.savefig(path)


def write_paths(path: Path, plane: Plane) -> None:
    """Draw the descents' paths on the heat map of the bound."""
    with panels(1, 1, 6, 4.6) as (figure, ((ax,),)):
        _heat_map(ax, plane.x, plane.y, 100 * plane.bound, "Cramér-Rao bound (% of range)")
        for x, y in plane.paths.swapaxes(1, 2):
            ax.plot(x, y, ".-", color="white", linewidth=1, ms=4)
            ax.plot(x[0], y[0], "o", color="white", mec="black")
            ax.plot(x[-1], y[-1], "*", color=ACCENT, mec="white", ms=14)
        ax.set(
            title="Three descents, from circle to star, on the plane through their ends",
            xlabel="Towards the second end (a bound's width is 1)",
            ylabel="Towards the third",
        )
        figure.savefig(path)


def _heat_map(ax: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, label: str) -> None:
    is_wide = np.nanmax(values) > 4 * np.nanmin(values)
    mesh = ax.pcolormesh(x, y, values, shading="nearest", norm=LogNorm() if is_wide else None)
    axis = ax.figure.colorbar(mesh, label=label).ax.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if is_wide else MaxNLocator(5))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
