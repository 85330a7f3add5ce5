"""A portfolio's equity and holdings on the console. Expected figures come from arithmetic."""

import re

import pandas as pd
import pytest
from reactivex import operators

from rxtrading import (
    backtest,
    bars,
    checkpoint,
    only_where,
    paced,
    portfolio,
    read_bars,
    with_indicators,
)
from rxtrading.indicators import close, symbol, where
from tests.console.frames import Watched, WatchedFromTheStart, below, line_with
from tests.console.test_own_columns import cells, parts_of_chart

# On the second day, 10,000 buys 50 UP at 100 and 100 GONE at 20, and sells 40 DOWN at 50.
WEIGHTS = where(symbol == "UP", 0.5, where(symbol == "DOWN", -0.2, 0.2))
CLOSES = {
    "UP": [100, *range(101, 120)],
    "DOWN": [50] * 3 + [55] * 17,
    "GONE": [20, 20, 23],  # its last bar is on 6 March, and the tenth weekday after is the 20th
}


def days(count, closes=CLOSES):
    """Synthetic bars of the first `count` weekdays, each of which opens at the close before."""
    dates = pd.bdate_range("2024-03-04", periods=count)
    rows = [
        {"symbol": name, "date": date, "open": own[max(at - 1, 0)], "close": own[at]}
        for at, date in enumerate(dates)
        for name, own in closes.items()
        if at < len(own)
    ]
    return read_bars(pd.DataFrame(rows), width="1d")


def traded(count, *after):
    return days(count).pipe(portfolio(WEIGHTS, cash=10_000), *after)


def table(watched, **size):
    """The title of the holdings' view, and the words of each line of its table."""
    watched.press("tab")
    _, title, *lines, _, _ = watched.frame(**size).splitlines()
    first = lines.index(line_with("\n".join(lines), "Holdings")) + 1
    return title.strip("─ "), [line.split() for line in lines[first:] if line]


WHILE_SUSPENDED = (
    "Equity 10,350.00 +3.50%  cash 5,000.00  gross 94%  net 52%",
    [
        ["UP", "50.00", "105.00", "5,250.00", "50.7%", "+250.00"],
        ["GONE", "100.00", "23.00", "2,300.00", "22.2%", "+300.00", "last", "bar", "06", "Mar"],
        ["DOWN", "-40.00", "55.00", "-2,200.00", "-21.3%", "-200.00"],
        ["others", "0.00"],
        ["total", "5,350.00", "51.7%", "+350.00"],
    ],
)
AFTER_DELISTING = (
    "Equity 11,050.00 +10.50%  cash 7,300.00  gross 74%  net 34%",
    [
        ["UP", "50.00", "119.00", "5,950.00", "53.8%", "+950.00"],
        ["DOWN", "-40.00", "55.00", "-2,200.00", "-19.9%", "-200.00"],
        ["others", "+300.00"],
        ["total", "3,750.00", "33.9%", "+1,050.00"],
    ],
)


def test_the_overview_has_the_equity_and_the_largest_holdings():
    frame = Watched(traded(6)).frame()
    assert below(frame, "Equity 10,350.00", 3) == [
        ["+3.50%", "▁▂▆▄▅▅"],
        ["gross", "94%", "net", "52%"],
        ["cash", "5,000.00"],
    ]
    assert below(frame, "Holdings 3", 3) == [
        ["UP", "50.7%", "+250.00"],
        ["GONE", "22.2%", "+300.00"],
        ["DOWN", "-21.3%", "-200.00"],
    ]
    shown = cells(frame, "DOWN")
    assert (shown["position"], shown["pnl"], shown["%equity"]) == ("-40.00", "-200.00", "-21.3%")
    assert "equity" not in shown


@pytest.mark.parametrize(
    "after",
    [
        [],
        [operators.map(lambda row: row), with_indicators(twice=2 * close)],
        [only_where(close > 103), with_indicators(twice=2 * close)],
        [bars("1w")],
        [paced(1e12)],
    ],
    ids=["alone", "map", "filter", "longer bars", "paced"],
)
def test_the_holdings_are_the_portfolios_whatever_follows_it(after):
    assert table(WatchedFromTheStart(traded(6, *after))) == WHILE_SUSPENDED


def test_a_delisted_symbol_leaves_the_holdings_and_keeps_its_pnl():
    watched = Watched(traded(20))
    assert table(watched) == AFTER_DELISTING
    assert re.findall(r"├ (\S+)", watched.frame()) == ["11,050.00", "10,000.00"]
    assert line_with(watched.frame(), "╵04 Mar 2024").endswith("29 Mar 2024╵")
    watched.press("tab", "tab")
    assert cells(watched.frame(), "GONE").items() >= {"position": "0.00", "pnl": "+300.00"}.items()


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [(4, 6, WHILE_SUSPENDED), (6, 6, WHILE_SUSPENDED), (6, 20, AFTER_DELISTING)],
)
def test_a_resumed_run_shows_what_an_unbroken_one_does(first, then, expected, tmp_path):
    traded(first, checkpoint(tmp_path)).subscribe()
    assert table(WatchedFromTheStart(traded(then, checkpoint(tmp_path)))) == expected


def test_a_resumed_backtest_goes_on_from_its_pnl(tmp_path):
    steps = backtest(WEIGHTS), checkpoint(tmp_path)
    days(4).pipe(*steps).subscribe()
    watched = WatchedFromTheStart(days(6).pipe(*steps))
    assert "Total pnl +350.00" in watched.frame()
    panels = parts_of_chart(watched, width=100, height=40)[1]
    assert re.findall(r"├ (\S+)", panels["pnl 250.00"]) == ["250.00", "200.00"]


def test_holdings_that_do_not_fit_are_summed_and_can_be_scrolled_to():
    closes = {f"S{n}": [100, 100 + n] for n in range(1, 21)}  # 5 units of each
    watched = Watched(days(2, closes).pipe(portfolio(0.05, cash=10_000)))
    *shown, others, total = table(watched)[1]
    assert [line[0] for line in shown] == [f"S{n}" for n in range(20, 11, -1)]
    assert (others[1], others[3], total[3]) == ("5,830.00", "+330.00", "+1,050.00")
    watched.press("page down", "page down")
    watched.press("up")
    assert re.findall(r"^S(\d+)", watched.frame(), re.M) == [str(n) for n in range(10, 1, -1)]


def test_a_long_run_keeps_a_bounded_curve_from_its_first_window_to_its_last():
    rising = {"A": [100.0 + day for day in range(3000)]}
    watched = Watched(days(3000, rising).pipe(portfolio(1, cash=100)))
    equities = watched.dashboard._market.holdings.curve()[:, 1]
    assert equities.tolist() == [*range(100, 3100, 4), 3099]


def test_a_narrow_panel_keeps_the_names():
    assert line_with(Watched(traded(6)).frame(60, 16), "gross").split()[4:] == ["GONE", "22.2%"]


def test_ruin_is_said():
    watched = Watched(days(3, {"A": [100, 100, 250]}).pipe(portfolio(-1, cash=1000)))
    title, lines = table(watched)
    assert title == "Equity -500.00 ruined  cash -500.00  gross –  net –"
    assert lines[-1] == ["total", "0.00", "–", "-1,500.00"]
