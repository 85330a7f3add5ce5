"""Daily bars are compared and joined by their date, whatever midnight they are stamped at."""

import pandas as pd
import pytest
from reactivex import concat

from rxtrading import (
    ParameterError,
    across_symbols,
    backtest,
    bars,
    checkpoint,
    paired_with,
    performance,
    read_bars,
    with_timeframe,
)
from rxtrading.indicators import close
from tests.support import collect

YORK = "America/New_York"
DATES = pd.bdate_range("2024-03-04", periods=10)  # New York's clocks change in between


def synthetic(symbol, zone, first, dates=DATES):
    prices = dict.fromkeys(["open", "high", "low", "close"], range(first, first + len(dates)))
    return pd.DataFrame({"symbol": symbol, "time": dates.tz_localize(zone), **prices, "volume": 1})


@pytest.fixture(params=["files", "in UTC", "in New York", "Auckland", "Kolkata"])
def markets(request, tmp_path):
    """`E` is east of New York's `W`, and 100 cheaper."""
    zone = {"Auckland": "Pacific/Auckland", "Kolkata": "Asia/Kolkata"}.get(request.param)
    frames = synthetic("E", zone or "Europe/Berlin", 100), synthetic("W", YORK, 200)
    if request.param == "files":
        for frame in frames:
            frame.to_csv(tmp_path / f"{frame.symbol[0]}.csv", index=False)
        return read_bars(tmp_path, merge=True)
    clock = YORK if request.param == "in New York" else "UTC"
    frame = pd.concat(each.assign(time=each.time.dt.tz_convert(clock)) for each in frames)
    return read_bars(frame.sort_values("time"))


def test_they_are_ranked_by_date(markets):
    twice = across_symbols("close", place="rank"), across_symbols("place", again="rank")
    rows = collect(markets.pipe(*twice))
    assert [(row.symbol, row.place, row.again) for row in rows] == [("E", 2, 1), ("W", 1, 2)] * 10
    assert [row.close % 100 for row in rows] == sorted([*range(10)] * 2)


@pytest.mark.parametrize(("reference", "gap"), [("W", 100), ("E", -100)])
def test_they_are_paired_by_date(markets, reference, gap):
    rows = collect(markets.pipe(paired_with(reference), across_symbols("close", place="rank")))
    assert [row.reference_close - row.close for row in rows] == [gap] * 10


def test_their_weeks_go_by_date(markets):
    rows = collect(markets.pipe(with_timeframe("1w", week=close)))
    assert [row.week for row in rows if row.symbol == "E"] == [None] * 5 + [104] * 5
    assert [row.week for row in rows if row.symbol == "W"] == [None] * 5 + [204] * 5


def test_a_backtest_has_one_equity_for_each_date(markets):
    result = performance(markets.pipe(backtest(1, size=200, fill="close")))
    assert list(result.equity.time.dt.date) == list(result.returns.index.date) == list(DATES.date)
    assert list(result.equity.equity) == [400 + 3 * day for day in range(10)]


def test_a_date_that_is_cut_between_two_files_is_ranked_whole(tmp_path):
    frames = synthetic("E", "Europe/Berlin", 100), synthetic("W", YORK, 200)
    both = pd.concat(each.assign(time=each.time.dt.tz_convert("UTC")) for each in frames)
    both = both.sort_values("time")
    both[:9].to_csv(tmp_path / "1.csv", index=False)
    both[9:].to_csv(tmp_path / "2.csv", index=False)
    rows = collect(read_bars(tmp_path).pipe(across_symbols("close", place="rank")))
    assert [row.place for row in rows] == [2, 1] * 10


def test_a_checkpoint_goes_on_date_by_date(tmp_path):
    def ranks(count):
        frames = (synthetic(*it, DATES[:count]) for it in [("E", "CET", 100), ("W", YORK, 200)])
        both = pd.concat(each.assign(time=each.time.dt.tz_convert("UTC")) for each in frames)
        query = across_symbols("close", place="rank"), checkpoint(tmp_path)
        return [row.place for row in collect(read_bars(both.sort_values("time")).pipe(*query))]

    assert (ranks(4), ranks(10)) == ([2, 1] * 4, [2, 1] * 6)


def test_no_ranked_day_is_too_late_for_its_week():
    days = read_bars(synthetic("W", YORK, 200, pd.date_range("2024-03-04", periods=14)))
    weeks = collect(days.pipe(across_symbols("close", place="rank"), bars("1w")))
    assert [(bar.close, bar.volume) for bar in weeks] == [(206, 7), (213, 7)]


def test_sources_of_two_zones_need_one_named_only_for_bars_of_under_a_day():
    def results(times, **options):
        both = (read_bars(synthetic(zone, zone, 100, times)) for zone in (YORK, "Asia/Tokyo"))
        return performance(concat(*both).pipe(backtest(1)), **options)

    assert list(results(DATES).returns.index) == list(DATES)
    hours = pd.date_range("2024-03-04 10:00", periods=3, freq="h")
    with pytest.raises(ParameterError, match="timezone="):
        results(hours)
    assert list(results(hours, timezone=YORK).returns.index.day) == [3, 4]
