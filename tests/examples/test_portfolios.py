"""The Turtle, momentum and pair examples against pandas and plain loops, on synthetic bars."""

import numpy as np
import pandas as pd
import pytest
import talib

import rxtrading as rt
from tests.examples.panels import example, example_bars

CASH = 100_000


def wide(bars, *names):
    return [bars.pivot(index="date", columns="symbol", values=name) for name in names]


class Book:
    """One account, in which each symbol has a bar every day."""

    def __init__(self, symbols, cost_bps):
        self.cash, self.units, self.rate = CASH, np.zeros(symbols), cost_bps / 10_000
        self.history = []

    def equity(self, prices):
        return self.cash + self.units @ prices

    def trade_to(self, units, prices):
        bought = (units - self.units) * prices
        self.cash -= bought.sum() + self.rate * abs(bought).sum()
        self.units = units

    def order(self, wanted, prices):
        """Sell first, and then buy as much of the rest as the equity covers."""
        kept = np.clip(wanted, np.minimum(self.units, 0), np.maximum(self.units, 0))
        self.trade_to(kept, prices)
        if asked := abs(wanted - kept) @ prices * (1 + self.rate):
            factor = min(1, (self.equity(prices) - abs(kept) @ prices) / asked)
            self.trade_to(kept + (factor >= 0.1) * factor * (wanted - kept), prices)

    def close(self, prices):
        self.history.append([*self.units, self.equity(prices)])


def turtle_by_hand(bars):
    """Return each day's units and equity, and the number of stops."""
    opens, highs, lows, closes = wide(bars, "open", "high", "low", "close")
    ups = {days: (closes > highs.rolling(days).max().shift()).to_numpy() for days in (10, 20)}
    downs = {days: (closes < lows.rolling(days).min().shift()).to_numpy() for days in (10, 20)}
    risks = 2 * np.array([talib.ATR(highs[it], lows[it], closes[it], 20) for it in closes]).T
    opens, highs, lows, closes = (each.to_numpy() for each in (opens, highs, lows, closes))
    book, stopped = Book(closes.shape[1], 2), 0
    sides = stops = np.zeros(closes.shape[1])
    for day, prices in enumerate(opens):
        held = np.sign(book.units)
        gapped = (held != 0) & (sides == held) & (held * (prices - stops) <= 0)
        book.trade_to(np.where(gapped, 0, book.units), prices)
        sides = np.where(gapped, 0, sides)
        entering = (sides != 0) & (sides != held)
        units = sides * 0.01 * closes[day - 1] / risks[day - 1] * book.equity(prices) / prices
        book.order(np.where(entering, units, book.units * (sides != 0)), prices)
        stops = np.where(entering, prices - sides * risks[day - 1], stops)
        hit = (book.units > 0) & (lows[day] <= stops) | (book.units < 0) & (highs[day] >= stops)
        book.trade_to(np.where(hit, 0, book.units), stops)
        book.close(closes[day])
        leaving = hit | (sides > 0) & downs[10][day] | (sides < 0) & ups[10][day]
        sides = np.select([ups[20][day], downs[20][day], leaving], [1, -1, 0], sides)
        stopped += gapped.sum() + hit.sum()
    return np.array(book.history), stopped


def momentum_by_hand(bars):
    opens, closes = wide(bars, "open", "close")
    ranks = (closes.shift(21) / closes.shift(252)).rank(axis=1)
    leads = ranks.sub(ranks.mean(axis=1), axis=0)
    weights = leads.div(leads.abs().sum(axis=1), axis=0).fillna(0).to_numpy()
    dates, opens, closes = closes.index, opens.to_numpy(), closes.to_numpy()
    book = Book(closes.shape[1], 5)
    book.close(closes[0])
    for day in range(1, len(dates)):
        values = book.units * closes[day - 1]
        borrowed = -values[values < 0].sum() + max(-book.cash, 0)
        book.cash -= borrowed * 0.005 * (dates[day] - dates[day - 1]).days / 365
        if dates[day].month != dates[day - 1].month:
            book.order(weights[day - 1] * book.equity(opens[day]) / opens[day], opens[day])
        book.close(closes[day])
    return np.array(book.history)


def pair_by_hand(bars, first, second):
    opens, closes = wide(bars, "open", "close")
    spread = np.log(closes[first] / closes[second])
    stretches = (spread - spread.rolling(60).mean()) / spread.rolling(60).std(ddof=0)
    legs = 0.5 * (closes.columns == first) - 0.5 * (closes.columns == second)
    book, side, held = Book(len(legs), 2), 0, 0
    for prices, marks, stretch in zip(opens.to_numpy(), closes.to_numpy(), stretches, strict=True):
        if side != held:
            book.order(side * legs * book.equity(prices) / prices, prices)
        book.close(marks)
        held = side
        side = -np.sign(stretch) if abs(stretch) > 2 else 0 if side * stretch > 0 else side
    return np.array(book.history)


def assert_trades_as(expected, bars, strategy):
    rows = rt.to_frame(rt.read_bars(bars).pipe(strategy)).rename(columns={"start": "date"})
    units, equity = wide(rows, "units", "equity")
    np.testing.assert_allclose(pd.concat([units, equity.iloc[:, 0]], axis=1), expected, 1e-9)
    assert set(np.sign(units).stack()) == {-1, 0, 1}


@pytest.fixture
def printed(monkeypatch, capfd):
    """Run an example with no arguments, and give its names and its lines by their first words."""

    def run(name):
        monkeypatch.setattr("sys.argv", [name])
        names = example(name, "__main__")
        lines = filter(None, map(str.split, capfd.readouterr().out.splitlines()))
        return names, {first: rest for first, *rest in lines}

    return run


def gain(history):
    return [f"{history[-1, -1] - CASH:,.2f}"]


def test_the_turtle_system_is_sized_and_stopped_as_in_a_plain_loop(printed):
    (names, lines), bars = printed("turtle_system.py"), example_bars()
    expected, stopped = turtle_by_hand(bars)
    assert_trades_as(expected, bars, names["turtle"]())
    assert int(lines["stop"][0]) == stopped > 20
    assert lines["pnl"] == gain(expected)


def test_momentum_is_rebalanced_monthly_and_pays_for_its_shorts_as_in_a_plain_loop(printed):
    (names, lines), bars = printed("monthly_momentum.py"), example_bars()
    expected = momentum_by_hand(bars)
    assert_trades_as(expected, bars, names["momentum"]())
    assert lines["pnl"] == gain(expected)


def test_the_pair_trades_both_legs_and_no_other_symbol_as_in_a_plain_loop(printed):
    (names, lines), bars = printed("pair_trade.py"), example_bars()
    assert_trades_as(pair_by_hand(bars, "ECHO", "CRUX"), bars, names["pair"]("ECHO", "CRUX"))
    assert lines["pnl"] == gain(pair_by_hand(bars, "ACME", "BOLT"))
