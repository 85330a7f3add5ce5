"""Strategies that read `account`, compiled into the simulator's loop and run from Python."""

import math

import pytest

from rxtrading import (
    InputError,
    ParameterError,
    StepError,
    across_symbols,
    backtest,
    compute,
    explain,
    portfolio,
    read_bars,
    to_frame,
    with_indicators,
)
from rxtrading.backtesting.simulation.feedback import Feedback
from rxtrading.indicators import (
    account,
    across,
    close,
    combine,
    field,
    hold,
    sma,
    symbol,
    where,
)
from tests.backtesting.plain_backtest import bar, random_bars, source
from tests.backtesting.test_orders import days
from tests.engine.tiers import forced
from tests.operators.replays import run, run_in_cuts
from tests.support import collect

RISING = [bar(day, 100 + day, 100 + day) for day in range(8)]


@pytest.fixture(params=["python", "compiled"])
def tier(request):
    with forced(request.param):
        yield request.param


def targets(position, given=RISING, **options):
    return [row.target for row in collect(source(given).pipe(backtest(position, **options)))]


def test_a_time_stop(tier):
    position = hold(close > 0, account.bars_held >= 2)
    assert targets(position) == [1, 1, 0, 1, 1, 0, 1, 1]
    assert targets(position, fill="close") == [1, 1, 0, 1, 1, 0, 1, 1]


def test_a_position_adds_to_a_winner(tier):
    position = 1 + (close >= account.entry_price + 3).fill(0)
    assert targets(position) == [1, 1, 1, 1, 2, 2, 2, 2]


def test_the_account_has_a_history_and_may_size_an_order(tier):
    size = where(account.units.lag().fill(0) > 0, 1000, 101)
    rows, _ = run(backtest(where(close < 102, 1, 2), size=size), RISING[:4])
    assert [row.units for row in rows] == [0, 1, 1, 2000 / 103]


def test_a_portfolio_gives_up_below_an_equity(tier):
    bars = read_bars(days(A=[10, 10, 9, 8, 7], B=[10] * 5))
    rows = to_frame(bars.pipe(portfolio(0.5 * (account.equity > 900), cash=1000)))
    assert rows.equity.tolist()[::2] == [1000, 1000, 950, 900, 850]
    assert rows.units.tolist() == [0, 0, 50, 50, 50, 50, 50, 50, 0, 0]


def test_weights_are_shared_out_anew_among_the_holds_that_a_stop_leaves(tier):
    bars = read_bars(days(A=[10, 10, 8, 8], B=[10] * 4))
    weights = across.scale(hold(close >= 10, close < 0))
    rows = to_frame(bars.pipe(portfolio(weights, stop=1, cash=100)))
    assert rows.target.tolist() == [0.5, 0.5, 0.5, 0.5, 0, 1, 0, 1]
    assert rows.units.tolist() == [0, 0, 5, 5, 0, 5, 0, 9]


def test_a_hold_of_the_position_ends_in_the_size_too_and_another_does_not(tier):
    bars = read_bars(days(A=[10, 10, 8, 8, 8], B=[11, 11, 11, 10, 10]))

    def last_units(size):
        query = portfolio(hold(close == 10), size=size, stop=1, cash=100)
        return collect(bars.pipe(query))[-1].units

    assert last_units(1 / across.sum(hold(close == 10))) == 80 / 10
    assert last_units(1 / across.sum(hold(close == 10, close < 0))) == 40 / 10


def test_a_backtest_may_count_what_all_symbols_hold(tier):
    may_enter = (symbol == "A") | (across.sum(account.units) > 0)
    rows = to_frame(read_bars(days(A=[10] * 3, B=[10] * 3)).pipe(backtest(may_enter, size=10)))
    assert rows.units.tolist() == [0, 0, 1, 0, 1, 1]


POSITIONS = {
    "compiled": hold(close > sma(3), account.bars_held >= 4),
    "in python": combine(math.gamma, account.bars_held + 1) < 20,
    "types change": combine(
        lambda held: 1 if held < 3 else 0.0 if held % 2 else None, account.bars_held
    ).fill(0),
    "beyond 64 bits": combine(
        lambda held: 7 ** (10 * int(held)) % 3 * (held < 4), account.bars_held
    ),
    "text": hold(symbol != "B", account.bars_held > 2),
    "days": (account.bars_held.previous("1d").fill(0) < 3) & (close > sma(2)),
}


@pytest.mark.parametrize("name", POSITIONS)
def test_compiling_cuts_and_restarts_change_nothing(name):
    given = random_bars(3, 60, width=4 * 3600 * 10**9)
    query = backtest(POSITIONS[name], stop=0.01 * close, take=0.02 * close)
    with forced("python"):
        expected, _ = run(query, given)
    assert len({row.units for row in expected}) > 10
    with forced("compiled"):
        assert run(query, given)[0] == run_in_cuts(query, given, 0) == expected


def test_a_compiled_strategy_never_comes_back_to_python(monkeypatch):
    monkeypatch.delattr(Feedback, "run")
    with forced("compiled"):
        assert targets(hold(close > 0, account.bars_held >= 2))[:3] == [1, 1, 0]


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda held: 1 + 0 // (int(held) - 2), StepError, "ZeroDivisionError"),
        (lambda held: "sell" if held == 2 else 1, InputError, "2024-03-03.*it is 'sell'"),
    ],
)
def test_an_error_comes_after_the_rows_before_it(tier, function, error, cause):
    rows, errors = [], []
    query = backtest(combine(function, account.bars_held))
    source(RISING).pipe(query).subscribe(rows.append, errors.append)
    assert len(rows) == 2
    with pytest.raises(error, match=cause):
        raise errors[0]


@pytest.mark.parametrize(
    "use",
    [
        lambda: read_bars(days(A=[1])).pipe(with_indicators(held=account.units)),
        lambda: read_bars(days(A=[1])).pipe(across_symbols(account.units, place="rank")),
        lambda: compute(days(A=[1]), held=account.units + 1),
        lambda: (account.units > 0).over([1.0]),
    ],
)
def test_outside_the_simulator_it_is_refused(use):
    with pytest.raises(ParameterError, match=r"account\.units is known only"):
        use()


@pytest.mark.parametrize(
    "options",
    [
        {"position": 1, "stop": 0.05 * account.entry_price},
        {"position": where(close < 0.95 * account.entry_price, 0, close > sma(20))},
    ],
)
def test_what_could_never_enter_for_want_of_an_entry_price_is_refused(options):
    with pytest.raises(ParameterError, match="None when flat"):
        backtest(**options)


def test_a_hold_with_no_exit_is_ended_by_its_take(tier):
    assert targets(hold((close == 100) | (close == 106)), take=2) == [1, 1, 1, 0, 0, 0, 1, 1]


def test_the_account_is_not_listed_among_the_fields_of_the_bars():
    with pytest.raises(InputError, match=r"no field 'signal'.* end, time;"):
        read_bars(days(A=[1])).pipe(backtest(hold(field("signal"), account.bars_held > 2)))


def test_a_backtest_has_no_equity():
    with pytest.raises(ParameterError, match="use portfolio"):
        backtest(1, size=0.1 * account.equity)


def test_it_is_no_input_of_of_and_explain_takes_it():
    position = (close > account.entry_price).of(field("open"))
    assert explain(position).compiled
    given = [bar(0, 10, 10), bar(1, 10, 12), bar(2, 11, 9)]
    assert targets(position.fill(1), given) == [1, 0, 1]
