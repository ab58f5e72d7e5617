"""pulseq-cest's pool files, put into the terms of a scenario."""

import contextlib
import re
from typing import Any, NamedTuple

from autoprotocol import units
from autoprotocol.scenario.source import Keys, Source, nearest

_POOL_KEYS = {"f": "f", "t1": "t1_s", "t2": "t2_s", "k": "k_hz", "dw": "shift_ppm"}
_RATES = {"r1": "t1_s", "r2": "t2_s"}
_LINESHAPES = {
    "lorentzian": "lorentzian",
    "superlorentzian": "super-lorentzian",
    "gaussian": "gaussian",
}
_SETTINGS = ("b0", "gamma", "b0_inhom", "rel_b1", "reset_init_mag", "scale", "max_pulse_samples")
_BMCTOOL_NAMES = {
    "b0_inhomogeneity": "b0_inhom",
    "relb1": "rel_b1",
    "max_samples": "max_pulse_samples",
}
_COIL_TIMES = {"coil_lead_time": "rf_dead_time_s", "coil_hold_time": "rf_ringdown_s"}
_TOP_KEYS = (
    *("water_pool", "cest_pool", "mt_pool", *_SETTINGS, *_BMCTOOL_NAMES, *_COIL_TIMES),
    *("verbose", "par_calc", "description"),
)
_SEMISOLID = "mt"

DEFAULT_PULSE_SAMPLES = 500


class Playing(NamedTuple):
    """How a pool file asks for a sequence file to be played."""

    reset_to: float | None = None
    max_pulse_samples: int = DEFAULT_PULSE_SAMPLES


def is_pool_file(source: Source) -> bool:
    """Whether the file is in pulseq-cest's terms, and not a scenario."""
    return isinstance(source.tree, dict) and "water_pool" in source.tree


def translate(source: Source) -> tuple[dict[str, Any], Playing]:
    """The `scanner`, `tissue` and `field` sections that say the same."""
    if not is_pool_file(source):
        raise source.error((), "water_pool is missing, so this is no pulseq-cest pool file.")
    top = _mapping(source, (), _TOP_KEYS)
    if "b0" not in top:
        raise source.error((), "b0 is missing. Add the field, in T.")
    defaults = {"gamma": units.GAMMA_RAD_S_PER_UT, "b0_inhom": 0, "rel_b1": 1, "scale": 1}
    given = defaults | _settings(source, top)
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


def original_keys(source: Source, keys: Keys) -> Keys:
    """Where this pool file has what a scenario has at these keys."""

    def written(name: str) -> Keys:
        return tuple(key for key in source.tree if _BMCTOOL_NAMES.get(key, key) == name)

    back = {new: old for old, new in _POOL_KEYS.items()}
    match keys:
        case ("tissue", "water", *rest):
            return ("water_pool", *(back.get(key, key) for key in rest))
        case ("tissue", "pools", name, *rest):
            pool = ("mt_pool",) if name == _SEMISOLID else ("cest_pool", name)
            return (*pool, *(back.get(key, key) for key in rest))
        case ("field", "b1_scale"):
            return written("rel_b1")
    return ("b0",) if keys[:1] == ("scanner",) else written("b0_inhom")


def _settings(source: Source, top: dict[str, Any]) -> dict[str, float]:
    """The numbers outside the pools, under pulseq-cest's names."""
    for key, scenario_key in _COIL_TIMES.items():
        if key in top and (time_s := _number(source, (key,))):
            raise source.error(
                (key,),
                f"{key} is {time_s:g}, but only 0 is supported. The pauses around a pulse come "
                f"from the .seq file, or from a scenario's scanner.{scenario_key}. Remove {key}.",
            )
    for key, name in _BMCTOOL_NAMES.items():
        if key in top and name in top:
            raise source.error((key,), f"{key} is another name for {name}. Keep one of them.")
    return {
        _BMCTOOL_NAMES.get(key, key): _number(source, (key,))
        for key in (*_SETTINGS, *_BMCTOOL_NAMES)
        if key in top
    }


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
        if (name := re.sub("[-_ ]", "", str(raw["lineshape"]).lower())) not in _LINESHAPES:
            raise source.error(
                (*keys, "lineshape"),
                f"the lineshape {raw['lineshape']} is not simulated. Write Lorentzian, "
                "SuperLorentzian or Gaussian.",
            )
        pool["lineshape"] = _LINESHAPES[name]
    return pool


def _at(source: Source, keys: Keys) -> Any:
    node = source.tree
    for key in keys:
        node = node[key]
    return node


def _mapping(source: Source, keys: Keys, allowed: tuple[str, ...] | None) -> dict[str, Any]:
    if not isinstance(mapping := _at(source, keys), dict):
        raise source.error(keys, f"{keys[-1]} must hold keys with values.")
    for key in mapping:
        if allowed and key not in allowed:
            raise source.error(
                (*keys, key), f"unknown key {key!r}. Did you mean {nearest(key, allowed)}?"
            )
    return mapping


def _number(source: Source, keys: Keys) -> float:
    """Files hold numbers, booleans, and quotients such as `11.2 / 111`."""
    raw = _at(source, keys)
    if keys == ("reset_init_mag",) and str(raw).lower() in ("true", "false"):  # BMCTool takes text
        return float(str(raw).lower() == "true")
    with contextlib.suppress(ValueError, TypeError, ArithmeticError):
        above, slash, below = raw.partition("/") if isinstance(raw, str) else (raw, "", "")
        value = float(above) / float(below if slash else 1)
        if abs(value) < 1e300:
            return value
    raise source.error(keys, f"{keys[-1]} is not a number. Write one, or a quotient: 11.2 / 111.")
