"""`across` against pandas, and with the same values wherever an expression runs."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reactivex import compose
from reactivex import operators as ops

import rxtrading as rt
from rxtrading import InputError, ParameterError, StateError, StepError, Tick, compute
from rxtrading.backtesting.search import grid_stage
from rxtrading.charts.chart import page_values
from rxtrading.indicators import (
    across,
    close,
    combine,
    correl,
    field,
    indicator,
    mom,
    moving,
    open,
    sma,
    symbol,
    volume,
    where,
)
from tests.console.frames import Watched, line_with, ticks
from tests.engine.tiers import forced
from tests.operators.replays import assert_cuts_change_nothing, random_ticks, state_size
from tests.support import SAMPLE, collect, us_trades

STATISTICS = ("rank", "percentile", "zscore", "demean", "mean", "sum", "count", "scale")
SECTORS = {f"S{number}": f"sector {number % 3}" for number in range(11)}  # S11 has none


def market(symbols=12, days=40, seed=0):
    """Synthetic daily bars with ties. Symbols list late, end early and skip days."""
    rng = np.random.default_rng(seed)
    day, code = np.divmod(np.arange(symbols * days), symbols)
    first, last = (rng.integers(-days, days // 3, symbols) for _ in range(2))
    prices = rng.integers(90, 110, (2, len(day))) / 10
    frame = pd.DataFrame(
        {
            "symbol": [f"S{number}" for number in rng.permutation(symbols)[code]],
            "date": pd.bdate_range("2025-01-06", periods=days)[day],
            "open": prices[0],
            "high": prices.max(axis=0),
            "low": prices.min(axis=0),
            "close": prices[1],
            "volume": rng.integers(1, 9, len(day)) * 100.0,
            "style": rng.choice(["growth", "value"], len(day)),
        }
    )
    listed = (day >= first[code]) & (day < days - last[code]) & (rng.random(len(day)) > 0.1)
    return frame[listed].sort_values(["date", "symbol"], ignore_index=True)


MARKET = market()
RANK = across.rank(close)


def by_pandas(statistic, values, *keys):
    groups = values.groupby(list(keys))
    centred = values - groups.transform("mean")
    found = {
        "rank": lambda: groups.rank(method="min", ascending=False),
        "percentile": lambda: groups.rank(pct=True),
        "zscore": lambda: centred / groups.transform("std").where(groups.transform("nunique") > 1),
        "demean": lambda: centred,
        "scale": lambda: values / values.abs().groupby(list(keys)).transform("sum"),
    }.get(statistic, lambda: groups.transform(statistic))()
    return found.where(values.notna())


def assert_close(found, expected):
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(np.asarray(found, float), expected, 1e-11, 1e-11)


def assert_same(found, expected):
    np.testing.assert_array_equal(np.asarray(found, float), np.asarray(expected, float))


def days(frame=MARKET):
    return rt.read_bars(frame, keep=["style"])


def one_window(closes):
    return {"symbol": list("ABCDE")[: len(closes)], "close": closes}


@pytest.mark.parametrize("by", [None, "field", "mapping", "expression"])
def test_each_statistic_equals_pandas(by):
    groups, keys = {
        None: (None, []),
        "field": ("style", [MARKET["style"]]),
        "mapping": (SECTORS, [MARKET.symbol.map(SECTORS)]),
        "expression": (close > open, [MARKET.close > MARKET.open]),
    }[by]
    found = compute(MARKET, **{it: getattr(across, it)(mom(2), groups) for it in STATISTICS})
    changes = MARKET.groupby("symbol").close.diff(2)
    for statistic in STATISTICS:
        assert_close(found[statistic], by_pandas(statistic, changes, MARKET.date, *keys))


def test_windows_of_thousands_of_symbols_and_thousands_of_windows_equal_pandas():
    for frame in market(9000, 3), market(4, 6000):
        sectors = {name: name[-2:] for name in frame.symbol}
        found = compute(frame, all=across.rank(close), own=across.percentile(close, by=sectors))
        assert_same(found["all"], by_pandas("rank", frame.close, frame.date))
        assert_close(
            found.own, by_pandas("percentile", frame.close, frame.date, frame.symbol.map(sectors))
        )


def test_on_real_trades_it_equals_pandas():
    closed = rt.read_ticks(us_trades()[0]).pipe(rt.bars("5s", watermark="1s"))
    named = {it: getattr(across, it)(close * volume) for it in STATISTICS}
    found = rt.to_frame(closed.pipe(rt.with_indicators(**named)))
    for it in STATISTICS:
        expected = by_pandas(it, found.close * found.volume, found.end)
        np.testing.assert_allclose(found[it].astype(float), expected, 1e-9, 1e-9)


@indicator(start=0.0)
def running_total(total, value):
    return total + value, total + value


NESTED = across.zscore(running_total().of(across.percentile(sma(3).of(across.rank(close)))))


@pytest.mark.parametrize("tier", ["python", "compiled"])
def test_it_nests_under_and_over_built_ins_and_a_users_step(tier):
    ranks = by_pandas("rank", MARKET.close, MARKET.date)
    means = ranks.groupby(MARKET.symbol).transform(lambda each: each.rolling(3).sum() / 3)
    totals = by_pandas("percentile", means, MARKET.date).groupby(MARKET.symbol).cumsum()
    with forced(tier):
        assert_close(NESTED.compute(MARKET), by_pandas("zscore", totals, MARKET.date))


def test_it_nests_hundreds_deep():
    nested = close
    for _ in range(301):
        nested = across.rank(nested)
    assert nested.compute(one_window([5, 9, 7])).tolist() == [3, 1, 2]


def test_a_universe_is_a_where_with_none():
    liquid = MARKET.close.where(MARKET.volume > 300)
    found = across.percentile(where(volume > 300, close, None)).compute(MARKET)
    assert_close(found, by_pandas("percentile", liquid, MARKET.date))


def test_the_mean_of_a_condition_is_the_markets_breadth():
    assert across.mean(close > 1).compute(one_window([1, 2, 3, 4])).tolist() == [0.75] * 4


@pytest.mark.parametrize("tier", ["python", "compiled"])
def test_value_is_one_symbols_in_the_same_window_whatever_its_type(tier):
    own = MARKET[MARKET.symbol == "S3"].set_index("date")
    named = {
        "price": across.value(close, "S3"),
        "rose": across.value(close > open, "S3"),
        "place": across.value(across.rank(close), "S3") + 1,
        "label": across.value("style", "S3"),
    }
    with forced(tier):
        rows = collect(days().pipe(rt.with_indicators(**named)))
    places = by_pandas("rank", MARKET.close, MARKET.date)[MARKET.symbol == "S3"].astype(int) + 1
    columns = own.close, own.close > own.open, places, own["style"]
    expected = dict(zip(own.index, zip(*(it.tolist() for it in columns), strict=True), strict=True))
    assert len(expected) < MARKET.date.nunique()
    assert repr([tuple(row[name] for name in named) for row in rows]) == repr(
        [expected.get(date, (None,) * 4) for date in MARKET.date]
    )


def test_a_symbol_that_never_comes_is_named(caplog):
    assert across.value(close, "SPY").compute(MARKET).isna().all()
    collect(days().pipe(rt.with_indicators(index=across.value(close, "QQQ"))))
    assert "no bar of 'SPY'" in caplog.text
    assert "no bar of 'QQQ'" in caplog.text


@pytest.mark.parametrize(
    ("statistic", "closes", "expected"),
    [
        ("rank", [5, 7, 7], [3, 1, 1]),
        ("rank", [0.0, -0.0, math.inf], [1, 1, None]),
        ("mean", [0.1, 0.1, 0.1], [0.1, 0.1, 0.1]),
        ("zscore", [0.1, 0.1, 0.1], [None] * 3),
        ("zscore", [4], [None]),
        ("zscore", [-1e200, 0, 1e200], [-1, 0, 1]),
        ("zscore", [-(2.0**-700), 0, 2.0**-700], [-1, 0, 1]),
        ("scale", [1, -3, None], [0.25, -0.75, None]),
        ("scale", [0, 0], [None, None]),
        ("scale", [1e308, 1e308], [None, None]),
        ("sum", [1e308, 1e308], [None, None]),
        ("count", [None, None], [None, None]),
    ],
)
def test_small_windows(statistic, closes, expected):
    assert_same(getattr(across, statistic)(close).compute(one_window(closes)), expected)


SCORE = across.scale(
    across.demean(-correl(5).of(across.percentile(open), across.zscore(volume)), by=SECTORS)
)
SCORES = SCORE.compute(MARKET)


def test_the_order_and_the_kind_of_a_frame_change_no_bit():
    assert SCORES.notna().mean() > 0.5
    for frame in MARKET.sample(frac=1, random_state=0), MARKET[::-1], MARKET.sort_values("symbol"):
        assert_same(SCORE.compute(frame).sort_index(), SCORES)
    columns = {name: each.to_numpy() for name, each in MARKET.items()}
    for frame in pl.from_pandas(MARKET), pa.table(MARKET), columns:
        assert_same(compute(frame, score=SCORE)["score"], SCORES)
    assert_same(SCORE.compute(MARKET.set_index(["date", "symbol"])), SCORES)
    assert_same(SCORE.over(MARKET), SCORES)
    assert_same(pickle.loads(pickle.dumps(SCORE)).compute(MARKET), SCORES)
    wide = SCORE.compute(MARKET.drop(columns="style").pivot(index="date", columns="symbol"))
    assert_same(wide.stack().reindex(pd.MultiIndex.from_frame(MARKET[["date", "symbol"]])), SCORES)


def test_symbols_that_are_numbers_go_by_their_text():
    frame = {"permno": [10, 9, 8], "date": ["2025-01-06"] * 3, "close": [1.0, 2.0, 4.0]}
    found = compute(frame, own=across.sum(close, by={10: "a", "9": "a"}), x=across.value(close, 8))
    assert_same(found["own"], [3, 3, None])
    assert_same(found["x"], [4, 4, 4])


def test_daily_rows_of_two_zones_are_compared_by_date():
    dates = pd.bdate_range("2025-03-03", periods=30)  # the two change their clocks apart
    frame = pd.concat(
        pd.DataFrame(
            {"symbol": name, "time": dates.tz_localize(zone).tz_convert("UTC"), "close": price}
        )
        for name, zone, price in [("SAP", "Europe/Berlin", 1), ("KO", "America/New_York", 2)]
    )
    assert across.rank(close).compute(frame).tolist() == [2] * 30 + [1] * 30


def stamped(**times):
    """Return a frame in which each symbol's closes count its rows, from 1."""
    return pd.concat(
        pd.DataFrame({"symbol": name, "close": np.arange(len(each)) + 1.0}, each.rename("date"))
        for name, each in times.items()
    )


