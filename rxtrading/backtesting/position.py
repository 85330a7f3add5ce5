"""The position that a backtest trades, and the meaning of a bar on which it has no value."""

from numbers import Real
from types import BuiltinFunctionType
from typing import Any, Literal, NamedTuple

from rxtrading.core.errors import ParameterError, check_number
from rxtrading.core.streams.described import DescribedOperator
from rxtrading.core.text import describe
from rxtrading.engine import arithmetic
from rxtrading.engine.expression import Indicator, enclosed, graph_of
from rxtrading.engine.graph import Node
from rxtrading.operators.base.indicator_stage import Value, checked_value

Missing = Literal["flat", "ffill", "fill", "unclear"]
FILL_SUFFIXES = {"ffill": ".ffill()", "fill": ".fill(0)"}

_WRAPPERS = ("skip", "output", "named")  # what `indicator` puts around a user's step


class TargetPosition(NamedTuple):
    """A position's value, and what a missing value means.

    A final `.ffill()` or `.fill(0)` is split off into `missing`, so that it can be added to a
    pipeline that resumes from a checkpoint.
    """

    value: Value
    missing: Missing

    def __str__(self) -> str:
        text = describe(self.value)
        return (
            enclosed(text) + FILL_SUFFIXES[self.missing] if self.missing in FILL_SUFFIXES else text
        )

    @classmethod
    def checked(cls, position: Any) -> "TargetPosition":
        if isinstance(position, Real):
            return cls(check_number("position", float(position)), "flat")
        if isinstance(position, DescribedOperator):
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
        if filling := _fill_method(node):
            inner = node.arguments[0]
            return cls(checked_value(Indicator(inner, (), *inner.shown)), filling)
        return cls(value, "unclear" if _has_ambiguous_gaps(node) else "flat")


def _fill_method(node: Node) -> Missing | None:
    if node.function is arithmetic.ffill and node.restart is None:
        return "ffill"
    return "fill" if node.function is arithmetic.fill and node.arguments[1] == 0 else None


def _has_ambiguous_gaps(node: Node) -> bool:
    """Return whether `None` might mean "as before": in a field, a user's step or a `where`."""
    while node.name in _WRAPPERS and _is_built_in(node.function):
        node = node.arguments[0]
    return not _is_built_in(node.function) or _has_empty_branch(node)


def _has_empty_branch(node: Any) -> bool:
    if not (isinstance(node, Node) and node.name == "where"):
        return node is None
    return any(map(_has_empty_branch, node.arguments[1:]))


def _is_built_in(function: Any) -> bool:
    """Return whether a function is ours, or one of Python's own such as a comparison."""
    module = str(getattr(function, "__module__", ""))
    return isinstance(function, BuiltinFunctionType) or module.startswith("rxtrading.")
