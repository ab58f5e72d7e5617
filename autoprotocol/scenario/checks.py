"""What must hold between the keys of a scenario."""

import re

from autoprotocol.forward.model import RoleError
from autoprotocol.forward.parameters import PriorError, group_of, key_of
from autoprotocol.scenario.classes import class_entries
from autoprotocol.scenario.constraints import check_schedule
from autoprotocol.scenario.playing import check_sequence
from autoprotocol.scenario.samples import usable_names
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import Keys, nearest

_POOL_NAME = re.compile(r'[^\x00-\x1f<>:"/\\|?*=.][^\x00-\x1f<>:"/\\|?*=]{0,59}')
_MAP_NAMES = ("residual", "flags", "m0", "noise", "free_energy", "r_hat", "ess", "other_values")
_MAP_ENDINGS = ("_sd", "_low", "_high")


def check(scenario: Scenario) -> None:
    """Raise an `InputError` at the first problem."""
    if (scenario.scanner.b0_t is None) == (scenario.scanner.frequency_mhz is None):
        raise scenario.source.error(
            ("scanner",), "scanner needs b0_t or frequency_mhz. Give exactly one of the two."
        )
    check_sequence(scenario)
    _check_names(scenario)
    try:
        names = [name for name in scenario.prior.marginals if not group_of(name)]
    except PriorError as error:
        keys = _keys_of(scenario, error.name, error.tissue_class)
        raise scenario.source.error(keys, str(error)) from None
    _check_variable_names(scenario, names)
    _check_roles(scenario)
    check_schedule(scenario)


def _keys_of(scenario: Scenario, name: str, tissue_class: str | None = None) -> Keys:
    """Where a pool, a parameter or a variable is written."""
    tissue = scenario.tissue
    if tissue_class is not None:
        classes = scenario.source.tree.get("tissue", {}).get("classes", {})
        paths = {entry: keys for entry, keys, _ in class_entries(classes.get(tissue_class, {}))}
        return ("tissue", "classes", tissue_class, *paths.get(name, ()))
    if name in (tissue.samples or {}):
        return ("tissue", "samples", name)
    if name in (scenario.variables or {}):
        return ("variables", name)
    if name in tissue.pools:
        return ("tissue", "pools", name)
    sections = {"": ("tissue", "classes"), "water": ("tissue", "water"), "field": ("field",)}
    return (*sections.get(group_of(name), ("tissue", "pools", group_of(name))), key_of(name))


def _check_names(scenario: Scenario) -> None:
    error = scenario.source.error
    tissue = scenario.tissue
    taken = {"water", "field"}
    for name in tissue.pools:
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
    for name in scenario.variables or {}:
        if "." in name:
            raise error(
                ("variables", name),
                f"{name!r} cannot name a variable, since it has a dot. Rename it, or give a "
                "parameter's formula under its own key.",
            )
    listed: list[tuple[str, str | None]] = [(name, None) for name in tissue.samples or {}]
    for label, values in (tissue.classes or {}).items():
        listed += [(name, label) for name in values if name != "share"]
    sections = {"variables", "tissue", "field", "estimate", "known"}
    usable = usable_names(scenario.model_dump(include=sections)) if listed else []
    for name, tissue_class in listed:
        if name not in usable:
            raise error(
                _keys_of(scenario, name, tissue_class),
                f"{name!r} is no parameter, and no variable that the scenario uses. Did you mean "
                f"{nearest(name, [*usable, 'share'] if tissue_class else usable)}?",
            )


def _check_variable_names(scenario: Scenario, names: list[str]) -> None:
    """A variable's maps are files that are named after it."""
    taken = {*_MAP_NAMES, *(x.casefold() + end for x in scenario.estimate for end in _MAP_ENDINGS)}
    for name in names:
        if name.casefold() in taken:
            raise scenario.source.error(
                _keys_of(scenario, name),
                f"the name {name!r} is taken by another map, whatever its case. "
                "Rename the variable.",
            )
        taken.add(name.casefold())


def _check_roles(scenario: Scenario) -> None:
    for name in scenario.optimizer.weights:
        if name not in scenario.estimate:
            raise scenario.source.error(
                ("optimizer", "weights", name),
                f"{name!r} has a weight, but is not estimated. "
                f"Did you mean {nearest(name, scenario.estimate)}?",
            )
    try:
        _ = scenario.model
    except RoleError as error:
        raise scenario.source.error(error.keys, str(error)) from None
