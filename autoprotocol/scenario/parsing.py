"""YAML, within limits that bound its time and memory."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError

from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text
from autoprotocol.scenario.source import abridged

MAX_DEPTH = 20
MAX_VALUES = 50_000
"""An alias counts as all that it repeats."""
# From a web page or a word processor, as indentation or after a key.
_PASTED_SPACES = re.compile(r"(?:^|(?<=:))[ \xa0]+", re.MULTILINE)
# Empty, these say "none" or "exact". Any other key would lose a limit or take a default unseen.
_MAY_BE_EMPTY = re.compile(r"known(/[^/]*)?|cest_pool|mt_pool|description")


def parse_yaml(path: Path) -> Any:
    """Read a scenario or a pool file as plain data. Tags build nothing, so no code runs."""
    text = _PASTED_SPACES.sub(lambda match: " " * len(match[0]), read_text(path))
    try:
        _check_size(path, text)
        yaml = YAML()
        if (root := yaml.compose(text)) is None:
            return None
        _check_filled(path, root, ())
        return yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        mark = error.context_mark if "flow" in (error.context or "") else error.problem_mark
        remedy = "Check the brackets and colons, give each key once, and indent with spaces."
        raise InputError(f"{path}:{mark.line + 1}: {abridged(error.problem)}. {remedy}") from None
    except InputError:
        raise
    except Exception as error:  # a tag on the wrong kind of value can raise nearly anything
        reason = abridged(str(error).partition("\n")[0])
        raise InputError(f"{path}: this is not a YAML scenario: {reason}.") from None


def _check_filled(path: Path, node: nodes.Node, keys: tuple[str, ...]) -> None:
    """Refuse a key with nothing after it. A written `null` is a value."""
    if isinstance(node, nodes.SequenceNode):
        for item in node.value:
            _check_filled(path, item, keys)
    elif isinstance(node, nodes.MappingNode):
        for key, value in node.value:
            inner = (*keys, str(key.value))
            # The 4 in {b0_t: 9,4} is no key, and the schema has the better message for it.
            is_empty = (
                value.value == "" and value.tag.endswith(":null") and inner[-1].isidentifier()
            )
            if is_empty and not _MAY_BE_EMPTY.fullmatch("/".join(inner)):
                raise InputError(
                    f"{path}:{key.start_mark.line + 1}: {'.'.join(inner)} has no value. Give it "
                    "one, indent the keys that belong under it, or remove it."
                )
            _check_filled(path, value, inner)


def _check_size(path: Path, text: str) -> None:
    count = 0
    sizes: dict[str | None, int] = {}  # by anchor
    opened: list[tuple[str | None, int]] = []
    for event in YAML().parse(text):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES  # an alias inside it would never end
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            limit = f"{MAX_VALUES:,} values" if count > MAX_VALUES else f"{MAX_DEPTH} levels"
            raise InputError(
                f"{path}:{event.start_mark.line + 1}: the file goes over the limit of {limit}. "
                "Check its brackets and aliases."
            )
