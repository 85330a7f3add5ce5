"""Alerts from a crypto exchange to a webhook. Needs `pip install ccxt`.

    WEBHOOK_URL=... python examples/ccxt_alerts.py EXCHANGE BTC/USDT

It is tested with ccxt against local servers that speak Binance's spot messages, and Coinbase's
and Kraken's candles. It has not met the exchanges themselves.
"""

import logging
import os
import sys
from functools import partial

import ccxt.pro

from rxtrading import Bar, Tick, bars, checkpoint, crossovers, live, only_live, post
from rxtrading.indicators import ema

MS, MINUTE = 10**6, 60 * 10**9
WARM_UP, PAGE = 500, 100  # candles


async def trades(make_exchange, symbol):
    # Of the trades that arrive together, ccxt silently keeps only so many: by default, 1,000.
    async with make_exchange({"options": {"tradesLimit": 20_000}}) as exchange:
        while True:
            for trade in await exchange.watch_trades(symbol):
                yield Tick(symbol, trade["timestamp"] * MS, trade["price"], trade["amount"])


async def candles(make_exchange, symbol, since):
    """Page by time: a page that is short or empty may only be of minutes with no trade."""
    async with make_exchange() as exchange:
        now = await exchange.fetch_time() if exchange.has["fetchTime"] else exchange.milliseconds()
        forming = now * MS // MINUTE * MINUTE
        start = forming - WARM_UP * MINUTE if since is None else since // MINUTE * MINUTE
        while start < forming:
            page = await exchange.fetch_ohlcv(symbol, "1m", start // MS, PAGE)
            starts, end = [candle[0] * MS for candle in page], start + PAGE * MINUTE
            if starts and starts[0] > start and starts[-1] > end:  # it answered for a later time
                missing = (starts[0] - start) // MINUTE
                logging.warning("the history does not reach back: %s minutes are missing", missing)
            for begins, (_, *prices_and_volume) in zip(starts, page, strict=True):
                if begins < forming:
                    yield Bar(symbol, begins, *prices_and_volume, begins + MINUTE, begins + MINUTE)
            start = starts[-1] + MINUTE if starts else end


if __name__ == "__main__":
    market = getattr(ccxt.pro, sys.argv[1]), sys.argv[2]
    live(partial(trades, *market), history=partial(candles, *market)).pipe(
        bars("1min"),
        crossovers(ema(12), ema(26)),
        only_live(),
        post(os.environ["WEBHOOK_URL"]),
        checkpoint("saved"),
    ).subscribe(print)
