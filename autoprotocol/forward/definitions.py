"""From what a user writes about a tissue to the checked parts of a `Prior`."""

import difflib
import graphlib
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.forward.distributions import Distribution
from autoprotocol.forward.formula import FUNCTIONS, WORD, Formula, spelled
from autoprotocol.forward.joint import Mixture, SampleTable
from autoprotocol.forward.parameters import (
    FIELD_DEFAULTS,
    LINESHAPES,
    WATER_KEYS,
    PoolLayout,
    PriorError,
    group_of,
    key_of,
    limits_of,
)

type Value = float | Sequence[float] | str | Distribution | Formula
"""A fixed number, a uniform range (low, high), a distribution, or a formula."""
type Definitions = dict[str, Distribution | Formula]

MAX_VARIABLES = 100
MAX_CLASSES = 20
MAX_TOTAL_LENGTH = 5000
"""Of all formulas together, in characters."""
_MIN_ROWS = 3
_LAYOUT_KEYS = ("protons", "lineshape")


class Parts(NamedTuple):
    """The fields of a `Prior`."""

    definitions: Definitions
    """Every quantity. One of the table or the mixture has its range here."""
    pools: tuple[PoolLayout, ...]
    table: SampleTable | None
    mixture: Mixture | None


def checked_parts(
    values: Mapping[str, Value],
    samples: Mapping[str, Any],
    classes: Mapping[str, Mapping[str, Value]],
    pools: Sequence[PoolLayout] | None,
) -> Parts:
    """Take `Prior`'s arguments apart. Raises `PriorError` at the first problem."""
    layout = {
        name: x for name, x in values.items() if group_of(name) and key_of(name) in _LAYOUT_KEYS
    }
    definitions = {name: _definition(name, x) for name, x in values.items() if name not in layout}
    _check_total_length(definitions)
    for key, default in FIELD_DEFAULTS.items():
        definitions.setdefault(f"field.{key}", Distribution(default, default))
    table = _table(samples, definitions) if samples else None
    mixture = _mixture(classes, definitions, samples) if classes else None
    if pools is None:
        pools = _pools([*definitions, *layout], layout)
        _check_parameter_names(definitions, pools)
    _check_variable_names([name for name in definitions if "." not in name])
    _check_formula_names(definitions, pools)
    return Parts(definitions, tuple(pools), table, mixture)


def implied_formulas(definitions: Definitions, pools: Iterable[PoolLayout]) -> dict[str, Formula]:
    """The `f` of each pool that has a concentration, if a formula reads it."""
    read = {name for x in definitions.values() if isinstance(x, Formula) for name in x.names}
    return {
        f"{pool.name}.f": Formula(
            f"{spelled(pool.size_name)} * {units.mm_to_fraction(1.0, pool.protons)!r}"
        )
        for pool in pools
        if pool.protons is not None and f"{pool.name}.f" in read
    }


