"""The errors that users are meant to read."""


class InputError(ValueError):
    """Bad input. The message gives the place, the value, the limit and the remedy."""


class TrainingError(RuntimeError):
    """A search or a training ended without a usable result."""