def both_ways(frame, indicator):
    piped = rt.read_bars(frame, merge=True).pipe(rt.with_indicators(value=indicator))
    return indicator.compute(frame), rt.to_frame(piped).sort_values(["symbol", "start"]).value


WEEK = pd.bdate_range("2024-07-08", periods=5)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Australia/Sydney"])
def test_histories_of_two_zones_do_not_see_each_others_tomorrow(zone):
    frame = stamped(A=WEEK.tz_localize("America/New_York"), B=WEEK.tz_localize(zone))
    for found in both_ways(frame, across.value(close, "B")):
        assert found.tolist() == [1, 2, 3, 4, 5] * 2


@pytest.mark.parametrize(
    ("first", "second", "zone"),
    [("20h", "15.5h", "UTC"), ("0h", "-13h", "America/New_York")],
    ids=["two closes", "Tokyo's midnight in New York"],
)
def test_daily_bars_whose_dates_are_in_doubt_are_refused(first, second, zone):
    times = [(WEEK + pd.Timedelta(each)).tz_localize(zone) for each in (first, second)]
    frame = stamped(A=times[0], B=times[1])
    with pytest.raises(InputError, match="date cannot be told"):
        RANK.compute(frame)
    with pytest.raises(InputError, match="date cannot be told"):
        collect(rt.read_bars(frame, merge=True).pipe(rt.with_indicators(place=RANK)))


