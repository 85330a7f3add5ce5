"""Expressions as text, such as `2 * atr(14)`, for the command line.

The text is parsed and never executed. Its names are the built-in indicators and fields.
"""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rxtrading import indicators
from rxtrading.core.errors import ParameterError
from rxtrading.engine.expression import Indicator, field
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
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_GROUPS = ("account", "across", "session")
_METHODS = ("of", "lag", "skip", "missing", "fill", "ffill", "isin", "restart", "previous")
_FOR_PYTHON = ("Indicator", "Ring", "combine", "indicator", "outputs")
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
        value = _value(ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body)
        if isinstance(value, Indicator):
            return value
        if isinstance(value, int | float):
            return float(value)
        problem = "that is no number and no indicator"
    except SyntaxError:
        problem = "write it as in Python, such as 2 * atr(14) or 0.05 * close"
    except (RecursionError, MemoryError):
        problem = "it is nested too deep"
    except (ParameterError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        problem = str(error)
    raise ParameterError(f"cannot read {text!r:.80}: {problem}")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value, items))
        case ast.Name(name):
            return getattr(indicators, name) if name in _GROUPS else field(name)
        case ast.Attribute(owner, name) if not name.startswith("_"):
            return _part_of(_value(owner), name)
        case ast.Call(function, by_place, by_name):
            call = _built_in(function.id) if isinstance(function, ast.Name) else _value(function)
            return call(
                *map(_value, by_place), **{it.arg or "**": _value(it.value) for it in by_name}
            )
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_operand(left), _operand(right))
        case ast.Compare(left, [test], [right]) if type(test) in _OPERATORS:
            return _OPERATORS[type(test)](_value(left), _value(right))
        case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare(_, [_, _, *_]):
            raise ParameterError("write (a > b) & (b > c), with &, | and ~ for and, or and not")
    raise _no_meaning(node)


def _operand(node: ast.expr) -> Any:
    if not isinstance(value := _value(node), Indicator | int | float):
        raise _no_meaning(node)
    return value


def _built_in(name: str) -> Any:
    if name == "abs":
        return abs
    if name not in dir(indicators) or name in _FOR_PYTHON:
        raise ParameterError(
            f"there is no indicator {name}: {suggestion(name)}`rxtrading indicators` lists them all"
        )
    return getattr(indicators, name)


def _part_of(owner: Any, name: str) -> Any:
    """Return an indicator's output or method, or a member of `account`, `across` or `session`."""
    if isinstance(owner, Indicator):
        return getattr(owner, name) if name in _METHODS else owner[name]
    if not any(type(owner) is type(getattr(indicators, group)) for group in _GROUPS):
        raise ParameterError(f"only an indicator can be followed by .{name}")
    return getattr(owner, name)


def _no_meaning(node: ast.expr) -> ParameterError:
    return ParameterError(
        f"{ast.unparse(node):.60} has no meaning here: use numbers, fields, indicators, "
        "arithmetic and comparisons"
    )
