"""A live source: its history, its single ticks, and its memory. And the writing of CSV."""

import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from reactivex import compose

from rxtrading import (
    Tick,
    bars,
    breakouts,
    crossovers,
    live,
    only_live,
    read_ticks,
    rolling,
    to_frame,
    with_indicators,
    write_rows,
)
from rxtrading import indicators as ta
from rxtrading.core.streams.stream import bursts_of
from tests.benchmarks.bench_files import PEAK_MEMORY, write_plain
from tests.benchmarks.harness import Result, interleaved
from tests.support import collect, environment, us_trades

TITLE = "Live feeds and output"
HISTORY_ROWS, FEED_TICKS = 5_000_000, 1_000_000
SYMBOLS = [f"S{number}" for number in range(100)]

LONG_RUN = """
import sys
from tests.benchmarks.bench_live import feed, live, strategy
live(lambda: feed(int(sys.argv[1])), reconnect=False).pipe(strategy()).subscribe()
"""
COMING_AND_GOING = """
import sys
from tests.benchmarks.bench_live import live, options, strategy
feed = live(lambda: options(int(sys.argv[1])), forget=sys.argv[2] or None, reconnect=False)
feed.pipe(strategy()).subscribe()
"""


def strategy():
    seven = with_indicators(
        ema=ta.ema(12),
        sma=ta.sma(20),
        rsi=ta.rsi(14),
        macd=ta.macd(),
        bands=ta.bbands(20),
        atr=ta.atr(14),
        top=ta.moving("max", 20),
    )
    return compose(bars("1s"), seven, crossovers("close", "ema"), only_live())


def ticks(count):
    """Synthetic, ten to a symbol's bar."""
    for number in range(count):
        yield Tick(SYMBOLS[number % 100], number * 10**6, 100.0 + number * 7919 % 1009, 1.0)


def options(count):
    """Synthetic symbols, of which each has five ticks and is gone. Ten come each second."""
    for number in range(5 * count):
        second, symbol = number // 50, number // 250 * 50 + number % 50
        yield Tick(f"O{symbol}", second * 10**9, 100.0 + number % 7, 1.0)


async def feed(count):
    for number, tick in enumerate(ticks(count)):
        if not number % 20:
            await asyncio.sleep(0)  # as between two reads of a socket
        yield tick


def microseconds_to_signal(count=3000):
    """Each tick comes alone, and closes a bar."""
    arrived, delays = {}, []

    async def one_by_one():
        for second in range(count):
            await asyncio.sleep(0.002)
            arrived[second * 10**9] = time.perf_counter()
            yield Tick("A", second * 10**9, 100.0 + second % 2, 1.0)

    def on_signal(signal):
        delays.append(time.perf_counter() - arrived[signal.time])

    live(one_by_one, reconnect=False).pipe(strategy()).subscribe(on_signal)
    return np.percentile(delays, [50, 99]) * 1e6


def peak_megabytes(count, *more, program=LONG_RUN):
    command = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-c", program, str(count), *more]
    return float(subprocess.check_output(command, env=environment()))


def measure_history(folder):
    history = read_ticks(write_plain(folder / "ticks.csv", HISTORY_ROWS))
    took = interleaved(
        {
            "direct": lambda: collect(history.pipe(breakouts())),
            "live": lambda: collect(live(list, history=history).pipe(breakouts())),
        },
        runs=3,
        clock=time.process_time,
    )
    yield Result(
        f"History through `live`, against reading it directly: {HISTORY_ROWS:,} ticks from a CSV",
        f"{took['live'] / took['direct']:.2f}× the CPU time",
    )


def measure_feed():
    once = live(lambda: feed(FEED_TICKS), reconnect=False)
    run = {"live": lambda: len(collect(once.pipe(strategy())))}
    took = interleaved(run, runs=3, clock=time.process_time)["live"]
    yield Result(
        "Single ticks from an async feed, through bars and seven indicators to signals",
        f"{FEED_TICKS / took:,.0f} a CPU second",
    )
    median, p99 = microseconds_to_signal()
    yield Result("From a lone tick's arrival to its signal", f"{median:,.0f} µs, p99 {p99:,.0f} µs")


def measure_memory():
    short, long = peak_megabytes(FEED_TICKS), peak_megabytes(10 * FEED_TICKS)
    yield Result("Peak memory at ten times the feed", f"{long / short:.2f}× ({long:.0f} MB)")
    for forget in "10min", "":
        few, many = (peak_megabytes(n, forget, program=COMING_AND_GOING) for n in (20_000, 200_000))
        yield Result(
            "Peak memory at 200,000 symbols that come and go, against 20,000, "
            + (f'with `forget="{forget}"`' if forget else "with no `forget`"),
            f"{many / few:.2f}× ({many:,.0f} MB)",
        )


def measure_csv(folder):
    rows, path = read_ticks(us_trades()).pipe(rolling(20)), folder / "rows.csv"

    def count(results):
        sizes = []
        bursts_of(results).subscribe(lambda burst: sizes.append(len(burst)))
        return sum(sizes)

    def by_polars():
        frame = to_frame(rows, "polars")
        frame.write_csv(path)
        return len(frame)

    took = interleaved(
        {
            "unwritten": lambda: count(rows),
            "written": lambda: count(rows.pipe(write_rows(path))),
            "polars": by_polars,
        },
        runs=3,
        clock=time.process_time,
    )
    yield Result(
        "`rolling(20)` on 2.8 million real trades: the share of its time spent writing CSV",
        f"{1 - took['unwritten'] / took['written']:.0%} of {took['written']:.1f} s; "
        f"{took['written'] / took['polars']:.2f}× the time with polars' writer",
    )


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from measure_history(Path(folder))
        yield from measure_feed()
        yield from measure_memory()
        yield from measure_csv(Path(folder))
