"""Small runs that were worked out on paper. Both the library and the plain loop must give them."""

from datetime import date, time, timedelta

import pytest

from rxtrading import performance
from tests.backtesting.scenarios import DAILY, Scenario
from tests.plain_loop import DAY
from tests.support import collect

MONDAY = date(2024, 3, 4)


def days(prices, positions=None, symbol="A"):
    """Daily bars, each as open/high/low/close or as one price for all four."""
    bars = []
    for number, text in enumerate(prices.split(", ")):
        values = [float(each) for each in text.split("/")]
        named = zip(("open", "high", "low", "close"), values * (4 // len(values)), strict=True)
        start = DAILY.instant(MONDAY + timedelta(number), time())
        times = {"end": start + DAY, "time": start + DAY}
        want = float(positions[number]) if positions else 1.0
        bars.append(
            {"symbol": symbol, "start": start, **dict(named), "volume": 1.0, **times, "want": want}
        )
    return bars


class Result:
    def __init__(self, rows, reasons):
        self.rows, self.reasons = rows, reasons

    def column(self, name, symbol="A"):
        return pytest.approx([row[name] for row in self.rows if row["symbol"] == symbol], abs=1e-9)

    def cash(self):
        last = [row for row in self.rows if row["start"] == self.rows[-1]["start"]]
        return last[0]["equity"] - sum(row["units"] * row["close"] for row in last)


@pytest.fixture(params=["library", "plain loop"])
def simulate(request):
    """Run a portfolio where `cash` is given, and else a backtest."""

    def simulate(bars, **options):
        shared = "cash" in options
        options = {"position": "want", "size": 1 if shared else 1000} | options
        scenario = Scenario(sorted(bars, key=lambda bar: bar["start"]), shared, options, options)
        if request.param == "plain loop":
            run = scenario.by_plain_loop()
            return Result(run.rows, [trade.reason for trade in run.trades if trade.reason])
        closed = performance(scenario.results()).trades.query("status == 'closed'")
        return Result(collect(scenario.results()), list(closed.reason))

    return simulate


def test_where_a_bar_reaches_both_levels_the_stop_counts(simulate):
    result = simulate(days("20, 20, 20/23/18/21"), stop=1, take=2)
    assert result.column("fill_price") == [None, 20, 19]
    assert result.column("pnl") == [0, 0, -50]
    assert result.reasons == ["stop"]


def test_a_gap_through_the_stop_fills_at_the_open(simulate):
    result = simulate(days("20, 20, 18/23/17/21"), stop=1, take=2)
    assert result.column("fill_price") == [None, 20, 18]
    assert result.column("pnl") == [0, 0, -100]
    assert result.reasons == ["stop"]


def test_a_stop_holds_on_the_entry_s_own_bar(simulate):
    result = simulate(days("20, 20/21/18/20.5, 20"), stop=1)
    assert result.column("fill_price") == [None, 19, None]
    assert result.column("units") == [0, 0, 0]
    assert result.column("pnl") == [0, -50, 0]
    assert result.reasons == ["stop"]


def test_after_a_stop_it_stays_flat_until_the_position_has_been_zero(simulate):
    result = simulate(days("20, 20/20/18/19, 20, 20, 20, 20", [1, 1, 1, 0, 1, 1]), stop=1)
    assert result.column("units") == [0, 0, 0, 0, 0, 50]


def test_a_short_s_trigger_and_take_fill_in_one_bar(simulate):
    result = simulate(days("20, 20/21/18/19", [-1, -1]), trigger=19.5, take=1, stop=2.5, size=975)
    assert result.column("fill_price") == [None, 18.5]
    assert result.column("pnl") == [0, 50]
    assert result.reasons == ["take"]


def test_a_limit_fills_at_a_better_open(simulate):
    result = simulate(days("31, 27/29/26/28"), limit=30, size=270)
    assert result.column("fill_price") == [None, 27]
    assert result.column("units") == [0, 10]


def test_a_high_that_may_have_come_before_the_limit_takes_no_gain(simulate):
    result = simulate(days("20, 20/23/18.5/19.5"), limit=19, take=2, size=190)
    assert result.column("fill_price") == [None, 19]
    assert result.column("units") == [0, 10]


def test_a_bar_s_high_does_not_raise_the_trail_for_its_own_low(simulate):
    result = simulate(days("50, 50/50/49/49.5, 49/55/47/54"), trail=2)
    assert result.column("fill_price") == [None, 50, 48]
    assert result.reasons == ["trail"]


def test_the_high_of_the_entry_s_bar_raises_the_trail(simulate):
    result = simulate(days("50, 50/55/49/54, 54/54/52/52"), trail=2)
    assert result.column("fill_price") == [None, 50, 53]
    assert result.reasons == ["trail"]


def test_a_low_that_may_have_come_before_the_trigger_stops_nothing(simulate):
    result = simulate(days("20, 20/25/20/25"), trigger=22, stop=1, size=220)
    assert result.column("fill_price") == [None, 22]
    assert result.column("units") == [0, 10]


def test_lots_are_rounded_toward_zero(simulate):
    assert simulate(days("23, 23"), cash=10_000, lot=100).column("units") == [0, 400]


def test_a_sale_pays_for_a_purchase_at_the_same_open(simulate):
    result = simulate(days("10, 10, 10", [1, 0, 0], "B") + days("20, 20, 20", [0, 1, 1]), cash=100)
    assert result.column("units", "B") == [0, 10, 0]
    assert result.column("units", "A") == [0, 0, 5]


def test_an_entry_with_no_room_waits_for_a_sale(simulate):
    bars = days("20, 20, 20, 20", [1, 1, 0, 0]) + days("10, 10, 10, 10", [0, 1, 1, 1], "B")
    result = simulate(bars, cash=100)
    assert result.column("units", "A") == [0, 5, 5, 0]
    assert result.column("units", "B") == [0, 0, 0, 10]


def test_entries_are_scaled_alike_and_leave_room_for_their_costs(simulate):
    result = simulate(days("20, 20") + days("10, 10", symbol="B"), cash=1001, cost_bps=10)
    assert result.column("units", "A") == [0, 25]
    assert result.column("units", "B") == [0, 50]
    assert result.cash() == pytest.approx(0, abs=1e-9)


def test_a_portfolio_reinvests_its_gains(simulate):
    result = simulate(days("10, 10/20/10/20, 20, 20/30/20/30", [1, 0, 1, 1]), cash=100)
    assert result.column("pnl") == [0, 100, 0, 100]
    assert result.column("equity") == [100, 200, 200, 300]


@pytest.mark.parametrize("options", [{}, {"stop": 11}], ids=["held", "stopped"])
def test_a_short_that_doubles_is_ruin_whatever_the_rounding(simulate, options):
    bars = days("11, 11, 11/22/11/22, 11, 11, 11", [-1, -1, -1, 0, 1, 1])
    result = simulate(bars, cash=100_000, **options)
    assert result.column("units") == [0, -100_000 / 11, 0, 0, 0, 0]
    assert [row["fill_price"] for row in result.rows] == [None, 11, 22, None, None, None]
    assert result.reasons == ["stop" if options else "ruin"]
