"""The position and the other values that a strategy reads, and what it means to have none."""

from numbers import Real
from types import BuiltinFunctionType
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError, ParameterError, check_number
from rxtrading.core.streams.described import DescribedOperator
from rxtrading.core.text import describe
from rxtrading.core.time import format_time
from rxtrading.engine import arithmetic
from rxtrading.engine.columnar import Column, as_floats, as_list
from rxtrading.engine.expression import Indicator, enclosed, graph_of
from rxtrading.engine.graph import Node
from rxtrading.operators.base.indicator_stage import checked_value

Value = Indicator | str | float
"""An expression, a field's name or a number."""
Floats = NDArray[np.float64]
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
        value = checked_series("position", position)
        if isinstance(value, str):
            return cls(value, "unclear")
        node = graph_of(value)
        if filling := _fill_method(node):
            inner = node.arguments[0]
            return cls(checked_value(Indicator(inner, (), *inner.shown)), filling)
        return cls(value, "unclear" if _has_ambiguous_gaps(node) else "flat")


def checked_series(name: str, value: Any) -> Indicator | str:
    """Return an option that is no number, as an indicator or a field's name."""
    if isinstance(value, DescribedOperator):
        example = ", as ema(5) > ema(20)," * (name == "position")
        raise ParameterError(f"a {name} is an indicator{example} and not an operator")
    if hasattr(value, "shape"):
        call = '"signal"' if name == "position" else f'position, {name}="signal"'
        raise ParameterError(
            f"a {name} is not a {type(value).__name__}: make it a column of the bars, as "
            f'in read_bars(frame.assign(signal=...), keep=["signal"]).pipe(backtest({call}))'
        )
    if value is None and name != "position":
        raise ParameterError(f"{name} must be a number, a field's name or an expression, not None")
    return checked_value(value)


def numbers_of(
    name: str, column: Column | NDArray[Any], bars: Columns, first: int = 0
) -> tuple[Floats, InputError | None]:
    """Return an option's values for the bars from `first` on, up to any that is no number."""
    values: Any = floats if (floats := as_floats(column)) is not None else as_list(column)
    if isinstance(values, list) or values.dtype.kind not in "biuf":
        for row, value in enumerate(values):
            if not (value is None or isinstance(value, Real | np.bool_)):
                (bar,) = bars.take(slice(first + row, first + row + 1))
                return np.array(values[:row], np.float64), InputError(
                    f"the {name} must be a number or None, and for the bar of {bar.symbol!r} from "
                    f"{format_time(bar.start)} it is {value!r:.60}"
                )
    return np.ascontiguousarray(values, np.float64), None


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