@pytest.mark.parametrize(
    ("every", "holiday", "instead"),
    [("W-MON", "01-15", "01-16"), ("W-FRI", "03-29", "03-28"), ("BME", "03-29", "03-28")],
)
def test_a_week_or_a_month_is_one_window_though_a_holiday_moves_a_stamp(every, holiday, instead):
    dates = pd.date_range("2024-01-01", periods=20, freq=every)
    frame = stamped(A=dates, B=dates.where(dates != f"2024-{holiday}", f"2024-{instead}"))
    for found in both_ways(frame, across.sum(close)):
        assert found.tolist() == list(range(2, 42, 2)) * 2


def test_sessions_from_open_to_close_go_by_their_date():
    hours = {"A": ("13h", "20h"), "B": ("7.25h", "15h")}
    frame = stamped(
        **{name: (WEEK + pd.Timedelta(it[0])).tz_localize("UTC") for name, it in hours.items()}
    )
    lengths = {
        name: pd.Timedelta(end) - pd.Timedelta(start) for name, (start, end) in hours.items()
    }
    frame = frame.rename_axis("start").reset_index()
    frame["time"] = frame["end"] = frame.start + frame.symbol.map(lengths)
    piped = rt.read_bars(frame, merge=True, width="1d").pipe(
        rt.with_indicators(x=across.sum(close))
    )
    assert across.sum(close).compute(frame).tolist() == [2, 4, 6, 8, 10] * 2
    assert rt.to_frame(piped).x.tolist() == sorted([2, 4, 6, 8, 10] * 2)


