"""Orders at the edges: sessions, suspensions, bad input, and calls that are refused."""

import math

import pandas as pd
import pytest
from reactivex import never

from rxtrading import (
    InputError,
    ParameterError,
    Row,
    backtest,
    bars,
    merge,
    performance,
    portfolio,
    read_bars,
    to_frame,
)
from rxtrading.backtesting.simulation.simulator import LATE_EXITS, PUT_OFF
from rxtrading.core.schema import BARS
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.stream import Stream
from rxtrading.indicators import across, atr, close, field, high, low, sma
from rxtrading.indicators import min as lowest
from tests.backtesting.plain_backtest import bar, source
from tests.support import collect


def days(zone=None, **closes):
    """Flat bars on the weekdays from Monday 2026-03-02. `None` is a day with no bar."""
    frames = [
        pd.DataFrame({"symbol": name, "close": prices}).assign(
            time=pd.bdate_range("2026-03-02", periods=len(prices), tz=zone)
        )
        for name, prices in closes.items()
    ]
    frame = pd.concat(frames).dropna().sort_values("time", kind="stable")
    return frame.assign(open=frame.close, high=frame.close, low=frame.close, volume=1.0)


def changed(row, **fields):
    return Row(row._asdict(), **fields)


FLAT = [changed(bar(day, 100, 100), term=1.0) for day in range(3)]


@pytest.mark.parametrize(
    ("options", "second", "cause"),
    [
        ({"size": "term"}, {"term": math.inf}, "the size of its order is inf"),
        ({"size": "term"}, {"term": -1.0}, r"the size of its order is -1\.0"),
        ({"stop": "term"}, {"term": 0.0}, r"the stop of its order is 0\.0"),
        ({"take": field("term") - 2}, {}, r"the take of its order is -1\.0"),
        ({"trail": "term"}, {"term": math.inf}, "the trail of its order is inf"),
        ({"cost_bps": "term"}, {"term": -1.0}, r"its cost_bps is -1\.0"),
        ({"size": "term"}, {"term": "ten"}, "it is 'ten'"),
    ],
)
def test_a_term_that_makes_no_order_names_the_symbol_and_the_bar(options, second, cause):
    rows, errors = [], []
    given = [changed(FLAT[0], want=0), changed(FLAT[1], want=1, **second), FLAT[2]]
    source(given).pipe(backtest("want", **options)).subscribe(rows.append, errors.append)
    assert len(rows) == 1
    with pytest.raises(InputError, match=f"'A' from 2024-03-02.*{cause}"):
        raise errors[0]


def test_a_bad_term_is_no_error_where_no_order_needs_it():
    given = [FLAT[0], *(changed(each, term=-1.0) for each in FLAT[1:])]
    rows = collect(source(given).pipe(backtest(1, size="term", stop="term")))
    assert [row.units for row in rows] == [0, 0.01, 0.01]


@pytest.mark.parametrize("options", [{"stop": 1}, {"take": 1}, {"trail": 1}, {"limit": 101}])
def test_a_level_needs_the_high_and_the_low(options):
    given = [changed(each, high=None, low=None) for each in FLAT]
    with pytest.raises(InputError, match=r"'A' from 2024-03-02.*has no high or low"):
        collect(source(given).pipe(backtest(1, **options)))


def test_a_stop_on_closes_alone_names_what_the_frame_lacks():
    closes = read_bars(days(A=[10, 10, 10])[["symbol", "time", "close"]])
    with pytest.raises(InputError, match=r"'A' from 2026-03-03.*no open or high or low: "):
        collect(closes.pipe(backtest(1, stop=1, fill="close")))


def test_a_portfolio_withholds_the_whole_window_of_a_bad_bar():
    frame, rows, errors = days(A=[10, 10, 10], B=[20, 20, 20]).reset_index(drop=True), [], []
    frame.loc[3, "open"] = None
    read_bars(frame).pipe(portfolio(0.5)).subscribe(rows.append, errors.append)
    assert [(row.symbol, row.equity) for row in rows] == [("A", 100_000), ("B", 100_000)]
    assert "portfolio cannot trade the bar of 'B' from 2026-03-03" in str(errors[0])


