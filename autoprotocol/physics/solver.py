"""The interface that the simulator asks of a solver."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from jax import Array

from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.schedule.events import Train

type Step = Callable[[Magnetization], Magnetization]


class Solver(Protocol):
    """Evolves one tissue. Work done before a step is returned is shared by all its uses."""

    elementwise: ClassVar[bool]
    """Whether it is only arithmetic on voxels, which compiles best as one kernel."""

    def __init__(self, tissue: Tissue) -> None: ...

    def saturate(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Step:
        """Constant RF along x, with the amplitude that the voxel sees."""
        ...

    def train(self, train: Train) -> Callable[[Train], Step]:
        """From all images' train to one image's step, which starts and ends spoiled.

        Its amplitudes are those that the scanner sends.
        """
        ...

    def relax(self, duration_s: Array) -> Step:
        """Relaxation and exchange of a spoiled state."""
        ...
