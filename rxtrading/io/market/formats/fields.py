"""The fields that are read for each kind of event, and the names that their columns go by."""

from typing import Literal

from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import BARS, QUOTES, TICKS
from rxtrading.core.time import Duration
from rxtrading.core.timetable import Width, parse_width
from rxtrading.io.tables.frame_table import UNNAMED_INDEX

Kind = Literal["ticks", "bars", "quotes"]

SCHEMAS = {"ticks": TICKS, "bars": BARS, "quotes": QUOTES}
PRICES = {"ticks": ("price",), "bars": ("open", "high", "low", "close"), "quotes": ("bid", "ask")}
MAIN_PRICE = {"ticks": "price", "bars": "close", "quotes": "bid"}
SIZES = {"ticks": ("volume",), "bars": ("volume",), "quotes": ("bid_size", "ask_size")}
FIELDS = (
    *("symbol", "time", "date", "price", *PRICES["bars"], "volume"),
    *(*PRICES["quotes"], *SIZES["quotes"]),
)

DATES = ("date", "trade date", "date[l]", "trading date", "dtyyyymmdd")
LAST_PRICES = ("price", "last", "last price", "trade price")
ADJUSTED_CLOSE = ("adj close", "adjusted close", "adj. close", "close adj")

_TIMES = ("time", "timestamp", "datetime", "date-time", "ts", "trade time", "time[l]", "time_m")
_OTHER_TIMES = (*DATES, UNNAMED_INDEX, "__index_level_0__", "date/time", "gmt time", "local time")
_VOLUMES = ("volume", "size", "quantity", "qty", "shares", "vol")
_COMMON = {
    "symbol": ("symbol", "ticker", "sym", "ric", "instrument", "sym_root"),
    "time": (*_TIMES, *_OTHER_TIMES),
    "date": DATES,
}

NAMES: dict[Kind, dict[str, tuple[str, ...]]] = {
    "ticks": {
        **_COMMON,
        "price": (*LAST_PRICES, "close", "close price", "close/last"),
        "volume": (*_VOLUMES, "trade size", "last size", "amount", "tick volume", "tickvol"),
    },
    "bars": {
        **_COMMON,
        "time": (*_TIMES, "open time", "start time", "window start", "begin", *_OTHER_TIMES, "t"),
        **{
            field: (field, f"{field} price", f"price {field}", f"{field}/last", field[0])
            for field in PRICES["bars"]
        },
        "volume": (*_VOLUMES, "total volume", "tick volume", "tickvol", "v"),
    },
    "quotes": {
        **_COMMON,
        **{
            side: (side, f"{side} price", f"best {side}", f"best {side} price", f"{side} px", *more)
            for side, more in (("bid", ()), ("ask", ("offer", "ofr")))
        },
        **{
            f"{side}_size": tuple(
                f"{best}{side} {size}"
                for best in ("", "best ")
                for size in ("size", "volume", "qty", "quantity", "amount", "siz", "sz")
            )
            for side in PRICES["quotes"]
        },
    },
}
"""By kind and field, the names that a column may have, the likeliest first."""


def bar_width(text: Duration) -> Width:
    """Return the width of a file's bars, which cannot be several weeks or months."""
    width = parse_width(text, "width")
    if isinstance(width, str) and width not in ("1w", "1mo"):
        raise ParameterError(f"width must be a duration such as 5min, or 1w or 1mo, not {text!r}")
    return width
