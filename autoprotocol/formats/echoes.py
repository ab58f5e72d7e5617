"""The choice of one echo from a scan that has several."""

from collections.abc import Sequence
from pathlib import Path

from autoprotocol.errors import InputError


def echo_index(path: Path, echo_times_ms: Sequence[float], echo: int | None) -> int:
    """Choose among a scan's echoes.

    Args:
        path: The scan, as the user named it.
        echo_times_ms: One for each echo, in order; 0 where it is not recorded.
        echo: The user's choice, counted from 1. It is needed if there are several.

    Returns:
        The index of that echo.
    """
    count = len(echo_times_ms)
    if echo is None and count == 1:
        return 0
    if echo is not None and 1 <= echo <= count:
        return echo - 1
    times = f" (TE {', '.join(f'{x:g}' for x in echo_times_ms)} ms)" if all(echo_times_ms) else ""
    if count == 1:
        raise InputError(f"{path}: it holds one echo{times}. Leave out :echo{echo}.")
    raise InputError(
        f"{path}: it holds {count} echoes{times}. Pick one, from {path}:echo1 to :echo{count}."
    )
