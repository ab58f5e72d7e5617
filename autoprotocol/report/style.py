"""What all figures share."""

import base64
import contextlib
import io
from collections.abc import Iterator

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from autoprotocol.forward.model import unit_of

INK = "#1f5fa8"
ACCENT = "#c8551b"
DPI = 130


@contextlib.contextmanager
def panels(
    rows: int, columns: int, width: float, height: float
) -> Iterator[tuple[Figure, np.ndarray]]:
    """A figure and its grid of axes, each of this size in inches. Save it inside the block."""
    with matplotlib.rc_context(
        {
            "text.parse_math": False,  # users' names stay text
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
    """In base 64."""
    data = io.BytesIO()
    figure.savefig(data, format="png", metadata={"Software": None})
    return base64.b64encode(data.getvalue()).decode("ascii")


def with_unit(label: str, parameter: str) -> str:
    unit = unit_of(parameter)
    return f"{label} ({unit})" if unit else label
