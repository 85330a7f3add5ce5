"""The engine's public names. They are here since the stub can only name this package's modules."""

from rxtrading.engine.account import account
from rxtrading.engine.across import across
from rxtrading.engine.conditions import crosses, crosses_above, crosses_below, hold, where
from rxtrading.engine.define import indicator, outputs
from rxtrading.engine.expression import (
    Indicator,
    close,
    combine,
    field,
    high,
    low,
    open,
    symbol,
    volume,
)
from rxtrading.engine.ring import Ring
from rxtrading.engine.session import session
from rxtrading.engine.taken import taken

__all__ = [
    "Indicator",
    "Ring",
    "account",
    "across",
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
    "session",
    "symbol",
    "taken",
    "volume",
    "where",
]
