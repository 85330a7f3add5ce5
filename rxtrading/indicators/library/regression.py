"""Least squares on several regressors, over a sliding window.

Every float is a whole number of some power of two, so sums of products are kept as Python's
integers, and so is every step of the solution. The normal equations, which in floats would lose
half the digits of a price, therefore lose none. It runs in Python.
"""

from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from math import inf
from operator import mul
from typing import Any

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.state.plain import saved_as
from rxtrading.core.time import format_duration, parse_duration
from rxtrading.engine.arithmetic import namer
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator, node_of
from rxtrading.engine.graph import Node
from rxtrading.engine.periods import nanoseconds
from rxtrading.indicators.library.moving_statistics import Extent
from rxtrading.indicators.library.windows import clock, latest_of

MAX_REGRESSORS = 16

# A regressor is left out when what the earlier ones leave unexplained is mere rounding: under
# 1e-14 of its size, or under 1e-9 of its spread. Both are compared as squares.
_SIZE_OVER_NOISE = 10**28
_SPREAD_OVER_NOISE = 10**18


@built_in(takes_inputs=True)
def regression(
    over: Extent,
    target: Indicator | str,
    /,
    *,
    time: str | None = None,
    **regressors: Indicator | str,
) -> Indicator:
    """Fit `target` to an intercept and the named `regressors`, over a window as in `moving`.

    The outputs are `intercept`, a coefficient under each regressor's name, the newest value's
    `residual`, and `r_squared`. A regressor that adds nothing to those before it gets 0.

    That is when they leave unexplained less than 1e-9 of its spread or 1e-14 of its size.
    `r_squared` is `None` for a flat target.

    >>> points = [{"x": x, "y": 2 * x + 1} for x in (1, 2, 4)]
    >>> regression(3, "y", slope="x").over(points)[-1]
    Outputs(intercept=1.0, slope=2.0, residual=0.0, r_squared=1.0)
    """
    if not 1 <= len(regressors) <= MAX_REGRESSORS:
        raise ParameterError(
            f"give 1 to {MAX_REGRESSORS} regressors by name, as in regression(60, close, v=volume)"
        )
    names = ("intercept", *regressors, "residual", "r_squared")
    inputs = tuple(map(node_of, [*regressors.values(), target]))

    fresh = partial(_Products.of if over is None else _empty_window, len(inputs) + 1)
    listed = ", ".join(f"{{{place + 1}}}" for place in range(len(inputs)))
    if over is None:
        fitted = Node("regression", _so_far, inputs, fresh)
    elif isinstance(over, str | timedelta):
        length = parse_duration(over, "over")
        when = Node("nanoseconds", nanoseconds, (clock(time),), was="{0}")
        was = f"regression[{format_duration(length)}]({listed}, {{{len(inputs) + 1}}})"
        fitted = Node("regression", _by_time, (length, *inputs, when), fresh, was=was)
    else:
        size = check_count("over", over, len(inputs), MAX_WINDOW_VALUES)
        was = f"regression[{size}]({listed})"
        fitted = Node("regression", _by_count, (size, *inputs), fresh, was=was)
    return Indicator(Node("named", namer(names), (fitted,)), names)


def _empty_window(columns: int) -> tuple[deque[Any], "_Products"]:
    return deque(), _Products.of(columns)


def _so_far(products: "_Products", *values: float) -> tuple[Any, Any]:
    products.add(*values)
    return products, products.fit()


def _by_count(state: Any, size: int, *values: float) -> tuple[Any, Any]:
    window, products = state
    if len(window) == size:
        products.remove(*window.popleft())
    window.append(values)
    products.add(*values)
    return state, products.fit() if len(window) == size else None


def _by_time(state: Any, length: int, *values_and_time: Any) -> tuple[Any, Any]:
    window, products = state
    values, time = values_and_time[:-1], values_and_time[-1]
    if window:
        time = latest_of(window[-1][0], time, length)
    while window and window[0][0] <= time - length:
        products.remove(*window.popleft()[1])
    if len(window) == MAX_WINDOW_VALUES:
        raise ValueError(f"a window holds at most {MAX_WINDOW_VALUES:,} values: shorten it")
    window.append((time, values))
    products.add(*values)
    return state, products.fit()


def _divide(numerator: int, denominator: int) -> float:
    """Return the ratio to a positive denominator, rounded once, and infinite if too large."""
    try:
        return numerator / denominator
    except OverflowError:
        return inf if numerator > 0 else -inf


@saved_as("Products")
@dataclass(slots=True)
class _Products:
    """The sums of products of each two of: the constant 1, the regressors and the target."""

    sums: list[list[int]]
    count: int = 0
    bits: int = 0  # a value's unit is 2 ** -bits
    newest: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, columns: int) -> "_Products":
        return cls([[0] * columns for _ in range(columns)])

    def add(self, *values: float) -> None:
        self.newest = self._change(values, 1)

    def remove(self, *values: float) -> None:
        self._change(values, -1)

    def fit(self) -> tuple[float | None, ...] | None:
        """Solve by Gauss-Jordan elimination without fractions (Bareiss), over one `scale`."""
        target = len(self.sums) - 1
        if self.count < target:
            return None
        rows, scale, used = [row.copy() for row in self.sums], 1, set()
        for column, pivot_row in enumerate(rows[:target]):
            pivot = pivot_row[column]
            if self._is_noise(column, pivot, scale):
                continue
            for row in rows:
                if row is not pivot_row:
                    for at in range(column + 1, target + 1):
                        row[at] = (pivot * row[at] - row[column] * pivot_row[at]) // scale
            scale = pivot
            used.add(column)
        weights = [rows[column][target] if column in used else 0 for column in range(target)]
        residual = self.newest[target] * scale - sum(map(mul, weights, self.newest))
        total = self._scatter(target) * scale
        explained = total - rows[target][target] * self.sums[0][0]
        return (
            *(_divide(weight, scale) for weight in weights),
            _divide(residual, scale << self.bits),
            explained / total if total else None,
        )

    def _is_noise(self, column: int, unexplained: int, scale: int) -> bool:
        return (
            unexplained * _SIZE_OVER_NOISE <= self.sums[column][column] * scale
            or unexplained * _SPREAD_OVER_NOISE * self.sums[0][0] <= self._scatter(column) * scale
        )

    def _scatter(self, column: int) -> int:
        """Return a column's sum of squared distances from its mean, times `sums[0][0]`."""
        return self.sums[0][0] * self.sums[column][column] - self.sums[0][column] ** 2

    def _change(self, values: tuple[float, ...], sign: int) -> list[int]:
        ratios = [(1, 1), *(value.as_integer_ratio() for value in values)]
        bits = max(denominator for _, denominator in ratios).bit_length() - 1
        if bits > self.bits:
            self.sums = [[each << 2 * (bits - self.bits) for each in row] for row in self.sums]
            self.bits = bits
        units = [(numerator << self.bits) // denominator for numerator, denominator in ratios]
        for row, left in zip(self.sums, units, strict=True):
            for at, right in enumerate(units):
                row[at] += sign * left * right
        self.count += sign
        return units
