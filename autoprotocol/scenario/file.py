"""Scenario files in and out."""

import dataclasses
import functools
import io
import json
import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML

from autoprotocol.errors import InputError
from autoprotocol.formats.results import SEGMENT_FILES
from autoprotocol.scenario import pool_file
from autoprotocol.scenario.checks import check
from autoprotocol.scenario.classes import NestedError
from autoprotocol.scenario.earlier_runs import with_earlier_runs
from autoprotocol.scenario.parsing import parse_yaml
from autoprotocol.scenario.samples import with_samples_file
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.sequence_files import with_sequence_files
from autoprotocol.scenario.source import Keys, Source, nearest
from autoprotocol.scenario.tissue import Specimen
from autoprotocol.scenario.values import Section
from autoprotocol.schedule.hardware import PRESETS

_LISTS: dict[str | int, str] = {
    "segments": "[{file: wasabi.seq}, {name: cest}]",
    "blocks": "[saturation, fat_saturation, readout]",
    "flips_deg": "[90, 180, 90]",
    "phases_deg": "[0, 90, 0]",
}


def load_scenario(path: str | os.PathLike[str] | Mapping[str, Any]) -> Scenario:
    """Read and validate a scenario.

    Args:
        path: A YAML file, or a dictionary with the same keys. A dictionary may hold tuples, paths
            and NumPy values, and the files that it names are relative to the current folder.

    Raises:
        InputError: With the first problem, its line in a file, and its remedy.
    """
    if isinstance(path, Mapping):
        return _scenario(Source(tree=_plain(path)))
    return _scenario(_source(Path(path)))


def _plain(keys: Mapping[str, Any]) -> Any:
    """A copy that holds only what a YAML file can."""

    def converted(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()

    try:
        return json.loads(json.dumps(keys, default=converted))
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"a scenario holds only dictionaries, lists, numbers and text ({error})."
        ) from None


def load_tissue(path: str | os.PathLike[str]) -> tuple[Scenario, pool_file.Playing | None]:
    """A scenario or a pulseq-cest pool file. Only the second says how to play a sequence file."""
    source = _source(Path(path))
    if not pool_file.is_pool_file(source):
        return _scenario(source), None
    return _pool_scenario(source)


def _source(path: Path) -> Source:
    return Source(str(path), parse_yaml(path))


def _scenario(source: Source) -> Scenario:
    if pool_file.is_pool_file(source):
        raise source.error(
            (),
            "this is a pulseq-cest pool file, not a scenario. Name it in one, as "
            "tissue: {pool_file: FILE}.",
        )
    _check_preset_limits(source)
    data = with_sequence_files(_with_pool_file(source), Path(source.name).parent)
    data = with_samples_file(with_earlier_runs(data, source), source)
    return _checked(_validated(Scenario, data, source), source)


def _check_preset_limits(source: Source) -> None:
    """`null` reads as "no limit", but the preset's limit would stay."""
    match source.tree:
        case {"scanner": {"preset": str(preset), **given}}:
            for key, limit in PRESETS.get(preset, {}).items():
                if key in given and given[key] is None:
                    raise source.error(
                        ("scanner", key),
                        f"scanner.{key} is null, which cannot lift a preset's limit. Give it a "
                        f"value, or remove it to take the preset's {limit:g}.",
                    )


def _pool_scenario(source: Source) -> tuple[Scenario, pool_file.Playing]:
    """A scenario that asks nothing, so that pool files get a scenario's checks."""
    sections, playing = pool_file.translate(source)
    source = dataclasses.replace(source, rename=functools.partial(pool_file.original_keys, source))
    specimen = _validated(Specimen, sections, source)
    return _checked(
        Scenario.model_construct(**dict(specimen), estimate=[], noise=0), source
    ), playing


def _with_pool_file(source: Source) -> Any:
    """`tissue.pool_file` gives the water and the pools. Keys beside it replace the file's."""
    match source.tree:
        case {"tissue": {"pool_file": name, **own}}:
            scenario, _ = _pool_scenario(_source(Path(source.name).parent / str(name)))
            tissue = _merged(scenario.tissue.model_dump(exclude_none=True), own)
            return {**source.tree, "tissue": tissue}
    return source.tree


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    kept = {k: v for k, v in base.items() if k != "f" or "concentration_mm" not in changes}
    return kept | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _validated[S: Section](kind: type[S], data: Any, source: Source) -> S:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise source.error(_place(first), _explain(first)) from None


