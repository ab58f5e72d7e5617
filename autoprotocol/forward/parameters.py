"""The parameters that the simulator reads: their names and physical limits.

A parameter is named `<group>.<key>`, where the group is `water`, `field` or a pool. A name
without a dot is a user's variable.
"""

import math
from typing import NamedTuple

from autoprotocol import units
from autoprotocol.errors import InputError

LINESHAPES = ("lorentzian", "super-lorentzian", "gaussian")
MAX_MAGNITUDE = 1e15
"""Of a variable. Its square must fit in single precision."""
LIMITS = {
    "t1_s": (1e-4, 100.0),
    "t2_s": (1e-7, 100.0),
    "shift_ppm": (-1000.0, 1000.0),
    "f": (0.0, 1.0),
    "concentration_mm": (0.0, units.WATER_PROTONS_MM),
    "k_hz": (0.0, 1e6),
    "b0_shift_ppm": (-10.0, 10.0),
    "b1_scale": (0.01, 3.0),
}
"""The lowest and highest value of each key."""
WATER_KEYS = ("t1_s", "t2_s")
FIELD_DEFAULTS = {"b0_shift_ppm": 0.0, "b1_scale": 1.0}
POOL_KEYS = ("shift_ppm", "f", "concentration_mm", "k_hz", "t1_s", "t2_s")


class PoolLayout(NamedTuple):
    """What is the same about an exchanging pool in every voxel."""

    name: str
    lineshape: str | None = None
    """Set if the pool is semisolid."""
    protons: float | None = None
    """Set if the pool's size is a concentration, not a fraction."""

    @property
    def size_name(self) -> str:
        """The parameter that gives the pool's size."""
        return f"{self.name}.{'f' if self.protons is None else 'concentration_mm'}"

    @property
    def parameter_names(self) -> tuple[str, ...]:
        others = (f"{self.name}.{key}" for key in ("k_hz", "t1_s", "t2_s"))
        return (f"{self.name}.shift_ppm", self.size_name, *others)


class PriorError(InputError):
    """A prior that cannot be used. A scenario turns the attributes into a line of its file.

    Attributes:
        name: The parameter, variable or pool at fault.
        tissue_class: The class that gives it, if any.
    """

    def __init__(self, name: str, message: str, tissue_class: str | None = None) -> None:
        super().__init__(message)
        self.name = name
        self.tissue_class = tissue_class


def group_of(name: str) -> str:
    """`water`, `field` or the pool of a parameter; "" for a variable."""
    return name.rpartition(".")[0]


def key_of(name: str) -> str:
    """A parameter's name without its group."""
    return name.rpartition(".")[2]


def limits_of(name: str) -> tuple[float, float]:
    """The lowest and highest value that a parameter or variable may take."""
    if group_of(name):
        return LIMITS.get(key_of(name), (-math.inf, math.inf))
    return -MAX_MAGNITUDE, MAX_MAGNITUDE
