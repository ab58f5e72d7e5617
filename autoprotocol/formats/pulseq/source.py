"""A Pulseq file held in memory, so that a run can keep its own copy."""

import functools
import hashlib
import os
from pathlib import Path

from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq.reader import MAX_BYTES, SequenceFile, parse_pulseq
from autoprotocol.formats.text import read_text
from autoprotocol.schedule.file_segments import file_segment
from autoprotocol.schedule.hardware import Scanner
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.readout import Readout


class SequenceSource:
    """A file's content. Two are equal if their text is, wherever they were read from."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = read_text(path, MAX_BYTES)
        self.content = path.read_bytes()
        self.checksum = hashlib.sha256(self.text.encode()).hexdigest()

    def __hash__(self) -> int:
        return hash(self.checksum)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SequenceSource) and self.checksum == other.checksum


@functools.lru_cache(maxsize=16)
def parsed(source: SequenceSource, b0_t: float) -> SequenceFile:
    """The file's events at this field."""
    return parse_pulseq(source.text, source.path, b0_t)


@functools.lru_cache(maxsize=16)
def segment_of(
    source: SequenceSource,
    scanner: Scanner,
    readout: Readout,
    flip_deg: float | None,
    max_steps: int | None = None,
) -> Segment:
    """The segment that plays the file. The other arguments are those of `file_segment`."""
    file = parsed(source, scanner.b0_t)
    try:
        return file_segment(
            file.recording, file.declared, source.checksum, scanner, readout, flip_deg, max_steps
        )
    except InputError as error:
        raise InputError(f"{source.path}: {error}") from None


def read_segment(
    path: str | os.PathLike[str],
    scanner: Scanner,
    readout: Readout | None = None,
    flip_deg: float | None = None,
) -> Segment:
    """Read any Pulseq file as a segment of a protocol, which plays it as it is.

    Args:
        path: A file with one ADC or pseudo-ADC for each image.
        scanner: The field and the hardware limits.
        readout: What each pseudo-ADC stands for. By default one excitation.
        flip_deg: That readout's flip angle, unless the file declares one. By default 90°.
    """
    return segment_of(SequenceSource(Path(path)), scanner, readout or Readout(), flip_deg)
