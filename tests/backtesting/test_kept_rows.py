"""`performance` where something stands between it and the strategy: an operator, or a file."""

import pandas as pd
import pytest
import reactivex
from reactivex import operators

from rxtrading import (
    InputError,
    ParameterError,
    Row,
    backtest,
    checkpoint,
    merge,
    performance,
    portfolio,
    read_bars,
    to_frame,
    with_indicators,
    write_rows,
)
from rxtrading.core.streams.stream import as_stream
from rxtrading.indicators import close, field, sma
from tests.backtesting.plain_backtest import bar, random_bars, source
from tests.backtesting.test_orders import days
from tests.backtesting.test_trades import frame_of, hours, table, with_want
from tests.support import collect

WANT = field("want").fill(0)
FRAME = frame_of(random_bars(0, count=60)).sort_values("start")
RESULTS = ["target", "units", "fill_price", "cost", "pnl"]
LEVELS = {"stop": 0.004 * close, "take": 0.008 * close, "cost_bps": 5}


@pytest.mark.parametrize("trade", [backtest, portfolio])
@pytest.mark.parametrize(
    "later",
    [
        lambda _: [operators.map(lambda row: Row(row._asdict(), note=1))],
        lambda _: [operators.filter(lambda row: True)],
        lambda _: [operators.skip(0)],
        lambda _: [operators.to_list(), operators.flat_map(lambda rows: source(rows[::-1]))],
        lambda _: [with_indicators(mean=sma(3))],
        lambda folder: [checkpoint(folder / "saved")],
        lambda folder: [write_rows(folder / "rows.csv"), with_indicators(mean=sma(3))],
    ],
    ids=["map", "filter", "skip", "reversed", "indicators", "checkpoint", "sink"],
)
def test_a_later_operator_loses_no_fill(trade, later, tmp_path):
    pipeline = with_want(FRAME).pipe(trade(WANT, **LEVELS))
    direct, found = performance(pipeline), performance(pipeline.pipe(*later(tmp_path)))
    assert (direct.trades.start == direct.trades.end).any()
    assert found.stats == pytest.approx(direct.stats)
    tables = (
        it.trades.sort_values(["symbol", "start"], ignore_index=True) for it in (found, direct)
    )
    pd.testing.assert_frame_equal(*tables)


def test_filtered_and_merged_symbols_have_the_trades_that_they_have_alone():
    def of(symbols):
        return with_want(FRAME[FRAME.symbol.isin([*symbols])]).pipe(backtest(WANT, **LEVELS))

    filtered = performance(of("ABC").pipe(operators.filter(lambda row: row.symbol == "B")))
    assert filtered.stats == performance(of("B")).stats
    assert filtered.trades.equals(performance(of("B")).trades)
    for join in reactivex.merge, merge:
        merged = performance(join(of("A"), of("BC")))
        assert merged.stats == pytest.approx(performance(of("ABC")).stats)


@pytest.mark.parametrize("later", [[], [operators.map(lambda row: row)]], ids=["direct", "map"])
@pytest.mark.parametrize("join", [reactivex.merge, merge])
@pytest.mark.parametrize(("trade", "capital"), [(backtest, 60_000), (portfolio, 200_000)])
def test_two_strategies_on_the_same_symbols_keep_their_own_trades(later, join, trade, capital):
    both = [with_want(FRAME).pipe(trade(each, **LEVELS)) for each in (WANT, close > sma(3))]
    merged = performance(as_stream(join(*both)).pipe(*later))
    assert merged.stats["capital"] == capital
    alone = [performance(each) for each in both]
    tables = merged.trades, pd.concat([each.trades for each in alone])
    pd.testing.assert_frame_equal(*(it.sort_values([*it], ignore_index=True) for it in tables))
    held = sum(each.exposure.gross * each.equity.equity for each in alone)
    assert list(merged.exposure.gross * merged.equity.equity) == pytest.approx(list(held))


def test_open_trades_are_listed_by_symbol():
    given = [bar(day, 10, 10, 1, symbol=name) for day in range(2) for name in "CAB"]
    assert list(performance(source(given).pipe(backtest(1))).trades.symbol) == ["A", "B", "C"]


def test_a_renamed_symbol_keeps_its_fills():
    pipeline = with_want(FRAME).pipe(backtest(WANT, **LEVELS))
    renamed = pipeline.pipe(operators.map(lambda row: Row(row._asdict(), symbol=row.symbol * 2)))
    trades = performance(pipeline).trades
    assert performance(renamed).trades.equals(trades.assign(symbol=trades.symbol * 2))


def test_a_fee_that_a_later_operator_adds_falls_on_the_trades():
    def charged(row):
        fee = row.fill_price is not None
        return Row(row._asdict(), pnl=row.pnl - fee, cost=row.cost + fee)

    given = [bar(day, 10 + day, 10 + day, want) for day, want in enumerate([1, 0, 0])]
    pipeline = source(given).pipe(backtest("want", size=110), operators.map(charged))
    assert table(performance(pipeline).trades, "costs", "pnl", "reason") == [[2, 8, "signal"]]


