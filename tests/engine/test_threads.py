"""Threads: how many there are, when they stay off, and that they change no result."""

import math
import os
import signal
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rxtrading import ParameterError, StepError, backtest, sweep, walk_forward
from rxtrading.backtesting.search import grid_stage
from rxtrading.core.system import threads
from rxtrading.engine import sharing
from rxtrading.indicators import Ring, account, close, combine, ema, indicator, where
from rxtrading.io.frames import symbol_codes
from tests.engine import tiers
from tests.support import need


@pytest.fixture
def started(monkeypatch):
    """The threads that are started. None may outlive the test."""
    found, original = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda it: found.append(it) or original(it))
    monkeypatch.setenv(threads.LIMIT, "2")
    yield found
    assert not any(each.is_alive() for each in found)


def by_symbol(symbols, days):
    closes = 100 + np.random.default_rng(0).normal(size=symbols * days)
    return {"symbol": np.arange(symbols).repeat(days), "close": closes}


def test_the_count_follows_the_cores_that_the_process_may_use(monkeypatch, tmp_path):
    need(hasattr(os, "sched_getaffinity"), "Linux")
    monkeypatch.delenv(threads.LIMIT, raising=False)
    monkeypatch.setattr(threads, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(threads, "_cores_of_container", threads._cores_of_container.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 3, 5})
    assert threads.thread_count() == 3
    for quota, count in ("max", 3), ("150000", 2), ("50000", 1):
        threads._CPU_QUOTA.write_text(f"{quota} 100000\n")
        assert threads.thread_count() == count
    monkeypatch.setenv(threads.LIMIT, "5")
    assert threads.thread_count() == 5
    monkeypatch.setenv(threads.LIMIT, "0")
    with pytest.raises(ParameterError, match="RXTRADING_THREADS must be a whole number"):
        threads.thread_count()


def test_the_earliest_error_is_raised_and_threads_do_not_multiply(started):
    both = threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        raise ValueError(item, threads.thread_count())

    with pytest.raises(ValueError, match=r"\(0, 1\)"):
        threads.in_threads(work, range(100), 100)
    assert len(started) == 1


@pytest.mark.parametrize(
    ("frame", "limit", "count"),
    [
        (by_symbol(100, 1000), "2", 1),
        (by_symbol(100, 1000), "1", 0),
        (by_symbol(100, 400), "2", 0),
        (by_symbol(100, 1000) | {"symbol": np.arange(100_000) % 100}, "2", 0),
    ],
    ids=["long", "limited", "short", "interleaved"],
)
def test_only_long_work_in_long_ranges_is_shared(frame, limit, count, started, monkeypatch):
    monkeypatch.setenv(threads.LIMIT, limit)
    monkeypatch.setattr(sharing, "SHORTEST_SHARED_WORK", 0)
    with tiers.forced("compiled"):
        found = ema(3, start="zero").compute(frame)
    first = np.unique(frame["symbol"], return_index=True)[1]
    assert (found[first] == frame["close"][first] / 2).all()
    assert len(started) == count


def test_work_that_proves_quick_is_not_shared(started, monkeypatch):
    monkeypatch.setattr(sharing, "SHORTEST_SHARED_WORK", 60)
    with tiers.forced("compiled"):
        assert np.isnan(ema(2).compute(by_symbol(100, 1000))).sum() == 100
    assert not started


@indicator(start=lambda: Ring(2000))
def oldest(recent, price):
    recent.push(price)
    return recent, recent[0]


def test_a_ring_can_grow_while_threads_fill_it(started):
    frame = by_symbol(32, 1500)
    with tiers.forced("threads"):
        assert (oldest().compute(frame) == frame["close"][::1500].repeat(1500)).all()
    assert len(started) > 1


def test_the_first_error_is_the_one_that_is_named(started):
    frame = by_symbol(32, 100)
    frame["close"][[1500, 3100]] = -1e9
    with tiers.forced("threads"), pytest.raises(StepError, match="row=1501, symbol=15"):
        combine(math.sqrt, ema(2)).compute(frame)
    assert started


@indicator(start=0.0)
def slow(total, price):
    for _ in range(10_000_000):
        total = total / 2 + price
    return total, total


def test_ctrl_c_ends_all_threads(started):
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with tiers.forced("threads"):
            slow().compute(by_symbol(1, 1))
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            with pytest.raises(KeyboardInterrupt):
                slow().compute(by_symbol(32, 5000))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("kind", [pa.array, lambda it: pd.Series(it, dtype="string[pyarrow]")])
@pytest.mark.parametrize(
    "names",
    ["ABC" * 9 + "A", "ABC" * 9 + "B", "AAAABBBCCCDDDA", "A" * 9 + "B" * 8 + "A" * 3, "A" * 20],
)
def test_symbols_are_numbered_as_they_first_come(names, kind, started, monkeypatch):
    monkeypatch.setattr(symbol_codes, "_MANY_ROWS", 10)
    codes, found = symbol_codes.encode_symbols(kind(list(names)))
    assert found == list(dict.fromkeys(names))
    assert "".join(found[code] for code in codes) == names


def strategy(period, kind):
    position = close > ema(period)
    if kind == "stops":
        return backtest(position, stop=0.3, trail=0.5)
    return where(account.bars_held > 3, 0, position) if kind == "account" else position


@pytest.mark.parametrize("search", [sweep, walk_forward])
def test_a_search_in_threads_gives_the_same_table(search, started, monkeypatch):
    monkeypatch.setattr(grid_stage, "FEWEST_SHARED_BARS", 1)
    monkeypatch.setattr(grid_stage, "_MOST_BARS_AT_ONCE", 300)
    closes = 100 + np.random.default_rng(0).normal(0, 0.3, 1500).cumsum()
    bars = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], closes))
    bars.index = pd.date_range("2024", periods=1500, freq="h")
    grid = {"period": [3, 9, 20], "kind": ["plain", "stops", "account"]}
    options = {"train": "20d", "test": "10d"} if search is walk_forward else {}
    with tiers.forced("python"):
        expected = search(bars, strategy, grid, **options)
    assert not started
    with tiers.forced("threads"):
        pd.testing.assert_frame_equal(
            search(bars, strategy, grid, **options), expected, check_exact=True
        )
    assert started


def test_a_sweep_calls_a_step_in_python_on_its_callers_thread(started, monkeypatch):
    monkeypatch.setattr(grid_stage, "FEWEST_SHARED_BARS", 1)
    seen = set()
    noted = combine(lambda price: seen.add(threading.get_ident()) or price, close)
    bars = pd.DataFrame({"close": 5.0}, pd.date_range("2024", periods=50))
    with tiers.forced("threads"):
        sweep(bars, lambda level: noted > level, {"level": range(9)}, fill="close")
    assert seen == {threading.get_ident()} and not started
