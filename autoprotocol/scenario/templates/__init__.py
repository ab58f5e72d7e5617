"""Commented scenarios to start from. A template's first line says what it is for."""

import os
from importlib import resources
from pathlib import Path

from autoprotocol.errors import InputError
from autoprotocol.formats.text import write_file
from autoprotocol.scenario.source import nearest


def list_templates() -> dict[str, str]:
    """Each template's name and purpose."""
    return {name: text.partition("\n")[0].lstrip("# ") for name, text in _texts().items()}


def init(
    name: str, output: str | os.PathLike[str] = "scenario.yaml", *, force: bool = False
) -> Path:
    """Write a commented scenario to start from.

    Args:
        name: One of `list_templates()`.
        output: The file to write.
        force: Whether to replace an existing file.

    Returns:
        The file's path.
    """
    texts = _texts()
    path = Path(output)
    if name.lower() not in texts:
        raise InputError(
            f"no template is called {name!r}. Did you mean {nearest(name, texts)}? "
            "`autoprotocol init` lists them all."
        )
    write_file(path, texts[name.lower()], force)
    return path


def _texts() -> dict[str, str]:
    files = sorted(resources.files(__name__).iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".yaml"): file.read_text(encoding="utf-8")
        for file in files
        if file.name.endswith(".yaml")
    }
