"""The errors that users are meant to read."""

import contextlib
from collections.abc import Iterator


class UserError(Exception):
    """An error that a command prints as a message, with no traceback."""

    status = 1
    """The command's exit status."""


class InputError(UserError, ValueError):
    """Bad input. The message gives the place, the value, the limit and the remedy."""

    status = 2


class TrainingError(UserError, RuntimeError):
    """A search or a training ended without a usable result."""


@contextlib.contextmanager
def adding_remedy(kind: type[InputError], remedy: str) -> Iterator[None]:
    """Append a sentence to the message of any error of this kind.

    Numerical code says what is wrong. The workflow or command that called it knows which option
    mends that, and names it here.
    """
    try:
        yield
    except kind as error:
        raise InputError(f"{error} {remedy}") from None


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value that is not from `low` to `high`. The message calls it `name`."""
    if not low <= value <= high:
        raise InputError(f"{name} is {value:g}. Give a value from {low:g} to {high:g}.")
