"""Schedules as text: schedule.csv, and the scanner tables of five and seven columns."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.columns import Statement, Table, TableFile
from autoprotocol.formats.headings import Column
from autoprotocol.schedule.record import MAX_IMAGES, Schedule, unphysical

TimeUnit = Literal["ms", "s"]
OffsetUnit = Literal["ppm", "hz"]

_LAYOUTS = (
    "A scanner table has TR ms, B1 uT, offset ppm, flip degrees, Tsat ms; "
    f"schedule.csv has {','.join(Schedule._fields)}."
)
_SHORTEST_LIKELY_TR_S = 0.1
_LARGEST_LIKELY_OFFSET_PPM = 100
_SAME_TR_S = 1e-3

_PER_SECOND = {"ms": 1e3, "s": 1, "µs": 1e6, "min": 1 / 60}
_PER_DEGREE = {"deg": 1, "rad": math.pi / 180}
_PER_HZ = {"Hz": 1, "kHz": 1e-3, "rad/s": units.hz_to_rad_s(1.0)}
_PER_MICROTESLA = {"µT": 1, "nT": 1e3, "mT": 1e-3, "T": 1e-6} | {
    unit: count * units.GAMMA_HZ_PER_UT for unit, count in _PER_HZ.items()
}
_TIMES = "times|durations|timings?"

_TR = Column("TR", "trs?|t r|rep(?:etition)? times?", _PER_SECOND, group=_TIMES)
_B1 = Column("B1", "b ?1(?:rms|sat)?|(?:sat)?pow(?:er)?s?|[ωw]1", _PER_MICROTESLA, "^b1 ut$")
_OFFSET = Column(
    "offset",
    "(?:sat|freq)?off(?:set)?s?|off[ -]?resonance|dw(?:rf)?|δ ?[ωwf]|freqs?|frequenc(?:y|ies)",
    {"ppm": 1} | _PER_HZ,  # `read_table` divides by the field where that is needed
    "^offset ppm$",
)
_FLIP = Column("flip angle", "fas?|flip(?:angle)?s?|alpha|α", _PER_DEGREE, "^flip deg$", "angles")
_TSAT = Column(
    "Tsat",
    "t ?sat(?:uration)?|ts|sat(?:uration)? ?(?:times?|dur(?:ations?)?|length)",
    _PER_SECOND,
    "^tsat s$",
    _TIMES,
)
_TREC = Column(
    "Trec", "t ?rec(?:overy)?|rec(?:overy)?", _PER_SECOND, "^trec s$", _TIMES, is_optional=True
)
_TIP = Column("tip angle", "(?:sl|lock) ?(?:fa|flip|tip|angle)|tip", _PER_DEGREE, is_optional=True)
_SPIN_LOCK = Column(
    "spin-lock flag", "spin[ -]?lock|(?:is)?sl(?:flag)?", {}, is_optional=True, is_unitless=True
)
_SCANNER_TABLE = (_TR, _B1, _OFFSET, _FLIP, _TSAT)


def read_table(
    path: Path,
    time_unit: TimeUnit | None,
    offset_unit: OffsetUnit | None,
    b0_t: float | None,
    spin_lock: bool = False,
) -> Schedule:
    """Read schedule.csv or a scanner table.

    Args:
        path: The file.
        time_unit: The unit of its times, which must agree with any that the table states. The
            default is ms.
        offset_unit: The unit of its offsets, likewise. The default is ppm.
        b0_t: The field in T, which offsets in Hz need.
        spin_lock: Whether the scenario plays a spin-lock. The table's flag must agree.

    Returns:
        The schedule, as NumPy arrays of shape (image,).
    """
    file = TableFile(path, (_TIP, _SPIN_LOCK, *_SCANNER_TABLE, _TREC), _LAYOUTS, is_counted=True)
    if (images := len(file.layout.body)) > MAX_IMAGES:
        raise InputError(f"{path}: {images} images, but the limit is {MAX_IMAGES}.")
    columns = _columns_of(file)
    times = [column.name for column in columns if column in (_TR, _TSAT, _TREC)]
    options: dict[str, Statement] = {}
    # The times of schedule.csv itself are in s whatever the option, which is for scanner tables.
    if time_unit and not {"tsat_s", "trec_s"} <= set(file.headings):
        options |= dict.fromkeys(times, Statement(time_unit, "--time-unit"))
    if offset_unit:
        symbol = {"hz": "Hz"}.get(offset_unit, offset_unit)
        options[_OFFSET.name] = Statement(symbol, "--offset-unit")
    table = file.read(columns, options)
    if _SPIN_LOCK in columns:
        _check_spin_lock(file, table, spin_lock)

    tsat_s, trec_s = _times_s(file, table, times)
    offset_ppm = _offsets_ppm(path, table, b0_t)
    schedule = Schedule(
        table.values[_B1.name], tsat_s, offset_ppm, table.values[_FLIP.name], trec_s
    )
    if problem := unphysical(schedule):
        raise file.error(
            table.lines[problem[0]], f"{problem[1]} Check the units and the columns' order."
        )
    return schedule


def write_csv(path: Path, schedule: Schedule, exact: bool = False) -> None:
    """Write schedule.csv: a row of headings with units, and a row for each image.

    Values have up to 12 digits, or with `exact` as many as they need to be read back unchanged.
    """
    values = np.transpose(schedule)
    cells = np.char.mod("%.12g", values)
    if exact:
        cells = np.where(cells.astype(float) == values, cells, np.char.mod("%.17g", values))
    np.savetxt(path, cells, "%s", ",", header=",".join(Schedule._fields), comments="")


def write_table(
    path: Path,
    schedule: Schedule,
    spin_lock: Bool[np.ndarray, " image"] | None = None,
    comment: str = "",
) -> None:
    """Write a scanner table: the count, and a row for each image.

    Args:
        path: The file.
        schedule: Its times are written in ms.
        spin_lock: Each image's flag. It and an automatic tip angle make two more columns.
        comment: A line that stands in place of the count.
    """
    b1_ut, tsat_s, offset_ppm, flip_deg, trec_s = schedule
    columns = [1000 * (tsat_s + trec_s), b1_ut, offset_ppm, flip_deg, 1000 * tsat_s]
    if spin_lock is not None:
        columns += [spin_lock, np.zeros(schedule.images)]
    header = f"# {comment}" if comment else str(schedule.images)
    np.savetxt(path, np.transpose(columns), "%.12g", header=header, comments="", encoding="utf-8")


def _columns_of(file: TableFile) -> list[Column]:
    """The columns to read, in the order that they have where no heading names them."""
    optional = [column for column in (_TREC, _SPIN_LOCK, _TIP) if column.name in file.named]
    if _TREC in optional:
        has_tr = _TR.name in file.named
        return [*_SCANNER_TABLE[0 if has_tr else 1 :], *optional]
    has_other_columns = any(file.named.get(column.name, 0) >= 5 for column in _SCANNER_TABLE)
    if len(file.layout.body[0].cells) == 7 and not has_other_columns:
        return [*_SCANNER_TABLE, _SPIN_LOCK, _TIP]
    return [*_SCANNER_TABLE, *optional]


def _check_spin_lock(file: TableFile, table: Table, spin_lock: bool) -> None:
    flags = table.values[_SPIN_LOCK.name]
    tips_deg = table.values.get(_TIP.name, np.zeros_like(flags))
    for line, b1_ut, flag, tip_deg in zip(table.lines, table.values[_B1.name], flags, tips_deg):
        if flag not in (0, 1):
            raise file.error(
                line,
                f"the spin-lock flag is {flag:g}, but must be 0 or 1. If the table should have "
                "five columns, write decimals with a point, and no thousands separators.",
            )
        if b1_ut and bool(flag) != spin_lock:
            raise file.error(
                line,
                f"this image is {'a' if flag else 'no'} spin-lock. All images need a scenario "
                f"whose saturation.pulse is {'spin-lock-cw' if flag else 'cw'}.",
            )
        if b1_ut and flag and tip_deg:
            raise file.error(line, "only the automatic tip angle, 0, is simulated.")


def _times_s(
    file: TableFile, table: Table, names: list[str]
) -> tuple[Float[np.ndarray, " image"], Float[np.ndarray, " image"]]:
    """Tsat and Trec. In a scanner table, a unit that is stated for TR or Tsat holds for both."""
    stated = [table.units[name] for name in names if name in table.units]
    times_s = {name: table.values[name] for name in names}
    for name in (name for name in names if name not in table.units):
        if _TREC.name in names:
            raise file.error(
                table.lines[0],
                f"{name} has no unit. Head it {name.lower()}_s or {name.lower()}_ms.",
            )
        if stated:
            times_s[name] = times_s[name] * _PER_SECOND["ms"] / _PER_SECOND[stated[0]]
    tsat_s = times_s[_TSAT.name]
    if _TR.name not in names:
        return tsat_s, times_s[_TREC.name]

    tr_s = times_s[_TR.name]
    if not stated and tr_s.max() < _SHORTEST_LIKELY_TR_S:
        raise InputError(
            f"{file.path}: the longest TR is {1000 * tr_s.max():g}, which looks like seconds, not "
            "ms. Say which with --time-unit s or --time-unit ms, or check the order of the columns."
        )
    trec_s = times_s.get(_TREC.name, np.round(tr_s - tsat_s, 9))
    for row in np.flatnonzero(abs(tsat_s + trec_s - tr_s) > _SAME_TR_S)[:1]:
        raise file.error(
            table.lines[row],
            f"TR is {tr_s[row]:g} s, but Tsat + Trec is {tsat_s[row] + trec_s[row]:g} s. "
            "Remove the column that is wrong.",
        )
    return tsat_s, trec_s


def _offsets_ppm(path: Path, table: Table, b0_t: float | None) -> Float[np.ndarray, " image"]:
    offsets = table.values[_OFFSET.name]
    unit = table.units.get(_OFFSET.name)
    if unit in _PER_HZ:
        if b0_t is None:
            raise InputError(f"{path}: the offsets are in {unit}. Give b0_t to turn them into ppm.")
        return offsets / units.t_to_mhz(b0_t)
    saturating = np.abs(offsets[(table.values[_B1.name] > 0) & (offsets != 0)])
    if unit is None and saturating.size and np.median(saturating) > _LARGEST_LIKELY_OFFSET_PPM:
        raise InputError(
            f"{path}: the typical offset is {np.median(saturating):g}, which looks like Hz, not "
            "ppm. Say which with --offset-unit hz or --offset-unit ppm."
        )
    return offsets
