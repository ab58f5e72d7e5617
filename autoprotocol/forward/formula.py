"""Arithmetic on named quantities. The text is parsed into a postfix program, and never executed.

    sum     = product {("+" | "-") product}
    product = signed {("*" | "/") signed}
    signed  = ("+" | "-") signed | atom ["**" signed]
    atom    = number | name | function "(" sum ")" | "(" sum ")"

A name is `ph` or `amide.k_hz`. A pool whose name is no plain word stands in double quotes, which no
pool's name can hold: `"NOE -3.5".f`.
"""

import math
import operator
import re
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.forward.distributions import array_namespace

MAX_LENGTH = 500
MAX_DEPTH = 20
FUNCTIONS = ("exp", "log", "sqrt")
WORD = r"[^\W\d]\w*"

_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf'|(?P<name>(?:"[^"]+"|{WORD})(?:\.{WORD})*)'
    r"|(?P<symbol>\*\*|\S))"
)
_BINARY = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
_HINTS = {
    "^": "Write a power with **.",
    ",": "Write decimals with a point.",
    "−": "Write a minus sign as a hyphen, -.",
    "×": "Write a product with *.",
    "·": "Write a product with *.",
}
_GRAMMAR = "A formula holds numbers, names, + - * / **, brackets, exp, log and sqrt, and no unit."


class _Step(NamedTuple):
    kind: Literal["number", "name", "binary", "function", "negate"]
    value: Any = None


@dataclass(frozen=True)
class Formula:
    """A parsed formula.

    Args:
        text: Such as "300 * 10 ** (ph - 6.8)". `log` is the natural logarithm.

    Raises:
        InputError: If the text is no formula, or is beyond `MAX_LENGTH` or `MAX_DEPTH`. The
            message reads on from the name of the quantity that has this formula.
    """

    text: str
    _program: tuple[_Step, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_program", _Parser(self.text).program())

    @property
    def names(self) -> tuple[str, ...]:
        """The quantities that it reads, in order of first use."""
        return tuple(dict.fromkeys(step.value for step in self._program if step.kind == "name"))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """Compute it from numbers, NumPy arrays or JAX arrays that broadcast together.

        Outside a function's domain the result is NaN or infinite, without a warning.
        """
        *_, (_, _, result) = self._trace(values)
        return result

    def has_pole(self, values: Mapping[str, np.ndarray]) -> bool:
        """Whether it divides by, or takes the log of, something that is 0 between these points.

        The points must come from one connected region, so that a change of sign implies a zero.
        """
        vanishes: list[bool] = []  # for each entry of the stack
        for step, operands, result in self._trace(values):
            zeros = [vanishes.pop() for _ in operands][::-1]
            symbol = step.value if operands else None
            if symbol in ("/", "log") and zeros[-1]:
                return True
            if symbol == "**" and zeros[0] and np.min(operands[1]) < 0:
                return True
            keeps_zero = symbol in ("/", "**", "sqrt") or step.kind == "negate"
            inherited = any(zeros) if symbol == "*" else keeps_zero and zeros[0]
            vanishes.append(inherited or bool(np.min(result) <= 0 <= np.max(result)))
        return False

    def _trace(self, values: Mapping[str, Any]) -> Iterator[tuple[_Step, list[Any], Any]]:
        """Run the program, and yield each step with its operands and its result."""
        stack: list[Any] = []
        for step in self._program:
            count = {"number": 0, "name": 0, "binary": 2}.get(step.kind, 1)
            operands = [stack.pop() for _ in range(count)][::-1]
            stack.append(values[step.value] if step.kind == "name" else _result(step, operands))
            yield step, operands, stack[-1]


def spelled(name: str) -> str:
    """A parameter's name as a formula must write it."""
    group, dot, key = name.rpartition(".")
    return name if not dot or re.fullmatch(WORD, group) else f'"{group}".{key}'


def _result(step: _Step, operands: list[Any]) -> Any:
    if step.kind == "number":
        return step.value
    # Python's own floats raise on overflow and turn complex, and NumPy's would widen float32.
    is_constant = all(isinstance(x, int | float) for x in operands)
    if is_constant:
        operands = [np.float64(x) for x in operands]
    with np.errstate(all="ignore"):
        if step.kind == "negate":
            result = -operands[0]
        elif step.kind == "function":
            result = getattr(array_namespace(*operands), step.value)(operands[0])
        else:
            result = _BINARY[step.value](*operands)
    return float(result) if is_constant else result


class _Parser:
    """Recursive descent, with one method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(
                f"is a formula of {len(text):,} characters, but the limit is {MAX_LENGTH}. "
                "Move a part of it into a variable."
            )
        self._text = text
        self._tokens = list(_TOKEN.finditer(text))
        self._position = 0
        self._steps: list[_Step] = []

    def program(self) -> tuple[_Step, ...]:
        self._sum(0)
        if self._position < len(self._tokens):
            raise self._unexpected("an operator")
        return tuple(self._steps)

    def _sum(self, depth: int) -> None:
        self._product(depth)
        while symbol := self._take("symbol", "+", "-"):
            self._product(depth)
            self._steps.append(_Step("binary", symbol))

    def _product(self, depth: int) -> None:
        self._signed(depth)
        while symbol := self._take("symbol", "*", "/"):
            self._signed(depth)
            self._steps.append(_Step("binary", symbol))

    def _signed(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(
                f"is a formula that nests deeper than the limit of {MAX_DEPTH} levels. "
                "Move a part of it into a variable."
            )
        if sign := self._take("symbol", "+", "-"):
            self._signed(depth + 1)
            self._steps += [_Step("negate")] * (sign == "-")
            return
        self._atom(depth)
        if self._take("symbol", "**"):
            self._signed(depth + 1)
            self._steps.append(_Step("binary", "**"))

    def _atom(self, depth: int) -> None:
        if number := self._take("number"):
            if not math.isfinite(float(number)):
                raise self._error(f"{reprlib.repr(number)} is too large. Check its exponent.")
            self._steps.append(_Step("number", float(number)))
        elif name := self._take("name"):
            if self._take("symbol", "("):
                if name not in FUNCTIONS:
                    raise self._error(
                        f"{name} is no function. Use exp, log or sqrt, and * for a product."
                    )
                self._bracketed(depth)
                self._steps.append(_Step("function", name))
            else:
                self._steps.append(_Step("name", name.replace('"', "")))
        elif self._take("symbol", "("):
            self._bracketed(depth)
        else:
            raise self._unexpected("a number, a name or (")

    def _bracketed(self, depth: int) -> None:
        self._sum(depth + 1)
        if not self._take("symbol", ")"):
            raise self._unexpected("an operator or )")

    def _take(self, kind: str, *allowed: str) -> str | None:
        """Consume and return the next token, if it is of this kind and among any that are given."""
        text = self._tokens[self._position][kind] if self._position < len(self._tokens) else None
        if text is None or (allowed and text not in allowed):
            return None
        self._position += 1
        return text

    def _unexpected(self, expected: str) -> InputError:
        if self._position == len(self._tokens):
            return self._error(f"it ends where {expected} must follow. {_GRAMMAR}")
        token = self._tokens[self._position]
        text = token[0].strip()
        return self._error(
            f"{reprlib.repr(text)} at character {token.end() - len(text) + 1} stands where "
            f"{expected} must. {_HINTS.get(text, _GRAMMAR)}"
        )

    def _error(self, problem: str) -> InputError:
        shown = self._text if len(self._text) <= 60 else f"{self._text[:56]} ..."
        return InputError(f"is {shown!r}, not a number or a formula: {problem}")
