"""The interface of a block, and the blocks that only pass time."""

import abc
from dataclasses import dataclass

from autoprotocol.schedule.events import Delay, Events, Spoiler
from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values


class Block(abc.ABC):
    """One part of an image, such as a preparation or a readout.

    A new block needs only `events`. Its duration, RF energy, simulation and export follow from
    them. Make it a frozen dataclass, so that equal blocks share compiled code.
    """

    @abc.abstractmethod
    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        """The events of all the segment's images, in the order in which they are played.

        Args:
            schedule: The segment's rows. Events that take their fields from its arrays, (image,),
                differ between images, and those values can be learned.
            scanner: The field and the hardware limits.
        """

    @property
    def fills_tsat(self) -> bool:
        """Whether it lasts for the schedule's `tsat_s`. Otherwise its time is part of `trec_s`."""
        return False

    @property
    def overhang_s(self) -> Values | float:
        """By how much a block that fills Tsat is longer than Tsat."""
        return 0.0

    def shortest_tsat_s(self, hardware: Hardware) -> float:
        """The least Tsat that holds a block which fills Tsat.

        Args:
            hardware: The scanner's limits.
        """
        return 0.0


@dataclass(frozen=True)
class Recovery(Block):
    """Free relaxation for what the segment's other blocks leave of each image's `trec_s`."""

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        return (Delay(schedule.trec_s),)


@dataclass(frozen=True)
class Wait(Block):
    """Free relaxation.

    Args:
        duration_s: How long. By default it fills each image's `tsat_s`.
    """

    duration_s: float | None = None

    @property
    def fills_tsat(self) -> bool:
        return self.duration_s is None

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        return (Delay(schedule.tsat_s if self.duration_s is None else self.duration_s),)


@dataclass(frozen=True)
class Spoiling(Block):
    """A spoiler gradient, which removes all transverse magnetization."""

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        return (Spoiler(),)
