"""From a scenario's sequence keys to its protocol."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq.source import segment_of
from autoprotocol.scenario.blocks import BlockEntry
from autoprotocol.scenario.segments import SegmentBounds, SegmentKeys
from autoprotocol.scenario.sequence import Readout, Saturation
from autoprotocol.scenario.source import Keys, Source
from autoprotocol.schedule.block import Block, Recovery
from autoprotocol.schedule.events import ISOCHROMATS
from autoprotocol.schedule.hardware import Scanner
from autoprotocol.schedule.narrowing import LimitError
from autoprotocol.schedule.protocol import Segment


class Part(NamedTuple):
    """A segment's keys, with those that it takes from the top level.

    A scenario without `segments` has one part, which takes them all.
    """

    position: int | None
    keys: SegmentKeys
    saturation: Saturation
    blocks: list[BlockEntry] | None
    bounds: SegmentBounds

    @property
    def name(self) -> str:
        return "" if self.position is None else self.keys.name or f"segment {self.position + 1}"

    @property
    def has_saturation(self) -> bool:
        is_listed = any(entry.name == "saturation" for entry in self.blocks or ())
        return not self.keys.file and (is_listed or self.blocks is None)

    def error(self, source: Source, keys: Keys, message: str) -> InputError:
        """An error at these keys of the segment, or of the top level if they stand there."""
        if self.position is None:
            return source.error(keys, message)
        stated = getattr(self.keys, keys[0], None) if keys else self.keys
        if stated and keys[:1] == ("schedule",) and len(keys) > 1:
            stated = getattr(stated, keys[1], None)
        located = ("segments", self.position, *keys) if stated else keys
        return source.error(located, f"in {self.name}, {message}")

    @contextlib.contextmanager
    def placing_errors(self, source: Source) -> Iterator[None]:
        """Give each `LimitError` its line."""
        try:
            yield
        except LimitError as error:
            raise self.error(source, error.keys, str(error)) from None

    def record(self, scanner: Scanner, readout: Readout) -> Segment:
        """Its segment. One that is no file has no image count yet."""
        hardware = scanner.hardware
        keys = self.keys
        if keys.file:
            played = segment_of(
                keys.file, scanner, readout.record(hardware), readout.flip_deg, keys.samples
            )
            return replace(played, name=self.name, isochromats=keys.isochromats or ISOCHROMATS)
        sections: dict[str, Block] = {
            "saturation": self.saturation.record(hardware),
            "readout": readout.record(hardware),
            "recovery": Recovery(),
        }
        entries = self.blocks or [BlockEntry.model_validate("saturation")]
        blocks = [sections.get(entry.name) or entry.record() for entry in entries]
        listed = {entry.name for entry in entries}
        blocks += [sections[name] for name in ("readout", "recovery") if name not in listed]
        return Segment(blocks, name=self.name, isochromats=keys.isochromats or ISOCHROMATS)
