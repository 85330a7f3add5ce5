"""A WebSocket server on loopback that treats its clients as badly as an exchange may."""

import json
import random
import threading
import time
from contextlib import contextmanager, suppress
from http import HTTPStatus

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from rxtrading import Tick


def busy_market(count, seed=1):
    """Synthetic ticks, of which many share a time and some are identical."""
    rng, now, prices, ticks = random.Random(seed), 1_700_000_000 * 10**9, {}, []
    while len(ticks) < count:
        now += rng.choice([0, 0, 1, 5]) * 10**9
        symbol = rng.choice("ABC")
        prices[symbol] = prices.get(symbol, 500.0) + rng.choice([-0.25, 0.25])
        ticks += [Tick(symbol, now, prices[symbol], float(rng.randint(1, 3)))] * rng.randint(1, 2)
    return ticks[:count]


class Exchange:
    """Each connection meets the next of `faults`: `drop`, `stall` or `refuse`.

    It begins some ticks before `self.place`, at the first of a time.
    """

    def __init__(self, ticks, place, faults, pause=0):
        self.ticks, self.place, self.faults, self.pause = ticks, place, list(faults), pause

    def admit(self, socket, _request):
        if self.faults[:1] == ["refuse"]:
            return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, self.faults.pop(0))
        return None

    def publish(self, socket):
        fault = self.faults.pop(0) if self.faults else None
        start = max(self.place - 20, 0)
        while start and self.ticks[start - 1].time == self.ticks[start].time:
            start -= 1
        end = min(self.place + 150, len(self.ticks)) if fault else len(self.ticks)
        with suppress(ConnectionClosed):
            for tick in self.ticks[start:end]:
                socket.send(json.dumps(tick))
                time.sleep(self.pause)
            socket.ping().wait(30)  # the client has all that was sent
            socket.ping()  # raises if it has died
            self.place = end
            if fault == "stall":
                socket.recv()
            elif fault == "drop":
                socket.close(1011)


@contextmanager
def serving(exchange):
    with serve(exchange.publish, "127.0.0.1", 0, process_request=exchange.admit) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
