"""The scenario's JSON Schema, and the key reference that is made from it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from autoprotocol.errors import InputError
from autoprotocol.formats.text import write_file
from autoprotocol.forward.parameters import POOL_KEYS, WATER_KEYS
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.sequence import PULSE_KEYS, READOUT_KEYS

_INTRODUCTION = """\
# Scenario keys

`autoprotocol schema -o keys.md` writes this page. [Scenario](scenario.md) explains the forms of a
[parameter](scenario.md#parameters) and of a [bound](scenario.md#schedule), and the
[presets](scenario.md#scanner-limits). [Tissue](tissue.md) explains variables, samples and classes.
"""
_BY_KIND = {"saturation": PULSE_KEYS, "readout": READOUT_KEYS}


def write_schema(
    output: str | os.PathLike[str] = "scenario.schema.json", *, force: bool = False
) -> Path:
    """Write the JSON Schema of a scenario, for an editor.

    Args:
        output: A .json file, or a .md file for the same content as tables of keys.
        force: Whether to replace an existing file.

    Returns:
        The file's path.
    """
    makers = {".json": json_schema, ".md": key_reference}
    path = Path(output)
    if path.suffix.lower() not in makers:
        raise InputError(f"{path}: end the name in .json for the schema, or .md for the keys.")
    write_file(path, makers[path.suffix.lower()](), force)
    return path


def json_schema() -> dict[str, Any]:
    """With the keys that name other files, which are gone before a scenario is validated."""
    schema = Scenario.model_json_schema(schema_generator=_Plain)
    sections = schema["$defs"]
    known = schema["properties"]["known"]
    sections["MapError"]["properties"]["run"] = _file(
        "The run that makes this map. It stands for the errors measured there."
    )
    tissue = sections["Tissue"]
    names = {"type": "string"}
    tissue["properties"]["pool_file"] = _file(
        "A pulseq-cest file that gives the water and the pools. Keys beside it replace the file's."
    )
    water = {"required": list(WATER_KEYS)}
    pool = {"required": [key for key in POOL_KEYS if key not in ("f", "concentration_mm")]}
    tissue["if"] = {"anyOf": [{"required": [key]} for key in ("pool_file", "samples", "classes")]}
    tissue["else"] = {
        "required": ["water"],
        "properties": {"water": water, "pools": {"additionalProperties": pool}},
    }
    errors = {"anyOf": [known.pop("additionalProperties"), {"type": "null"}]}
    maps = {"type": known.pop("type"), "additionalProperties": errors}
    known["anyOf"] = [maps, names, {"type": "array", "items": {"anyOf": [names, maps]}}]
    entry = sections["BlockEntry"]
    entry |= {"type": ["object", "string"], "minProperties": 1, "maxProperties": 1}
    entry["anyOf"] = [{"type": "object"}, {"enum": list(entry["properties"])}]
    about = {"title": "autoprotocol scenario", "description": "See docs/keys.md."}
    return {"$schema": _Plain.schema_dialect} | schema | about


def key_reference() -> str:
    """The schema as Markdown, with a table for each section."""
    schema = json_schema()
    lines = [_INTRODUCTION]
    section = None
    rows = sorted(_rows(schema, schema, ""), key=lambda row: "." in row[0])
    for name, *cells in rows:
        if section != (section := name.partition(".")[0] if "." in name else "At the top"):
            lines += [
                f"\n## {section}\n\n| Key | Meaning | Values | Default |\n|---|---|---|---|\n"
            ]
        lines.append(f"| `{name}` | {' | '.join(cells)} |\n")
    return "".join(lines)


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        """A fixed parameter is its number. A section's defaults stand with its keys."""
        return getattr(dft, "low", dft if isinstance(dft, str | int | float) else None)

    def default_schema(self, schema: Any) -> Any:
        return {key: x for key, x in super().default_schema(schema).items() if x is not None}


def _file(description: str) -> dict[str, str]:
    return {"type": "string", "description": description, "$comment": "a path from the scenario"}


def _rows(schema: dict, section: dict, prefix: str) -> Iterator[tuple[str, str, str, str]]:
    required = section.get("required", ()) or section.get("else", {}).get("required", ())
    if prefix.startswith("tissue.") and prefix != "tissue.":
        rules = schema["$defs"]["Tissue"]["else"]["properties"][prefix.split(".")[1]]
        required = rules.get("additionalProperties", rules)["required"]
    for key, field in section["properties"].items():
        name = prefix + key
        form = _first(field)
        default = "required" if key in required else _default(name, field)
        meaning = " ".join(field["description"].split()).removesuffix(".")
        yield name, meaning, _values(form), default
        if isinstance(form.get("additionalProperties"), dict):
            name += ".<name>"
            form = _first(form["additionalProperties"])
        form = form.get("items", form)
        is_told_elsewhere = prefix == "segments." and key in schema["properties"]
        if "$ref" in form and not is_told_elsewhere:
            yield from _rows(schema, schema["$defs"][form["$ref"].rpartition("/")[2]], f"{name}.")


def _first(field: dict) -> dict:
    return field if "$comment" in field else field.get("anyOf", [field])[0]


def _values(form: dict) -> str:
    if "enum" in form:
        return ", ".join(f"`{word}`" for word in form["enum"])
    if isinstance(each := form.get("additionalProperties"), dict) and "$comment" in each:
        return f"for each name, {each['$comment']}"
    if "maxProperties" in form:
        return f"up to {form['maxProperties']}"
    if "maxItems" in form and "$comment" not in form:
        return f"a list of up to {form['maxItems']}"
    words = {"string": "text", "boolean": "`true`, `false`", "array": "a list of names"}
    return form.get("$comment") or words.get(form.get("type", ""), "")


def _default(name: str, field: dict) -> str:
    def shown(value: Any) -> str:
        return f"`{str(value).lower()}`" if isinstance(value, str | bool) else f"{value:g}"

    section, _, key = name.partition(".")
    if name == "saturation.gap_s":
        return "`pulse_s`"
    kinds: dict[str, list[str]] = {}
    for kind, keys in _BY_KIND.get(section, {}).items():
        if key in keys:
            kinds.setdefault(shown(keys[key]), []).append(f"`{kind}`")
    if section == "readout" and kinds:
        return "; ".join(f"{value} for {' and '.join(names)}" for value, names in kinds.items())
    return shown(field["default"]) if "default" in field else next(iter(kinds), "")
