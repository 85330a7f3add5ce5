"""Signals from a live WebSocket feed. Needs `pip install websockets`.

A server on this machine plays the exchange, and sends synthetic ticks as JSON. The live run gives
the same signals as a replay of the file.
"""

import asyncio
import json
from pathlib import Path

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from rxtrading import Tick, breakouts, live, read_ticks

recording = read_ticks(Path(__file__).parent / "data" / "ticks.csv")
query = breakouts("5min")


def everything(observable):
    events = []
    observable.subscribe(events.append)
    return events


unsent = iter(everything(recording))


async def exchange(socket):
    """Send the ticks that are left, and close. Once there are none, the feed has ended."""
    for tick in unsent:
        await socket.send(json.dumps({"s": tick.symbol, "t": tick.time, "p": tick.price}))


async def feed(url):
    """The part to adapt to your own feed: one `Tick` a trade, its time in nanoseconds."""
    async with connect(url, proxy=None) as socket:
        async for message in socket:
            trade = json.loads(message)
            yield Tick(trade["s"], trade["t"], trade["p"])


async def main():
    seen = []

    def on_signal(signal):
        seen.append(signal)
        print(signal)

    async with serve(exchange, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        signals = live(lambda: feed(f"ws://127.0.0.1:{port}")).pipe(query)
        # Subscribing blocks until the feed ends, so it must not happen on the event loop.
        await asyncio.to_thread(signals.subscribe, on_signal)

    print("same as a replay:", seen == everything(recording.pipe(query)))


asyncio.run(main())
