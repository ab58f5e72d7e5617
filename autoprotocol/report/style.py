"""The colours, fonts and layout that all figures share."""

import base64
import contextlib
import io
from collections.abc import Iterator

import matplotlib
import numpy as np
from jaxtyping import Shaped
from matplotlib.figure import Figure

from autoprotocol.forward.model import unit_of

INK = "#1f5fa8"
ACCENT = "#c8551b"
DPI = 130


@contextlib.contextmanager
def panels(
    rows: int, columns: int, width: float, height: float
) -> Iterator[tuple[Figure, Shaped[np.ndarray, "row column"]]]:
    """Yield a figure and its grid of axes. Save it inside the block, where the style applies.

    Args:
        rows: The number of rows of axes.
        columns: The number of columns.
        width: The width of one panel, in inches.
        height: The height of one panel, in inches.
    """
    with matplotlib.rc_context(
        {
            "text.parse_math": False,  # a $ in a pool's name is not mathematics
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.formatter.limits": (-3, 5),
            "axes.formatter.useoffset": False,
            "legend.frameon": False,
            "savefig.dpi": DPI,
        }
    ):
        figure = Figure((columns * width, rows * height), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False)


def png(figure: Figure) -> str:
    """Encode a figure as a base64 PNG, to embed in a page."""
    data = io.BytesIO()
    figure.savefig(data, format="png", metadata={"Software": None})
    return base64.b64encode(data.getvalue()).decode("ascii")


def with_unit(label: str, parameter: str) -> str:
    """Append the parameter's unit to an axis label, if it has one."""
    unit = unit_of(parameter)
    return f"{label} ({unit})" if unit else label
