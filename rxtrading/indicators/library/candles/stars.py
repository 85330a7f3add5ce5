"""Patterns of three candles that turn on a star: a small one beyond a gap."""

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.library.candles.anatomy import Candle, candles, every, pattern


@built_in()
def cdlmorningstar(penetration: float = 0.3) -> Indicator:
    """Morning star: a short body gaps under a long black one, and a white one climbs back. 100.

    `penetration` is the share of the first body that the last close must pass.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star, third = candles(3)
    return pattern(100, ~star.long & first.body_above(star), _morning(first, third, penetration))


@built_in()
def cdlmorningdojistar(penetration: float = 0.3) -> Indicator:
    """Morning doji star: a morning star whose star is a doji. 100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star, third = candles(3)
    return pattern(100, star.doji & first.body_above(star), _morning(first, third, penetration))


@built_in()
def cdleveningstar(penetration: float = 0.3) -> Indicator:
    """Evening star: a short body gaps over a long white one, and a black one falls back. -100.

    `penetration` is the share of the first body that the last close must pass.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star, third = candles(3)
    return pattern(-100, ~star.long & star.body_above(first), _evening(first, third, penetration))


@built_in()
def cdleveningdojistar(penetration: float = 0.3) -> Indicator:
    """Evening doji star: an evening star whose star is a doji. -100.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star, third = candles(3)
    return pattern(-100, star.doji & star.body_above(first), _evening(first, third, penetration))


@built_in()
def cdlabandonedbaby(penetration: float = 0.3) -> Indicator:
    """Abandoned baby: a doji star that touches neither neighbour. 100 if below, -100 if above.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star, third = candles(3)
    below = first.gaps_above(star) & third.gaps_above(star) & _morning(first, third, penetration)
    above = star.gaps_above(first) & star.gaps_above(third) & _evening(first, third, penetration)
    return pattern(third.color, star.doji, below | above)


def _morning(first: Candle, third: Candle, penetration: float) -> Indicator:
    far_enough = third.close > first.close + _depth(first, penetration)
    return every(first.long, first.black, third.long, third.white, far_enough)


def _evening(first: Candle, third: Candle, penetration: float) -> Indicator:
    far_enough = third.close < first.close - _depth(first, penetration)
    return every(first.long, first.white, third.long, third.black, far_enough)


def _depth(candle: Candle, penetration: float) -> Indicator:
    return candle.body * check_number("penetration", penetration, 0)


@built_in()
def cdltristar() -> Indicator:
    """Tristar: three doji, the second beyond a gap. 100 if it is below, -100 if above.

    Inputs: open, high, low, close. Output: a whole number, 0 for no pattern.
    """
    first, star, third = candles(3)
    below = first.body_above(star) & (third.bottom > star.bottom)
    above = star.body_above(first) & (third.top < star.top)
    return pattern(
        where(below, 100, -100),
        first.doji & (star.body <= first.tiny) & (third.body <= first.tiny),
        below | above,
    )