def in_dependency_order(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """Sort formulas so that each follows those that it reads."""
    graph = {name: formula.names for name, formula in formulas.items()}
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise PriorError(
            cycle[0],
            f"{cycle[0]} depends on itself: {' needs '.join(cycle)}. Give one of them a number or "
            "a range.",
        ) from None
    return {name: formulas[name] for name in order if name in formulas}


def check_limits(name: str, low: float, high: float, where: str = "") -> None:
    """Refuse a range that goes beyond what the quantity can physically be."""
    lowest, highest = limits_of(name)
    if low < lowest or high > highest:
        value = low if low < lowest else high
        limit = f"at least {lowest:g}" if low < lowest else f"at most {highest:g}"
        raise PriorError(
            name,
            f"{name} reaches {value:g}{where}, but must be {limit}. Check the values and the unit.",
        )


def _definition(name: str, value: object) -> Distribution | Formula:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    try:
        match value:
            case Formula():
                return value
            case str():
                return Formula(value)
            case Distribution():
                distribution = value
            case Real():
                distribution = Distribution(float(value), float(value))
            case [Real() as low, Real() as high]:
                distribution = Distribution(float(low), float(high))
            case _:
                raise InputError("give a number, (low, high), a Distribution or a formula.")
    except InputError as error:
        raise PriorError(name, f"{name}{' ' if isinstance(value, str) else ': '}{error}") from None
    check_limits(name, distribution.low, distribution.high)
    return distribution


def _table(samples: Mapping[str, Any], definitions: Definitions) -> SampleTable | None:
    """Build the table, and put each column's range into `definitions`."""
    columns = {}
    for name, column in samples.items():
        _check_no_formula(name, definitions, "a column of samples")
        try:
            array = np.asarray(column, float)
        except TypeError, ValueError:
            array = np.array(np.nan)
        if array.ndim != 1 or not np.isfinite(array).all():
            raise PriorError(name, f"the samples of {name} must be a list of finite numbers.")
        columns[name] = tuple(array.tolist())
        count = len(next(iter(columns.values())))
        if len(array) != count or count < _MIN_ROWS:
            raise PriorError(
                name,
                f"{name} has {len(array)} samples. Give every column the same number of rows, "
                f"and at least {_MIN_ROWS}.",
            )
        check_limits(name, array.min(), array.max(), " in the samples")
        definitions[name] = Distribution(array.min(), array.max())
    varying = tuple((name, x) for name, x in columns.items() if min(x) < max(x))
    return SampleTable(varying) if varying else None


def _mixture(
    classes: Mapping[str, Mapping[str, Value]], definitions: Definitions, samples: Mapping[str, Any]
) -> Mixture | None:
    """Build the mixture, and put each of its quantities' range into `definitions`."""
    if len(classes) > MAX_CLASSES:
        raise PriorError("", f"{len(classes)} classes are over the limit of {MAX_CLASSES}.", "")
    shares = _shares(classes)
    columns = {}
    for name in dict.fromkeys(name for x in classes.values() for name in x if name != "share"):
        _check_no_formula(name, definitions, "values in the classes")
        if name in samples:
            raise PriorError(name, f"{name} is in both the samples and the classes. Keep one.")
        column = tuple(
            _class_value(name, x.get(name, definitions.get(name)), label)
            for label, x in classes.items()
        )
        definitions[name] = column[0]
        if len(set(column)) > 1:
            columns[name] = column
    mixture = Mixture(tuple(classes), shares, tuple(columns.items()))
    definitions |= {name: Distribution(x.low, x.high) for name, x in mixture.ranges.items()}
    return mixture if columns else None


def _shares(classes: Mapping[str, Mapping[str, Any]]) -> tuple[float, ...]:
    default = None if any("share" in x for x in classes.values()) else 1.0
    shares = []
    for label, values in classes.items():
        share: Any = values.get("share", default)
        if not (isinstance(share, int | float | np.number) and 0 < share < np.inf):
            raise PriorError(
                "share",
                f"the class {label} needs a share above 0. Give one to every class, or to none.",
                label,
            )
        shares.append(float(share))
    return tuple(share / sum(shares) for share in shares)


def _class_value(name: str, value: object, label: str) -> Distribution:
    if value is None:
        raise PriorError(
            name,
            f"the class {label} has no {name}. Give it there, or once outside the classes.",
            label,
        )
    try:
        definition = _definition(name, value)
    except PriorError as error:
        raise PriorError(name, f"in the class {label}, {error}", label) from None
    if isinstance(definition, Formula):
        raise PriorError(
            name,
            f"{name} is a formula in the class {label}. Write the formula outside the classes, "
            "and give its variables a value in each class.",
            label,
        )
    return definition


def _check_total_length(definitions: Definitions) -> None:
    lengths = {name: len(x.text) for name, x in definitions.items() if isinstance(x, Formula)}
    if (total := sum(lengths.values())) > MAX_TOTAL_LENGTH:
        raise PriorError(
            max(lengths, key=lambda name: lengths[name]),
            f"the formulas have {total:,} characters together, but the limit is "
            f"{MAX_TOTAL_LENGTH:,}. Move what they share into a variable.",
        )


def _check_no_formula(name: str, definitions: Definitions, other: str) -> None:
    if isinstance(definitions.get(name), Formula):
        raise PriorError(name, f"{name} has both a formula and {other}. Keep one.")


def _pools(names: Sequence[str], layout: Mapping[str, Any]) -> list[PoolLayout]:
    pools: list[PoolLayout] = []
    for group in dict.fromkeys(map(group_of, names)):
        if group in ("", "water", "field"):
            continue
        lineshape = layout.get(f"{group}.lineshape")
        protons = layout.get(f"{group}.protons")
        sizes = (f"{group}.f" in names, f"{group}.concentration_mm" in names, protons is not None)
        if sizes not in ((True, False, False), (False, True, True)):
            raise PriorError(group, f"{group} needs either f, or concentration_mm with protons.")
        if protons is not None and not (isinstance(protons, int | float) and 0 < protons <= 1e6):
            raise PriorError(group, f"{group}.protons must be one number above 0, up to 1e6.")
        if lineshape is not None and lineshape not in LINESHAPES:
            raise PriorError(group, f"{group}.lineshape must be one of {', '.join(LINESHAPES)}.")
        if lineshape and (other := next((x.name for x in pools if x.lineshape), None)):
            raise PriorError(
                f"{group}.lineshape",
                f"{other} and {group} are both semisolid, but only one pool can be. "
                "Remove one lineshape.",
            )
        pools.append(PoolLayout(group, lineshape, protons))
    return pools


def _check_parameter_names(definitions: Definitions, pools: Sequence[PoolLayout]) -> None:
    needed = [f"water.{key}" for key in WATER_KEYS] + [f"field.{key}" for key in FIELD_DEFAULTS]
    needed += [name for pool in pools for name in pool.parameter_names]
    for name in definitions:
        if "." in name and name not in needed:
            siblings = ", ".join(x for x in needed if group_of(x) == group_of(name))
            remedy = suggestion(name, needed) or f" Use one of {siblings}."
            raise PriorError(name, f"{name!r} is no parameter.{remedy}")
    for name in needed:
        if name not in definitions:
            raise PriorError(name, f"{name} is missing. Give it a number, a range or a formula.")


def _check_variable_names(names: Sequence[str]) -> None:
    if len(names) > MAX_VARIABLES:
        raise PriorError(
            names[-1], f"{len(names)} variables are over the limit of {MAX_VARIABLES}. Remove some."
        )
    for name in names:
        if not re.fullmatch(WORD, name) or len(name) > 60 or name in (*FUNCTIONS, "share"):
            raise PriorError(
                name,
                f"{name!r} cannot name a variable. Use up to 60 letters, digits and _, with no "
                "digit first, and none of exp, log, sqrt and share.",
            )


def _check_formula_names(definitions: Definitions, pools: Sequence[PoolLayout]) -> None:
    known = [*definitions, *implied_formulas(definitions, pools)]
    for name, formula in definitions.items():
        for unknown in formula.names if isinstance(formula, Formula) else ():
            if unknown not in known:
                odd = [x.size_name for x in pools if spelled(x.size_name) != x.size_name]
                quoting = f" Put an odd pool's name in quotes: {spelled(odd[0])}." if odd else ""
                raise PriorError(
                    name,
                    f"the formula of {name} reads {unknown!r}, which is no parameter or variable."
                    f"{suggestion(unknown, known) or ' Define it as a variable.'}{quoting}",
                )


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice most like `name`; "" if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(name[:100].lower(), by_lower, 1, 0.7)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""
