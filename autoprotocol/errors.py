"""The errors that users are meant to read."""


class UserError(Exception):
    status = 1
    """With which a command exits."""


class InputError(UserError, ValueError):
    """Bad input. The message gives the place, the value, the limit and the remedy."""

    status = 2


class TrainingError(UserError, RuntimeError):
    """A search or a training ended without a usable result."""
