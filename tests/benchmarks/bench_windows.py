"""Trading hours, quotes beside trades, and the cost of many symbols and of overlapping windows."""

import time
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv

from rxtrading import (
    TickBatch,
    bars,
    by_count,
    from_frame,
    from_iterable,
    parse_time,
    read_quotes,
    read_ticks,
    reorder,
    sliding,
    to_frame,
    windows,
    with_quotes,
)
from rxtrading.core.columns import Columns
from rxtrading.core.records import Quote
from rxtrading.core.streams.stream import bursts_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import HOUR, SECOND
from rxtrading.indicators import moving
from tests.benchmarks.harness import Result, interleaved, peak_bytes
from tests.support import us_trades

TITLE = "Bars, windows and quotes"
OPENING = parse_time("2025-03-03T14:30")
BATCH = 10_000
STATISTICS = {name: moving(name) for name in ("count", "variance", "max")}


def measure():
    yield hours_against_none()
    yield from quotes_against_merge_asof()
    yield memory_of_quotes()
    yield many_symbols()
    yield growth_under_a_watermark()
    yield from sliding_on_the_real_trades()
    yield cost_of_overlap()
    yield memory_of_windows()


def cpu_seconds(entrants, runs=7, same=lambda first, other: first == other):
    return interleaved(entrants, runs, same, time.process_time)


def in_batches(events):
    return [events.take(slice(at, at + BATCH)) for at in range(0, len(events), BATCH)]


def market(count, symbols, gap):
    """Synthetic ticks, spread evenly over the symbols."""
    rng, names = np.random.default_rng(0), Symbols(f"S{n}" for n in range(symbols))
    codes, times = rng.integers(0, symbols, count, np.int32), OPENING + np.arange(count) * gap
    return in_batches(TickBatch(names, codes, times, rng.uniform(99, 101, count), np.ones(count)))


def bursts(stream):
    made = []
    bursts_of(stream).subscribe(made.append)
    return made


def volume_of(batches, query):
    made = []
    bursts_of(from_iterable(batches).pipe(query)).subscribe(
        lambda burst: made.append(burst.arrays["volume"].sum())
    )
    return sum(made)


def hours_against_none():
    trades = pd.concat(pd.read_csv(path, parse_dates=["time"]) for path in us_trades())
    instants = trades.time.dt.tz_localize("America/New_York").dt.tz_convert(None)
    batches = in_batches(
        TickBatch.of(trades.symbol.tolist(), instants, trades.price, trades.volume)
    )
    session = trades.set_index("time").between_time("09:30", "16:00", inclusive="left")
    outside = trades.volume.sum() - session.volume.sum()
    took = cpu_seconds(
        {
            "none": lambda: volume_of(batches, bars(flush=True)) - outside,
            "hours": lambda: volume_of(batches, bars(flush=True, hours="XNYS")),
        }
    )
    figure = f"{took['hours'] / took['none']:.2f}× as long"
    return Result('`bars` with `hours="XNYS"` on the real trades, against none', figure)


def quotes_against_merge_asof(symbols=500):
    rng, names = np.random.default_rng(0), np.array([f"S{n}" for n in range(symbols)])

    def table(rows):
        times = np.sort(rng.integers(OPENING, OPENING + 6 * HOUR, rows)).astype("datetime64[ns]")
        return pd.DataFrame({"symbol": names[rng.integers(0, symbols, rows)], "time": times})

    trades = table(1_000_000).assign(price=100.0, volume=1.0)
    quotes = table(5_000_000).assign(bid=rng.uniform(99, 100, 5_000_000), ask=101.0)
    with TemporaryDirectory() as folder:
        paths = [f"{folder}/{name}.csv" for name in ("trades", "quotes")]
        for frame, path in zip((trades, quotes), paths, strict=True):
            pyarrow.csv.write_csv(pyarrow.table(frame), path)
        yield joined(
            "from CSV files to a frame, against `read_csv` with Arrow's engine and `merge_asof`",
            lambda: to_frame(read_ticks(paths[0]).pipe(with_quotes(read_quotes(paths[1])))).bid,
            lambda: merge_asof(*(pd.read_csv(path, engine="pyarrow") for path in paths)),
        )
    yield joined(
        "from frames to a frame, against `merge_asof`",
        lambda: to_frame(from_frame(trades).pipe(with_quotes(read_quotes(quotes)))).bid,
        lambda: merge_asof(trades, quotes),
    )
    ours = [from_iterable(bursts(each)) for each in (from_frame(trades), read_quotes(quotes))]
    theirs = [each.astype({"symbol": pd.CategoricalDtype(names)}) for each in (trades, quotes)]
    query = ours[0].pipe(with_quotes(ours[1]))
    yield joined(
        "the join alone, against `merge_asof`, with the symbols already numbered for both",
        lambda: np.concatenate([burst.arrays["bid"] for burst in bursts(query)]),
        lambda: merge_asof(*theirs),
    )


def merge_asof(trades, quotes):
    return pd.merge_asof(trades, quotes, on="time", by="symbol").bid


def joined(how, ours, theirs):
    same = partial(np.array_equal, equal_nan=True)
    took = cpu_seconds({"ours": ours, "pandas": theirs}, 3, same)
    figure = f"{took['ours'] / took['pandas']:.2f}× as long"
    return Result(f"`with_quotes`, a million trades on five million quotes: {how}", figure)


