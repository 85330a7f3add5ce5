"""`compute`: every kind of frame, and the edge at which numbers and times come in."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rxtrading import (
    InputError,
    ParameterError,
    StepError,
    Tick,
    bars,
    compute,
    from_iterable,
    read_bars,
    synthetic_market,
    to_frame,
    with_indicators,
    with_timeframe,
)
from rxtrading.indicators import atr, close, combine, field, macd, mom, outputs, sma, volume, vwap
from tests.support import collect

nan = np.nan
COLUMNS = {"Symbol": ["A", "B", "A", "B", "A"], "CLOSE": [1, 10, 3, 30, 7]}
MEANS = [nan, nan, 2, 20, 5]
SYDNEY = pd.DatetimeIndex(
    [f"2025-01-{day} {hour}:30" for day in (14, 15) for hour in (10, 11)], tz="Australia/Sydney"
).as_unit("ns")
TRADES = {"price": [10.0, 20.0, 40.0, 50.0], "volume": [100.0, 300.0, 100.0, 100.0]}
VWAPS = [10, 17.5, 40, 45]
equal = np.testing.assert_array_equal


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_comes_back_as_its_own_kind_with_each_symbol_apart(kind, tier):
    frame = kind(COLUMNS)
    added = compute(frame, mean=sma(2), o=outputs(now=close, up=close > 5))
    assert type(added) is type(frame)
    equal(added["mean"], MEANS)
    equal(added["o_up"], [0, 1, 0, 1, 1])
    equal(sma(2).compute(frame), MEANS)
    assert "mean" not in getattr(frame, "column_names", frame)


def test_series_and_their_index_are_kept():
    series = pd.Series([1, 3, 7], index=list("zya"))
    pd.testing.assert_series_equal(sma(2).compute(series), pd.Series([nan, 2, 5], series.index))
    assert isinstance(sma(2).compute(pl.Series([1, None, 3])), pl.Series)
    equal(sma(2).compute(pl.Series([1, None, 3])), [nan, nan, 2])
    both = outputs(now=close, before=close.lag()).compute([1, 3])
    assert (both._fields, both.now.dtype) == (("now", "before"), np.float64)


def test_a_symbol_may_be_an_index_level_a_category_or_a_number():
    frame = pd.DataFrame(COLUMNS, index=[5, 5, 3, 2, 1])
    for same in (
        frame.set_index("Symbol", append=True),
        frame.astype({"Symbol": "category"}),
        frame.assign(Symbol=[7, 4, 7, 4, 7]),
        pl.DataFrame(COLUMNS).cast({"Symbol": pl.Categorical}),
        pa.concat_tables([pa.table(COLUMNS)[:3], pa.table(COLUMNS)[3:]]),
    ):
        equal(compute(same, mean=sma(2))["mean"], MEANS)


def test_an_empty_frame_gets_its_columns():
    added = compute(pd.DataFrame(COLUMNS)[:0], m=macd())
    assert list(added) == [*COLUMNS, "m_macd", "m_signal", "m_hist"]
    assert len(added) == 0


def test_research_gets_the_very_values_of_the_stream(tier):
    named = {"atr": atr(3), "m": macd(2, 4, 2), "vwap": vwap(), "odd": volume % 2}
    stream = synthetic_market(20_000, symbols=3).pipe(bars("5min"))
    streamed = to_frame(stream.pipe(with_indicators(**named)))
    assert streamed.m_hist.count() > 100
    pd.testing.assert_frame_equal(compute(to_frame(stream), **named), streamed, check_exact=True)


def test_over_takes_a_frame():
    frame = pd.DataFrame({"High": [3, 5], "Low": [1, 4], "Close": [2, 4]})
    assert atr(1).over(frame) == [None, 3]


def test_numpy_numbers_become_pythons(tier):
    closes = np.array([10, 12, 8, 14], np.uint32)
    ticks = [Tick("A", 0, price) for price in closes]
    assert mom(1).over(closes) == mom(1).over(ticks) == [None, 2, -4, 6]
    streamed = collect(from_iterable(ticks).pipe(with_indicators(x=mom(1))))
    assert [row.x for row in streamed] == [None, 2, -4, 6]
    equal(mom(1).compute(pd.Series([10, 12, None, 8], dtype="UInt32")), [nan, 2, nan, -4])
    record = {"close": np.int32(500), "volume": np.int32(10_000_000)}
    assert (close * volume).over([record]) == [5e9]
    narrow = (5000 + np.sin(np.arange(60))).astype(np.float32)
    assert macd().over(narrow) == macd().over(narrow.tolist())
    equal(macd().compute(narrow), macd().compute(narrow.tolist()))


def test_a_day_is_that_of_the_zone_however_times_are_given(tier):
    zoned = vwap(timezone="Australia/Sydney")
    for frame in (
        {"time": SYDNEY.asi8, **TRADES},
        {"time": list(SYDNEY.to_pydatetime()), **TRADES},
        pd.DataFrame(TRADES, SYDNEY.as_unit("s")),
        pl.from_pandas(pd.DataFrame({"time": SYDNEY.as_unit("ms"), **TRADES})),
    ):
        equal(zoned.compute(frame), VWAPS)
    for times in SYDNEY, SYDNEY.tz_convert("+11:00"), SYDNEY.astype(str):
        equal(vwap().compute(pd.DataFrame(TRADES, times)), VWAPS)
    equal(vwap().compute({"date": [20250114] * 2 + [20250115] * 2, **TRADES}), VWAPS)
    assert zoned.over(pd.DataFrame(TRADES, SYDNEY).itertuples()) == VWAPS


@pytest.mark.parametrize(("unit", "name"), [("s", "seconds"), ("ms", "milliseconds")])
def test_an_epoch_in_another_unit_is_read_in_a_frame_and_refused_in_records(unit, name):
    frame = pd.DataFrame({"time": SYDNEY.as_unit(unit).asi8, **TRADES})
    equal(vwap(timezone="Australia/Sydney").compute(frame), VWAPS)
    with pytest.raises(InputError, match=f"in {name}"):
        vwap().over(frame.to_dict("records"))


def test_later_operators_go_by_the_zone_of_the_bars(tier):
    ticks = from_iterable(list(map(Tick, "AAAA", SYDNEY.asi8.tolist(), *TRADES.values())))
    hourly = ticks.pipe(bars("1h", timezone="Australia/Sydney", flush=True))
    assert [row.x for row in collect(hourly.pipe(with_indicators(x=vwap())))] == VWAPS
    daily = collect(hourly.pipe(with_timeframe("1d", yesterday=close)))
    assert [row.yesterday for row in daily] == [None, None, 20, 20]


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: compute([1, 2], x=sma(2)), ParameterError, "takes a frame"),
        (lambda: compute(COLUMNS, CLOSE=sma(2)), ParameterError, "already taken"),
        (lambda: compute(pl.LazyFrame(COLUMNS), x=sma(2)), ParameterError, "collect"),
        (lambda: sma(2).compute([Tick("A", 0, 1.0)]), ParameterError, "use over"),
        (lambda: (close > close.lag()).compute(pd.Series(["9", "10"])), InputError, "text"),
        (lambda: sma(2).compute({"date": ["Q2", "Q1"] * 2, **TRADES}), InputError, "to datetimes"),
        (lambda: sma(2).compute({"time": [930, 1600] * 2, **TRADES}), InputError, "times of day"),
        (lambda: sma(2).compute({"time": [3, None, 2, 1], **TRADES}), InputError, "row 1 has no"),
        (
            lambda: sma(2).compute({"day": [SYDNEY[0], "2025-01-13"] * 2, **TRADES}),
            InputError,
            "not of one type",
        ),
        (lambda: atr().compute(COLUMNS), InputError, "no field"),
        (lambda: volume.compute([1, 2]), InputError, "needs a frame"),
        (lambda: sma(2).compute({"symbol": ["A", None], "close": [1, 2]}), InputError, "no symbol"),
        (lambda: sma(2).compute({"symbol": ["A"], "close": [1, 2]}), InputError, "one length"),
        (lambda: sma(2).compute({"Close": [1], "CLOSE": [2]}), InputError, "drop one"),
        (lambda: sma(2).compute(np.ones((3, 2))), InputError, "flat"),
        (lambda: combine(lambda x: 1 / (x - 30), close).compute(COLUMNS), StepError, "'B'"),
    ],
)
def test_what_cannot_be_computed_says_why(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


@pytest.mark.parametrize("times", [{}, {"date": SYDNEY[[0, 0, 2, 2]]}, {"date": SYDNEY}])
@pytest.mark.parametrize(
    "symbols", [{"ticker": list("ABAB")}, {"ts_code": list("ABAB")}, {"permno": [14, 11, 14, 11]}]
)
@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_symbols_under_another_name_are_kept_apart(kind, symbols, times):
    times = {name: it.tz_convert(None).to_numpy() for name, it in times.items()}
    equal(sma(2).compute(kind({**symbols, **times, "close": [1, 10, 3, 30]})), MEANS[:4])


def test_a_column_that_behaves_as_symbols_is_used_or_asked_about():
    days = pd.date_range("2026-03-02", periods=30).repeat(2)
    closes = np.tile([25.0, 130.0], 30) + np.arange(60) / 10
    frame = pd.DataFrame({"day": days, "key": [7203, 6758] * 30, "close": closes})
    expected = frame.groupby("key").close.transform(lambda it: it.rolling(2).mean())
    np.testing.assert_allclose(sma(2).compute(frame), expected)

    few = pd.DataFrame({"date": days[:4], "key": [7, 6, 7, 6], "close": [10, 10, 12, 12]})
    with pytest.raises(InputError, match=r"'key' behave as symbols.*rename.*add a column"):
        sma(2).compute(few)
    equal(sma(2).compute(few.rename(columns={"key": "symbol"})), [nan, nan, 11, 11])
    equal(sma(2).compute(few.assign(symbol="A")), [nan, 10, 11, 12])


def test_bars_of_one_time_with_no_symbols_are_asked_about():
    both = pd.DataFrame({"close": [1, 3, 10, 30]}, SYDNEY[[0, 1, 0, 1]])
    with pytest.raises(InputError, match=r"same time .* add a column 'symbol'"):
        sma(2).compute(both)
    equal(sma(2).compute(both.assign(symbol=list("AABB"))), [nan, 2, nan, 20])


def test_dates_of_an_unknown_name_that_are_in_no_order_are_asked_about():
    frame = pd.DataFrame({"due": SYDNEY[[2, 0, 1]], "close": [1, 3, 7]})
    with pytest.raises(InputError, match=r"order of 'due': .* rename it 'date'; if not, drop it"):
        sma(2).compute(frame)
    equal(sma(2).compute(frame.rename(columns={"due": "date"})), [4, nan, 5])
    equal(sma(2).compute(frame.drop(columns="due")), [nan, 2, 5])


def test_a_ticks_price_of_zero_is_no_trade_but_a_close_may_be_anything(caplog):
    ticks = pd.DataFrame({"price": [1, 0, 3, -5]}, SYDNEY)
    equal(sma(2).compute(ticks), [nan, nan, 2, nan])
    assert "2 ticks are no trades" in caplog.text
    assert sma(2).of(volume).over(ticks.assign(volume=[2, 99, 4, 99])[::-1]) == [
        None,
        3,
        None,
        None,
    ]
    equal(sma(2).compute(ticks.rename(columns={"price": "close"})), [nan, 0.5, 1.5, -1])


def test_a_frames_times_stand_in_for_the_end_that_it_lacks():
    hours = field("end") - field("start")
    equal(hours.compute(pd.DataFrame(TRADES, SYDNEY)), [0] * 4)
    equal(hours.compute({"start": [0, 5], "end": [5, 7]}), [5, 2])


def test_a_side_or_a_trades_id_is_no_symbol():
    trades = {"time": SYDNEY[[0, 0, 1, 1]], "side": ["buy", "sell"] * 2, "id": [5, 6, 7, 8]}
    equal(sma(2).compute({**trades, "price": [10, 12, 10, 14]}), [nan, 11, 11, 12])


def two_levels():
    """Synthetic bars as yfinance gives them, of which B's first is missing."""
    days = pd.date_range("2026-03-02", periods=3, name="Date")
    fields = ["Open", "High", "Low", "Close", "Volume"]
    each = {"A": [1.0, 3, 7], "B": [nan, 10, 30]}
    frames = {name: pd.DataFrame(dict.fromkeys(fields, it), days) for name, it in each.items()}
    return pd.concat(frames, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_frame_with_columns_for_each_symbol_gets_columns_for_each(swapped):
    wide = two_levels().swaplevel(axis=1) if swapped else two_levels()
    added = compute(wide, mean=sma(2))
    assert added.columns.names == wide.columns.names
    means = added.xs("mean", axis=1, level="Price")
    equal(means[["A", "B"]].T, [[nan, 2, 5], [nan, nan, 20]])
    equal(sma(2).compute(wide), means)
    equal(sma(2).compute(wide[::-1].reset_index()), means[::-1])
    assert sma(2).over(wide)[1:] == [{"A": 2, "B": None}, {"A": 5, "B": 20}]
    streamed = to_frame(read_bars(wide).pipe(with_indicators(x=vwap().restart("1w"))))
    equal(vwap().restart("1w").compute(wide), streamed.pivot(index="start", columns="symbol").x)


@pytest.mark.parametrize("names", [["Date", "Ticker"], [None, None]])
def test_the_level_that_stacking_makes_holds_the_symbols(names):
    stacked = two_levels().stack(future_stack=True).rename_axis(names)
    for rows in stacked, stacked.Close:
        equal(sma(2).compute(rows), [nan, nan, 2, nan, 5, 20])


def test_equal_indicators_get_columns_of_their_own(tier):
    added = compute(COLUMNS, a=sma(2), b=sma(2))
    added["a"][:] = 0
    equal(added["b"], MEANS)


def test_decimals_dates_and_masks_are_read():
    equal(sma(2).compute(np.ma.array([1, 99, 3], mask=[0, 1, 0])), [nan, nan, 2])
    equal(vwap().compute({"date": SYDNEY.date, **TRADES}), VWAPS)
    equal(sma(2).compute(pl.Series([None, Decimal("1.5"), Decimal("2.5")])), [nan, nan, 2])


@pytest.mark.parametrize("rows", [[5, 4, 3, 2, 1, 0], [4, 1, 0, 5, 3, 2], [1, 3, 5, 0, 2, 4]])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_rows_are_taken_in_time_order_and_come_back_in_the_frames(kind, rows, tier):
    frame = pd.DataFrame(
        {"symbol": list("ABABAB"), "Date": SYDNEY[:3].repeat(2), "close": [1, 10, 3, 30, 7, 70]}
    )
    some, means = kind(frame.iloc[rows]), np.array([nan, nan, 2, 20, 5, 50])[rows]
    added = compute(some, mean=sma(2), same=sma(2))
    equal(added["mean"], means)
    equal(added["close"], frame.close[rows])
    assert sma(2).over(some) == [None if np.isnan(it) else it for it in means]


def test_trades_of_one_time_are_turned_with_a_frame_that_runs_newest_first():
    trades = pd.Series([4, 3, 2, 1], SYDNEY[[2, 1, 1, 0]])
    equal(close.lag().compute(trades), [3, 2, 1, nan])


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-03-03", "2026-03-02"],
        ["12/24/2026", "01/05/2026"],
        ["02/01/2026", "01/01/2026"],
        [1_772_500_000, 1_772_400_000],
        [20260303, 20260302],
        [2, 1],
        pd.to_datetime(["2026-03-03", "2026-03-02"]),
        pd.to_datetime(["2026-03-03", "2026-03-02"]).date,
        pd.PeriodIndex(["2026-03", "2026-02"], freq="M"),
    ],
    ids=str,
)
@pytest.mark.parametrize("as_index", [False, True])
def test_dates_as_text_or_numbers_show_a_frames_order_too(dates, as_index):
    frame = pd.DataFrame({"Date": dates, "Close": [1.0, 2.0]})
    equal(sma(2).compute(frame.set_index("Date") if as_index else frame), [1.5, nan])


