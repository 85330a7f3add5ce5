"""Statistics over a window that slides by count or by time."""

import copy
import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import ParameterError, check_choice, check_count, check_number
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator, close, field, graph_of, node_of
from rxtrading.engine.graph import Node
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.cumulative import SO_FAR
from rxtrading.indicators.library.windows import clock, pairs, timed, windowed

Statistic = Literal[
    "count",
    "sum",
    "mean",
    "variance",
    "stddev",
    "min",
    "max",
    "median",
    "quantile",
    "covariance",
    "rank",
    "argmax",
    "argmin",
]
Extent = int | Duration | None
"""A number of values, a length of time, or `None` for everything so far."""

_SLIDING = {
    "count": sliding.COUNT,
    "sum": sliding.SUM,
    "mean": sliding.MEAN,
    "variance": sliding.VARIANCE,
    "stddev": sliding.DEVIATION,
    "min": sliding.MIN,
    "max": sliding.MAX,
    "median": sliding.MEDIAN,
    "quantile": sliding.QUANTILE,
    "covariance": sliding.COVARIANCE,
    "rank": sliding.RANK,
    "argmax": sliding.ARGMAX,
    "argmin": sliding.ARGMIN,
}
_ON_THE_INPUTS_SCALE = ("mean", "min", "max", "median", "quantile")


@built_in()
def moving(
    statistic: Statistic | Callable[[NDArray[np.float64]], Any],
    over: Extent = None,
    *,
    partial: bool = False,
    ddof: int = 1,
    time: str | None = None,
    q: float | None = None,
) -> Indicator:
    """Return a statistic of the last `over` prices, or of those within the duration `over`.

    >>> moving("max", 2).over([1, 5, 2, 1])
    [None, 5.0, 5.0, 2.0]

    Give it another input with `.of(x)`, and a covariance its two with `.of(x, y)`.

    Args:
        statistic: A name, or a function of the window as an array, oldest first. `"rank"` is
            the newest value's place, from 1 for the lowest, and equal values share their mean
            place. `"argmax"` and `"argmin"` count the values since the latest extreme.
        over: `None` takes everything so far, which inside `windows` is the whole window.
        partial: Give a value before a window by count is full. One by time always does.
        ddof: 1 for the variance, deviation or covariance of a sample, 0 for a population's.
        time: The field that a window by time goes by: by default a bar's `end`, or else `time`.
        q: For a quantile, from 0 to 1. It lies on the line between two values, as in pandas.
    """
    option: Any = check_count("ddof", ddof, 0, 1)
    if (q is None) == (statistic == "quantile"):
        raise ParameterError('give q, from 0 to 1, with "quantile" and with no other statistic')
    if callable(statistic):
        name, kept, option = "moving", sliding.FUNCTION, statistic
    else:
        check_choice("statistic", statistic, _SLIDING)
        name, kept = f"moving_{statistic}{'' if ddof else '_of_population'}", _SLIDING[statistic]
        option = option if q is None else check_number("q", q, 0, 1)
    source = pairs(field("x"), field("y")) if statistic == "covariance" else close

    if over is None and isinstance(statistic, str) and statistic in SO_FAR:
        step, start, *_ = SO_FAR[statistic]
        arguments, was = (node_of(source), option), f"{name}({{0}})"
        fresh = functools.partial(copy.copy, start)
        made = Indicator(Node(name, step, arguments, fresh, was=was))
    elif over is None or isinstance(over, str | timedelta):
        length = None if over is None else parse_duration(over, "over")
        name += f"[{format_duration(length)}]" if length else ""
        made = timed(name, kept, length, source, clock(time), option, MAX_WINDOW_VALUES)
    else:
        size = check_count("over", over, 1, MAX_WINDOW_VALUES)
        name += "[partial]" if partial else ""
        kept = sliding.RANK_OF_FEW if kept is sliding.RANK and size <= sliding.FEW else kept
        former = None if source is close else f"{name}[{size}]({{0}})"
        made = windowed(name, kept, size, source, early=partial, option=option, was=former)
    scales = [{"close": 1.0}] if statistic in _ON_THE_INPUTS_SCALE else ()
    return Indicator(graph_of(made), (), name, scales)
