"""What must hold between the keys of a scenario."""

import re

import numpy as np

from autoprotocol.scenario.schema import Pool, Scenario, ScheduleLimits, Water
from autoprotocol.scenario.source import Keys, nearest
from autoprotocol.schedule.bruker import unplayable
from autoprotocol.schedule.limits import MIN_DELAY_S, Limits, off_raster, shortest_trec_s
from autoprotocol.schedule.record import Schedule

_POOL_NAME = re.compile(r'[^\x00-\x1f<>:"/\\|?*=.][^\x00-\x1f<>:"/\\|?*=]{0,59}')
_MAX_SEMISOLID_T2_S = 1e-3


def check(scenario: Scenario) -> None:
    """Raises at the first problem."""
    if (scenario.scanner.b0_t is None) == (scenario.scanner.frequency_mhz is None):
        raise scenario.source.error(
            ("scanner",), "scanner needs b0_t or frequency_mhz. Give exactly one of the two."
        )
    _check_relaxation(scenario, ("tissue", "water"), scenario.tissue.water)
    _check_pools(scenario)
    _check_roles(scenario)
    if scenario.schedule:
        _check_schedule(scenario, scenario.schedule)


def check_playable(scenario: Scenario) -> None:
    """A sequence file needs real time for what the model does in an instant."""
    delay_s = scenario.readout.delay_s
    if delay_s < MIN_DELAY_S or off_raster(np.asarray(delay_s)):
        raise scenario.source.error(
            ("readout", "delay_s"),
            f"readout.delay_s is {delay_s:g}, which a sequence file cannot play. Make it a "
            f"multiple of 10 µs and at least {MIN_DELAY_S:g}, to fit spoiler and excitation.",
        )


def affordable_limits(scenario: Scenario) -> list[Limits]:
    """The limits at each allowed image count that the budgets can pay for."""
    if scenario.schedule is None:
        raise scenario.source.error(
            (), "the scenario has no schedule section to optimize within. Add one."
        )
    fewest, most = scenario.schedule.images
    every = (scenario.schedule.limits(images) for images in range(fewest, most + 1))
    return [x for x in every if x.fits_time(x.low) and x.fits_power(x.gentlest())]


def _check_relaxation(scenario: Scenario, keys: Keys, pool: Water | Pool) -> None:
    t1, t2 = pool.t1_s, pool.t2_s
    if t2.low > t1.high or (t2.low == t1.high and (t1.width or t2.width)):
        raise scenario.source.error(
            (*keys, "t2_s"),
            f"{keys[-1]}.t2_s is at least {t2.low:g} s and t1_s at most {t1.high:g} s, but T2 "
            "cannot be above T1. Lower t2_s; both are times in seconds, not rates.",
        )


def _check_pools(scenario: Scenario) -> None:
    error = scenario.source.error
    taken, semisolid = {"water", "field"}, None
    for name, pool in scenario.tissue.pools.items():
        keys = ("tissue", "pools", name)
        if not _POOL_NAME.fullmatch(name):
            raise error(
                keys,
                f"the pool name {name!r} cannot start the name of a map's file. Use up to 60 "
                'characters, with no dot first and none of < > : " / \\ | ? * =.',
            )
        if name.casefold() in taken:
            raise error(keys, f"the name {name!r} is taken, whatever its case. Rename the pool.")
        taken.add(name.casefold())
        sizes = (pool.f is not None, pool.concentration_mm is not None, pool.protons is not None)
        if sizes not in ((True, False, False), (False, True, True)):
            raise error(keys, f"{name} needs either f, or concentration_mm with protons.")
        _check_relaxation(scenario, keys, pool)
        if pool.lineshape is None:
            continue
        if semisolid:
            raise error(
                (*keys, "lineshape"),
                f"{semisolid} and {name} are both semisolid, but only one pool can be. "
                "Remove one lineshape.",
            )
        semisolid = name
        if pool.t2_s.high > _MAX_SEMISOLID_T2_S:
            raise error(
                (*keys, "t2_s"),
                f"{name}.t2_s reaches {pool.t2_s.high:g} s, but a semisolid pool's is at most "
                f"{_MAX_SEMISOLID_T2_S:g}. Write 10 µs as 10e-6, or remove the lineshape.",
            )


def _check_roles(scenario: Scenario) -> None:
    error, priors = scenario.source.error, scenario.model.priors
    listed: list[tuple[Keys, str]] = [(("estimate", i), n) for i, n in enumerate(scenario.estimate)]
    listed += [(("known", name), name) for name in scenario.known]
    seen = set()
    for keys, name in listed:
        if name not in priors:
            raise error(
                keys,
                f"{keys[0]} names {name!r}, no parameter. Did you mean {nearest(name, priors)}?",
            )
        if name in seen:
            raise error(keys, f"{name} stands twice under estimate and known. Keep one.")
        seen.add(name)
        if priors[name].width == 0:
            raise error(
                keys,
                f"{name} is under {keys[0]}, but is fixed at {priors[name].low:g}. "
                f"Give it a range [low, high], or take it out of {keys[0]}.",
            )


def _check_schedule(scenario: Scenario, schedule: ScheduleLimits) -> None:
    error = scenario.source.error
    fewest, most = schedule.images
    limits = schedule.limits(fewest)
    for field, bound in zip(Schedule._fields, limits.bounds):
        if isinstance(bound.low, tuple) and not fewest == most == len(bound.low):
            count = fewest if fewest == most else "a range"
            raise error(
                ("schedule", field),
                f"{field} lists {len(bound.low)} values, but schedule.images is {count}. "
                "Give one value for each image.",
            )
        if field.endswith("_s") and off_raster(np.array([bound.low, bound.high])).any():
            raise error(("schedule", field), f"{field} is off the raster. Round it to 10 µs.")

    for end in (limits.low, limits.high) if scenario.scanner.target == "bruker" else ():
        if problem := unplayable(end):
            raise error(
                ("schedule", problem[0]),
                f"a Bruker method plays {problem[0]} only {problem[1]}. Keep it within that.",
            )

    low = limits.low
    shortest_s = shortest_trec_s(scenario.readout.delay_s)
    if low.trec_s.min() < shortest_s:
        raise error(
            ("schedule", "trec_s"),
            f"trec_s goes down to {low.trec_s.min():g}, but it includes readout.delay_s and the "
            f"readout. Raise it to {shortest_s:g} or more.",
        )
    if not limits.high.flip_deg.any():
        raise error(("schedule", "flip_deg"), "flip_deg is always 0, so no signal. Raise it.")
    if not limits.fits_time(low):
        raise error(
            ("schedule", "max_time_s"),
            f"{fewest} images need at least {low.time_s:.6g} s, but max_time_s is "
            f"{limits.max_time_s:g}. Raise it or lower schedule.images.",
        )
    if not affordable_limits(scenario):
        raise error(
            ("schedule", "max_b1_rms_ut"),
            f"the gentlest schedule within the bounds has a B1 RMS of "
            f"{limits.gentlest().b1_rms_ut:.4g} µT, but max_b1_rms_ut is {limits.max_b1_rms_ut:g}. "
            "Raise it, lower b1_ut or tsat_s, or allow more time for trec_s.",
        )