def test_dates_whose_order_depends_on_the_country_are_asked_about():
    frame = pd.DataFrame({"Date": ["01/02/2026", "02/01/2026"], "Close": [1.0, 2.0]})
    with pytest.raises(InputError, match="day or the month first: convert them to datetimes"):
        sma(2).compute(frame)
    equal(sma(2).compute(frame.assign(Date=pd.to_datetime(frame.Date, dayfirst=True))), [1.5, nan])


@pytest.mark.parametrize("clock", ["Time", "Heure"])
def test_a_clock_beside_the_dates_puts_a_days_rows_in_order(clock):
    times = {"Date": ["2026-03-02"] * 3, clock: ["10:00", "9:30", "11:00"]}
    equal(close.lag().compute({**times, "close": [11, 10, 12]}), [10, nan, 11])


@pytest.mark.parametrize("tickers", [["OPEN", "AAPL"], ["OPEN", "LOW"]])
@pytest.mark.parametrize("swapped", [False, True])
def test_tickers_that_look_like_fields_are_still_symbols(tickers, swapped):
    columns = pd.MultiIndex.from_product([["Close"], tickers])
    wide = pd.DataFrame([[1, 10], [3, 30]], SYDNEY[:2], columns)
    means = sma(2).compute(wide.swaplevel(axis=1) if swapped else wide)
    equal(means[tickers], [[nan, nan], [2, 20]])


