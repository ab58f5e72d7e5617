"""Known maps that another run makes: `known: {mt.f: {run: FOLDER}}`."""

import contextlib
from pathlib import Path
from typing import Any

from autoprotocol.errors import InputError
from autoprotocol.formats.metrics import read_metrics
from autoprotocol.scenario.source import Source
from autoprotocol.scenario.tissue import names_to_mapping


def with_earlier_runs(data: Any, source: Source) -> Any:
    """That run's measured errors take the folder's place, so that this run needs no other."""
    known = {}
    with contextlib.suppress(AttributeError, ValueError):  # the schema words those errors
        known = names_to_mapping(data.get("known"))
    folders = {
        name: (Path(source.name).parent / str(keys["run"])).resolve()
        for name, keys in known.items()
        if isinstance(keys, dict) and "run" in keys
    }
    for name, folder in folders.items():
        try:
            errors = read_metrics(folder)["as_known"]
        except InputError as error:
            raise source.error(("known", name), str(error)) from None
        if name not in errors:
            raise source.error(
                ("known", name),
                f"{folder} makes no map of {name}; it estimates {', '.join(errors)}. Give the "
                "pool the same name in both scenarios.",
            )
        pairs = errors[name].get("correlation", {}).items()
        correlation = {other: x for other, x in pairs if folders.get(other) == folder}
        given = {key: x for key, x in known[name].items() if key != "run"}
        known[name] = errors[name] | {"correlation": correlation or None} | given
    return {**data, "known": known} if folders else data
