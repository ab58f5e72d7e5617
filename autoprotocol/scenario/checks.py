"""What must hold between the keys of a scenario."""

import re

import numpy as np

from autoprotocol.scenario.constraints import check_schedule
from autoprotocol.scenario.playing import check_sequence
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import Keys, nearest
from autoprotocol.scenario.tissue import Pool, Water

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
    _check_correlations(scenario)
    check_sequence(scenario)
    check_schedule(scenario)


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
    for name in scenario.optimizer.weights:
        if name not in scenario.estimate:
            raise error(
                ("optimizer", "weights", name),
                f"{name!r} has a weight, but is not estimated. "
                f"Did you mean {nearest(name, scenario.estimate)}?",
            )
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


def _check_correlations(scenario: Scenario) -> None:
    for name, error in scenario.known.items():
        for other in error.correlation or {}:
            if other == name or other not in scenario.known:
                raise scenario.source.error(
                    ("known", name),
                    f"{name} is correlated with {other!r}, which is no other known map.",
                )
    if np.linalg.eigvalsh(scenario.model.error_correlation).min(initial=1) < 1e-6:
        raise scenario.source.error(
            ("known",), "no errors can have all these correlations. Make them weaker."
        )
