"""Expressions as text, such as `2 * atr(14)`, for the command line and for pattern files.

The text is parsed and never executed. Its names are the built-in indicators and fields.

It may have numbers, arithmetic, comparisons, `&`, `|` and `~` or `and`, `or` and `not`, calls of
built-ins with their outputs and methods, `across`, `session` and, in a backtest, `account`.
"""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from typing import Any

from rxtrading import indicators
from rxtrading.core.errors import ParameterError
from rxtrading.engine.expression import Indicator, field
from rxtrading.engine.graph import Node
from rxtrading.indicators.catalog import parse_indicator, suggestion

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: (base if isinstance(base, Indicator) else float(base)) ** power,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
GROUPS = ("account", "across", "session")
PROBLEMS = (ParameterError, TypeError, ValueError, ArithmeticError, AttributeError)
"""What reading a formula may raise."""
_FOR_PYTHON = ("Indicator", "Ring", "combine", "indicator", "outputs", "taken")
_BUILT_IN = re.compile(r"\s*\w*\s*(:.*)?", re.S)
_NAMED = re.compile(r"\s*([^\W\d_]\w*)\s*=(?!=)(.*)", re.S)


def parse_column(spec: str, timezone: str | None = None) -> tuple[str, Indicator]:
    """Return the name and the indicator for `[COLUMN=]NAME[:PARAMETER,...]` or `COLUMN=FORMULA`.

    >>> parse_column("rsi:14"), parse_column("risk=2 * atr(14)")
    (('rsi_14', rsi(14)), ('risk', 2 * atr(14)))
    """
    named = _NAMED.fullmatch(spec)
    if not named and re.match(r"[^:]*[-+*/(<>]", spec):
        raise ParameterError(
            f"indicator {spec!r:.80}: write it as in rsi:14, or name its column, as in "
            "'risk=2 * atr(14)'"
        )
    if not named or _BUILT_IN.fullmatch(named[2]):
        return parse_indicator(spec, timezone)
    if not isinstance(value := parse_formula(named[2], timezone), Indicator):
        raise ParameterError(f"indicator {spec!r}: that is a number, and reads no field")
    return named[1], value


def parse_formula(text: str, timezone: str | None = None) -> Indicator | float:
    """Return a number, a field, a built-in as in `atr:14`, or an expression as Python writes it.

    >>> [parse_formula(text) for text in ("5", "spread", "atr:14", "max(20).of(high).lag(1) + 1")]
    [5.0, spread, atr(14), max(20).of(high).lag(1) + 1]
    """
    with suppress(ValueError):
        return float(text)
    if ":" in text and _BUILT_IN.fullmatch(text):
        return parse_indicator(text, timezone)[1]
    try:
        value = FormulaReader().value(tree_of(text))
        if isinstance(value, Indicator):
            return value
        if isinstance(value, int | float):
            return float(value)
        problem = "that is no number and no indicator"
    except SyntaxError:
        problem = "write it as in Python, such as 2 * atr(14) or 0.05 * close"
    except (RecursionError, MemoryError):
        problem = "it is nested too deep"
    except PROBLEMS as error:
        problem = str(error)
    raise ParameterError(f"cannot read {text!r:.80}: {problem}")


def tree_of(text: str) -> ast.expr:
    return ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body


def constant(value: Any) -> Indicator:
    """Return a number or a text as an expression."""
    return Indicator(Node("constant", _first, (value, Node("time")), lenient=True), (), repr(value))


def _first(value: Any, _: Any) -> Any:
    return value


class FormulaReader:
    """The builder of an expression. It takes `and`, `or` and `not` for `&`, `|` and `~`."""

    forms = "use numbers, fields, indicators, arithmetic and comparisons"
    methods = ("of", "lag", "skip", "missing", "fill", "ffill", "isin", "restart", "previous")

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return list(map(self.value, items))
            case ast.Name(name):
                return getattr(indicators, name) if name in GROUPS else field(name)
            case ast.Attribute(owner, name) if not name.startswith("_"):
                return self._part_of(self.value(owner), name)
            case ast.Call(function, by_place, by_name):
                is_named = isinstance(function, ast.Name)
                call = _built_in(ast.unparse(function)) if is_named else self.value(function)
                named = {each.arg or "**": self.value(each.value) for each in by_name}
                return call(*map(self.value, by_place), **named)
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return ~_as_expression(self.operand(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return -self.operand(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.operand(left), self.operand(right))
            case ast.BoolOp(word, parts):
                join = operator.or_ if isinstance(word, ast.Or) else operator.and_
                return reduce(join, (_as_expression(self.operand(each)) for each in parts))
            case ast.Compare(left, signs, others) if {*map(type, signs)} <= _OPERATORS.keys():
                sides = pairwise(map(self.value, [left, *others]))
                return reduce(operator.and_, map(_compared, signs, sides))
        raise self.no_meaning(node)

    def operand(self, node: ast.expr) -> Any:
        if not isinstance(value := self.value(node), Indicator | int | float):
            raise self.no_meaning(node)
        return value

    def no_meaning(self, node: ast.expr) -> ParameterError:
        return ParameterError(f"{ast.unparse(node):.60} has no meaning here: {self.forms}")

    def _part_of(self, owner: Any, name: str) -> Any:
        """Return an indicator's output or method, or a member of one of the `GROUPS`."""
        if isinstance(owner, Indicator):
            return getattr(owner, name) if name in self.methods else owner[name]
        if not any(type(owner) is type(getattr(indicators, group)) for group in GROUPS):
            raise ParameterError(f"only an indicator can be followed by .{name}")
        return getattr(owner, name)


def _as_expression(value: Any) -> Indicator:
    return value if isinstance(value, Indicator) else constant(value)


def _compared(sign: ast.cmpop, sides: tuple[Any, Any]) -> Any:
    """Compare two values. Texts go by the alphabet, which only a formula can ask for."""
    is_ordering = not isinstance(sign, ast.Eq | ast.NotEq)
    are_constants = not any(isinstance(each, Indicator) for each in sides)
    left, right = (
        constant(each) if are_constants or (is_ordering and isinstance(each, str)) else each
        for each in sides
    )
    return _OPERATORS[type(sign)](left, right)


def _built_in(name: str) -> Any:
    if name == "abs":
        return abs
    if name not in dir(indicators) or name in _FOR_PYTHON:
        raise ParameterError(
            f"there is no indicator {name}: {suggestion(name)}`rxtrading indicators` lists them all"
        )
    return getattr(indicators, name)
