import json
import math
import random
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from reactivex import compose
from reactivex import operators as ops

from rxtrading import (
    Bar,
    InputError,
    ParameterError,
    Row,
    bars,
    paired_with,
    read_bars,
    to_frame,
    with_indicators,
)
from rxtrading.core import column_buffer
from rxtrading.core.joining import joined
from rxtrading.core.streams.feed import Feed
from rxtrading.core.symbols import Symbols
from rxtrading.core.system import short_runs
from rxtrading.indicators import across, beta, close, field, sma
from tests.operators.replays import (
    assert_cuts_change_nothing,
    assert_marbles,
    batch_of,
    frame_of,
    pandas_bars,
    random_ticks,
    real_trades,
    run,
    state_size,
    tick,
)
from tests.plain_loop import MINUTE


def bar(symbol, start, time=0):
    return Bar(symbol, start, 1.0, 1.0, 1.0, float(start), 1.0, start + 1, time)


# Small letters are a stock's windows 0 to 3, and capitals are the index's.
BARS = {name: bar("A", at) for at, name in enumerate("abcd")}
BARS |= {name: bar("I", at) for at, name in enumerate("ABCD")}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("a-A-B-b-|", "--0---1-|"),
        ("a-b-c-A-C-|", "------0-2-|"),
        ("A-B-C-D-a-d-|", "--------0-3-|"),
    ],
)
def test_a_pair_comes_when_both_bars_have(given, expected):
    assert_marbles(paired_with("I"), given, expected, BARS, {}, lambda r: int(r.reference_close))


def test_a_pair_is_dated_by_the_later_of_its_bars():
    events = [bar("A", 0, 5), bar("I", 0, 7), bar("B", 0, 9)]
    assert [row.time for row in run(paired_with("I"), events)[0]] == [7, 9]


def test_skipped_windows_are_counted():
    _, health = run(paired_with("I"), [BARS[name] for name in "aBCcd"])
    assert health.drops == {"bar without a pair": 1}
    assert health.counts == {"reference bars skipped": 1, "bars left waiting for a pair": 1}


@pytest.mark.parametrize("talker", "AI")
def test_state_is_bounded_while_one_side_is_silent(talker):
    query, events = paired_with("I", max_lag=10), [bar(talker, at) for at in range(1000, 3000)]
    assert state_size(query, events) < 1.1 * state_size(query, events[:200])


def test_a_reference_that_never_comes_gets_a_warning(caplog):
    run(paired_with("SPX"), [BARS["a"]])
    assert "no bar of 'SPX'" in caplog.text


