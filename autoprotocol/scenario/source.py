"""Where each key of a scenario stands in its file."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from autoprotocol.errors import InputError
from autoprotocol.formats.unit_names import unit_symbol

type Keys = tuple[Any, ...]

_MISSPELLING_SIMILARITY = 0.8
_MAX_LISTED = 20
_MAX_MESSAGE_LENGTH = 1000


@dataclass(frozen=True)
class Source:
    """Two scenarios are equal whichever files they came from."""

    name: str = field(default="scenario", compare=False)
    tree: Any = field(default=None, compare=False, repr=False)

    rename: Callable[[Keys], Keys] = field(default=tuple, compare=False, repr=False)
    """From a scenario's keys to the file's, if it is in another dialect."""

    def error(self, keys: Keys, message: str) -> InputError:
        """An error at the line of the deepest of these keys that the file holds."""
        message = abridged(message)
        if type(self.tree) is dict:  # given in Python, so it has no lines
            return InputError(f"{self.name}: {message}")
        line = 0
        node = self.tree
        for key in self.rename(keys):
            # A key that came in by a YAML merge has no line of its own.
            if not isinstance(node, CommentedMap | CommentedSeq) or key not in (node.lc.data or ()):
                break
            line = node.lc.data[key][0]
            node = node[key]
        return InputError(f"{self.name}:{line + 1}: {message}")


def abridged(message: str) -> str:
    """Cut the middle from a message that quotes a very long value. The remedy is at its end."""
    if len(message) <= _MAX_MESSAGE_LENGTH:
        return message
    kept = _MAX_MESSAGE_LENGTH // 3
    return f"{message[:kept]} ... {message[-kept:]}"


def nearest(word: object, choices: Iterable[str]) -> str:
    """What follows "Did you mean": the choices that resemble `word`, or else a list of them all."""
    typed = str(word).lower()
    names = list(choices)
    closest = max(names, key=lambda name: _similarity(typed, name.lower()))
    if _similarity(typed, closest.lower()) >= _MISSPELLING_SIMILARITY:
        return closest
    if related := [name for name in names if _is_short_for(typed, name.lower())]:
        return " or ".join(related[:_MAX_LISTED])
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return f"one of {', '.join(names[:_MAX_LISTED])}{more}"


def _similarity(typed: str, name: str) -> float:
    """From 0 to 1. A group that both start with, such as "water.", does not count."""
    group = name[: name.rfind(".") + 1]
    if typed.startswith(group):
        typed = typed.removeprefix(group)
        name = name.removeprefix(group)
    return difflib.SequenceMatcher(None, typed, name).ratio()


def _is_short_for(typed: str, name: str) -> bool:
    """Whether it is some of the name's words, as "trec" is of "trec_s", or has another unit."""
    typed_words = re.split(r"[-._ ]", typed)
    words = re.split(r"[-._ ]", name)
    if len(typed_words) > 1 and unit_symbol(typed_words[-1]):
        typed_words.pop()
    return set(typed_words) <= set(words)
