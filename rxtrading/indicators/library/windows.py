"""Any statistic of `sliding` as an indicator, over the last so many values or so much time."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rxtrading.core.time import format_time
from rxtrading.engine.arithmetic import picker
from rxtrading.engine.expression import Indicator, close, node_of
from rxtrading.engine.graph import Node
from rxtrading.engine.periods import nanoseconds
from rxtrading.engine.pickling import function_factory
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.sliding import Statistic


def windowed(
    name: str,
    statistic: Statistic,
    size: int,
    source: Indicator = close,
    *,
    early: bool = False,
    option: Any = 0,
    was: str | None = None,
) -> Indicator:
    """Return a statistic of the last `size` values of `source`, or with `early` even of fewer."""
    step, fresh = _by_count(statistic), partial(_empty_window, statistic, size)
    arguments = (node_of(source), 1 if early else size, option)
    was = was or f"{name}({{0}}, {size})"
    repeatable = statistic.repeatable
    return Indicator(Node(name, step, arguments, fresh, size, repeatable=repeatable, was=was))


def _empty_window(statistic: Statistic, *ring_sizes: int) -> tuple[Any, ...]:
    return *map(Ring, ring_sizes), statistic.start()


@function_factory
def _by_count(statistic: Statistic) -> Callable[..., Any]:
    _, add, drop, read, admit, _ = statistic

    def step(state: Any, value: Any, least: int, option: Any) -> tuple[Any, Any]:
        window, kept = state
        if was_full := window.full:
            drop(window, kept)
        window.push(value := admit(value))
        kept = add(window, kept, value, not was_full and window.full)
        return (window, kept), read(window, kept, option) if len(window) >= least else None

    return step


def clock(time: str | None) -> Node:
    """Return the field that a window by time goes by: by default a bar's end or a tick's time.

    A bar's `time` would not do: it is that of the tick that closed it, the next morning perhaps.
    """
    return Node("end", was="time") if time is None else node_of(time)


def timed(
    name: str,
    statistic: Statistic,
    length: int | None,
    source: Indicator,
    time: Node,
    option: Any,
    most: int,
) -> Indicator:
    """Return a statistic of the values less than `length` old, or with no length of all so far."""
    step, fresh = _by_time(statistic), partial(_empty_window, statistic, most, most)
    when = Node("nanoseconds", nanoseconds, (time,), was="{0}") if length else 0
    arguments = (node_of(source), when, length or 1, option)
    return Indicator(Node(name, step, arguments, fresh, was=f"{name}({{0}}, {{1}})"))


@function_factory
def _by_time(statistic: Statistic) -> Callable[..., Any]:
    _, add, drop, read, admit, _ = statistic

    def step(state: Any, value: Any, time: int, length: int, option: Any) -> tuple[Any, Any]:
        times, window, kept = state
        if times:
            time = latest_of(times[-1], time, length)  # so values leave in the order they came
        while times and times[0] <= time - length:
            drop(window, kept)
            times.keep(len(times) - 1)
            window.keep(len(times))
        if times.full:
            raise ValueError(f"a window holds at most {times.size:,} values: shorten it")
        times.push(time)
        window.push(value := admit(value))
        kept = add(window, kept, value, False)
        return (times, window, kept), read(window, kept, option)

    return step


def latest_of(reached: int, time: int, length: int) -> int:
    """Return the new end of a window that ended at `reached`. Refuse a `time` before its start."""
    if time <= reached - length:
        raise ValueError(
            f"the window has already moved on to {format_time(reached)}: "
            "put reorder first, to sort the ticks and drop late ones"
        )
    return max(reached, time)


def pairs(x: Indicator, y: Indicator) -> Indicator:
    return Indicator(Node("pair", _pair, (node_of(x), node_of(y)), was="{0}, {1}"))


def _pair(x: Any, y: Any) -> tuple[Any, Any]:
    return x, y


def total(source: Indicator, period: int, *, early: bool = False) -> Indicator:
    return windowed("sum", sliding.SUM, period, source, early=early)


def mean_and_deviation(period: int) -> list[Indicator]:
    """Return what `sma` and `stddev` give, from one window."""
    parts = []
    for place, name in enumerate(("sma", "stddev")):
        # Version 1 saved a window for each. They are equal, so the graph keeps one.
        both = node_of(windowed(name, sliding.MEAN_AND_DEVIATION, period))
        parts.append(Indicator(Node("output", picker(place), (both,), was="{0}")))
    return parts


def highest(source: Indicator, period: int) -> Indicator:
    return windowed("max", sliding.MAX, period, source)


def lowest(source: Indicator, period: int) -> Indicator:
    return windowed("min", sliding.MIN, period, source)
