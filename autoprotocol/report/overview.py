"""One picture of all the maps."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps

from autoprotocol.forward.model import Model, unit_of
from autoprotocol.report.style import panels


def write_overview(path: Path, maps: dict[str, np.ndarray], model: Model) -> None:
    """A column for each parameter, value over deviation, and one for the residual.

    Of a volume it shows the slice with the most mapped voxels.
    """
    planes = {name: _as_slices(values) for name, values in maps.items()}
    shown = int(np.isfinite(planes["residual"]).sum(axis=(0, 1)).argmax())
    with panels(2, len(model.estimate) + 1, 3.4, 2.9) as (figure, axes):
        places = [(name, name + kind) for name in model.estimate for kind in ("", "_sd")]
        for ax, (parameter, name) in zip(axes.T.flat, [*places, ("", "residual")]):
            plane = planes[name][..., shown]
            low, high = np.nanpercentile(plane, [1, 99])
            is_value = name == parameter
            image = ax.imshow(
                plane,
                cmap=colormaps["viridis" if is_value else "magma"].with_extremes(bad="0.85"),
                vmin=low if is_value else 0,
                vmax=high,
                interpolation="nearest",
                aspect="equal" if max(plane.shape) <= 8 * min(plane.shape) else "auto",
            )
            ax.set_title(name)
            ax.set_axis_off()
            figure.colorbar(image, label=unit_of(parameter) if parameter else "misfit / noise")
        axes[1, -1].set_axis_off()
        caption = "Grey: not mapped."
        if (slices := planes["residual"].shape[-1]) > 1:
            caption += f"\nSlice {shown + 1} of {slices}."
        axes[1, -1].text(0, 0.9, caption, va="top")
        figure.savefig(path)


def _as_slices(values: np.ndarray) -> np.ndarray:
    values = np.atleast_2d(values.squeeze())
    return values.reshape(*values.shape[:2], -1)
