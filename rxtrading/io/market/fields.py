"""The fields that are read for each kind of event, and the names that their columns go by."""

from typing import Literal

from rxtrading.core.schema import BARS, QUOTES, TICKS
from rxtrading.io.market.symbol_column import SYMBOL_NAMES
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
    "symbol": SYMBOL_NAMES,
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


def fields_of(kind: Kind) -> tuple[str, ...]:
    """Those whose column can be named with an option."""
    return tuple(NAMES[kind])
