"""Alerts from a crypto exchange to a webhook. Needs `pip install ccxt`.

    WEBHOOK_URL=... python examples/ccxt_alerts.py EXCHANGE BTC/USDT

It is tested with ccxt against a local server that speaks Binance's spot messages. It has not
met the exchange itself.
"""

import os
import sys

import ccxt.pro

from rxtrading import Bar, Tick, bars, checkpoint, crossovers, live, only_live, post
from rxtrading.indicators import ema

Exchange, symbol = getattr(ccxt.pro, sys.argv[1]), sys.argv[2]
MS, MINUTE = 10**6, 60 * 10**9


async def trades():
    # Of the trades that arrive together, ccxt silently keeps only so many: by default, 1,000.
    async with Exchange({"options": {"tradesLimit": 20_000}}) as exchange:
        while True:
            for trade in await exchange.watch_trades(symbol):
                yield Tick(symbol, trade["timestamp"] * MS, trade["price"], trade["amount"])


async def candles(since):
    async with Exchange() as exchange:
        # A page's last candle may still be forming, so the next page begins with it.
        while closed := (await exchange.fetch_ohlcv(symbol, "1m", since and since // MS))[:-1]:
            for start, *prices_and_volume in closed:
                since = start * MS + MINUTE
                yield Bar(symbol, start * MS, *prices_and_volume, end=since, time=since)


live(trades, history=candles).pipe(
    bars("1min"),
    crossovers(ema(12), ema(26)),
    only_live(),
    post(os.environ["WEBHOOK_URL"]),
    checkpoint("saved"),
).subscribe(print)
