"""The errors that users are meant to read."""


class UserError(Exception):
    status = 1
    """With which a command exits."""


class InputError(UserError, ValueError):
    """Bad input. The message gives the place, the value, the limit and the remedy."""

    status = 2


class TrainingError(UserError, RuntimeError):
    """A search or a training ended without a usable result."""


def check_option(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"--{name} is {value:g}. Give a value from {low:g} to {high:g}.")