def test_a_short_bar_is_compared_though_one_symbol_lacks_the_next():
    hours = pd.to_timedelta([9.5, 10, 11, 12, 13], "h")
    times = pd.DatetimeIndex([day + hour for day in WEEK for hour in hours])
    for found in both_ways(stamped(A=times, B=times.delete(11)), across.count(close)):
        assert found.tolist() == [2] * 11 + [1] + [2] * 37


def test_a_blank_is_no_group():
    frame = one_window([1, 2, 3]) | {"sector": ["", "", "tech"]}
    assert_same(across.count(close, by="sector").compute(frame), [None, None, 1])


def test_a_stock_operator_that_ends_the_stream_loses_no_window():
    early = MARKET[MARKET.date < "2025-02-03"]
    cut = rt.parse_time("2025-02-03")
    for first in ops.take(len(early)), ops.take_while(lambda bar: bar.start < cut):
        rows = rt.to_frame(days().pipe(first, rt.with_indicators(place=RANK)))
        assert_same(rows.place, by_pandas("rank", early.close, early.date))


def test_merged_bars_keep_their_last_window():
    def weeks(name):
        return days(MARKET[MARKET.symbol == name]).pipe(rt.bars("1w"))

    merged = rt.merge(weeks("S1"), weeks("S2"))
    bars = rt.to_frame(merged).sort_values(["end", "symbol"])
    rows = rt.to_frame(merged.pipe(rt.with_indicators(place=RANK)))
    assert_same(rows.place, by_pandas("rank", bars.close, bars.end))


def test_a_bar_that_comes_twice_is_refused_after_the_windows_before_it():
    rows, overlapping = [], rt.merge(days(MARKET[:100]), days(MARKET[90:]))
    with pytest.raises(InputError, match=f"'{MARKET.symbol[90]}'.*comes twice"):
        overlapping.pipe(rt.with_indicators(place=RANK)).subscribe(rows.append)
    assert len(rows) == (MARKET.date < MARKET.date[90]).sum()


@pytest.mark.parametrize("kind", [list, iter])
def test_a_history_of_bars_may_come_symbol_by_symbol(kind):
    history = sorted(collect(rt.read_bars(MARKET, ignore="style")), key=lambda bar: bar.symbol)
    feed = [Tick("S1", rt.parse_time("2025-04-01"), 1.0)]
    ranked = rt.bars("1d", watermark="1s"), rt.with_indicators(place=RANK)
    rows = rt.to_frame(rt.live(lambda: feed, history=kind(history)).pipe(*ranked))
    assert_same(rows.place, by_pandas("rank", MARKET.close, MARKET.date))


def test_a_frame_of_our_own_bars_goes_by_their_windows_and_not_by_when_they_closed():
    bars = rt.to_frame(rt.read_ticks(SAMPLE).pipe(rt.bars("5min")))
    assert bars.time.nunique() > bars.start.nunique()
    assert_same(across.rank(volume).compute(bars), by_pandas("rank", bars.volume, bars.start))


