"""What a position is, and what it means where it has no value."""

from numbers import Real
from types import BuiltinFunctionType, FunctionType
from typing import Any, Literal, NamedTuple

from rxtrading.core.errors import ParameterError, check_number
from rxtrading.core.streams.stream import operator
from rxtrading.core.text import describe
from rxtrading.engine import arithmetic
from rxtrading.engine.core import Indicator, graph_of
from rxtrading.engine.graph import Node
from rxtrading.engine.notation import enclosed
from rxtrading.operators.bar_values import Value, checked_value

Missing = Literal["flat", "ffill", "fill", "unclear"]
ENDINGS = {"ffill": ".ffill()", "fill": ".fill(0)"}

_WRAPPERS = ("skip", "output", "named")  # what `indicator` puts around a user's step


class Position(NamedTuple):
    """A closing `.ffill()` or `.fill(0)` is kept apart, so that a checkpoint takes it anew."""

    value: Value
    missing: Missing

    def __str__(self) -> str:
        text = describe(self.value)
        return enclosed(text) + ENDINGS[self.missing] if self.missing in ENDINGS else text

    @classmethod
    def checked(cls, position: Any) -> "Position":
        if isinstance(position, Real):
            return cls(check_number("position", float(position)), "flat")
        if isinstance(position, FunctionType) and position.__module__ == operator.__module__:
            raise ParameterError(
                "a position is an indicator, as ema(5) > ema(20), and not an operator"
            )
        if hasattr(position, "shape"):
            raise ParameterError(
                f"a position is not a {type(position).__name__}: make it a column of the bars, as "
                'in read_bars(frame.assign(signal=...), keep=["signal"]).pipe(backtest("signal"))'
            )
        value = checked_value(position)
        if isinstance(value, str):
            return cls(value, "unclear")
        node = graph_of(value)
        if filling := _filling(node):
            inner = node.arguments[0]
            return cls(checked_value(Indicator(inner, (), *inner.shown)), filling)
        return cls(value, "unclear" if _may_mean_as_before(node) else "flat")


def _filling(node: Node) -> Missing | None:
    if node.function is arithmetic.ffill and node.restart is None:
        return "ffill"
    return "fill" if node.function is arithmetic.fill and node.arguments[1] == 0 else None


def _may_mean_as_before(node: Node) -> bool:
    """Whether it is a field, a user's step, or a `where` with a `None` branch."""
    while node.name in _WRAPPERS and _is_ours(node.function):
        node = node.arguments[0]
    return not _is_ours(node.function) or _has_empty_branch(node)


def _has_empty_branch(node: Any) -> bool:
    if not (isinstance(node, Node) and node.name == "where"):
        return node is None
    return any(map(_has_empty_branch, node.arguments[1:]))


def _is_ours(function: Any) -> bool:
    """The comparisons are Python's own functions."""
    module = str(getattr(function, "__module__", ""))
    return isinstance(function, BuiltinFunctionType) or module.startswith("rxtrading.")
