"""What users choose about a reconstruction. It imports no JAX."""

import typing
from typing import Literal, NamedTuple, TypeAlias

from autoprotocol.errors import InputError, check_option
from autoprotocol.forward.model import SolverName

Method: TypeAlias = Literal[
    "network", "dictionary", "least-squares", "bayes", "self-supervised", "langevin"
]
Match: TypeAlias = Literal["dot-product", "euclidean", "zhou"]

EFFORTS = (0.01, 100)
_RANGES = {"entries": (1, 10**8), "noise": (1e-6, 1), "effort": EFFORTS}
_ONLY_FOR = {
    "match": ["dictionary"],
    "entries": ["dictionary"],
    "effort": ["self-supervised", "langevin"],
}


class Choices(NamedTuple):
    """None leaves a choice to the method."""

    method: Method = "network"
    solver: SolverName | None = None
    noise: float | None = None
    match: Match | None = None
    entries: int | None = None
    effort: float | None = None

    def check(self) -> None:
        words = {"method": Method, "solver": SolverName, "match": Match}
        for key, value in self._asdict().items():
            if value is None:
                continue
            if key in words and value not in (known := typing.get_args(words[key])):
                raise InputError(f"no {key} is called {value!r}. Use one of {', '.join(known)}.")
            if key in _RANGES:
                check_option(key, value, *_RANGES[key])
            if self.method not in (methods := _ONLY_FOR.get(key, [self.method])):
                raise InputError(
                    f"--{key} is for --method {' or '.join(methods)}. Add that, or leave it out."
                )