@pytest.mark.parametrize("tier", ["python", "compiled"])
def test_a_pipeline_gives_the_bits_of_compute(tier):
    with forced(tier):
        rows = rt.to_frame(days().pipe(rt.with_indicators(score=SCORE, nested=NESTED)))
    assert_same(rows.score, SCORES)
    assert_same(rows.nested, NESTED.compute(MARKET))


def test_a_rank_is_an_integer_and_has_that_type_in_an_empty_result():
    ranked = days().pipe(rt.with_indicators(place=across.rank(close, by="style")))
    assert type(collect(ranked)[0].place) is int
    assert rt.to_frame(ranked.pipe(rt.only_where(close < 0)), "arrow")["place"].type == pa.int64()


def test_filters_signals_and_backtests_equal_those_of_a_column():
    with_column = rt.read_bars(MARKET.assign(score=SCORES), keep=["score"])
    for make in [
        lambda x: rt.only_where(x > 0),
        lambda x: rt.crossovers(x, 0),
        lambda x: rt.backtest(x.fill(0), cost_bps=2),
    ]:
        found = rt.to_frame(rt.read_bars(MARKET, ignore="style").pipe(make(SCORE)))
        expected = rt.to_frame(with_column.pipe(make(field("score"))))
        assert len(found) > 20
        pd.testing.assert_frame_equal(found, expected[found.columns])


def test_only_where_passes_bars_on_as_bars():
    top = collect(rt.read_bars(MARKET, ignore="style").pipe(rt.only_where(across.rank(close) == 1)))
    assert {type(bar) for bar in top} == {rt.Bar}


def test_a_sweep_equals_its_backtests_though_it_works_in_parts(monkeypatch):
    monkeypatch.setattr(grid_stage, "_VALUES_AT_ONCE", 1)
    monkeypatch.setattr(grid_stage, "_FEWEST_BARS_AT_ONCE", 7)

    def strongest(period, count):
        return across.rank(mom(period)) <= count

    table = rt.sweep(days(), strongest, {"period": [1, 3], "count": [2, 5]})
    for row in table.to_dict("records"):
        position = strongest(row["period"], row["count"])
        stats = rt.performance(days().pipe(rt.backtest(position))).stats
        assert (row["pnl"], row["trades"]) == (pytest.approx(stats["pnl"]), stats["trades"])


def test_a_chart_of_one_symbol_ranks_it_among_all():
    frame = MARKET.assign(place=by_pandas("rank", MARKET.close, MARKET.date))
    by_symbol = MARKET.drop(columns="style").sort_values(["symbol", "date"])
    drawn = rt.chart(by_symbol, symbol="S3", place=across.rank(close))
    expected = rt.chart(rt.read_bars(frame, keep=["place"], ignore="style"), symbol="S3")
    assert page_values(drawn._layout) == page_values(expected._layout)


def test_a_report_draws_the_rank_that_a_position_compares(tmp_path):
    result = rt.performance(days().pipe(rt.backtest(across.rank(mom(2)) <= 3)))
    result.report(tmp_path / "report.html")
    assert '"across.rank(mom(2))"' in (tmp_path / "report.html").read_text()


def test_a_report_of_some_symbols_draws_no_line_that_did_not_trade(tmp_path, caplog):
    for position in across.rank(close, by={"S1": 1}) == 1, close > across.value(close, "S1"):
        result = rt.performance(days().pipe(rt.backtest(position), rt.only_where(symbol == "S2")))
        caplog.clear()
        result.report(tmp_path / "report.html")
        assert caplog.text == ""
    assert '"across.value(' not in (tmp_path / "report.html").read_text()


def test_the_console_shows_it():
    source = ticks({"LOW": [1, 2, 3], "TOP": [7, 8, 9]})
    ranked = source.pipe(rt.bars(watermark="1s"), rt.with_indicators(total=across.sum(close)))
    frame = Watched(ranked).frame(120, 24)
    assert "total" in line_with(frame, "Watch")
    assert "12" in line_with(frame, "LOW ")


LIVE = compose(
    rt.bars("10s", watermark="8s", flush=True),
    rt.with_indicators(nested=NESTED, own=across.demean(close, by={"A": 1, "B": 1, "C": 2})),
)


