"""The DEBS 2022 queries: two EMAs of each symbol's bars, and their crossovers."""

from typing import Any, Literal

from reactivex import compose

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.records import Row, Signal
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stream import Operator
from rxtrading.core.time import Duration
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.library.averages import ema
from rxtrading.operators.bars.time_bars import bars
from rxtrading.operators.crossovers import crossovers
from rxtrading.operators.with_indicators import with_indicators

EmaStart = Literal["zero", "mean"]


@described
def emas(
    window: Duration = "5min",
    fast: int = 38,
    slow: int = 100,
    *,
    start: EmaStart | None = None,
    challenge: bool = True,
    **bar_options: Any,
) -> Operator[Row]:
    """Query 1: make bars with the fields `ema_38` and `ema_100`. Other options go to `bars`.

    Under the `challenge`'s rules the EMAs start at zero, and otherwise from the mean.

    >>> from rxtrading import Tick, from_iterable
    >>> rows = from_iterable([Tick("A", 0, 39.0)]).pipe(emas(flush=True))
    >>> _ = rows.subscribe(lambda row: print(row.close, row.ema_38))
    39.0 2.0
    """
    lines = ema_lines(fast, slow, start or default_start(challenge))
    return compose(bars(window, challenge=challenge, **bar_options), with_indicators(**lines))


@described
def breakouts(
    window: Duration = "5min",
    fast: int = 38,
    slow: int = 100,
    *,
    start: EmaStart | None = None,
    challenge: bool = True,
    **bar_options: Any,
) -> Operator[Signal]:
    """Query 2: emit a signal where the fast EMA crosses the slow one.

    Under the challenge's rules each symbol's first bar is a Buy. A trader will want
    `challenge=False`.

    >>> from rxtrading import Tick, from_iterable
    >>> _ = from_iterable([Tick("A", 0, 39.0)]).pipe(breakouts(flush=True)).subscribe(print)
    Signal(symbol='A', time='1970-01-01T00:05:00.000', side='buy')
    """
    start = start or default_start(challenge)
    return compose(
        emas(window, fast, slow, start=start, challenge=challenge, **bar_options),
        crossovers(*ema_names(fast, slow), from_zero=start == "zero"),
    )


def default_start(challenge: bool) -> EmaStart:
    return "zero" if challenge else "mean"


def ema_lines(fast: int, slow: int, start: EmaStart) -> dict[str, Indicator]:
    """Return the fast and the slow EMA, by the names of their fields."""
    fast_name, slow_name = ema_names(fast, slow)
    return {fast_name: ema(fast, start=start), slow_name: ema(slow, start=start)}


def ema_names(fast: int, slow: int) -> tuple[str, str]:
    """Check the two lengths, and return the names of the fields that hold the EMAs."""
    check_count("fast", fast, 1, MAX_WINDOW_VALUES)
    check_count("slow", slow, 1, MAX_WINDOW_VALUES)
    if fast >= slow:
        raise ParameterError(f"fast ({fast}) must be shorter than slow ({slow})")
    return f"ema_{fast}", f"ema_{slow}"
