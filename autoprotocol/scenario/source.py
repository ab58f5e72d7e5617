"""Where each key of a scenario stands in its file."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from autoprotocol.errors import InputError

Keys: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Source:
    """Two scenarios are equal whichever files they came from."""

    name: str = field(default="scenario", compare=False)
    tree: Any = field(default=None, compare=False, repr=False)

    rename: Callable[[Keys], Keys] = field(default=tuple, compare=False, repr=False)
    """From a scenario's keys to the file's, if it is in another dialect."""

    def error(self, keys: Keys, message: str) -> InputError:
        """An error at the line of the deepest of these keys that the file holds."""
        line, node = 0, self.tree
        for key in self.rename(keys):
            # A key that came in by a YAML merge has no line of its own.
            if not isinstance(node, CommentedMap | CommentedSeq) or key not in (node.lc.data or ()):
                break
            line, node = node.lc.data[key][0], node[key]
        return InputError(f"{self.name}:{line + 1}: {message}")


def nearest(word: object, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(str(word).lower(), list(choices), n=1, cutoff=0)[0]