def _checked(scenario: Scenario, source: Source) -> Scenario:
    scenario._source = source
    check(scenario)
    return scenario


def changed(scenario: Scenario, section: str, **keys: Any) -> Scenario:
    """With other values for these keys, checked like the file's. None leaves a key as it is."""
    if not (given := {key: value for key, value in keys.items() if value is not None}):
        return scenario
    current = getattr(scenario, section).model_dump(exclude_none=True)
    return with_sections(scenario, **{section: current | given})


def with_sections(scenario: Scenario, **sections: Any) -> Scenario:
    """With these sections replaced, checked like the file's. None removes a section."""
    merged = scenario.model_dump(exclude_none=True) | sections
    data = {name: keys for name, keys in merged.items() if keys is not None}
    try:
        return _checked(Scenario.model_validate(data), scenario.source)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def dump_scenario(scenario: Scenario) -> str:
    """The scenario as YAML, with every default filled in and the file names of a run folder."""
    keys = scenario.model_dump(exclude_none=True)
    for segment, name in zip(keys.get("segments", ()), SEGMENT_FILES):
        if "file" in segment:
            segment["file"] = name
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 100
    text = io.StringIO()
    yaml.dump(keys, text)
    return text.getvalue()


def _place(details: ErrorDetails) -> Keys:
    """Pydantic names a key that is not text by its printed form, which the file does not hold."""
    keys = details["loc"]
    if isinstance(error := details.get("ctx", {}).get("error"), NestedError):
        return (*keys, *error.keys)
    return (*keys[:-2], details["input"]) if keys[-1:] == ("[key]",) else keys


def _explain(details: ErrorDetails) -> str:
    keys = details["loc"]
    raw = details["input"]
    context = details.get("ctx", {})
    name = ".".join(map(str, keys)).removeprefix("tissue.pools.") or "the scenario"
    match details["type"]:
        case "extra_forbidden" | "invalid_key" if not str(keys[-1]).isdigit():
            if not (allowed := _keys(keys[:-1])):
                return f"unknown key {keys[-1]!r}. The block {keys[-2]} takes none. Remove it."
            return f"unknown key {keys[-1]!r}. Did you mean {nearest(keys[-1], allowed)}?"
        case "extra_forbidden" | "invalid_key":
            return (
                f"{keys[-1]} stands where a key should. Write decimals with a point, not a comma."
            )
        case "missing":
            return f"{name} is missing. Add it; `autoprotocol init` writes a complete example."
        case "value_error" if isinstance(context["error"], NestedError):
            return str(context["error"])
        case "value_error":
            return f"{name} {context['error']}"
        case "literal_error":
            shown = repr(raw) if isinstance(raw, str) else "not a word"
            return f"{name} is {shown}, which is not supported. Write {context['expected']}."
        case "bool_parsing" | "bool_type":
            return f"{name} must be true or false."
        case "model_type":
            return f"{name} must hold keys with values, out of: {', '.join(_keys(keys))}."
        case "dict_type":
            return f"{name} must hold names, each with its value after a colon."
        case "list_type" | "too_short" if keys[-1] in _LISTS:
            return f"{name} must be a list, as in {_LISTS[keys[-1]]}."
        case "list_type" | "too_short":
            return f"{name} must be a list of parameter names, as in [water.t1_s]."
        case "too_long":
            return f"{name} is over the limit of {context['max_length']}. Remove some."
        case "string_type" if keys[-1] == "[key]":
            return f"the name {raw} is not text. Put it in quotes."
    return f"{name}: {details['msg']}."


def _keys(keys: Keys) -> list[str]:
    """The keys that the section at this place takes."""
    kind: Any = Scenario
    for key in keys:
        if typing.get_origin(kind) is typing.Annotated:
            kind = typing.get_args(kind)[0]
        if typing.get_origin(kind) in (dict, list):
            kind = typing.get_args(kind)[-1]
        else:
            kind = kind.model_fields[key].annotation
            if type(None) in typing.get_args(kind):
                kind = typing.get_args(kind)[0]
    assert issubclass(kind, Section)
    return list(kind.model_fields)