def test_live_gives_the_bits_of_compute_on_its_bars():
    feed = random_ticks(0, 300, disorder=0)
    rows = rt.to_frame(rt.live(lambda: feed[100:], history=feed[:100], reconnect=False).pipe(LIVE))
    assert len(rows) > 100
    assert_same(rows.nested, NESTED.compute(rows[["symbol", "start", "close"]]))


@pytest.mark.parametrize("seed", range(2))
def test_cuts_and_restarts_change_nothing(seed):
    query = compose(LIVE, rt.only_where(across.rank(mom(1)) < 3), rt.backtest(across.rank(close)))
    assert_cuts_change_nothing(query, random_ticks(seed, 150, disorder=4), seed)


def test_its_state_does_not_grow_with_the_rows():
    few, many = (state_size(LIVE, random_ticks(0, count)) for count in (500, 5000))
    assert many < 1.5 * few


def test_a_checkpoint_goes_on_and_refuses_another_mapping(tmp_path):
    def scores(rows, score=SCORE):
        MARKET.drop(columns="style")[:rows].to_csv(tmp_path / "days.csv", index=False)
        saved = rt.with_indicators(score=score), rt.checkpoint(tmp_path / "saved")
        return [row.score for row in collect(rt.read_bars(tmp_path / "days.csv").pipe(*saved))]

    cut = MARKET.index[MARKET.date == "2025-02-03"][0]
    found = scores(cut) + scores(len(MARKET))
    assert_same(found, SCORES)
    other = across.scale(
        across.demean(-correl(5).of(across.percentile(open), across.zscore(volume)), by={"S1": 1})
    )
    with pytest.raises(StateError, match="another pipeline"):
        scores(len(MARKET), other)


def test_a_step_that_raises_gives_no_row_of_its_window():
    bad = MARKET[MARKET.date == "2025-02-03"].iloc[3]
    frame = MARKET.assign(volume=MARKET.volume.mask(MARKET.index == bad.name, 0))
    ranks, rows = across.rank(combine(math.log, volume)), []
    with pytest.raises(StepError, match=f"'{bad.symbol}'"):
        days(frame).pipe(rt.with_indicators(place=ranks)).subscribe(rows.append)
    assert_same(
        [row.place for row in rows],
        by_pandas("rank", frame.volume, frame.date)[frame.date < bad.date],
    )
    with pytest.raises(StepError, match=f"'{bad.symbol}'"):
        ranks.compute(frame)


def test_of_replaces_the_value_and_leaves_the_groups():
    for by in "style", SECTORS:
        assert_same(
            across.rank(close, by).of(volume).compute(MARKET),
            across.rank(volume, by).compute(MARKET),
        )


def test_every_part_is_compiled():
    assert rt.explain(SCORE + across.value(close, "S1")).compiled


@pytest.mark.parametrize(
    "operator",
    [
        rt.with_indicators(place=RANK),
        rt.only_where(RANK == 1),
        rt.crossovers(RANK, 2),
        rt.backtest(RANK == 1),
        lambda bars: rt.sweep(bars, lambda count: count >= RANK, {"count": [1]}),
        lambda bars: rt.chart(bars, place=RANK),
    ],
)
def test_windows_that_are_not_known_to_be_complete_are_refused(operator):
    with pytest.raises(ParameterError, match=r"watermark.*merge"):
        operator(rt.read_ticks(SAMPLE).pipe(rt.bars()))
    with pytest.raises(ParameterError, match="takes bars"):
        operator(rt.read_ticks(SAMPLE))


@pytest.mark.parametrize(
    "run",
    [
        lambda: RANK.start(),
        lambda: sma(2).of(RANK).over([1, 2]),
        lambda: RANK.over([Tick("A", 0, 1.0)]),
        lambda: RANK.over(pd.Series([1.0, 2.0])),
        lambda: RANK.accumulator(RANK.seed, 1.0),
        lambda: RANK.compute([1, 2]),
        lambda: compute(MARKET[MARKET.symbol == "S1"][["date", "close"]], place=RANK),
        lambda: days().pipe(rt.windows(rt.tumbling("1w"), mean=moving("mean").of(RANK))),
    ],
)
def test_one_symbol_alone_says_why_it_cannot(run):
    with pytest.raises(ParameterError, match="compares all symbols of a window"):
        run()


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (MARKET[["symbol", "close"]], "has no times.*add a column 'date'"),
        (pd.read_csv(SAMPLE), "these are ticks"),
        (MARKET.iloc[[0, 1, 1]], "row 2 is a second of"),
        (MARKET.assign(date=MARKET.date.mask(MARKET.index == 5)), "row 5 has none"),
    ],
)
def test_a_frame_whose_windows_cannot_be_told_is_refused(frame, cause):
    with pytest.raises(InputError, match=cause):
        RANK.compute(frame)


