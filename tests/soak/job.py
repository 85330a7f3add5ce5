"""The program under test, as a user would write it. It knows nothing of the simulation."""

import json

import httpx
import websockets
from reactivex import compose

from rxtrading import Tick, bars, checkpoint, from_iterable, live, only_live, portfolio, post
from rxtrading.indicators import across, atr, close, ema
from tests.soak.market import HOURS, ZONE


def minute_bars(**options):
    return bars("1min", hours=HOURS, timezone=ZONE, watermark="5s", **options)


def strategy(**options):
    strongest = across.rank(close / ema(10)) <= 2
    book = portfolio(strongest, size=0.4, stop=2 * atr(5), cost_bps=2, lot=1)
    return compose(minute_bars(**options), book)


def run(feed_url, history_url, webhook_url, folder, takes_since=True):
    client = httpx.Client(timeout=120)

    async def connect():
        # With no pings, a stall is for `live` to notice.
        async with websockets.connect(feed_url, ping_interval=None) as socket:
            async for message in socket:
                trade = json.loads(message)
                yield trade and Tick(*trade)

    def fetch(since):
        with client.stream("GET", history_url, params={"since": since}) as reply:
            for line in reply.raise_for_status().iter_lines():
                yield Tick(*json.loads(line))

    history = fetch if takes_since else lambda: fetch(None)
    live(connect, history=history).pipe(
        strategy(), only_live(), post(webhook_url), checkpoint(folder)
    ).subscribe()


def replay(ticks):
    """The same strategy with nothing in its way. Open windows stay open, as in a live run."""
    return from_iterable(ticks).pipe(strategy(flush=False))
