"""`performance`: the stats, the equity and the trades."""

import numpy as np
import pandas as pd
import pytest
from reactivex import operators

from rxtrading import ParameterError, backtest, bars, performance, read_ticks
from rxtrading.indicators import ema
from tests.backtesting.plain_backtest import (
    WANT,
    bar,
    plain_rows,
    plain_stats,
    plain_trades,
    random_bars,
    source,
)
from tests.backtesting.test_backtest import WORKED
from tests.plain_loop import HOUR
from tests.support import SAMPLE, collect, us_trades

RATIOS = ("sharpe", "sortino", "win_rate", "profit_factor")
YEARLY = ("cagr", "volatility", "calmar")


def of_closes(*closes, **options):
    """Ten units, bought at 100 on the first day's open."""
    given = [bar(-1, 100, 100), *(bar(day, 100, close) for day, close in enumerate(closes))]
    return performance(source(given).pipe(backtest(1, size=1000), operators.skip(1)), **options)


def test_the_worked_example_is_one_trade():
    result = performance(source(WORKED).pipe(backtest("want", size=1000, cost_bps=10)))
    assert result.trades.to_dict("records") == [
        {
            **{"symbol": "A", "side": "long", "status": "closed"},
            **{"start": pd.Timestamp("2024-03-02"), "end": pd.Timestamp("2024-03-04")},
            **{"entry_price": 100, "exit_price": 125, "units": 10, "costs": 2.25, "pnl": 247.75},
            "reason": "signal",
        }
    ]
    assert list(result.equity.equity) == [1000, 1099, 1299, 1247.75]
    assert list(result.equity.time) == list(pd.date_range("2024-03-01", periods=4))
    expected = {"pnl": 247.75, "costs": 2.25, "trades": 1, "win_rate": 1, "profit_factor": None}
    expected |= {"exposure": 0.5, "capital": 1000, "peak_gross": 1300}
    assert expected.items() <= result.stats.items()
    assert "peak_gross          1,300.00" in repr(result)


def test_a_loss_on_the_first_bar_counts_as_drawdown():
    result = of_closes(80, 88, 66, 99)
    assert list(result.equity.equity) == [800, 880, 660, 990]
    assert list(result.equity.drawdown) == pytest.approx([0.2, 0.12, 0.34, 0.01])
    assert result.stats["max_drawdown"] == pytest.approx(0.34)
    assert result.stats["sharpe"] == pytest.approx(1.72597, abs=1e-5)


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("seed", range(6))
def test_stats_and_trades_equal_the_plain_loop(seed, fill):
    given, terms = random_bars(seed), {"size": 500, "cost_bps": 7, "fill": fill}
    basis = {"timezone": [None, "America/New_York", "Asia/Tokyo"][seed % 3], "days_per_year": 365}
    rows = plain_rows(given, [each.want for each in given], **terms)
    result = performance(source(given).pipe(backtest(WANT, **terms)), **basis)
    expected = plain_stats(rows, 1500, **basis)
    assert list(result.stats) == list(expected)
    assert result.stats == pytest.approx(expected, rel=1e-9)
    assert result.equity.drawdown.max() == result.stats["max_drawdown"]

    closed, still_open = plain_trades(rows)
    when = "end" if fill == "close" else "start"
    for status, trades in ("closed", closed), ("open", still_open):
        found = result.trades.query("status == @status").sort_values(["symbol", "start"])
        trades.sort(key=lambda trade: (trade["first"]["symbol"], trade["first"]["start"]))
        assert [time.value for time in found.start] == [each["first"][when] for each in trades]
        exit = "fill_price" if status == "closed" else "close"
        assert list(found.exit_price) == [each["last"][exit] for each in trades]
        for name in "pnl", "costs":
            assert list(found[name]) == pytest.approx([each[name] for each in trades])
    assert result.trades.pnl.sum() == pytest.approx(result.stats["pnl"])


def test_on_real_trades_it_equals_the_plain_loop_in_the_zone_of_the_bars():
    zone = "Asia/Kolkata"  # its midnight falls within New York's trading day
    closed = read_ticks(us_trades()[:2], timezone="America/New_York").pipe(bars(timezone=zone))
    given = collect(closed)
    frame = pd.DataFrame(given)

    def plain_ema(closes, period):
        seeded = pd.concat([pd.Series([closes[:period].mean()]), closes[period:]])
        return seeded.ewm(span=period, adjust=False).mean().set_axis(closes.index[period - 1 :])

    closes = frame.groupby("symbol").close
    above = closes.transform(plain_ema, 5) > closes.transform(plain_ema, 20)
    expected = plain_stats(plain_rows(given, above, cost_bps=1), 40_000, timezone=zone)
    result = performance(closed.pipe(backtest(ema(5) > ema(20), cost_bps=1)))
    assert expected["trades"] > 20
    assert result.stats == pytest.approx(expected, rel=1e-9)
    assert str(result.equity.time.dt.tz) == zone


