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
    synthetic_market,
    to_frame,
    with_indicators,
    with_timeframe,
)
from rxtrading.indicators import atr, close, combine, macd, mom, outputs, sma, volume, vwap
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
    equal(vwap().compute(pd.DataFrame(TRADES, SYDNEY)), VWAPS)
    assert zoned.over(pd.DataFrame(TRADES, SYDNEY).itertuples()) == VWAPS


@pytest.mark.parametrize(("unit", "name"), [("s", "seconds"), ("ms", "milliseconds")])
def test_an_epoch_in_another_unit_is_refused(unit, name):
    frame = pd.DataFrame({"time": SYDNEY.as_unit(unit).asi8, **TRADES})
    with pytest.raises(InputError, match=f"in {name}"):
        vwap().compute(frame)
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
        (lambda: vwap().compute({"date": [20250114] * 4, **TRADES}), InputError, "be a date"),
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


def test_symbols_under_another_name_are_not_mixed_in_silence(caplog):
    sma(2).compute({"Ticker": ["A", "A"], "close": [1, 2]})
    assert not caplog.text
    sma(2).compute(pd.DataFrame({"Ticker": ["A", "B"], "close": [1, 2]}).set_index("Ticker"))
    sma(2).compute(pd.Series([1, 2], pd.MultiIndex.from_arrays([[1, 1], ["A", "B"]])))
    assert caplog.text.count('name that column or level "symbol"') == 2


def test_equal_indicators_get_columns_of_their_own(tier):
    added = compute(COLUMNS, a=sma(2), b=sma(2))
    added["a"][:] = 0
    equal(added["b"], MEANS)


def test_decimals_dates_and_masks_are_read():
    equal(sma(2).compute(np.ma.array([1, 99, 3], mask=[0, 1, 0])), [nan, nan, 2])
    equal(vwap().compute({"date": SYDNEY.date, **TRADES}), VWAPS)
    equal(sma(2).compute(pl.Series([None, Decimal("1.5"), Decimal("2.5")])), [nan, nan, 2])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_frame_that_runs_newest_first_gets_a_warning(kind, caplog):
    by_symbol = pd.DataFrame({"symbol": list("BBAA"), "Date": SYDNEY[[2, 3, 0, 1]], **TRADES})
    sma(2).compute(kind(by_symbol))
    assert not caplog.text
    sma(2).compute(kind(by_symbol[::-1]))
    sma(2).compute(pd.Series(TRADES["price"], SYDNEY[::-1]))
    assert caplog.text.count("sort it by time") == 2


@pytest.mark.parametrize(
    ("dates", "warns"),
    [
        (["2026-03-03", "2026-03-02"], True),
        (["12/24/2026", "01/05/2026"], True),
        (["01/02/2026", "02/01/2026"], False),  # which is later depends on the country
        (["2026-03-02", "2026-03-03"], False),
        ([1_772_500_000, 1_772_400_000], True),
        (pd.to_datetime(["2026-03-03", "2026-03-02"]), True),
    ],
)
@pytest.mark.parametrize("as_index", [False, True])
def test_dates_as_text_or_numbers_show_a_frames_order_too(dates, warns, as_index, caplog):
    frame = pd.DataFrame({"Date": dates, "Close": [1.0, 2.0]})
    compute(frame.set_index("Date") if as_index else frame, mean=sma(2))
    assert ("newer to older" in caplog.text) == warns
