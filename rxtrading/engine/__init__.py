"""What an indicator is, and how it is run."""

from rxtrading.engine.conditions import (
    crosses,
    crosses_above,
    crosses_below,
    hold,
    where,
)
from rxtrading.engine.core import (
    Indicator,
    close,
    combine,
    field,
    high,
    low,
    open,
    volume,
)
from rxtrading.engine.define import indicator, outputs
from rxtrading.engine.ring import Ring

__all__ = [
    "Indicator",
    "Ring",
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
