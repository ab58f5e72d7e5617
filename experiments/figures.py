"""The look of the manual's figures."""

import contextlib

import matplotlib
from matplotlib.figure import Figure

INK = "#1f5fa8"
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 130,
}


@contextlib.contextmanager
def panels(rows, columns, width, height):
    """A figure and its grid of axes, each of this size in inches. Save it inside the block."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((columns * width, rows * height), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False)