def test_a_delisted_symbol_has_a_row_of_its_own_and_books_its_gap_if_it_returns():
    frame = days(A=[10, 10, *[None] * 11, 4], B=[20] * 14).assign(sector="any", rank=3)
    given = read_bars(frame, keep=["sector", "rank"])
    rows = to_frame(given.pipe(portfolio(0.5, cash=1000))).query("symbol == 'A'")
    assert rows.start.dt.day.tolist() == [2, 3, 17, 19]
    assert rows.units.tolist() == [0, 50, 0, 0]
    assert rows.pnl.tolist() == [0, 0, 0, 50 * (4 - 10)]
    assert rows.equity.tolist() == [1000, 1000, 1000, 700]
    assert (
        rows.sector.isna().tolist() == rows["rank"].isna().tolist() == [False, False, True, False]
    )


def test_a_delisted_row_of_closes_alone_has_no_other_price():
    frame = days(A=[10, *[None] * 10], B=[20] * 11)[["symbol", "time", "close"]]
    rows = to_frame(read_bars(frame).pipe(portfolio(0.5, fill="close")))
    assert rows.iloc[-1][["symbol", "close", "units"]].tolist() == ["A", 10, 0]
    assert rows[["open", "high", "low", "volume"]].isna().all(axis=None)


@pytest.mark.parametrize("price", [7, 11, 13])
def test_a_short_that_doubles_is_ruin_whatever_the_rounding(price):
    given = read_bars(days(A=[price, price, 2 * price, price, price]))
    result = performance(given.pipe(portfolio(-1)))
    assert list(result.trades.reason) == ["ruin"]
    assert result.stats["ruined"]
    assert result.returns.isna().tolist() == [False, False, False, True, True]


def test_an_open_of_zero_is_no_ruin_and_no_gap():
    frame = days(A=[10] * 14, B=[20, 20, *[None] * 11, 18])
    frame.loc[13, ["open", "low"]] = 0
    rows = to_frame(read_bars(frame).pipe(portfolio(0.5, cash=1000)))
    assert rows[["units", "equity"]].values.tolist()[-2:] == [[50, 950], [0, 950]]


def uneven(*spans):
    """Flat bars of a symbol, from 13:07 on one day of March 2026 to 12:27 on another."""
    frame = pd.DataFrame(spans, columns=["symbol", "start", "end", "close"])
    for name, time in (("start", "13:07"), ("end", "12:27")):
        frame[name] = pd.to_datetime([f"2026-03-{day:02} {time}" for day in frame[name]])
    return read_bars(frame.assign(open=frame.close))


def test_an_order_at_the_open_of_a_long_bar_is_not_sized_by_what_came_later():
    given = uneven(
        ("A", 2, 3, 10), ("B", 2, 3, 10), ("A", 3, 4, 10), ("A", 4, 5, 30), ("B", 3, 6, 10)
    )
    with pytest.raises(InputError, match=r"'B' from 2026-03-03.*a later equity"):
        collect(given.pipe(portfolio(0.5)))
    assert collect(given.pipe(portfolio(0.5, fill="close", cash=100)))[-1].equity == 200


def test_the_ten_weekdays_are_counted_from_the_end_of_a_long_bar():
    spans = [("A", day, day + 1, 10) for day in range(2, 20) if day != 12]
    spans.append(("B", 2, 13, 10))
    given = uneven(*sorted(spans, key=lambda span: span[2]))
    assert len(collect(given.pipe(portfolio(0.5, fill="close")))) == len(spans)


def test_rounding_in_a_position_makes_no_order():
    wants = [0.1 + 0.2 - 0.3, 0.3, 0.1 + 0.2, 0.3]
    given = [bar(day, 10 + day, 10 + day, want) for day, want in enumerate(wants)]
    rows = collect(source(given).pipe(backtest("want", fill="close")))
    assert [row.fill_price for row in rows] == [None, 11, None, None]


def test_orders_that_never_fit_are_counted_and_explained(caplog):
    given = read_bars(days(**{f"S{number}": [10] * 3 for number in range(20)}))
    with Scope().subscribing() as scope:
        assert not any(row.units for row in collect(given.pipe(portfolio(1))))
    assert scope.health.counts[PUT_OFF] == 40
    assert "size=1/20" in caplog.text
    caplog.clear()
    assert collect(given.pipe(portfolio(1, size=1 / 20)))[-1].units == 500
    assert not caplog.text


