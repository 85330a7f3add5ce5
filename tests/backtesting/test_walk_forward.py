"""`walk_forward`, against the plain loop and pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest

from rxtrading import (
    InputError,
    ParameterError,
    backtest,
    performance,
    portfolio,
    read_bars,
    walk_forward,
)
from rxtrading.indicators import close, field, mom, sma
from tests.backtesting.grids import in_small_parts, market, stats_of
from tests.backtesting.plain_backtest import BEGINNING, plain_rows, plain_stats, random_bars, source
from tests.plain_loop import DAY, HOUR


def days(*closes, **more):
    return pd.DataFrame({"close": closes, **more}, pd.date_range("2026-01-01", periods=len(closes)))


def momentum(period, side):
    return (mom(period) > 0) * side


MOMENTUM = {"period": [2, 5], "side": [1, -1]}


@pytest.mark.parametrize(
    ("by", "best", "train", "test"),
    [("sharpe", max, 7 * 24, 3 * 24), ("max_drawdown", min, 3 * 24, 5 * 24), ("pnl", max, 70, 65)],
)
def test_it_equals_the_plain_loop(monkeypatch, by, best, train, test):
    in_small_parts(monkeypatch)
    given, choices, capital = random_bars(5, 100, "AB", 6 * HOUR), [1, -1, 0.5], 20_000
    table = walk_forward(
        source(given),
        lambda times: (field("want") * times).ffill(),
        {"times": choices},
        f"{train}h",
        f"{test}h",
        by,
        cost_bps=20,
    )
    wanted = {times: [it.want and it.want * times for it in given] for times in choices}
    runs = {times: plain_rows(given, wanted[times], cost_bps=20) for times in choices}

    def equity(times, time):
        return capital + sum(row["pnl"] for row in runs[times] if row["start"] < time)

    def stats(times, since, until):
        within = lambda row: since <= row["start"] < until  # noqa: E731
        known = len({it.start // DAY for it in given if it.start < until})
        year = {6: 312, 7: 365}.get(min(known, 7), 252)
        return plain_stats(runs[times], equity(times, since), year, None, within)

    def holdings(times, time):
        return {row["symbol"]: row for row in runs[times] if row["start"] < time}

    first = BEGINNING if train % 24 == 0 else min(it.start for it in given)
    starts = range(first + train * HOUR, max(it.start for it in given) + 1, test * HOUR)
    growths, before = {}, None
    for row, start in zip(table.to_dict("records"), starts, strict=True):
        end = start + test * HOUR
        times = best(choices, key=lambda it: stats(it, start - train * HOUR, start)[by])
        assert row["times"] == times
        assert stats_of(row, "in_") == pytest.approx(stats(times, start - train * HOUR, start))
        assert row["out_pnl"] == pytest.approx(equity(times, end) - equity(times, start))
        if end <= starts[-1]:  # the plain loop needs two days
            assert stats_of(row, "out_") == pytest.approx(stats(times, start, end))
        own = [it for it in given if start <= it.start < end]
        assert row["test_start"].value == min(it.start for it in own)
        assert row["test_end"].value == max(it.end for it in own)

        old, new = holdings(before or times, start), holdings(times, start)
        cost = sum(abs(new[it]["units"] - old[it]["units"]) * new[it]["close"] for it in new) / 500
        assert row["join_cost"] == pytest.approx(cost)
        for day in sorted({it.start // DAY for it in own}):
            then, now = (
                equity(times, max(day * DAY, start)),
                equity(times, min((day + 1) * DAY, end)),
            )
            growths[day], cost = growths.get(day, 1) * (now - cost) / then, 0
        before = times
    assert table.join_cost.max() > 0
    assert list(table.returns.index) == list(pd.to_datetime(list(growths), unit="D"))
    assert list(table.returns + 1) == pytest.approx(list(growths.values()), rel=1e-12)


def test_a_join_of_portfolios_is_charged_on_the_units_of_one_equity():
    bars = days(100, 125, 125, 100, 100, 90)

    def strategy(side, cost_bps):
        return portfolio(side, size=0.5, cash=1000, cost_bps=cost_bps, fill="close")

    table = walk_forward(bars, strategy, {"side": [1, -1], "cost_bps": [100]}, "2d", "2d", "pnl")
    # Each holds 5 units for a cost of 5, and both have 995 again at the join.
    assert list(table.side) == [1, -1]
    assert list(table.join_cost) == pytest.approx([0, 10])
    assert list(table.returns) == pytest.approx([0, -125 / 1120, -10 / 995, 50 / 995])

    bars = days(100, 125, 125, 110, 110, 90)  # now they have 1,045 and 945
    table = walk_forward(bars, strategy, {"side": [1, -1], "cost_bps": [100]}, "2d", "2d", "pnl")
    assert table.join_cost[1] == pytest.approx((5 + 5 * 945 / 1045) * 110 / 100)


def test_with_one_combination_the_returns_are_those_of_its_run(monkeypatch):
    in_small_parts(monkeypatch)
    operator = portfolio(1, size=0.2, cost_bps=30, rebalance="1w")
    table = walk_forward(market(), lambda x: operator, {"x": [1]}, "1mo", "2mo", benchmark="A")
    alone = performance(read_bars(market(), merge=True).pipe(operator))
    assert "delisted" in set(alone.trades.reason)
    assert not table.join_cost.any()
    pd.testing.assert_series_equal(table.returns, alone.returns["2024-02-01":])
    dates = table[["train_start", "test_start", "test_end"]].astype(str).values.tolist()
    assert dates == [
        ["2024-01-01", "2024-02-01", "2024-03-29"],
        ["2024-03-01", "2024-04-01", "2024-05-31"],
        ["2024-05-01", "2024-06-03", "2024-06-14"],
    ]
    held = market().query("symbol == 'A'").set_index("date").close.pct_change()["2024-04":"2024-05"]
    assert table.out_beta[1] == pytest.approx(alone.returns.cov(held) / held.var())


def test_later_bars_change_no_earlier_choice():
    whole = market()
    table = walk_forward(whole, momentum, MOMENTUM, "4w", "2w", cost_bps=5)
    assert table.side.nunique() == 2
    known = [name for name in table if not name.startswith(("out_", "test_end"))]
    for number in 1, 4, 7:
        changed = whole[whole.date <= table.test_start[number]].copy()
        changed.loc[changed.date == table.test_start[number], ["high", "close"]] *= 1.5
        cut = walk_forward(changed, momentum, MOMENTUM, "4w", "2w", cost_bps=5)
        pd.testing.assert_frame_equal(cut[known], table[known][: number + 1])


def test_a_symbol_that_is_listed_later_changes_no_earlier_row():
    """It would add to the capital, and its weekends would lengthen the year."""
    stocks, dates = market().query("date < '2024-03-25'"), pd.date_range("2024-03-25", periods=200)
    prices = dict.fromkeys(("open", "high", "low", "close"), 100 + np.sin(range(200)))
    both = pd.concat([stocks, pd.DataFrame({"symbol": "COIN", "date": dates, **prices})])
    alone, table = (walk_forward(it, momentum, MOMENTUM, "4w", "2w") for it in (stocks, both))
    pd.testing.assert_frame_equal(table[:4], alone[:4])
    pd.testing.assert_series_equal(table.returns[:"2024-03-22"], alone.returns)
    assert (table.in_capital[0], table.in_days_per_year[0]) == (40_000, 252)
    assert table.out_days_per_year.iloc[-1] == 365

    table = walk_forward(both, lambda side: side, {"side": [0]}, "4w", "2w", "pnl")
    assert list(table.in_capital[3:6]) == [40_000, 40_000, 50_000]
    assert list(table.out_capital[3:6]) == [40_000, 50_000, 50_000]


def test_a_period_that_ends_within_a_day_does_not_see_the_benchmarks_close():
    closes = 100 + np.random.default_rng(0).normal(size=240).cumsum()
    hours = pd.Series(closes, pd.date_range("2026-01-01", periods=240, freq="h"), name="close")
    held = lambda side: portfolio(side, fill="close")  # noqa: E731
    given = read_bars(hours.to_frame()), held, {"side": [1]}, "108h", "30d", "alpha"
    table = walk_forward(*given, benchmark=hours.resample("D").last())
    # The fifth day is cut at noon. On all whole days, the strategy earns what the benchmark does.
    assert table[["in_beta", "out_beta"]].values.tolist() == [pytest.approx([1, 1])]


def test_a_backtest_that_was_ruined_in_training_is_not_chosen_though_it_recovered():
    bars, grid = days(10, 25, 5, 5), {"side": [-1, 1]}
    table = walk_forward(bars, lambda side: side, grid, "3d", by="pnl", fill="close")
    assert list(table.side) == [1]


def test_among_equals_the_first_is_chosen_and_one_with_no_value_never_is():
    grid = {"side": [0, 1], "name": ["b", "a"]}  # a flat one has no Sharpe ratio
    table = walk_forward(days(9, 8, 6, 5, 3), lambda side, name: side, grid, "3d", fill="close")
    assert table[["side", "name"]].values.tolist() == [[1, "b"]]
    assert table.in_sharpe[0] < 0


def test_a_period_with_nothing_to_choose_by_is_spent_flat(caplog):
    bars, grid = days(10, 11, 12, 12, 12, 12, 13, 15, 14), {"side": [1]}
    free = lambda side: backtest(side, size=100, cost_bps="fee", fill="close")  # noqa: E731
    table = walk_forward(bars.assign(fee=[0] + [100] * 8), free, grid, "2d", "2d")
    assert list(table.side.notna()) == [True, True, False, True]
    assert list(table.join_cost) == pytest.approx([0, 0, 1.2, 1.5])
    expected = [10 / 110, 0, 0, 0, -1.2 / 120, 0, (-10 - 1.5) / 150]
    assert list(table.returns) == pytest.approx(expected)
    assert "1 of 4 test periods are spent flat" in caplog.text


def test_a_ruined_portfolio_is_not_chosen_for_its_calm():
    bars, grid = days(10, 25, 25, 24, 24, 23), {"side": [-1, 1]}
    strategy = lambda side: portfolio(side, fill="close")  # noqa: E731
    assert list(walk_forward(bars, strategy, grid, "2d", "2d", "max_drawdown").side) == [1, 1]


def test_a_gap_has_no_rows_and_trains_nothing():
    bars = days(*range(10, 22)).drop(pd.date_range("2026-01-05", "2026-01-08"))
    table = walk_forward(bars, lambda side: side, {"side": [1]}, "2d", "2d", "pnl", fill="close")
    assert list(table.test_start.dt.day) == [3, 9, 11]
    assert list(table.side.notna()) == [True, False, True]


def test_periods_of_days_follow_the_sessions_in_the_zone_of_the_bars():
    hours = pd.date_range("2026-03-05", "2026-03-12 23:00", freq="h", tz="America/New_York")
    bars = read_bars(pd.DataFrame({"close": 100 + np.sin(range(len(hours)))}, hours), label="start")
    table = walk_forward(bars, lambda n: close > sma(n), {"n": [2, 3]}, "2d", "3d", fill="close")
    assert list(table.test_start.astype(str)) == [
        "2026-03-07 00:00:00-05:00",
        "2026-03-10 00:00:00-04:00",
    ]
    assert list(table.returns.index.day) == [7, 8, 9, 10, 11, 12]


def test_the_table_keeps_its_returns_in_a_pickle():
    table = walk_forward(market(), momentum, MOMENTUM, "3mo")
    assert isinstance(table, pd.DataFrame)
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(table)).returns, table.returns)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, r"from 2024-01-01.* to 2024-06-14.*train period of 730d leaves none to test"),
        ({"by": "sharp"}, "did you mean sharpe"),
        ({"by": "trades"}, "neither more nor less of trades is better"),
        ({"by": "alpha"}, "give benchmark="),
        ({"train": "2y"}, "train must be a duration.*24mo"),
        ({"train": "30d", "test": "1s"}, "over 10,000 test periods"),
        ({"train": "1d", "test": "30d"}, "no combination has a sharpe in any train period"),
    ],
)
def test_a_wrong_call_is_refused(options, cause):
    with pytest.raises(ParameterError, match=cause):
        walk_forward(market(), momentum, MOMENTUM, **options)


def test_no_bars_are_refused():
    with pytest.raises(InputError, match="no bars"):
        walk_forward(source([]), momentum, MOMENTUM)
