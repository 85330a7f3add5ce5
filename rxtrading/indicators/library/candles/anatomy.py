"""The parts of a candle, in terms of which the patterns are written."""

from functools import cache, reduce
from operator import and_

from rxtrading.engine.conditions import where
from rxtrading.engine.expression import Indicator, close, combine, high, low, open
from rxtrading.indicators.library.windows import total


class Candle:
    """The bar of `ago` bars ago. It is long or short beside the bars that came before it."""

    def __init__(self, ago: int) -> None:
        self.open, self.high, self.low, self.close = (
            _earlier(price, ago) for price in (open, high, low, close)
        )
        self.top = combine(max, self.open, self.close)
        self.bottom = combine(min, self.open, self.close)
        self.body = abs(self.close - self.open)
        self.upper_shadow, self.lower_shadow = self.high - self.top, self.bottom - self.low
        self.white, self.black = self.close >= self.open, self.close < self.open
        self.color = where(self.white, 100, -100)

        def usual(length: Indicator, count: int) -> Indicator:
            return _earlier(total(length, count) / count, ago + 1)

        shadows = (high - combine(max, open, close)) + (combine(min, open, close) - low)
        self.usual_body, self.usual_shadow = usual(abs(close - open), 10), usual(shadows, 10) / 2
        # Distances, as shares of the recent bars' range. These are TA-Lib's default settings.
        self.tiny = 0.1 * usual(high - low, 10)
        self.equal, self.near, self.far = (
            share * usual(high - low, 5) for share in (0.05, 0.2, 0.6)
        )

        self.long, self.short = self.body > self.usual_body, self.body < self.usual_body
        self.doji = self.body <= self.tiny
        self.shaven_head = self.upper_shadow < self.tiny
        self.shaven_bottom = self.lower_shadow < self.tiny
        self.shaven = self.shaven_head & self.shaven_bottom

    def gaps_above(self, other: "Candle") -> Indicator:
        """Return whether this candle is above the other, shadows and all."""
        return self.low > other.high

    def body_above(self, other: "Candle") -> Indicator:
        return self.bottom > other.top

    def body_inside(self, other: "Candle") -> Indicator:
        return (self.top < other.top) & (self.bottom > other.bottom)

    def body_holds(self, price: Indicator) -> Indicator:
        return rising(self.bottom, price, self.top)

    def inside(self, other: "Candle") -> Indicator:
        return (self.high < other.high) & (self.low > other.low)

    def higher_than(self, other: "Candle") -> Indicator:
        """Return whether it has a higher high and a higher low."""
        return (self.high > other.high) & (self.low > other.low)


candle_at = cache(Candle)  # each takes milliseconds to build


def candles(count: int) -> list[Candle]:
    """Return the latest candles, oldest first."""
    return [candle_at(ago) for ago in reversed(range(count))]


def pattern(signal: Indicator | int, *conditions: Indicator) -> Indicator:
    """Return `signal` where all the conditions hold, and 0 elsewhere."""
    return combine(_on_whole_candles, where(every(*conditions), signal, 0), open, high, low, close)


def _on_whole_candles(signal: int, open: float, high: float, low: float, close: float) -> int:
    """Read all four prices, so that every pattern skips the same bars and shares one history."""
    return signal


def every(*conditions: Indicator) -> Indicator:
    return reduce(and_, conditions)


def rising(*prices: Indicator) -> Indicator:
    return every(*map(Indicator.__lt__, prices, prices[1:]))


def falling(*prices: Indicator) -> Indicator:
    return rising(*reversed(prices))


def within(distance: Indicator, price: Indicator, level: Indicator) -> Indicator:
    return (price >= level - distance) & (price <= level + distance)


def _earlier(value: Indicator, count: int) -> Indicator:
    """Lag `value` a bar at a time, so that all the candles share one short history."""
    return _earlier(value, count - 1).lag() if count else value