@pytest.mark.parametrize(
    "days", [["2026-03-03", "2026-03-02"], [20260303, 20260302], SYDNEY[[2, 0]].date]
)
def test_dates_of_an_unknown_name_beside_a_clock_are_found_as_a_reader_finds_them(days):
    frame = pd.DataFrame({"Session": days, "Time": "16:00", "Close": [100.0, 101.0]})
    assert [bar.close for bar in collect(read_bars(frame, symbol_name="A"))] == [101, 100]
    equal(sma(2).compute(frame), [100.5, nan])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_lists_is_passed_over(kind):
    trades = kind({"conditions": [[12], [12, 37], []], "price": [10.0, 12.0, 16.0]})
    equal(sma(2).compute(trades), [nan, 11, 14])


def test_times_that_nanoseconds_cannot_hold_are_refused():
    bars = dict.fromkeys(["high", "low", "close", "volume"], np.ones(2))
    with pytest.raises(InputError, match="1678 to 2261"):
        vwap().compute(bars | {"time": np.array(["1500-01-01", "1500-01-02"], "M8[s]")})


SPLIT_BARS = {"Close": [100.0, 102.0, 51.0], "Adj Close": [50.0, 51.0, 51.0]}


def test_a_split_is_refused_as_the_readers_refuse_it_and_the_advice_works():
    frame = pd.DataFrame(SPLIT_BARS, pd.date_range("2024-01-02", periods=3, name="Date"))
    for run in (lambda it: compute(it, change=mom(1)), mom(1).compute):
        with pytest.raises(InputError, match=r"row 2: .* show a split"):
            run(frame)
    scaled = to_frame(read_bars(frame.assign(symbol="A"), adjusted=True))
    assert compute(scaled, change=mom(1)).change.tolist()[1:] == [1, 0]
    as_they_stand = compute(frame.drop(columns="Adj Close"), change=mom(1))
    assert as_they_stand.change.tolist()[1:] == [2, -51]
    assert compute(frame, factor=field("Adj Close") / close).factor.tolist() == [0.5, 0.5, 1]


def test_symbols_with_different_adjustments_show_no_split():
    frame = pd.DataFrame({"symbol": [*"ABAB"], "close": [100.0, 10, 102, 11]})
    frame["adj_close"] = frame.close * [0.5, 1, 0.5, 1]
    assert compute(frame, change=mom(1)).change.tolist()[2:] == [2, 1]


def test_a_frame_of_closes_by_symbol_gets_advice_that_works():
    closes = pd.DataFrame({"A": [1.0, 3], "B": [10.0, 30]}, pd.date_range("2024-01-02", periods=2))
    with pytest.raises(InputError, match=r"to_frame\(read_bars\(frame\)\)"):
        compute(closes, mean=sma(2))
    assert compute(to_frame(read_bars(closes)), mean=sma(2))["mean"].tolist()[2:] == [2, 20]