@pytest.mark.slow
def test_spreads_and_betas_agree_with_pandas_on_real_trades():
    trades, index = real_trades(3), field("spy_close")
    query = compose(
        bars("5min", flush=True),
        paired_with("SPY", prefix="spy"),
        with_indicators(spread=close - index, beta=beta(20).of(index, close)),
    )
    ours = frame_of(run(query, batch_of(trades))[0])
    every = pandas_bars(trades, 5 * MINUTE)
    assert set(ours.symbol) == {"AIG", "BAC", "IBM"}
    for symbol, mine in ours.groupby("symbol"):
        both = every[every.symbol == symbol].merge(every[every.symbol == "SPY"], on="start")
        stock, market = both.close_x.pct_change(), both.close_y.pct_change()
        np.testing.assert_array_equal(mine.start, both.start)
        np.testing.assert_array_equal(mine.spread, both.close_x - both.close_y)
        expected = stock.rolling(20).cov(market) / market.rolling(20).var()
        np.testing.assert_allclose(mine.beta, expected, rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_change_no_pair(seed):
    query = compose(
        bars("20s"),
        with_indicators(mean=sma(2)),
        paired_with("B", max_lag=2),
        with_indicators(gap=field("mean") - field("reference_mean")),
    )
    assert_cuts_change_nothing(query, random_ticks(seed), seed)


def test_pairing_is_kept_from_sharding():
    assert Feed(paired_with("I")).scope.parts[-1].across_symbols


@pytest.mark.parametrize("events", [[tick(0)], [BARS["B"], BARS["A"]]])
def test_ticks_and_bars_out_of_order_are_refused(events):
    with pytest.raises(InputError, match="paired_with"):
        run(paired_with("I"), events)


@pytest.mark.parametrize("options", [{"symbol": ""}, {"symbol": "I", "max_lag": 0}])
def test_a_bad_pairing_is_refused(options):
    with pytest.raises(ParameterError):
        paired_with(**options)


@pytest.mark.parametrize("order", ["abcdABCD", "ABCDabcd"])
def test_bars_that_come_too_far_apart_are_refused_and_a_greater_lag_goes_on(order):
    events = [BARS[name] for name in order]
    with pytest.raises(InputError, match=r"merge=True.*max_lag="):
        run(paired_with("I", max_lag=2), events)
    with Feed(paired_with("I", max_lag=2)) as feed:
        feed.push(events[:2])
        saved = feed.save()
    with Feed(paired_with("I", max_lag=4), saved) as feed:
        assert [row.reference_close for row in feed.push(events[2:])[0]] == [0, 1, 2, 3]


def test_a_lone_bar_that_is_too_far_behind_is_dropped_and_counted():
    rows, health = run(paired_with("I", max_lag=2), [BARS[name] for name in "ABCDad"])
    assert ([row.start for row in rows], health.drops) == ([3], {"bar without a pair": 1})


class PlainPairs:
    """The rules of `paired_with("I")`, one bar at a time."""

    def __init__(self, max_lag):
        self.max_lag, self.rows, self.counts = max_lag, [], Counter()
        self.index, self.waiting, self.behind = [], {}, set()
        self.last_paired, self.given_up = defaultdict(lambda: -1), -1

    def take(self, new):
        if new.symbol == "I":
            if self.index and new.start <= self.index[-1].start:
                raise InputError("in order")
            self.check_lag("I", new.start <= self.given_up)
            self.index.append(new)
        else:
            self.waiting.setdefault(new.symbol, []).append(new)
        for symbol, queue in list(self.waiting.items()):
            while queue and (self.is_reached(queue[0]) or len(queue) > self.max_lag):
                self.settle(queue.pop(0))
            if not queue:
                del self.waiting[symbol]

    def is_reached(self, own):
        return self.index and own.start <= self.index[-1].start

    def check_lag(self, symbol, is_behind):
        if is_behind and symbol in self.behind:
            raise InputError(f"the bars of {symbol!r} come over")
        (self.behind.add if is_behind else self.behind.discard)(symbol)

    def settle(self, own):
        recent = {other.start: other for other in self.index[-self.max_lag :]}
        self.check_lag(own.symbol, len(self.index) > self.max_lag and own.start < min(recent))
        if not self.is_reached(own):
            self.given_up = max(self.given_up, own.start)
        if (other := recent.get(own.start)) is None:
            self.counts["bar without a pair"] += 1
            return
        number = self.index.index(other)
        self.counts["reference bars skipped"] += max(0, number - self.last_paired[own.symbol] - 1)
        self.last_paired[own.symbol] = number
        names = "open", "high", "low", "close", "volume", "note"
        added = {f"reference_{name}": other[name] for name in names}
        self.rows.append(Row(own, **added)._replace(time=max(own.time, other.time)))


def bars_out_of_step(rng):
    """Four symbols that skip windows, fall silent and catch up. A note's type keeps changing."""
    reached, events = dict.fromkeys("IABC", 0), []
    for _ in range(rng.randint(5, 60)):
        symbol = rng.choice([*reached, min(reached, key=reached.get)])
        for _ in range(rng.choice([1, 1, 1, 2, 5])):
            reached[symbol] += rng.choices([1, 2, 0, -1], [300, 60, 1, 1])[0]
            made = bar(symbol, 1000 + reached[symbol], rng.randint(0, 99))
            note = rng.choice([None, rng.random(), len(events), True, "text"])
            events.append(Row(made._asdict(), note=note))
    return events


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "in Python"])
def test_rows_counts_and_errors_are_a_plain_loops_however_bursts_are_cut(monkeypatch, compiled):
    monkeypatch.setattr(short_runs, "MOST_WORK_IN_PYTHON", -1 if compiled else math.inf)
    monkeypatch.setattr(column_buffer, "_SLACK", 4)
    endings = Counter()
    for seed in range(80):
        rng = random.Random(seed)
        events, plain = bars_out_of_step(rng), PlainPairs(rng.choice([1, 4, 8, 12, 1000]))
        ending = None
        try:
            for event in events:
                plain.take(event)
        except InputError as error:
            ending = str(error)
        rows, counts, error = pairs_in_cuts(events, plain.max_lag, rng)
        assert repr(rows) == repr(plain.rows), seed  # so that the types are compared too
        assert ending in error if ending else not error, seed
        if not ending:
            plain.counts["bars left waiting for a pair"] = sum(map(len, plain.waiting.values()))
        assert counts == plain.counts, seed
        endings[ending] += 1
    assert len(endings) == 6


