"""The files that a scenario is read from."""

from pathlib import Path

from autoprotocol.formats.metrics import METRICS
from autoprotocol.scenario.sequence_files import sequence_file_names
from autoprotocol.scenario.source import Source
from autoprotocol.scenario.tissue import names_to_mapping


def named_files(source: Source) -> list[Path]:
    """A valid scenario's own file, the files that it names, and its earlier runs' metrics."""
    path = Path(source.name)
    tree = source.tree or {}
    tissue = tree.get("tissue") or {}
    names = [tissue.get("pool_file"), tissue.get("samples"), *sequence_file_names(tree)]
    known = names_to_mapping(tree.get("known")).values()
    names += [f"{errors['run']}/{METRICS}" for errors in known if "run" in errors]
    return [path, *(path.parent / name for name in names if isinstance(name, str))]