def test_a_trade_whose_exit_is_filtered_out_ends_with_its_last_row():
    given = [bar(day, 10, 11, want) for day, want in enumerate([1, 0, 1, 1])]
    pipeline = source(given).pipe(backtest("want", size=10), operators.filter(lambda it: it.units))
    trades = performance(pipeline).trades
    assert table(trades, "status", "pnl") == [["closed", 1], ["open", 1]]
    assert trades.reason.isna().all()


def test_a_resumed_portfolio_starts_from_the_equity_and_units_that_it_had(tmp_path):
    frame = days(A=[10, 10, 12, 15, 18]).assign(want=[1, 1, 1, 0, 0])

    def run_on(count):
        frame[:count].to_csv(tmp_path / "days.csv", index=False)
        traded = portfolio("want", cash=100), checkpoint(tmp_path / "saved")
        return performance(with_want(tmp_path / "days.csv").pipe(*traded))

    assert run_on(3).stats["pnl"] == 20
    result = run_on(5)
    assert list(result.equity.equity) == [150, 180]
    assert (result.stats["capital"], result.stats["total_return"]) == (120, 0.5)
    assert table(result.trades, "units", "exit_price", "pnl", "reason") == [[10, 18, 60, "signal"]]
    assert result.trades.entry_price.isna().all()


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize(
    ("trade", "options", "capital"),
    [(backtest, {}, 30_000), (portfolio, {"borrow_bps": 300, "max_gross": 2}, None)],
)
def test_rows_from_a_file_imply_their_fills(trade, options, capital, fill, tmp_path):
    traded = trade(WANT, cost_bps=5, fill=fill, **options), write_rows(tmp_path / "rows.csv")
    direct = performance(with_want(FRAME).pipe(*traded))
    kept = performance(
        read_bars(tmp_path / "rows.csv", keep=[*RESULTS, *["equity"] * (not capital)]),
        capital=capital,
    )
    assert kept.stats == pytest.approx(direct.stats | {"scaled_orders": 0})
    assert kept.trades.reason.isna().all()
    tables = (
        it.trades.drop(columns="reason").sort_values(["symbol", "start"]) for it in (kept, direct)
    )
    pd.testing.assert_frame_equal(*(it.reset_index(drop=True) for it in tables))


def test_kept_rows_may_begin_within_a_trade(caplog):
    given = [bar(day, 10 * day + 10, 10 * day + 10, want) for day, want in enumerate([1, 1, 0, 0])]
    rows = collect(source(given).pipe(backtest("want", size=20)))
    trades = performance(source(rows[2:]), capital=20).trades
    assert table(trades, "units", "exit_price", "pnl") == [[1, 40, 20]]
    assert not caplog.text
    assert performance(source(rows[3:]), capital=20).stats["pnl"] == 10
    assert "Their pnl counts. Such rows: 1" in caplog.text


def test_kept_rows_amend_a_delisted_trade_too():
    frame = days(A=[10, 10, 12, *[None] * 12, 7], B=[5] * 16)
    frame["want"] = (frame.symbol == "A") * 0.5
    kept = source(collect(with_want(frame).pipe(portfolio("want", cash=100))))
    assert table(performance(kept).trades, "exit_price", "pnl") == [[12, -15]]
    with pytest.raises(ParameterError, match="capital is its cash, 100"):
        performance(kept, capital=50)


@pytest.mark.parametrize(
    ("given", "hour"),
    [
        ([(20, 20, 20, 20, 1), (20, 21, 17, 20, 1)], 1),
        ([(20, 20, 20, 20, 1), (20, 22, 20, 22, -1), (25, 28, 24, 24, -1)], 2),
    ],
    ids=["in and out", "out, in and out"],
)
def test_a_kept_row_with_several_fills_is_refused(given, hour):
    kept = read_bars(to_frame(hours(*given).pipe(backtest("want", stop=2))), keep=RESULTS)
    with pytest.raises(InputError, match=f"'A' from 2024-03-01T0{hour}:00.*give performance the"):
        performance(kept, capital=10_000)


@pytest.mark.parametrize("keeps", [lambda row: row.fill_price is not None, lambda row: row.units])
def test_scattered_rows_of_a_portfolio_are_refused(keeps):
    rows = with_want(FRAME).pipe(portfolio(WANT, size=0.3), operators.filter(keeps))
    with pytest.raises(InputError, match="dropped rows that have some of its pnl"):
        performance(rows)


def test_a_symbol_or_a_span_of_a_portfolio_has_the_pnl_of_its_rows():
    rows = with_want(FRAME).pipe(portfolio(WANT, size=0.3))
    every = collect(rows)
    middle = every[len(every) // 2].end
    for keeps in (lambda row: row.symbol == "B", lambda row: row.end > middle):
        found = performance(rows.pipe(operators.filter(keeps))).stats["pnl"]
        assert found == pytest.approx(sum(row.pnl for row in filter(keeps, every)))
