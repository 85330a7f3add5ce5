"""Each operator after `live`: across restarts and crashes, and before `only_live`."""

import itertools
import random
from contextlib import suppress

import pyarrow as pa
import pytest
from reactivex import compose, concat, never

from rxtrading import (
    across_symbols,
    backtest,
    bars,
    checkpoint,
    crossovers,
    from_iterable,
    live,
    only_live,
    only_where,
    paired_with,
    portfolio,
    read_quotes,
    reorder,
    rolling,
    tick_bars,
    tumbling,
    windows,
    with_indicators,
    with_quotes,
    with_timeframe,
    write_rows,
)
from rxtrading import indicators as ta
from tests.io.feeds.exchange import busy_market
from tests.support import collect

TICKS = busy_market(900)
QUOTES = pa.table(
    {
        "symbol": [tick.symbol for tick in TICKS[::3]],
        "time": pa.array([tick.time for tick in TICKS[::3]], pa.timestamp("ns")),
        "bid": [tick.price - 0.5 for tick in TICKS[::3]],
        "ask": [tick.price + 0.5 for tick in TICKS[::3]],
    }
)
STRETCH = (ta.close - ta.sma(4)) / ta.stddev(4)
MARKED = bars("10s", watermark="2s")
TIMED = ta.hold(STRETCH < 0, ta.account.bars_held >= 3)
STRATEGIES = {
    "indicators": lambda: compose(
        bars("10s"),
        with_indicators(z=STRETCH, m=ta.macd(2, 4, 2), mid=ta.moving("median", 3), v=ta.vwap()),
    ),
    "on ticks": lambda: compose(with_indicators(mean=ta.sma(3)), only_where(ta.volume > 2)),
    "signals": lambda: compose(bars("10s"), crossovers(0, STRETCH)),
    "backtest": lambda: compose(
        bars("10s"), backtest(ta.hold(STRETCH < -1, STRETCH > 0), cost_bps=1)
    ),
    "stops": lambda: compose(bars("10s"), backtest(TIMED, stop=0.5, take=1, trail=0.75)),
    "portfolio": lambda: compose(MARKED, portfolio(TIMED, size=0.6, stop=0.5, cost_bps=1)),
    "ranks": lambda: compose(MARKED, across_symbols(ta.roc(2), place="rank", z="zscore")),
    "ranks, traded": lambda: compose(
        MARKED, across_symbols(ta.roc(2), z="zscore"), backtest(ta.field("z").fill(0))
    ),
    "quoted ticks": lambda: with_quotes(read_quotes(QUOTES)),
    "quoted bars": lambda: compose(bars("10s"), with_quotes(read_quotes(QUOTES))),
    "timeframes": lambda: compose(bars("10s"), with_timeframe("30s", slow=ta.ema(2))),
    "pairs": lambda: compose(MARKED, paired_with(TICKS[0].symbol)),
    "tick bars": lambda: tick_bars(7),
    "windows": lambda: windows(tumbling("10s"), mean=ta.moving("mean")),
    "reordered": lambda: compose(reorder("2s"), bars("10s")),
    "rolling": lambda: rolling(5),
}


class Crash(Exception):
    pass


def replay(ticks):
    """A source that never ends, as a feed does not, so that its last windows stay open."""
    return concat(from_iterable(ticks), never())


def resumed_at(place):
    """A feed goes on no later than the first tick of the last time seen."""
    return [tick.time for tick in TICKS].index(TICKS[max(place - 20, 0)].time)


@pytest.mark.slow
@pytest.mark.parametrize("name", STRATEGIES)
def test_rows_after_crashes_equal_those_of_one_clean_replay(name, tmp_path):
    rng, strategy = random.Random(name), STRATEGIES[name]
    collect(replay(TICKS).pipe(strategy(), write_rows(tmp_path / "clean.csv")))
    ends = sorted(rng.sample(range(100, 800), 3))
    for start, end in itertools.pairwise([50, *ends, len(TICKS)]):

        def connect(start=start, end=end):
            yield from TICKS[resumed_at(start) : end]
            if end < len(TICKS):
                raise Crash

        with suppress(Crash):
            live(connect, history=TICKS[:start], reconnect=False, max_waiting=30).pipe(
                strategy(),
                write_rows(tmp_path / "rows.csv"),
                checkpoint(tmp_path / "saved", every="0s"),
            ).subscribe()
    clean = (tmp_path / "clean.csv").read_text().splitlines()
    assert len(clean) > 10
    assert (tmp_path / "rows.csv").read_text().splitlines() == clean


@pytest.mark.parametrize("name", STRATEGIES)
def test_only_live_keeps_what_the_feeds_ticks_gave_rise_to(name):
    strategy, given, expected = STRATEGIES[name], [], []
    one_by_one = replay(given.append(tick) or tick for tick in TICKS)
    one_by_one.pipe(strategy()).subscribe(lambda row: len(given) > 400 and expected.append(row))
    ticks = live(lambda: TICKS[resumed_at(400) :], history=TICKS[:400])
    assert len(expected) > 5
    assert collect(ticks.pipe(strategy(), only_live())) == expected


def test_the_quotes_may_be_live_too(tmp_path):
    quotes = collect(read_quotes(QUOTES))

    def run(start, end):
        quoted = with_quotes(live(lambda: quotes[100:], history=quotes[:150]))
        ticks = live(lambda: TICKS[resumed_at(start) : end], history=TICKS[:start])
        return collect(ticks.pipe(quoted, checkpoint(tmp_path)))

    clean = collect(from_iterable(TICKS).pipe(with_quotes(read_quotes(QUOTES))))
    assert run(100, 300) + run(600, None) == clean
