"""Orders a second from a FIX log through the whole query, against simplefix's parser alone."""

import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path

import simplefix

from rxtrading import read_orders, sector_alerts
from rxtrading.apps.sectors.synthetic_orders import SyntheticOrders
from tests.apps.sectors.fix_messages import order
from tests.benchmarks.harness import Result, interleaved

TITLE = "Sector alerts"


def measure():
    demo = SyntheticOrders(orders_per_slice=4)
    sectors = demo.gics.names()

    def whole_query():
        shares = Counter()
        query = sector_alerts(demo.gics, baseline=baseline, every_slice=True)
        baseline.unlink(missing_ok=True)
        read_orders(log).pipe(query).subscribe(lambda each: add(shares, each.sector, each.shares))
        return shares

    def simplefix_parser():
        # A line at a time is its fastest: it copies its buffer after every message.
        shares, parser = Counter(), simplefix.FixParser()
        with log.open("rb") as lines:
            for line in lines:
                parser.append_buffer(line[:-1])
                message = parser.get_message()
                add(shares, sectors[message.get(55).decode()], int(message.get(38)))
        return shares

    with tempfile.TemporaryDirectory() as folder:
        log, baseline = Path(folder, "orders.log"), Path(folder, "baseline.json")
        with log.open("wb") as file:
            for each in chain.from_iterable(demo.slices()):
                file.write(order(each.symbol, each.shares, each.time, id=each.id) + b"\n")
        orders = log.read_bytes().count(b"\n")
        entrants = {"ours": whole_query, "simplefix": simplefix_parser}
        seconds = interleaved(entrants, runs=3)

    rate = orders / seconds["ours"]
    yield Result(
        f"{orders:,} synthetic orders of 11 days: log to slices and a saved baseline",
        f"{rate:,.0f} orders a second",
    )
    yield Result(
        "The same, against simplefix only parsing the log and summing shares",
        f"{seconds['simplefix'] / seconds['ours']:.1f}× as fast",
    )


def add(shares, sector, count):
    shares[sector] += count
