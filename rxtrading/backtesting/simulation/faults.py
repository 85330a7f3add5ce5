"""Why the simulator could not trade a bar, as codes for its loop and as text for the user."""

from typing import Any

from rxtrading.core.time import format_time

OUT_OF_ORDER, INFINITE_POSITION, UNCLEAR_POSITION, BAD_FILL_PRICE, NO_PNL, NO_RANGE = range(1, 7)
BAD_SIZE, BAD_COST, BAD_STOP, BAD_TAKE, BAD_TRAIL, TOO_MANY_UNITS, OPEN_IN_THE_PAST = range(7, 14)

_DISTANCE = "is {}, and must be a finite distance above zero"
_PROBLEMS = {
    INFINITE_POSITION: "the position is {}, and must be a finite number or None",
    UNCLEAR_POSITION: (
        "the position has no value here, which may mean as before, or flat. Say which: "
        'add .ffill() or .fill(0) to it, as in field("position").ffill()'
    ),
    NO_PNL: "its close, {}, and the position give no finite pnl",
    BAD_SIZE: "the size of its order is {}, and must be a finite number of at least 0",
    BAD_COST: "its cost_bps is {}, and must be a finite number of at least 0",
    BAD_STOP: f"the stop of its order {_DISTANCE}",
    BAD_TAKE: f"the take of its order {_DISTANCE}",
    BAD_TRAIL: f"the trail of its order {_DISTANCE}",
    TOO_MANY_UNITS: "the position and the size give no finite number of units",
    OPEN_IN_THE_PAST: (
        "it began before bars that have been traded, as volume bars do, so an order at its open "
        'would be sized by a later equity: give fill="close"'
    ),
}


def problem_of(
    book: Any, account: Any, bar: Any, timezone: str | None, lacking: dict[str, str]
) -> str:
    """Return what is wrong with the `bar`. `lacking` says which fields its file does not have."""
    fault, value = book["fault"], float(book["bad_value"])
    if fault == OUT_OF_ORDER:
        return (
            f"it comes after one that ends at {format_time(account['end'], timezone)}, and each "
            "symbol's bars must come once, in time order"
        )
    if fault == NO_RANGE:
        absent = [name for name in ("open", "high", "low") if bar[name] is None]
        cause = f": {lacking[absent[0]]}" if absent and absent[0] in lacking else ""
        advice = bool(cause) * (
            ". With closes alone, put the exit in the position, as in "
            "hold(enter, close < 0.95 * account.entry_price)"
        )
        return (
            "a stop, take, trail, limit or trigger needs the bar's open, high and low, and it has "
            f"no {' or '.join(absent) or 'finite range'}{cause}{advice}"
        )
    if fault == NO_PNL and value != value:
        return "it has no close: drop such bars, as with only_where(close > 0)"
    if fault == BAD_FILL_PRICE:
        if value != value:
            name = "close" if book["fills_at_close"] and bar["close"] is None else "open"
            advice = ': give fill="close", or drop such bars' * (name == "open")
            return f"an order would fill at its {name}, and there is none{advice}"
        names = ["close", "open"] if book["fills_at_close"] else ["open", "close"]
        place = next((f"its {it}, " for it in names if account[it] == value), "")
        return f"an order would fill at {place}{value}, which must be above zero"
    return _PROBLEMS[fault].format(value)