def hours(*stamps):
    frame = pd.DataFrame({"time": pd.to_datetime([f"2026-03-{each}" for each in stamps])})
    prices = dict.fromkeys(["open", "high", "low", "close"], range(10, 10 + len(stamps)))
    frame = frame.assign(symbol="A", **prices)
    return read_bars(frame, width="1h", timezone="CET").pipe(bars("1h", hours="09:00-12:00"))


def test_a_session_with_no_last_bar_is_left_at_the_next_open_and_counted():
    given = hours("02 09:00", "02 10:00", "03 09:00", "03 10:00", "03 11:00")
    with Scope().subscribing() as scope:
        rows = collect(given.pipe(backtest(1, size=143, flat_at_close=True)))
    assert [row.units for row in rows] == [0, 13, 0, 11, 0]
    assert [row.fill_price for row in rows] == [None, 11, 12, 13, 14]
    assert scope.health.counts[LATE_EXITS] == 1


def test_daily_bars_of_two_zones_are_not_filled_at_the_close():
    tokyo, york = days("Asia/Tokyo", A=[10, 10]), days("America/New_York", B=[20, 20])
    both = pd.concat([each.assign(time=each.time.dt.tz_convert("UTC")) for each in (tokyo, york)])
    given = read_bars(both.sort_values("time"), width="1d")
    follows = backtest(across.value(close, "B") > 0, fill="close")
    for query in (portfolio(0.5, fill="close"), follows):
        with pytest.raises(InputError, match=r"'B'.*another's future"):
            collect(given.pipe(query))
        with pytest.raises(ParameterError, match=r"Tokyo.*another's future"):
            merge(read_bars(tokyo), read_bars(york)).pipe(query)
    assert len(collect(given.pipe(backtest(close > 0, fill="close")))) == 4
    assert [row.units for row in collect(given.pipe(portfolio(0.5, cash=40)))] == [0, 0, 2, 1]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: backtest(1, limit=1, trigger=2), "a limit or a trigger, not both"),
        (lambda: backtest(1, trigger=2, fill="close"), 'drop fill="close"'),
        (lambda: backtest(1, stop=0), "stop must be a finite number above zero"),
        (lambda: backtest(1, size=math.inf), "size must be a finite number"),
        (lambda: backtest(1, size=None), "size must be a number"),
        (lambda: backtest(1, stop=pd.Series([1.0])), 'stop="signal"'),
        (lambda: backtest(1, stop=close < sma(20)), "is a condition"),
        (lambda: backtest(1, stop=close - 2 * atr(14)), "is a price"),
        (lambda: backtest(1, stop=low), "low is a price"),
        (lambda: backtest(1, take="high"), "high is a price"),
        (lambda: backtest(1, trail=lowest(10).of(low)), "is a price"),
        (lambda: backtest(1, flat_at_close="yes"), "True or False"),
        (lambda: hours("02 09:00").pipe(backtest(1, stop="dist")), "field for backtest"),
        (lambda: Stream(never(), BARS).pipe(backtest(1, flat_at_close=True)), "trading hours"),
        (lambda: portfolio(1, flat_at_close=True, rebalance="1w"), "waiting overnight"),
        (lambda: portfolio(1, cash=0), "cash must be"),
        (lambda: portfolio(1, max_gross=math.inf), "max_gross must be"),
        (lambda: portfolio(1, lot=0), "lot must be"),
        (lambda: portfolio(1, borrow_bps=-1), "borrow_bps must be"),
        (lambda: portfolio(1, rebalance="M"), '"1mo"'),
        (lambda: Stream(never(), BARS).pipe(portfolio(1)), "portfolio must know when a window"),
    ],
)
def test_a_wrong_call_is_refused_when_it_is_built(make, cause):
    with pytest.raises(ParameterError, match=cause):
        make()


def test_a_distance_of_nearly_the_whole_price_is_questioned_once(caplog):
    for _ in range(2):
        backtest(1, stop=0.93 * close, take=1.12 * close, trail=0.5 * close)
    assert [message.split("write ")[1] for message in caplog.messages] == [
        "0.07 * close",
        "0.12 * close",
    ]


@pytest.mark.parametrize("distance", [1.0 * close, high - low, close - lowest(3).of(low) + 1])
def test_a_distance_may_be_made_of_prices(distance):
    given = [bar(0, 99, 100)] + [bar(day, 100, 100.5) for day in range(1, 5)]
    assert collect(source(given).pipe(backtest(1, size=100, take=distance)))[-1].units == 1
