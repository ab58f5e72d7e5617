"""The sections of a Pulseq file, as tables whose rows have the columns of the file's version."""

from typing import NamedTuple

from autoprotocol.formats.pulseq import shapes

MAX_DECODED_SAMPLES = 20_000_000
"""Three numbers of a file can stand for millions of samples, so its size bounds nothing."""
_US = 1e-6
_EVERY_VERSION = {
    "[BLOCKS]": "duration rf gx gy gz adc extension",
    "[TRAP]": "amplitude rise flat fall delay",
    "[DELAYS]": "delay",
    "[ADC]": "samples dwell delay frequency phase",
}
_COLUMNS = {
    3: _EVERY_VERSION
    | {
        "[RF]": "amplitude magnitude angle delay frequency phase",
        "[GRADIENTS]": "amplitude shape delay",
    },
    4: _EVERY_VERSION
    | {
        "[RF]": "amplitude magnitude angle time delay frequency phase",
        "[GRADIENTS]": "amplitude shape time delay",
    },
    5: _EVERY_VERSION
    | {
        "[RF]": "amplitude magnitude angle time centre delay frequency_ppm phase_ppm frequency "
        "phase use",
        "[GRADIENTS]": "amplitude first last shape time delay",
        "[ADC]": "samples dwell delay frequency_ppm phase_ppm frequency phase phase_shape",
    },
}
"""By minor version. Each row starts with its number, which is not listed."""

_LARGEST = 1e12
_SIGNED = ("amplitude", "frequency", "phase", "first", "last", "time")  # a time shape of -1 is one

type Events = dict[int, dict[str, float]]
"""Each event's columns, by its number."""


class Block(NamedTuple):
    """The numbers of a block's events; 0 is none."""

    duration: int
    """In ticks of the block raster. In version 1.3, the number of a delay event."""
    rf: int
    gx: int
    gy: int
    gz: int
    adc: int

    @property
    def gradients(self) -> tuple[int, int, int]:
        return self.gx, self.gy, self.gz


class Sections:
    """The tables of a file's text.

    Raises:
        ValueError: If the version is not 1.3 to 1.5, or a row does not have its columns.
    """

    def __init__(self, text: str) -> None:
        self._rows: dict[str, list[list[str]]] = {}
        rows: list[list[str]] = []
        for line in text.splitlines():
            if words := line.partition("#")[0].split():
                if words[0].startswith("[") or words[0] == "extension":
                    rows = self._rows.setdefault(words[0], [])
                else:
                    rows.append(words)
        version = {row[0]: row[1] for row in self._rows.get("[VERSION]", [])}
        major = version.get("major", "?")
        minor = version.get("minor", "?")
        if major != "1" or minor not in map(str, _COLUMNS):
            raise ValueError(f"its version is {major}.{minor}, and 1.3 to 1.5 are read")
        self.minor = int(minor)
        # Published files write `B0` or `b0`, and `Tsat` or `tsat`.
        self._definitions = {row[0].lower(): row[1:] for row in self._rows.get("[DEFINITIONS]", [])}
        self.blocks = [Block(*map(int, row[1:7])) for row in self._checked_rows("[BLOCKS]")]
        for extreme in (min, max):
            _number(extreme(map(extreme, self.blocks), default=0), "[BLOCKS]", False)
        self.rf = self._events("[RF]")
        self.adc = self._events("[ADC]")
        self.delays = self._events("[DELAYS]")
        self.trapezoids = self._events("[TRAP]")
        self.gradients = self._events("[GRADIENTS]")
        self._shapes = self._packed_shapes()
        self._decoded = 0

    def numbers(self, definition: str) -> list[float]:
        """A definition's values, whatever the case of its name. Empty if the file lacks it."""
        return [float(word) for word in self._definitions.get(definition.lower(), [])]

    def number(self, definition: str, default: float) -> float:
        """A definition's first value."""
        value = (self.numbers(definition) or [default])[0]
        return _number(value, definition, can_be_negative="Raster" not in definition)

    def shape(self, key: float, will_expand: bool = False) -> shapes.Runs:
        """Decode the shape with this number. Each call counts against `MAX_DECODED_SAMPLES`.

        Args:
            key: Its number.
            will_expand: Whether the caller expands its constant stretches, so that they count too.
        """
        samples, *numbers = self._shapes[int(key)]
        runs = shapes.decode(numbers, int(samples), always_packed=self.minor < 4)
        self._decoded += max(len(numbers), int(samples) if will_expand else len(runs.values))
        if self._decoded > MAX_DECODED_SAMPLES:
            raise ValueError(
                f"its distinct pulses and gradients have more than {MAX_DECODED_SAMPLES:,} "
                "samples in all. Write it with longer steps"
            )
        return runs

    def samples(self, key: float) -> float:
        """How many samples the shape with this number has."""
        return self._shapes[int(key)][0]

    def duration_s(self, block: Block) -> float:
        """A 1.3 block lasts as long as its longest event; later ones state their duration."""
        if self.minor >= 4:
            return block.duration * self.number("BlockDurationRaster", 10 * _US)
        ends_us = [self.delays[block.duration]["delay"] if block.duration else 0]
        if block.rf:
            rf = self.rf[block.rf]
            ends_us.append(rf["delay"] + self.samples(rf["magnitude"]))
        if block.adc:
            adc = self.adc[block.adc]
            ends_us.append(adc["delay"] + adc["samples"] * adc["dwell"] / 1000)
        for key in filter(None, block.gradients):
            if trapezoid := self.trapezoids.get(key):
                ends_us.append(sum(trapezoid[name] for name in ("delay", "rise", "flat", "fall")))
            else:
                gradient = self.gradients[key]
                ends_us.append(gradient["delay"] + 10 * self.samples(gradient["shape"]))
        return max(ends_us) * _US

    def _checked_rows(self, section: str) -> list[list[str]]:
        rows = self._rows.get(section, [])
        width = 1 + len(_COLUMNS[self.minor][section].split())
        for row in rows:
            if len(row) != width:
                raise ValueError(
                    f"row {row[0]} of {section} has {len(row)} columns, and version 1.{self.minor} "
                    f"has {width}. Check [VERSION], or write the file again"
                )
        return rows

    def _events(self, section: str) -> Events:
        names = _COLUMNS[self.minor][section].removesuffix(" use").split()
        events: Events = {}
        for key, *cells in self._checked_rows(section):
            event = {
                name: _number(cell, f"a row of {section}", name.startswith(_SIGNED))
                for name, cell in zip(names, cells)
            }
            if events.setdefault(int(key), event) != event:
                raise ValueError(f"{section} has two different rows numbered {key}")
        return events

    def _packed_shapes(self) -> dict[int, list[float]]:
        """Each shape's count of samples, followed by its numbers."""
        packed: dict[int, list[float]] = {}
        numbers: list[float] = []
        for row in self._rows.get("[SHAPES]", []):
            width = 2 if row[0] in ("shape_id", "num_samples") else 1
            if len(row) != width:
                raise ValueError(
                    f"a row of [SHAPES] that starts with {row[0]} has {len(row)} columns, and "
                    f"needs {width}. Write the file again"
                )
            if row[0] == "shape_id":
                numbers = packed[int(row[1])] = []
            else:
                numbers.append(_number(row[-1], "[SHAPES]"))
        return packed


def _number(word: str | float, where: str, can_be_negative: bool = True) -> float:
    value = float(word)
    if not (-_LARGEST if can_be_negative else 0) <= value <= _LARGEST:
        raise ValueError(f"{where} holds {value:g}, which no sequence has. Write the file again")
    return value
