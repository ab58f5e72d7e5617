"""pulseq-cest's pool files, put into the terms of a scenario."""

import contextlib
from typing import Any, NamedTuple

from autoprotocol import units
from autoprotocol.scenario.source import Keys, Source, nearest

_POOL_KEYS = {"f": "f", "t1": "t1_s", "t2": "t2_s", "k": "k_hz", "dw": "shift_ppm"}
_RATES = {"r1": "t1_s", "r2": "t2_s"}
_LINESHAPES = {"lorentzian": "lorentzian", "superlorentzian": "super-lorentzian"}
_SETTINGS = ("b0", "gamma", "b0_inhom", "rel_b1", "reset_init_mag", "scale", "max_pulse_samples")
_TOP_KEYS = ("water_pool", "cest_pool", "mt_pool", *_SETTINGS, "verbose", "par_calc", "description")
_SEMISOLID = "mt"

DEFAULT_PULSE_SAMPLES = 500


class Playing(NamedTuple):
    """How a pool file asks for a sequence file to be played."""

    reset_to: float | None = None
    max_pulse_samples: int = DEFAULT_PULSE_SAMPLES


def is_pool_file(source: Source) -> bool:
    return isinstance(source.tree, dict) and "water_pool" in source.tree


def translate(source: Source) -> tuple[dict[str, Any], Playing]:
    """The `scanner`, `tissue` and `field` sections that say the same."""
    if not is_pool_file(source):
        raise source.error((), "water_pool is missing, so this is no pulseq-cest pool file.")
    top = _mapping(source, (), _TOP_KEYS)
    if "b0" not in top:
        raise source.error((), "b0 is missing. Add the field, in T.")
    defaults = {"gamma": units.GAMMA_RAD_S_PER_UT, "b0_inhom": 0, "rel_b1": 1, "scale": 1}
    given = defaults | {key: _number(source, (key,)) for key in _SETTINGS if key in top}
    if abs(given["gamma"] / units.GAMMA_RAD_S_PER_UT - 1) > 1e-3:
        raise source.error(("gamma",), "gamma is not the proton's. Write 267.5153, in rad/s/µT.")

    water = _pool(source, ("water_pool",))
    if water.pop("f", 1) != 1:
        raise source.error(("water_pool", "f"), "water's f is not 1. Give fractions of water's.")
    names = _mapping(source, ("cest_pool",), None) if top.get("cest_pool") else {}
    pools = {str(name): _pool(source, ("cest_pool", name)) for name in names}
    if top.get("mt_pool"):
        if _SEMISOLID in map(str.lower, pools):
            raise source.error(
                ("mt_pool",), "mt is also under cest_pool. Keep one, or rename that."
            )
        pools[_SEMISOLID] = {"lineshape": "lorentzian"} | _pool(source, ("mt_pool",))

    sections = {
        # The file's γ sets how many rad/s a ppm is, and so does a field in proportion.
        "scanner": {"b0_t": given["b0"] * given["gamma"] / units.GAMMA_RAD_S_PER_UT},
        "tissue": {"water": water, "pools": pools},
        # pulseq-cest puts water at minus b0_inhom.
        "field": {"b0_shift_ppm": 0 - given["b0_inhom"], "b1_scale": given["rel_b1"]},
    }
    reset_to = given["scale"] if given.get("reset_init_mag", 1) else None
    samples = max(int(given.get("max_pulse_samples", DEFAULT_PULSE_SAMPLES)), 1)
    return sections, Playing(reset_to, samples)


def original_keys(keys: Keys) -> Keys:
    """Where a pool file has what a scenario has at these keys."""
    back = {new: old for old, new in _POOL_KEYS.items()}
    match keys:
        case ("tissue", "water", *rest):
            return ("water_pool", *(back.get(key, key) for key in rest))
        case ("tissue", "pools", name, *rest):
            pool = ("mt_pool",) if name == _SEMISOLID else ("cest_pool", name)
            return (*pool, *(back.get(key, key) for key in rest))
        case ("field", "b1_scale"):
            return ("rel_b1",)
    return ("b0",) if keys[:1] == ("scanner",) else ("b0_inhom",)


def _pool(source: Source, keys: Keys) -> dict[str, Any]:
    raw = _mapping(source, keys, (*_POOL_KEYS, *_RATES, "lineshape", "t2star", "isochromats"))
    if "isochromats" in raw and _number(source, (*keys, "isochromats")) > 1:
        raise source.error(
            (*keys, "isochromats"),
            "several isochromats with a t2star are not simulated. Remove isochromats to play one.",
        )
    pool: dict[str, Any] = {
        new: _number(source, (*keys, old)) for old, new in _POOL_KEYS.items() if old in raw
    }
    for old, new in _RATES.items():
        if old in raw:
            if new in pool or (rate := _number(source, (*keys, old))) <= 0:
                raise source.error((*keys, old), f"give either {new[:2]}, or an {old} above 0.")
            pool[new] = 1 / rate
    if "lineshape" in raw:
        if (name := str(raw["lineshape"]).lower()) not in _LINESHAPES:
            raise source.error((*keys, "lineshape"), "write Lorentzian or SuperLorentzian.")
        pool["lineshape"] = _LINESHAPES[name]
    return pool


def _at(source: Source, keys: Keys) -> Any:
    node = source.tree
    for key in keys:
        node = node[key]
    return node


def _mapping(source: Source, keys: Keys, allowed: tuple[str, ...] | None) -> dict[str, Any]:
    if not isinstance(found := _at(source, keys), dict):
        raise source.error(keys, f"{keys[-1]} must hold keys with values.")
    for key in found:
        if allowed and key not in allowed:
            raise source.error(
                (*keys, key), f"unknown key {key!r}. Did you mean {nearest(key, allowed)}?"
            )
    return found


def _number(source: Source, keys: Keys) -> float:
    """Files hold numbers, booleans, and quotients such as `11.2 / 111`."""
    raw = _at(source, keys)
    with contextlib.suppress(ValueError, TypeError, ZeroDivisionError):
        above, slash, below = raw.partition("/") if isinstance(raw, str) else (raw, "", "")
        value = float(above) / float(below if slash else 1)
        if abs(value) < 1e300:
            return value
    raise source.error(keys, f"{keys[-1]} is not a number. Write one, or a quotient: 11.2 / 111.")
