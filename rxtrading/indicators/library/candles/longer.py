"""Patterns of four candles or more."""

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator
from rxtrading.engine.expression import Indicator, close, high, low
from rxtrading.indicators.library.candles.anatomy import (
    Candle,
    candles,
    every,
    falling,
    pattern,
    rising,
)

_Trap = tuple[int, int, float]


@built_in()
def cdl3linestrike() -> Indicator:
    """Three-line strike: one candle undoes three in a row. 100 if they rose, -100 if they fell.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third, strike = candles(4)
    path = (first.close, second.close, third.close, strike.open)
    up = rising(*path) & (strike.close < first.open)
    down = falling(*path) & (strike.close > first.open)
    return pattern(
        third.color,
        (first.white == second.white) & (second.white == third.white),
        third.white != strike.white,
        _opens_by_the_body(first, second) & _opens_by_the_body(second, third),
        where(third.white, up, down),
    )


def _opens_by_the_body(candle: Candle, following: Candle) -> Indicator:
    lowest, highest = candle.bottom - candle.near, candle.top + candle.near
    return (following.open >= lowest) & (following.open <= highest)


@built_in()
def cdlbreakaway() -> Indicator:
    """Breakaway: a run beyond a gap, then one candle back into the gap. 100 up, -100 down.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third, fourth, last = candles(5)
    up = every(
        first.body_above(second),
        second.higher_than(third) & third.higher_than(fourth),
        rising(second.open, last.close, first.close),
    )
    down = every(
        second.body_above(first),
        third.higher_than(second) & fourth.higher_than(third),
        falling(second.open, last.close, first.close),
    )
    return pattern(
        last.color,
        first.long,
        (first.white == second.white) & (second.white == fourth.white),
        fourth.white != last.white,
        where(last.white, up, down),
    )


@built_in()
def cdlconcealbabyswall() -> Indicator:
    """Concealing baby swallow: after two black marubozu, a black candle swallows another. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, baby, last = candles(4)
    return pattern(
        100,
        first.black & second.black & baby.black & last.black,
        first.shaven & second.shaven,
        second.body_above(baby) & (baby.upper_shadow > baby.tiny) & (baby.high > second.close),
        baby.inside(last),
    )


@built_in()
def cdlladderbottom() -> Indicator:
    """Ladder bottom: four black candles step down, and a white one gaps up. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third, fourth, last = candles(5)
    return pattern(
        100,
        first.black & second.black & third.black & fourth.black,
        falling(first.open, second.open, third.open),
        falling(first.close, second.close, third.close),
        fourth.upper_shadow > fourth.tiny,
        last.white & (last.open > fourth.open) & (last.close > fourth.high),
    ).skip(3)


@built_in()
def cdlmathold(penetration: float = 0.5) -> Indicator:
    """Mat hold: three short candles drift down from a long white one, then a new high. 100.

    `penetration` is the share of the first body that they may give back.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third, fourth, last = candles(5)
    floor = first.close - first.body * check_number("penetration", penetration, 0)
    return pattern(
        100,
        first.long & first.white,
        second.black & second.body_above(first),
        falling(second.top, third.top, fourth.top),
        *(rising(floor, each.bottom, first.close) for each in (third, fourth)),
        *(each.short & (last.close > each.high) for each in (second, third, fourth)),
        last.white & (last.open > fourth.close),
    )


@built_in()
def cdlrisefall3methods() -> Indicator:
    """Rising or falling three methods: a short retreat between two long candles. 100 or -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, *retreat, last = candles(5)
    closes = [each.close for each in retreat]
    up = falling(*closes) & (last.open > closes[-1]) & (last.close > first.close)
    down = rising(*closes) & (last.open < closes[-1]) & (last.close < first.close)
    return pattern(
        first.color,
        first.long & last.long & (first.white == last.white),
        *(each.short & (each.white != first.white) for each in retreat),
        *((each.bottom < first.high) & (each.top > first.low) for each in retreat),
        where(first.white, up, down),
    )


@built_in()
def cdlhikkake() -> Indicator:
    """Hikkake: a false break out of an inside bar. 100 if it broke down, -100 if up.

    A close past the inside bar's other end, within three bars, confirms it with 200 or -200.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, inside, breaker = candles(3)
    up, down = inside.higher_than(breaker), breaker.higher_than(inside)
    return _confirmed().of(trap=pattern(where(up, 100, -100), inside.inside(first), up | down))


@built_in()
def cdlhikkakemod() -> Indicator:
    """Modified hikkake: a false break out of two inside bars. 100 if down, -100 if up.

    The first of them closes at the end that then breaks. Confirmed, it is 200 or -200.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, inside, breaker = candles(4)
    up = inside.higher_than(breaker) & (second.close <= second.low + second.near)
    down = breaker.higher_than(inside) & (second.close >= second.high - second.near)
    nested = second.inside(first) & inside.inside(second)
    return _confirmed().of(trap=pattern(where(up, 100, -100), nested, up | down))


@indicator(start=(0, 0, 0.0), inputs=("trap", high.lag(), low.lag(), close), warmup=3)
def _confirmed(
    state: _Trap, trap: int, last_high: float, last_low: float, close: float
) -> tuple[_Trap, int]:
    if trap != 0:
        return (trap, 3, last_high if trap > 0 else last_low), trap
    signal, bars_left, level = state
    if bars_left > 0 and (close > level if signal > 0 else close < level):
        return (signal, 0, level), 2 * signal
    return (signal, max(bars_left - 1, 0), level), 0