def test_all_symbols_of_one_moment_are_taken_together():
    given = [bar(0, 100, 100, 1, "A"), bar(1, 100, 50, 1, "A")]
    given += [bar(0, 100, 100, -1, "B"), bar(1, 100, 50, -1, "B")]
    assert performance(source(given).pipe(backtest("want"))).stats["max_drawdown"] == 0


def test_a_long_bar_counts_on_the_day_in_which_it_ends():
    hours = [bar(hour, 100, 100 + hour, 1, "A", HOUR) for hour in range(72)]
    result = performance(source([*hours, bar(0, 1, 1, 0, "B", 48 * HOUR)]).pipe(backtest("want")))
    returns = pd.Series([20_000, 22_300, 24_700, 27_100]).pct_change()
    assert result.stats["sharpe"] == pytest.approx(returns.mean() / returns.std() * 252**0.5)


@pytest.mark.parametrize(
    ("make", "none"),
    [
        (lambda: performance(source(WORKED).pipe(backtest(0))), (*RATIOS, "calmar")),
        (lambda: of_closes(90), (*RATIOS, "volatility")),
        (lambda: of_closes(110, 130), (*RATIOS[1:], "calmar")),
        (lambda: of_closes(*(100 * 1.001**day for day in range(1, 300))), (*RATIOS, "calmar")),
        (lambda: of_closes(110, 110 - 1e-13, 120), (*RATIOS[1:], "calmar")),
        (lambda: of_closes(1e6), (*RATIOS, *YEARLY)),
        (lambda: of_closes(90, 50, 100, capital=100), (*RATIOS, *YEARLY, "turnover")),
        (
            lambda: performance(source([]).pipe(backtest(1))),
            ("total_return", *RATIOS, "exposure", *YEARLY, "turnover"),
        ),
    ],
    ids=[
        "no trades",
        "one day",
        "no loss",
        "equal returns",
        "rounding",
        "overflow",
        "ruin",
        "no bars",
    ],
)
def test_a_ratio_with_nothing_to_divide_by_is_none(make, none):
    result = make()
    assert tuple(name for name, value in result.stats.items() if value is None) == none
    assert np.isfinite([value for value in result.stats.values() if value is not None]).all()
    assert list(result.equity) == ["time", "equity", "drawdown"]
    assert len(result.trades.columns) == 11


@pytest.mark.parametrize("last", [0, 1], ids=["closed", "open"])
def test_a_trade_that_ends_at_its_entry_price_earns_exactly_nothing(last):
    given = [bar(day, price, price, 1) for day, price in enumerate([10, 10.9, 9.3])]
    result = performance(
        source([*given, bar(3, 10, 10, last)]).pipe(backtest("want", fill="close"))
    )
    assert [result.stats["pnl"], *result.trades.pnl] == [0, 0]
    assert (result.stats["win_rate"], result.stats["profit_factor"]) == ([0, None][last], None)


def test_ruin_is_told(caplog):
    assert of_closes(50, capital=100).stats["max_drawdown"] == 5
    assert "the equity fell to zero or less" in caplog.text


def test_rows_that_were_kept_need_only_the_capital():
    pipeline = source(random_bars(3)).pipe(backtest(WANT, fill="close"))
    kept, whole = source(collect(pipeline)), performance(pipeline)
    with pytest.raises(ParameterError, match="or give capital"):
        performance(kept)
    assert performance(kept, capital=30_000).stats == whole.stats
    assert performance(kept, capital=30_000).trades.equals(whole.trades.assign(reason=None))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: performance(read_ticks(SAMPLE).pipe(bars())), r"add backtest\(position\)"),
        (lambda: performance(pd.DataFrame()), "takes a pipeline, not DataFrame"),
        (lambda: of_closes(1, capital=0), "capital must be"),
        (lambda: of_closes(1, days_per_year=-1), "days_per_year must be"),
        (lambda: of_closes(1, timezone="Mars"), "unknown time zone"),
    ],
)
def test_a_wrong_call_is_refused(make, cause):
    with pytest.raises(ParameterError, match=cause):
        make()
