"""The ccxt example, with the real ccxt and local servers that speak as exchanges do."""

import asyncio
import importlib.util
import itertools
import json
import math
import os
import re
import runpy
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
EXAMPLE = ROOT / "examples" / "ccxt_alerts.py"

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
    """Minute `now` is forming. A connection gives the trades of the next of `stretches`.

    It never replays one. The last gives more of them at once than ccxt keeps by default.
    """

    def __init__(self, *stretches):
        self.now, self.stretches, self.has_answered = 0, list(stretches), threading.Event()

    def answer(self, socket, request):
        url = urlsplit(request.path)
        if url.path.startswith("/ws"):
            return None
        body = {"symbols": []}  # of futures
        if url.path == "/api/v3/exchangeInfo":
            body = {"symbols": [MARKET | {"isSpotTradingAllowed": True, "filters": []}]}
        elif url.path == "/api/v3/time":
            body = {"serverTime": FIRST + self.now * MINUTE + 700}
            self.has_answered.set()
        elif url.path == "/api/v3/klines":
            (start,) = parse_qs(url.query)["startTime"]
            minutes = range(max(-((FIRST - int(start)) // MINUTE), 0), self.now + 1)[:50]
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
            minutes = self.stretches.pop(0)
            self.now, flood = minutes.start, range(1 if self.stretches else 200)
            for minute, offset in itertools.product(minutes, flood):
                time = FIRST + minute * MINUTE + 500 + offset
                trade = {"e": "trade", "E": time, "s": "BTCUSDT", "t": time - FIRST, "T": time}
                more = {"p": str(CLOSES[minute]), "q": "1", "m": True, "M": True}
                socket.send(json.dumps(trade | more))
            if self.stretches:
                self.has_answered.wait(30)
                socket.ping().wait(30)
                socket.close(1011)
            else:
                socket.recv()


@pytest.mark.slow
def test_the_example_alerts_on_all_crossings_after_its_warm_up_though_the_feed_is_down_a_while(
    tmp_path,
):
    need(importlib.util.find_spec("ccxt"), "ccxt")
    above = talib.EMA(np.array(CLOSES), 12) > talib.EMA(np.array(CLOSES), 26)
    outage = range(150, 190)  # a candle is known at its end, and a bar of ticks with the next tick
    ends = {
        m: FIRST + (m + 1) * MINUTE + 500 * (m + 1 not in outage and m not in outage)
        for m in range(240)
    }
    expected = [
        (format_time(ends[minute] * 10**6, "UTC"), ["sell", "buy"][int(up)])
        for minute, up in enumerate(above[:-1])
        if minute >= 120 and up != above[minute - 1]
    ]
    assert any(above[minute] != above[minute - 1] for minute in outage)
    exchange = Binance(range(120, outage.start), range(outage.stop, 240))
    with (
        serve(exchange.publish, "127.0.0.1", 0, process_request=exchange.answer) as server,
        receiver() as hook,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = str(server.socket.getsockname()[1])
        command = [sys.executable, "-c", ON_LOOPBACK, port, EXAMPLE, "binance", "BTC/USDT"]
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


NOW = 2000  # minutes after the first


def coinbase(path, query):
    """It answers for the window that is asked, newest first, and leaves out empty minutes."""
    if path.endswith("/time"):
        return {"data": {"epoch": (FIRST + NOW * MINUTE) // 1000}, "epochSeconds": "0"}
    start, end = (int(query[name][0]) for name in ("start", "end"))
    prices = dict.fromkeys(("open", "high", "low", "close", "volume"), "1")
    seconds = (FIRST // 1000 + minute * 60 for minute in reversed(TRADED))
    return {"candles": [{"start": str(at), **prices} for at in seconds if start <= at <= end]}


def kraken(path, _query):
    """It has its latest 720 minutes, whatever is asked."""
    if path.endswith("/Time"):
        return {"error": [], "result": {"unixtime": (FIRST + NOW * MINUTE) // 1000}}
    rows = [[FIRST // 1000 + minute * 60, *"111111", 1] for minute in range(NOW - 719, NOW + 1)]
    return {"error": [], "result": {"BTCUSD": rows}}


TRADED = [minute for minute in range(NOW + 1) if minute % 3 and not 100 <= minute < 450]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "minutes", "missing"),
    [(coinbase, TRADED[:-1], []), (kraken, list(range(NOW - 719, NOW)), ["1281"])],
    ids=["coinbase", "kraken"],
)
def test_the_example_reads_all_candles_and_says_when_they_do_not_reach_back(
    answer, minutes, missing, caplog
):
    need(importlib.util.find_spec("ccxt"), "ccxt")
    example = runpy.run_path(EXAMPLE)

    def respond(socket, request):
        url = urlsplit(request.path)
        return socket.respond(200, json.dumps(answer(url.path, parse_qs(url.query))))

    def make_exchange():
        exchange = getattr(example["ccxt"].pro, answer.__name__)({"enableRateLimit": False})
        urls = re.sub(r'(http|ws)s?://[^/"]*', rf"\1://{address}", json.dumps(exchange.urls["api"]))
        exchange.urls["api"] = json.loads(urls)
        names = {"id": "BTCUSD", "symbol": "BTC/USD", "base": "BTC", "quote": "USD"}
        exchange.set_markets([names | {"type": "spot", "spot": True}])
        return exchange

    async def read():
        return [bar async for bar in example["candles"](make_exchange, "BTC/USD", FIRST * 10**6)]

    with serve(print, "127.0.0.1", 0, process_request=respond) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.socket.getsockname()[1]}"
        made = asyncio.run(read())
    assert [(bar.start // 10**6 - FIRST) // MINUTE for bar in made] == minutes
    assert re.findall(r"does not reach back: (\d+) minutes", caplog.text) == missing