def memory_of_quotes():
    names = Symbols(f"S{n}" for n in range(500))
    codes, sides = np.arange(BATCH, dtype=np.int32) % 500, np.ones(BATCH)

    def peak(batches):
        def times(step):
            for first in range(0, batches * BATCH, step * BATCH):
                yield OPENING + (first + np.arange(BATCH) * step) * 5_000_000

        quotes = (
            Columns(Quote, names, codes, {"time": each, "bid": sides, "ask": sides})
            for each in times(1)
        )
        trades = (TickBatch(names, codes, each, sides, sides) for each in times(5))

        def join():
            assert volume_of(trades, with_quotes(from_iterable(quotes))) == batches * BATCH / 5

        return peak_bytes(join) / 1e6

    peak(5)
    figure = f"{peak(500):.0f} MB, then {peak(5000):.0f} MB"
    return Result("`with_quotes`, peak memory at 5 million quotes, then at 50", figure)


def many_symbols(count=12_000_000):
    markets = {symbols: market(count, symbols, 100_000) for symbols in (5_000, 100_000)}
    query = bars(flush=True)
    took = cpu_seconds({n: lambda n=n: volume_of(markets[n], query) for n in markets})
    figure = f"{took[100_000] / took[5_000]:.2f}× as long"
    return Result("`bars` at 100,000 symbols, against 5,000: 12 million ticks", figure)


def growth_under_a_watermark():
    markets = {count: market(count, count // 3, SECOND) for count in (15_000, 150_000)}
    query = bars("1s", watermark="1s", flush=True)
    took = cpu_seconds({n: lambda n=n: volume_of(markets[n], query) / n for n in markets})
    return Result(
        "`bars` under a watermark, a tick a second: 15,000 ticks of 5,000 symbols, then ten times "
        "both",
        f"{took[15_000] * 1e3:.0f} ms, then {took[150_000] * 1e3:.0f} ms",
    )


def sliding_on_the_real_trades():
    day = pd.read_csv(us_trades()[0], parse_dates=["time"])
    query = windows(sliding("5min", every="1min"), **STATISTICS)
    table = pl.from_pandas(day)
    numbered = table.with_columns(pl.col("symbol").cast(pl.Categorical))
    batches = from_iterable(bursts(from_frame(day)))
    ours, theirs = to_frame(from_frame(table).pipe(query)), by_polars(table).to_pandas()
    ours = ours.sort_values(["symbol", "start"], ignore_index=True)
    theirs = theirs.sort_values(["symbol", "time"], ignore_index=True)
    assert np.allclose(ours[list(STATISTICS)], theirs[list(STATISTICS)], 1e-6, equal_nan=True)
    took = cpu_seconds(
        {
            "ours": lambda: bursts(from_frame(table).pipe(query)),
            "bars": lambda: bursts(from_frame(table).pipe(bars("1min"))),
            "polars": lambda: by_polars(table),
            "ours, numbered": lambda: bursts(batches.pipe(query)),
            "polars, numbered": lambda: by_polars(numbered),
            "reorder": lambda: bursts(from_frame(table).pipe(reorder("2s"))),
        },
        15,
        lambda *_: True,
    )
    threads = f"`POLARS_MAX_THREADS={pl.thread_pool_size()}`"
    for what, one, other in (
        (f'{len(day):,} real trades from a frame, against `bars("1min")`', "ours", "bars"),
        (f"the same, against polars' `group_by_dynamic` ({threads})", "ours", "polars"),
        ("the same, with the symbols numbered for both", "ours, numbered", "polars, numbered"),
    ):
        figure = (
            f"{took[one] / took[other]:.2f}× as long, {took[one] / len(day) * 1e9:.0f} ns a tick"
        )
        yield Result(f"Sliding windows with count, variance and max: {what}", figure)
    figure = f"{took['reorder'] / took['bars']:.2f}× as long"
    yield Result('`reorder("2s")` on that frame, against `bars("1min")`', figure)


def by_polars(table):
    grouped = table.group_by_dynamic(
        "time", every="1m", period="5m", offset="-4m", group_by="symbol"
    )
    price = pl.col("price")
    return grouped.agg(count=pl.len(), variance=price.var(), max=price.max())


def memory_of_windows():
    query = windows(sliding("5s", every="1s"), median=moving("median"), **STATISTICS)

    def peak(count):
        batches = from_iterable(market(count, 50, SECOND // 500))
        return (
            peak_bytes(lambda: bursts_of(batches.pipe(reorder("1s"), query)).subscribe(len)) / 1e6
        )

    peak(200_000)
    figure = f"{peak(200_000):.0f} MB, then {peak(2_000_000):.0f} MB"
    return Result(
        "`reorder` and sliding windows, peak memory at 200,000 ticks, then ten times", figure
    )


def cost_of_overlap(count=500_000):
    batches = market(count, 1, SECOND)
    prices = pd.Series(np.concatenate([batch.price for batch in batches]))
    expected = {size: prices.rolling(size).mean().dropna() for size in (10, 1000)}

    def is_right(size):
        query = windows(by_count(size, every=1), flush=False, mean=moving("mean"))
        means = to_frame(from_iterable(batches).pipe(query))["mean"]
        assert np.allclose(means, expected[size], rtol=1e-12)

    took = cpu_seconds({size: lambda size=size: is_right(size) for size in expected}, 3)
    figure = f"{took[1000] / took[10]:.2f}× as long, {took[1000] / count * 1e9:.0f} ns a tick"
    return Result("Means of windows that overlap 1,000-fold, against 10-fold", figure)
