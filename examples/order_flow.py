"""Order-flow imbalance and effective spread, from synthetic trades and quotes."""

from pathlib import Path

import rxtrading as rt
from rxtrading.indicators import combine, field, moving

BOOK = Path(__file__).parent / "data" / "book"
quotes = rt.read_quotes(BOOK / "quotes.csv")
trades = rt.read_ticks(BOOK / "trades.csv", keep=["side"])
bid, ask, bid_size, ask_size = map(field, ["bid", "ask", "bid_size", "ask_size"])
price, volume, total = field("price"), field("volume"), moving("sum").of

print("Order-flow imbalance: the size that joined the bid or left the ask, less the reverse")
buying = (bid >= bid.lag()) * bid_size - (bid <= bid.lag()) * bid_size.lag()
selling = (ask <= ask.lag()) * ask_size - (ask >= ask.lag()) * ask_size.lag()
quotes.pipe(
    rt.with_indicators(flow=buying - selling),
    rt.windows(rt.tumbling("10min"), flush=True, imbalance=total("flow")),
    rt.write_rows(format="table", columns=["symbol", "start", "imbalance"]),
).subscribe()

print("\nEffective spread: twice what a trade paid beyond the mid, in basis points, by volume")
mid, sign = (bid + ask) / 2, combine(lambda side: 1 if side == "buy" else -1, field("side"))
paid = 2e4 * sign * (price - mid) / mid
trades.pipe(
    rt.with_quotes(quotes, max_age="1min"),
    rt.windows(rt.tumbling("10min"), flush=True, spread=total(paid * volume) / total(volume)),
    rt.write_rows(format="table", columns=["symbol", "start", "spread"]),
).subscribe()
