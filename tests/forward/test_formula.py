import ast
import operator
import random

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from autoprotocol import InputError
from autoprotocol.forward.formula import Formula

VALUES = {"x": 1.7, "ph": 6.9, "a.k_hz": 0.3}
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def by_pythons_grammar(node):
    """Walks the tree that Python's own parser builds."""
    match node:
        case ast.Constant(value):
            return np.float64(value)
        case ast.BinOp(left, symbol, right):
            return OPERATORS[type(symbol)](by_pythons_grammar(left), by_pythons_grammar(right))
        case ast.UnaryOp(symbol, operand):
            return OPERATORS[type(symbol)](by_pythons_grammar(operand))
        case ast.Call(ast.Name(function), [argument]):
            return getattr(np, function)(by_pythons_grammar(argument))
    return np.float64(VALUES[ast.unparse(node)])


def random_formula(rng, depth):
    if not depth:
        return rng.choice([*VALUES, "2", "0.5", ".25", "3.", "1e-2", "1E+1"])
    left, right = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    symbol = rng.choice(["+", "-", "*", "/", "**"]).center(rng.choice([1, 4]))
    wrapper = rng.choice(["{}", "{}", "{}", "({})", "-{}", "+{}", "exp({})", "log({})", "sqrt({})"])
    return wrapper.format(left + symbol + right)


def test_precedence_and_associativity_are_pythons():
    rng = random.Random(0)
    for _ in range(1000):
        text = random_formula(rng, 4)
        with np.errstate(all="ignore"):
            expected = by_pythons_grammar(ast.parse(text, mode="eval").body)
        assert_allclose(Formula(text).evaluate(VALUES), expected, rtol=1e-12, err_msg=text)


def test_its_derivative_is_the_closed_form():
    rate = Formula("300 * 10 ** (ph - 6.8)")
    derivative = jax.grad(lambda ph: rate.evaluate({"ph": ph}))(7.8)
    assert_allclose(derivative, 3000 * np.log(10), rtol=1e-5)


def test_a_pool_with_an_odd_name_stands_in_quotes():
    assert Formula('"NOE -3.5".f * µ').names == ("NOE -3.5.f", "µ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10 ^ ph", r"'\^' at character 4 .* Write a power with \*\*"),
        ("2 ph", "'ph' at character 3 stands where an operator must"),
        ("0,5 * ph", "decimals with a point"),
        ("(ph - 7", r"it ends where an operator or \) must follow"),
        ("log10(ph)", "log10 is no function. Use exp, log or sqrt"),
        ("__import__('os').getpid()", "__import__ is no function"),
        ("[x for x in ph]", r"'\[' at character 1"),
        ("1e999 * ph", "too large"),
        ("", "it ends where a number"),
        ("1+" * 250 + "1", "501 characters, but the limit is 500"),
        ("(" * 21 + "1" + ")" * 21, "limit of 20 levels"),
        ("-" * 400 + "1", "limit of 20 levels"),
        ("2**" * 100 + "2", "limit of 20 levels"),
    ],
    ids=lambda text: text[:12],
)
def test_what_is_no_formula_is_refused_with_the_remedy(text, message):
    with pytest.raises(InputError, match=message):
        Formula(text)


def test_a_tower_of_powers_overflows_at_once():
    assert Formula("9 ** 9 ** 9 ** 9 ** 9").evaluate({}) == np.inf