def test_an_empty_frame_gives_an_empty_column():
    assert len(compute(MARKET[:0], score=SCORE, x=across.value(close, "S1"))) == 0


def test_a_by_that_names_no_field_is_refused():
    ranks = across.rank(close, by="sector")
    with pytest.raises(InputError, match=r"no field 'sector'.*style"):
        days().pipe(rt.with_indicators(place=ranks))
    with pytest.raises(InputError, match=r"no field 'sector'.*style"):
        ranks.compute(MARKET)


def test_a_mapping_that_lacks_every_symbol_is_an_error():
    ranks = across.rank(close, by={"s1": "tech"})
    cause = "no group to any of the symbols.*'S0'.*'s1'"
    for run in [
        lambda: ranks.compute(MARKET),
        lambda: collect(days().pipe(rt.with_indicators(place=ranks))),
        lambda: collect(days().pipe(rt.across_symbols(close, by={"s1": "tech"}, place="rank"))),
        lambda: rt.sweep(days(), lambda count: ranks <= count, {"count": [1]}),
    ]:
        with pytest.raises(InputError, match=cause):
            run()


def test_a_feed_gets_that_error_though_it_never_ends():
    def endless():
        for minute in range(10**9):
            yield Tick("A", minute * 60 * 10**9, 1.0)

    ranked = rt.with_indicators(place=across.rank(close, by={"a": "tech"}))
    with pytest.raises(InputError, match="no group to any"):
        collect(rt.live(endless).pipe(rt.bars(watermark="1s"), ranked))


def test_a_mapping_whose_symbols_list_late_is_no_error():
    late = MARKET.groupby("symbol").date.min().idxmax()
    rows = collect(days().pipe(rt.with_indicators(place=across.rank(close, by={late: "tech"}))))
    assert {(row.symbol == late, row.place) for row in rows} == {(True, 1), (False, None)}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: across(close), r"across\.rank\(close\)"),
        (lambda: across.rank(3), "expected an indicator"),
        (lambda: across.rank(close, by={}), "empty mapping"),
        (lambda: across.rank(close, by=["tech"]), "a field's name or a mapping"),
        (lambda: across.rank(close, by=MARKET), "a field's name or a mapping"),
        (lambda: across.rank(close, by={"tech": ["A"]}), "each symbol one group"),
        (lambda: across.rank(close, by=pd.Series([1, 2], ["A", "A"])), "each symbol one group"),
        (lambda: across.value(close, symbol), "takes a symbol"),
    ],
)
def test_a_wrong_call_is_refused(make, cause):
    with pytest.raises(ParameterError, match=cause):
        make()


@pytest.mark.parametrize("by", [None, "sector"])
def test_ranks_tell_apart_values_that_differ_in_their_last_bits(by):
    chance = np.random.default_rng(0)
    near = chance.choice([1.0, -1.0, 1e-310, 1e308], 6000).view(np.int64) + chance.integers(
        0, 9, 6000
    )
    closes = np.where(chance.random(6000) < 0.1, chance.choice([0.0, -0.0], 6000), near.view(float))
    frame = pd.DataFrame({"symbol": np.arange(6000) % 300, "close": closes})
    frame = frame.assign(
        date=pd.date_range("2024", periods=20).repeat(300), sector=frame.symbol % 7
    )
    groups = frame.groupby(["date", by] if by else "date").close
    found = compute(frame, top=across.rank(close, by), share=across.percentile(close, by))
    assert found.top.tolist() == groups.rank("min", ascending=False).tolist()
    assert found.share.tolist() == groups.rank(pct=True).tolist()
