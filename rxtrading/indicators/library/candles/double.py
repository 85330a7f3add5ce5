"""Patterns of two candles."""

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.library.candles.anatomy import (
    Candle,
    candles,
    every,
    pattern,
    rising,
    within,
)


@built_in()
def cdlcounterattack() -> Indicator:
    """Counterattack: two long opposite candles with one close. 100 or -100, as the second.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        second.color,
        first.white != second.white,
        first.long & second.long,
        within(first.equal, second.close, first.close),
    )


@built_in()
def cdldarkcloudcover(penetration: float = 0.5) -> Indicator:
    """Dark cloud cover: a black candle opens above a long white one and sinks into it. -100.

    `penetration` is the share of the white body that it must pass.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    depth = first.body * check_number("penetration", penetration, 0)
    return pattern(
        -100,
        first.long & first.white,
        second.black & (second.open > first.high),
        rising(first.open, second.close, first.close - depth),
    )


@built_in()
def cdlpiercing() -> Indicator:
    """Piercing: a long white candle opens below a long black one and passes its middle. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        100,
        _opens_under_a_long_black(first, second),
        second.long,
        rising(first.close + first.body / 2, second.close, first.open),
    )


@built_in()
def cdlthrusting() -> Indicator:
    """Thrusting: a white candle opens below a long black one and stops by its middle. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        -100,
        _opens_under_a_long_black(first, second),
        second.close > first.close + first.equal,
        second.close <= first.close + first.body / 2,
    )


@built_in()
def cdlinneck() -> Indicator:
    """In neck: a white candle opens below a long black one and closes just inside it. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        -100,
        _opens_under_a_long_black(first, second),
        (second.close >= first.close) & (second.close <= first.close + first.equal),
    )


@built_in()
def cdlonneck() -> Indicator:
    """On neck: a white candle opens below a long black one and closes at its low. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        -100,
        _opens_under_a_long_black(first, second),
        within(first.equal, second.close, first.low),
    )


def _opens_under_a_long_black(first: Candle, second: Candle) -> Indicator:
    return every(first.long, first.black, second.white, second.open < first.low)


@built_in()
def cdldojistar() -> Indicator:
    """Doji star: a doji gaps on from a long candle. 100 after a black one, -100 after a white.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star = candles(2)
    gaps_on = where(first.white, star.body_above(first), first.body_above(star))
    return pattern(-first.color, first.long, star.doji, gaps_on)


@built_in()
def cdlengulfing() -> Indicator:
    """Engulfing: a body covers the opposite one before it. 100 if white, -100 if black.

    Where the two bodies share one end, it is 80 or -80.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        _strength(first, second) * where(second.white, 1, -1),
        first.white != second.white,
        (second.top > first.top) | (second.bottom < first.bottom),
    ).skip(1)


@built_in()
def cdlharami() -> Indicator:
    """Harami: a short body inside a long one. 100 after a black one, -100 after a white.

    Where the two bodies share an end, it is 80 or -80.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(_strength(second, first) * where(first.white, -1, 1), first.long, ~second.long)


@built_in()
def cdlharamicross() -> Indicator:
    """Harami cross: a doji inside a long body. 100 after a black one, -100 after a white.

    Where the two bodies share an end, it is 80 or -80.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(_strength(second, first) * where(first.white, -1, 1), first.long, second.doji)


def _strength(inner: Candle, outer: Candle) -> Indicator:
    """Return 100 for a body inside another, 80 if it reaches an end, and 0 if it sticks out."""
    covered = (inner.top <= outer.top) & (inner.bottom >= outer.bottom)
    return pattern(where(inner.body_inside(outer), 100, 80), covered)


@built_in()
def cdlhammer() -> Indicator:
    """Hammer: a short body on a long lower shadow, near or under the last low. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    before, candle = candles(2)
    return pattern(100, _hammer(candle), candle.bottom <= before.low + before.near).skip(1)


@built_in()
def cdlhangingman() -> Indicator:
    """Hanging man: a short body on a long lower shadow, near or over the last high. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    before, candle = candles(2)
    return pattern(-100, _hammer(candle), candle.bottom >= before.high - before.near).skip(1)


def _hammer(candle: Candle) -> Indicator:
    return every(candle.short, candle.lower_shadow > candle.body, candle.shaven_head)


@built_in()
def cdlinvertedhammer() -> Indicator:
    """Inverted hammer: a short body under a long upper shadow, after a gap down. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    before, candle = candles(2)
    return pattern(100, _inverted_hammer(candle), before.body_above(candle)).skip(1)


@built_in()
def cdlshootingstar() -> Indicator:
    """Shooting star: a short body under a long upper shadow, after a gap up. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    before, candle = candles(2)
    return pattern(-100, _inverted_hammer(candle), candle.body_above(before)).skip(1)


def _inverted_hammer(candle: Candle) -> Indicator:
    return every(candle.short, candle.upper_shadow > candle.body, candle.shaven_bottom)


@built_in()
def cdlhomingpigeon() -> Indicator:
    """Homing pigeon: a short black body inside a long black one. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        100, first.long & first.black, ~second.long & second.black, second.body_inside(first)
    )


@built_in()
def cdlkicking() -> Indicator:
    """Kicking: a marubozu gaps away from an opposite one. 100 or -100, as the second.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(second.color, _kicking(first, second))


@built_in()
def cdlkickingbylength() -> Indicator:
    """Kicking by length: a marubozu gaps away from an opposite one. 100 or -100, as the longer.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    longer = where(second.body > first.body, second.color, first.color)
    return pattern(longer, _kicking(first, second))


def _kicking(first: Candle, second: Candle) -> Indicator:
    return every(
        first.white != second.white,
        first.long & first.shaven,
        second.long & second.shaven,
        where(second.white, second.gaps_above(first), first.gaps_above(second)),
    )


@built_in()
def cdlmatchinglow() -> Indicator:
    """Matching low: two black candles with one close. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(100, first.black & second.black, within(first.equal, second.close, first.close))


@built_in()
def cdlseparatinglines() -> Indicator:
    """Separating lines: a belt hold from the open of an opposite candle. 100 or -100, as it is.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, second = candles(2)
    return pattern(
        second.color,
        first.white != second.white,
        within(first.equal, second.open, first.open),
        second.long & where(second.white, second.shaven_bottom, second.shaven_head),
    ).skip(1)
