"""The rules of `backtest` and `portfolio` as a plain loop, which shares no code with them.

It takes valid input only. An option is a number, a field's name, or a function of a `Close`.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from tests.plain_loop import DAY, HOUR, SECOND

ROUNDING = 1e-12
LEAST_FACTOR = 0.1
WEEKDAYS_TO_DELIST = 10
DISTANCES = ("stop", "take", "trail")
ENTRY_PRICES = ("limit", "trigger")


def sign(number):
    return (number > 0) - (number < 0)


@dataclass(frozen=True)
class Calendar:
    """Daily bars, or with `opens` and `closes` the bars of a session that is the same each day."""

    zone: str = "UTC"
    opens: time | None = None
    closes: time | None = None

    def clock(self, nanoseconds):
        return datetime.fromtimestamp(nanoseconds // SECOND, ZoneInfo(self.zone))

    def instant(self, day, clock):
        return int(datetime.combine(day, clock, ZoneInfo(self.zone)).timestamp()) * SECOND

    def spans_midnight(self):
        return self.opens is not None and self.opens > self.closes

    def session(self, day):
        """The open and the close. A session belongs to the day of its close."""
        first_day = day - timedelta(self.spans_midnight())
        return self.instant(first_day, self.opens), self.instant(day, self.closes)

    def day(self, bar):
        start = self.clock(bar["start"])
        return start.date() + timedelta(self.spans_midnight() and start.time() >= self.opens)

    def ends_session(self, bar):
        return self.clock(bar["end"]).time() == self.closes

    def period(self, bar, length):
        day = self.day(bar)
        if length.endswith("h"):
            since_open = bar["start"] - self.session(day)[0]
            return day, since_open // (int(length[:-1]) * HOUR)
        return {"1d": day, "1w": day.isocalendar()[:2], "1mo": (day.year, day.month)}[length]

    def years_between(self, earlier, later):
        if self.opens is None:
            return (self.day(later) - self.day(earlier)).days / 365
        return (later["end"] - earlier["end"]) / (365 * DAY)

    def weekdays_missed(self, last, now):
        """Within a day, the symbol may still have a bar in a later window of today."""
        days = (self.day(now) - self.day(last)).days - (self.opens is not None)
        return sum((self.day(last) + timedelta(n + 1)).weekday() < 5 for n in range(days))

    def stamp(self, bar, edge):
        """The time that a table of trades gives for a bar's `start` or `end`."""
        return bar["start" if self.opens is None else edge]


@dataclass
class Trade:
    symbol: str
    side: int
    start: int
    entry_price: float
    units: float
    levels: dict
    trail_distance: float | None
    costs: float = 0.0
    pnl: float = 0.0
    bars_held: int = 0
    end: int | None = None
    exit_price: float | None = None
    reason: str | None = None


@dataclass
class Account:
    """One symbol's part of a run."""

    symbol: str
    units: float = 0.0
    filled: float = 0.0  # the position last filled
    trade: Trade | None = None
    order: dict | None = None  # the options as they were read at the close that made it
    reading: dict | None = None  # the same, of the latest close
    cost_rate: float = 0.0
    holds: dict = field(default_factory=dict)
    memory: dict = field(default_factory=dict)
    stopped_side: int = 0
    period: object = None
    may_rebalance: bool = False
    last_bar: dict | None = None
    mark: float = 0.0  # the price at which its units are valued
    interest_due: float = 0.0
    delisted: tuple | None = None  # the trade that was closed, and its units
    bar: dict | None = None  # of this window, as are those below
    row: dict | None = None
    entered_by: str | None = None  # `limit` or `trigger`, if that filled inside the bar


class Close:
    """What an expression sees: the bar's fields as attributes, and the account."""

    def __init__(self, account, equity, present):
        vars(self).update(account.bar)
        self.present = present  # the accounts of the symbols that have a bar in this window
        self.units, self.equity = account.units, equity
        self.entry_price = account.trade and account.trade.entry_price
        self.bars_held = account.trade.bars_held if account.trade else 0
        self.memory, self._holds = account.memory, account.holds

    def hold(self, enter, exit, name=None):
        """A hold in the position. Each further one needs a `name`."""
        if enter is not None or name in self._holds:
            self._holds[name] = 0 if exit else 1 if enter else self._holds.get(name, 0)
        return self._holds.get(name)


@dataclass
class Run:
    rows: list = field(default_factory=list)
    trades: list = field(default_factory=list)
    events: Counter = field(default_factory=Counter)
    """How often each rule applied, such as `scaled`."""


