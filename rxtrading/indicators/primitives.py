"""The names that indicators are written with, which the built-ins share with users."""

from rxtrading.engine.conditions import crosses, crosses_above, crosses_below, hold, where
from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close, combine, field, high, low, open, volume
from rxtrading.engine.ring import Ring

__all__ = [
    "Indicator",
    "Ring",
    "built_in",
    "close",
    "combine",
    "crosses",
    "crosses_above",
    "crosses_below",
    "field",
    "high",
    "hold",
    "indicator",
    "low",
    "open",
    "outputs",
    "volume",
    "where",
]
