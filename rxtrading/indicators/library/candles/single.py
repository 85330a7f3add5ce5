"""Patterns of one candle."""

from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.library.candles.anatomy import Candle, candle_at, pattern


@built_in()
def cdlbelthold() -> Indicator:
    """Belt hold: a long candle that opens at its extreme. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    opens_at_its_extreme = where(candle.white, candle.shaven_bottom, candle.shaven_head)
    return pattern(candle.color, candle.long, opens_at_its_extreme)


@built_in()
def cdlclosingmarubozu() -> Indicator:
    """Closing marubozu: a long candle that closes at its extreme. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    closes_at_its_extreme = where(candle.white, candle.shaven_head, candle.shaven_bottom)
    return pattern(candle.color, candle.long, closes_at_its_extreme)


@built_in()
def cdldoji() -> Indicator:
    """Doji: a candle that closes about where it opened. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    return pattern(100, candle_at(0).doji)


@built_in()
def cdldragonflydoji() -> Indicator:
    """Dragonfly doji: a doji at the top of its range. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(100, candle.doji, candle.shaven_head, candle.lower_shadow > candle.tiny)


@built_in()
def cdlgravestonedoji() -> Indicator:
    """Gravestone doji: a doji at the bottom of its range. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(100, candle.doji, candle.shaven_bottom, candle.upper_shadow > candle.tiny)


@built_in()
def cdlhighwave() -> Indicator:
    """High wave: a short body between very long shadows. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(
        candle.color,
        candle.short,
        candle.upper_shadow > 2 * candle.body,
        candle.lower_shadow > 2 * candle.body,
    )


@built_in()
def cdllongleggeddoji() -> Indicator:
    """Long-legged doji: a doji with a long shadow. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    has_a_leg = (candle.upper_shadow > candle.body) | (candle.lower_shadow > candle.body)
    return pattern(100, candle.doji, has_a_leg)


@built_in()
def cdllongline() -> Indicator:
    """Long line: a long body with short shadows. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(candle.color, candle.long, _short_shadows(candle))


@built_in()
def cdlshortline() -> Indicator:
    """Short line: a short body with short shadows. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(candle.color, candle.short, _short_shadows(candle))


def _short_shadows(candle: Candle) -> Indicator:
    return (candle.upper_shadow < candle.usual_shadow) & (candle.lower_shadow < candle.usual_shadow)


@built_in()
def cdlmarubozu() -> Indicator:
    """Marubozu: a long body with hardly any shadow. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(candle.color, candle.long, candle.shaven)


@built_in()
def cdlrickshawman() -> Indicator:
    """Rickshaw man: a doji near the middle of two long shadows. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    middle = candle.low + (candle.high - candle.low) / 2
    return pattern(
        100,
        candle.doji,
        (candle.upper_shadow > candle.body) & (candle.lower_shadow > candle.body),
        (candle.bottom <= middle + candle.near) & (candle.top >= middle - candle.near),
    )


@built_in()
def cdlspinningtop() -> Indicator:
    """Spinning top: a short body between longer shadows. 100 if white, -100 if black.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(
        candle.color,
        candle.short,
        candle.upper_shadow > candle.body,
        candle.lower_shadow > candle.body,
    )


@built_in()
def cdltakuri() -> Indicator:
    """Takuri: a doji at the top of a very long lower shadow. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    candle = candle_at(0)
    return pattern(100, candle.doji, candle.shaven_head, candle.lower_shadow > 2 * candle.body)