def plain_backtest(bars, position, size=10_000, **options):
    """The rows come in the order of the windows, and within one in that of the symbols."""
    run = Run()
    for symbol in sorted({bar["symbol"] for bar in bars}):
        simulator = Simulator(run, position, size, **options)
        simulator.take_all([bar for bar in bars if bar["symbol"] == symbol])
    run.rows.sort(key=lambda row: row["start"])
    return run


def plain_portfolio(bars, position, size=1, cash=100_000, **options):
    run = Run()
    Simulator(run, position, size, shared=True, cash=cash, **options).take_all(bars)
    return run


@dataclass
class Simulator:
    run: Run
    position: object
    size: object
    stop: object = None
    take: object = None
    trail: object = None
    limit: object = None
    trigger: object = None
    cost_bps: object = 0
    fill: str = "next_open"
    flat_at_close: bool = False
    cash: float = 0.0
    max_gross: float = 1
    rebalance: str | None = None
    lot: float | None = None
    borrow_bps: float = 0
    shared: bool = False
    obeyed: bool = False
    """Whether the position has a hold or reads the account."""
    calendar: Calendar = field(default_factory=Calendar)

    def take_all(self, bars):
        self.accounts = {name: Account(name) for name in sorted({bar["symbol"] for bar in bars})}
        self.window, self.ruined, self.first_cash = None, False, self.cash
        for _, window in groupby(sorted(bars, key=lambda b: b["start"]), lambda b: b["start"]):
            self.take_window({bar["symbol"]: bar for bar in window})
        for account in self.holding():
            account.trade.exit_price = account.mark

    def take_window(self, bars):
        self.before, self.window = self.window, next(iter(bars.values()))
        self.accrue_interest()
        for account in self.accounts.values():
            account.bar, account.row, account.entered_by = bars.get(account.symbol), None, None
        present = [account for account in self.accounts.values() if account.bar]

        for account in present:
            self.open_bar(account)
            self.leave_at_open(account)
        if self.fill == "next_open":
            self.close_all_if_ruined("start")
            self.fill_orders(present, "start")
        for account in present:
            self.leave_inside_bar(account)
            self.close_bar(account)
        self.delist()
        self.close_all_if_ruined("end")

        equity = self.equity()
        for account in present:
            self.read_close(account, Close(account, equity, present))
        if self.fill == "close":
            self.fill_orders(present, "end")
            self.close_all_if_ruined("end")

        absent = [account for account in self.accounts.values() if account.row and not account.bar]
        for account in present + absent:
            self.run.rows.append(account.row | {"units": account.units})
            if self.shared:
                self.run.rows[-1]["equity"] = self.equity()

    # The books

    def holding(self):
        return [account for account in self.accounts.values() if account.trade]

    def equity(self):
        return self.cash + sum(account.units * account.mark for account in self.holding())

    def gross(self):
        return sum(abs(account.units) * account.mark for account in self.holding())

    def note(self, event):
        self.run.events[event] += 1

    def earn(self, account, trade, amount):
        account.row["pnl"] += amount
        trade.pnl += amount

    def revalue(self, account, price):
        if account.trade:
            self.earn(account, account.trade, account.units * (price - account.mark))
        account.mark = price

    def begin_row(self, account, bar):
        account.row = bar | {"target": 0.0, "fill_price": None, "cost": 0.0, "pnl": 0.0}
        if account.interest_due:
            self.earn(account, account.trade, -account.interest_due)
            self.cash -= account.interest_due
            account.interest_due = 0.0

    def trade_to(self, account, units, price):
        self.revalue(account, price)
        cost = abs(units - account.units) * price * account.cost_rate
        self.cash -= (units - account.units) * price + cost
        self.earn(account, account.trade, -cost)
        account.trade.costs += cost
        account.row["cost"] += cost
        account.row["fill_price"], account.units = price, units

    def enter(self, account, order, units, price, edge):
        side = sign(units)
        directions = {"stop": -side, "take": side, "trail": -side}
        levels = {name: price + directions[name] * order[name] for name in order.keys() & DISTANCES}
        start = self.calendar.stamp(self.window, edge)
        account.trade = Trade(account.symbol, side, start, price, units, levels, order.get("trail"))
        self.run.trades.append(account.trade)
        self.trade_to(account, units, price)

    def leave(self, account, price, reason, edge):
        trade = account.trade
        self.trade_to(account, 0.0, price)
        trade.exit_price, trade.reason = price, reason
        trade.end = self.calendar.stamp(self.window, edge)
        account.trade, account.filled = None, 0.0
        self.note(reason)

    def leave_at_last_price(self, account, reason, edge):
        if account.row is None:
            names = ("open", "high", "low", "close")
            prices = {name: account.mark for name in names if self.window[name] is not None}
            times = {name: self.window[name] for name in ("start", "end", "time")}
            own = {"symbol": account.symbol, "volume": 0.0, **prices, **times}
            self.begin_row(account, dict.fromkeys(self.window) | own)
            self.note(f"{reason} in a row of its own")
        self.leave(account, account.mark, reason, edge)

    # One bar, in order

    def open_bar(self, account):
        bar, last = account.bar, account.last_bar
        self.begin_row(account, bar)
        first_price = bar["close"] if bar["open"] is None else bar["open"]
        if account.delisted:
            trade, units = account.delisted
            self.earn(account, trade, units * (first_price - account.mark))
            self.cash += units * (first_price - account.mark)
            account.delisted = None
            self.note("came back")
        self.revalue(account, first_price)
        if self.rebalance:
            self.follow_period(account)
        if self.flat_at_close and last and self.calendar.day(last) != self.calendar.day(bar):
            if account.trade:
                self.leave(account, first_price, "close", "end" if bar["open"] is None else "start")
                self.note("held overnight")
            self.end_holds(account)
            account.order, account.stopped_side = None, 0

    def follow_period(self, account):
        period = self.calendar.period(self.window, self.rebalance)
        if account.last_bar:
            is_first = period != account.period
        else:
            is_first = not self.before or period != self.calendar.period(
                self.before, self.rebalance
            )
        account.period, account.may_rebalance = period, is_first
        if is_first and self.fill == "next_open":
            account.order = account.reading

    def protection(self, trade):
        """The nearer of stop and trail, as its reason and price."""
        found = [(name, trade.levels[name]) for name in ("stop", "trail") if name in trade.levels]
        return max(found, key=lambda each: trade.side * each[1], default=(None, None))

    def level_reached(self, trade, worst, best):
        reason, level = self.protection(trade)
        if reason and trade.side * worst <= trade.side * level:
            return reason, level
        if "take" in trade.levels and trade.side * best >= trade.side * trade.levels["take"]:
            return "take", trade.levels["take"]
        return None, None

    def stop_out(self, account, price, reason):
        account.stopped_side = account.trade.side
        self.leave(account, price, reason, "start")
        self.end_holds(account)
        account.order, account.may_rebalance = None, False

    def end_holds(self, account):
        account.holds = dict.fromkeys(account.holds, 0)

    def leave_at_open(self, account):
        """Step 1."""
        trade, order, price = account.trade, account.order, account.bar["open"]
        if not trade or (order and sign(order["position"]) != trade.side):
            return
        reason, _ = self.level_reached(trade, price, price)
        if reason:
            self.note("gap with a waiting resize" if order else "gap")
            self.stop_out(account, price, reason)

    def fill_orders(self, present, edge):
        """Step 2, and with `fill="close"` the end of step 5."""
        stake = self.equity() if self.shared else 1
        increases = []
        for account in present:
            order, account.order = account.order, None
            if order and not self.ruined:
                increases += self.reduce(account, order, stake, edge)
        factor = self.factor(increases)
        if factor < LEAST_FACTOR:
            self.note("no room")
            return
        for account, order, added, price, is_reached in increases:
            units = self.in_lots(account.units + factor * added)
            if not is_reached or not units:
                self.note("rounded to nothing" if is_reached else "entry price not reached")
                continue
            if factor < 1 and units != account.units:
                self.note("scaled")
            if account.trade is None:
                if price != account.mark:
                    account.entered_by = "limit" if "limit" in order else "trigger"
                    self.note(f"{account.entered_by} inside the bar")
                self.enter(account, order, units, price, edge)
            elif not math.isclose(units, account.units, rel_tol=ROUNDING):
                self.trade_to(account, units, price)
                self.note("increase")
            account.filled = order["position"]

    def reduce(self, account, order, stake, edge):
        """Fill what the order sells of a long, or covers of a short. Yield what it would add."""
        side, price, is_reached = sign(order["position"]), account.mark, True
        if account.trade and side != account.trade.side:
            self.leave(account, price, "signal", edge)
            self.note("reversal" if side else "exit")
        needed = [order["size"]] if account.trade else order.values()
        if not side:
            return
        if None in needed:
            self.note("waits for a value")
            return
        if not account.trade:
            price, is_reached = self.entry_price(account, order, side)
        units = order["position"] * order["size"] * stake / price
        if account.trade and math.isclose(units, account.units, rel_tol=ROUNDING):
            account.filled = order["position"]
        elif abs(units) > abs(account.units):
            yield account, order, units - account.units, price, is_reached
        elif account.trade and not self.in_lots(units):
            self.leave(account, price, "signal", edge)
            self.note("resized to nothing")
        elif account.trade:
            self.trade_to(account, self.in_lots(units), price)
            account.filled = order["position"]
            self.note("reduction")

    def entry_price(self, account, order, side):
        """The price of an entry, and whether the bar reaches it."""
        bar = account.bar
        for name in order.keys() & ENTRY_PRICES:
            if (name == "limit") == (side > 0):  # it waits for the price to fall
                return min(bar["open"], order[name]), bar["low"] <= order[name]
            return max(bar["open"], order[name]), bar["high"] >= order[name]
        return account.mark, True

    def factor(self, increases):
        if not self.shared or not increases:
            return 1
        wanted = sum(
            abs(added) * price * (1 + self.max_gross * account.cost_rate)
            for account, _, added, price, _ in increases
        )
        room = self.max_gross * self.equity() - self.gross()
        return 1 if wanted <= room + ROUNDING * self.equity() else room / wanted

    def in_lots(self, units):
        return math.trunc(units / self.lot * (1 + ROUNDING)) * self.lot if self.lot else units

    def leave_inside_bar(self, account):
        """Steps 3 and 4."""
        trade, bar = account.trade, account.bar
        if not trade or not trade.levels:
            return
        worst, best = (bar["low"], bar["high"])[:: trade.side]
        if account.entered_by == "limit":
            best = bar["close"]
        if account.entered_by == "trigger":
            worst = bar["close"]
        reason, level = self.level_reached(trade, worst, best)
        if reason:
            if not trade.bars_held and self.fill == "next_open":
                self.note("in and out in one bar")
            self.stop_out(account, level, reason)
        elif "trail" in trade.levels:
            candidates = trade.levels["trail"], best - trade.side * trade.trail_distance
            trade.levels["trail"] = max(candidates, key=lambda level: trade.side * level)

    def close_bar(self, account):
        self.revalue(account, account.bar["close"])
        account.last_bar = account.bar
        if self.is_last_of_session():
            if account.trade:
                self.leave(account, account.mark, "close", "end")
            self.end_holds(account)
        if account.trade:
            account.trade.bars_held += 1

    def is_last_of_session(self):
        return self.flat_at_close and self.calendar.ends_session(self.window)

    def read_close(self, account, now):
        """Step 5."""
        reading = {}
        for name in "position", "size", *DISTANCES, *ENTRY_PRICES, "cost_bps":
            option = getattr(self, name)
            if isinstance(option, str):
                reading[name] = account.bar[option]
            elif option is not None:
                reading[name] = option(now) if callable(option) else option
        position = float(reading["position"] or 0)
        position = 0.0 if abs(position) <= ROUNDING else position
        account.row["target"] = reading["position"] = position
        if reading["cost_bps"] is not None:
            account.cost_rate = reading["cost_bps"] / 10_000
        if self.obeyed or sign(position) != account.stopped_side:
            account.stopped_side = 0

        account.reading = reading
        if self.is_last_of_session():
            return
        if self.rebalance:
            if self.fill == "close" and account.may_rebalance:
                account.order = reading
        elif account.stopped_side:
            self.note("stays flat")
        elif not math.isclose(position, account.filled, rel_tol=ROUNDING):
            account.order = reading

    # A portfolio's own rules

    def accrue_interest(self):
        """Each symbol pays it in its next row, so that the equity and the rows' pnl agree."""
        if not self.borrow_bps or not self.before:
            return
        rate = self.borrow_bps / 10_000 * self.calendar.years_between(self.before, self.window)
        longs = sum(max(account.units, 0) * account.mark for account in self.holding())
        for account in self.holding():
            value = account.units * account.mark
            if value < 0:
                account.interest_due += -value * rate
                self.note("interest on a short")
            elif self.cash < 0:
                account.interest_due += -self.cash * rate * value / longs
                self.note("interest on cash")

    def delist(self):
        for account in self.holding():
            if self.calendar.weekdays_missed(account.last_bar, self.window) >= WEEKDAYS_TO_DELIST:
                account.delisted = account.trade, account.units
                account.order = account.reading = None
                self.leave_at_last_price(account, "delisted", "end")

    def close_all_if_ruined(self, edge):
        if self.shared and self.equity() <= ROUNDING * (self.gross() + self.first_cash):
            self.ruined = True
            for account in self.holding():
                self.leave_at_last_price(account, "ruin", edge)
