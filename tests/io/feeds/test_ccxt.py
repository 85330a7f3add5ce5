"""The ccxt example, with the real ccxt and a local server that speaks Binance's spot messages."""

import importlib.util
import itertools
import json
import math
import os
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import talib
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from rxtrading import format_time
from tests.io.sinks.receiver import receiver
from tests.support import ROOT, environment, need, wait_until

MINUTE, FIRST = 60_000, 1_700_000_040_000
CLOSES = [round(100 + 5 * math.sin(minute / 6), 2) for minute in range(240)]
MARKET = {"symbol": "BTCUSDT", "status": "TRADING", "baseAsset": "BTC", "quoteAsset": "USDT"}

# Every address that ccxt has for the exchange becomes the local server's.
ON_LOOPBACK = r"""
import json, re, runpy, sys
import ccxt.pro

real, port = ccxt.pro.binance, sys.argv.pop(1)
urls = re.sub(r'(http|ws)s?://[^/"]*', rf"\1://127.0.0.1:{port}", json.dumps(real().urls["api"]))
ccxt.pro.binance = lambda given={}: real(given | {"urls": {"api": json.loads(urls)}})
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


class Binance:
    """Minute `now` is forming. A connection gives the trades up to the next of `ends`.

    The last gives more of them at once than ccxt keeps by default.
    """

    def __init__(self, now, ends):
        self.now, self.next_minute, self.ends = now, now, ends

    def answer(self, socket, request):
        url = urlsplit(request.path)
        if url.path.startswith("/ws"):
            return None
        body = {"symbols": []}  # of futures
        if url.path == "/api/v3/exchangeInfo":
            body = {"symbols": [MARKET | {"isSpotTradingAllowed": True, "filters": []}]}
        elif url.path == "/api/v3/klines":
            (start,) = parse_qs(url.query).get("startTime", [FIRST])
            minutes = range(-((FIRST - int(start)) // MINUTE), self.now + 1)[:50]
            body = [self.kline(minute) for minute in minutes]
        return socket.respond(200, json.dumps(body))

    def kline(self, minute):
        start = FIRST + minute * MINUTE
        price = str(CLOSES[minute] if minute < self.now else 1.0)
        return [start, price, price, price, price, "1", start + MINUTE - 1, price, 1, "0", "0", "0"]

    def publish(self, socket):
        with suppress(ConnectionClosed):
            request = json.loads(socket.recv())
            assert (request["method"], request["params"]) == ("SUBSCRIBE", ["btcusdt@trade"])
            socket.send(json.dumps({"result": None, "id": request["id"]}))
            end = self.ends.pop(0)
            minutes, flood = range(self.next_minute - 2, end), range(1 if self.ends else 200)
            for minute, offset in itertools.product(minutes, flood):
                time = FIRST + minute * MINUTE + 500 + offset
                trade = {"e": "trade", "E": time, "s": "BTCUSDT", "t": time - FIRST, "T": time}
                more = {"p": str(CLOSES[minute]), "q": "1", "m": True, "M": True}
                socket.send(json.dumps(trade | more))
            self.next_minute = end
            if self.ends:
                socket.ping().wait(30)
                socket.close(1011)
            else:
                socket.recv()


@pytest.mark.slow
def test_the_example_alerts_on_live_crossings_alone(tmp_path):
    need(importlib.util.find_spec("ccxt"), "ccxt")
    above = talib.EMA(np.array(CLOSES), 12) > talib.EMA(np.array(CLOSES), 26)
    expected = [
        (
            format_time((FIRST + (minute + 1) * MINUTE + 500) * 10**6, "UTC"),
            ["sell", "buy"][int(up)],
        )
        for minute, up in enumerate(above[:-1])
        if minute >= 120 and up != above[minute - 1]
    ]
    exchange, example = Binance(now=120, ends=[170, 240]), ROOT / "examples" / "ccxt_alerts.py"
    with (
        serve(exchange.publish, "127.0.0.1", 0, process_request=exchange.answer) as server,
        receiver() as hook,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = str(server.socket.getsockname()[1])
        command = [sys.executable, "-c", ON_LOOPBACK, port, example, "binance", "BTC/USDT"]
        path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
        settings = environment(WEBHOOK_URL=hook.url, PYTHONPATH=path)
        with subprocess.Popen(command, cwd=tmp_path, env=settings, stderr=subprocess.PIPE) as run:
            try:
                wait_until(lambda: len(hook.taken) >= len(expected) or run.poll() is not None)
            finally:
                run.kill()
                print(said := run.stderr.read().decode())
    assert len(expected) > 4
    assert [(body["time"], body["side"]) for body in hook.taken] == expected
    assert "the feed is back" in said