def pairs_in_cuts(events, max_lag, rng):
    """Return the rows, counts and error of random bursts of either form, with some restarts."""
    query, rows, counts, saved, error = paired_with("I", max_lag=max_lag), [], Counter(), None, ""
    query = compose(query, ops.do_action(rows.append))
    while events and not error:
        with Feed(query, saved) as feed:
            try:
                while events and rng.random() < 0.9:
                    size = rng.choice([1, 1, 3, 40])
                    burst, events = events[:size], events[size:]
                    feed.push(joined([burst], Symbols()) if rng.random() < 0.5 else burst)
                saved = json.loads(json.dumps(feed.save()))
                if not events:
                    feed.finish()
            except InputError as raised:
                error = str(raised)
        counts += feed.scope.health.drops + feed.scope.health.counts
    return rows, counts, error


def test_the_reference_may_have_other_fields_than_the_rest():
    own, index = Row(BARS["a"]._asdict(), rsi=70.0), Row(BARS["A"]._asdict(), trend=1)
    (row,) = run(paired_with("I"), [own, index])[0]
    assert (row.rsi, row.reference_trend, "reference_rsi" in row) == (70.0, 1, False)


def test_other_symbols_with_different_fields_are_refused():
    with pytest.raises(InputError, match="only some have 'rsi'"), Feed(paired_with("I")) as feed:
        for event in BARS["a"], Row(bar("B", 0)._asdict(), rsi=70.0):
            feed.push([event])


@pytest.mark.parametrize("step", ["5min", "1D"])
def test_on_complete_windows_it_gives_what_across_value_and_a_pandas_merge_give(step):
    rng = np.random.default_rng(3)
    starts = pd.date_range("2026-03-02", periods=40, freq=step, tz="America/New_York")
    frame = pd.DataFrame({"symbol": [*"AIZ"] * 40, "time": starts.repeat(3)})
    frame = frame.assign(close=rng.uniform(9, 11, 120))[rng.random(120) < 0.8]
    merged = frame[frame.symbol != "I"].merge(frame[frame.symbol == "I"], on="time")
    given = read_bars(frame, merge=True)
    paired = to_frame(given.pipe(paired_with("I")))
    valued = to_frame(given.pipe(with_indicators(reference_close=across.value(close, "I"))))
    for rows in paired, valued[valued.symbol != "I"].dropna(subset="reference_close"):
        found = zip(rows.symbol, rows.start, rows.reference_close, strict=True)
        assert list(found) == list(zip(merged.symbol_x, merged.time, merged.close_y, strict=True))
