"""Patterns of three candles that march one way, or gap and go on."""

from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.library.candles.anatomy import (
    Candle,
    candles,
    every,
    falling,
    pattern,
    rising,
    within,
)


@built_in()
def cdl3whitesoldiers() -> Indicator:
    """Three white soldiers: white candles that march up and close at their highs. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        100,
        _advance(first, second, third),
        _opens_in_or_near(first, second) & _opens_in_or_near(second, third),
        first.shaven_head & second.shaven_head & third.shaven_head,
        second.body > first.body - first.far,
        third.body > second.body - second.far,
        third.long,
    )


@built_in()
def cdladvanceblock() -> Indicator:
    """Advance block: three rising white candles that lose their strength. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    second_falters = (second.body < first.body - first.far) & (
        third.body < second.body + second.near
    )
    third_falters = third.body < second.body - second.far
    both_fade = falling(first.body, second.body, third.body) & (
        (second.upper_shadow > second.usual_shadow) | (third.upper_shadow > third.usual_shadow)
    )
    third_is_turned_back = (third.body < second.body) & (third.upper_shadow > third.body)
    return pattern(
        -100,
        _advance(first, second, third),
        _opens_in_or_near(first, second) & _opens_in_or_near(second, third),
        first.long & (first.upper_shadow < first.usual_shadow),
        second_falters | third_falters | both_fade | third_is_turned_back,
    )


@built_in()
def cdlstalledpattern() -> Indicator:
    """Stalled pattern: a short white candle on the shoulder of two long ones. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        -100,
        _advance(first, second, third),
        first.long & second.long & third.short,
        second.shaven_head & _opens_in_or_near(first, second),
        third.open >= second.close - third.body - second.near,
    )


def _advance(first: Candle, second: Candle, third: Candle) -> Indicator:
    return first.white & second.white & third.white & rising(first.close, second.close, third.close)


def _opens_in_or_near(white: Candle, following: Candle) -> Indicator:
    return (following.open > white.open) & (following.open <= white.close + white.near)


@built_in()
def cdl3blackcrows() -> Indicator:
    """Three black crows: after a white candle, black ones that each open inside the last. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    before, first, second, third = candles(4)
    return pattern(
        -100,
        before.white & (before.high > first.close),
        _crows(first, second, third),
        first.body_holds(second.open) & second.body_holds(third.open),
    ).skip(1)


@built_in()
def cdlidentical3crows() -> Indicator:
    """Identical three crows: falling black candles that each open at the last close. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        -100,
        _crows(first, second, third),
        within(first.equal, second.open, first.close),
        within(second.equal, third.open, second.close),
    )


def _crows(*three: Candle) -> Indicator:
    return every(
        *(crow.black & crow.shaven_bottom for crow in three),
        falling(*(crow.close for crow in three)),
    )


@built_in()
def cdl2crows() -> Indicator:
    """Two crows: a black candle gaps over a long white one, and the next falls into it. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        -100,
        first.long & first.white,
        second.black & second.body_above(first),
        third.black & second.body_holds(third.open) & first.body_holds(third.close),
    )


@built_in()
def cdlupsidegap2crows() -> Indicator:
    """Upside gap two crows: over a long white candle, a black one engulfs another. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        -100,
        first.long & first.white,
        ~second.long & second.black & second.body_above(first),
        third.black & second.body_inside(third) & (third.close > first.close),
    )


@built_in()
def cdl3starsinsouth() -> Indicator:
    """Three stars in the south: black candles that shrink, with rising lows. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        100,
        first.black & second.black & third.black,
        first.long & (first.lower_shadow > first.body),
        (second.body < first.body) & (second.lower_shadow > second.tiny),
        (second.open > first.close) & (second.open <= first.high),
        (second.low < first.close) & (second.low >= first.low),
        third.short & third.shaven & third.inside(second),
    )


@built_in()
def cdl3inside() -> Indicator:
    """Three inside: a harami, then a close past its first open. 100 up, -100 down.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    up, down = third.white & (third.close > first.open), third.black & (third.close < first.open)
    return pattern(
        -first.color,
        first.long & ~second.long & second.body_inside(first),
        where(first.black, up, down),
    )


@built_in()
def cdl3outside() -> Indicator:
    """Three outside: an engulfing candle, then a close further on. 100 up, -100 down.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        second.color,
        (first.white != second.white) & first.body_inside(second),
        where(second.white, third.close > second.close, third.close < second.close),
    ).skip(1)


@built_in()
def cdlsticksandwich() -> Indicator:
    """Stick sandwich: two black candles with one close, around a higher white one. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        100,
        first.black & second.white & third.black,
        second.low > first.close,
        within(first.equal, third.close, first.close),
    )


@built_in()
def cdlunique3river() -> Indicator:
    """Unique three river: a black harami with a lower low, then a short white candle. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        100,
        first.long & first.black,
        second.black & (second.open <= first.open) & (second.close > first.close),
        second.low < first.low,
        third.short & third.white & (third.open > second.low),
    )


@built_in()
def cdlgapsidesidewhite() -> Indicator:
    """Side-by-side white lines: two alike, beyond a gap. 100 if it is up, -100 if down.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    up = second.body_above(first) & third.body_above(first)
    down = first.body_above(second) & first.body_above(third)
    return pattern(
        where(up, 100, -100),
        up | down,
        second.white & third.white,
        within(second.near, third.body, second.body),
        within(second.equal, third.open, second.open),
    ).skip(1)


@built_in()
def cdltasukigap() -> Indicator:
    """Tasuki gap: an opposite candle of like size fails to close a gap. 100 up, -100 down.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    up, down = (
        rising(first.top, third.close, second.open),
        falling(first.bottom, third.close, second.open),
    )
    return pattern(
        second.color,
        (second.white != third.white) & second.body_holds(third.open),
        where(second.white, up, down),
        abs(second.body - third.body) < second.near,
    ).skip(1)


@built_in()
def cdlxsidegap3methods() -> Indicator:
    """Gap three methods: an opposite candle closes the gap between two. 100 up, -100 down.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second, third = candles(3)
    return pattern(
        first.color,
        (first.white == second.white) & (second.white != third.white),
        where(first.white, second.body_above(first), first.body_above(second)),
        second.body_holds(third.open) & first.body_holds(third.close),
    )
