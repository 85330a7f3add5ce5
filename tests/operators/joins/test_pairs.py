import numpy as np
import pytest
from reactivex import compose

from rxtrading import Bar, InputError, ParameterError, bars, paired_with, with_indicators
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import beta, close, field, sma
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
