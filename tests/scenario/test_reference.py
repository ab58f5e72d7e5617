from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import autoprotocol
from autoprotocol.scenario.reference import json_schema
from tests import examples

ROOT = Path(__file__).parents[2]
EDITOR = jsonschema.Draft202012Validator(json_schema())
FILES = [*ROOT.glob("autoprotocol/scenario/templates/*.yaml"), *ROOT.glob("tests/runs/*/*.yaml")]


def errors(text):
    return list(EDITOR.iter_errors(YAML(typ="safe", pure=True).load(text)))


@pytest.mark.parametrize("name", ["scenario.schema.json", "keys.md"])
def test_the_published_files_are_what_the_source_gives(tmp_path, name):
    written = autoprotocol.write_schema(tmp_path / name).read_text(encoding="utf-8")
    assert written == (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_an_editor_accepts_every_scenario_that_ships():
    EDITOR.check_schema(EDITOR.schema)
    for path in [*FILES, *examples.BENCHMARKS]:
        assert errors(path.read_text(encoding="utf-8")) == [], path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("noise: 0.003", "noise: 0.003\nknown: [water.t1_s, {water.t2_s: {run: a}}]"),
        ("water: {t1_s: [2.5, 3.3], t2_s: [0.6, 1.2]}", "pool_file: a.yaml"),
        ("noise: 0.003", "noise: 0.003\nsaturation: {pulse: shape.txt}"),
    ],
)
def test_an_editor_accepts_keys_that_name_other_files(old, new):
    assert errors(examples.edited(examples.TWO_POOLS, old, new)) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("noise:", "nois:"),
        ("[2.5, 3.3]", "[2500, 3300]"),
        ("[2.5, 3.3]", "{log: 3}"),
        ("shift_ppm: 3.0, ", ""),
        ("images: 8", "images: 8.5"),
        ("[10, 90]", "{shared: [10, 20, 90]}"),
        ("noise: 0.003", "noise: 0.003\nreadout: {kind: spiral}"),
    ],
)
def test_an_editor_marks_what_loading_refuses(old, new):
    assert errors(examples.edited(examples.TWO_POOLS, old, new))
    with pytest.raises(autoprotocol.InputError):
        examples.scenario(examples.TWO_POOLS, old, new)
