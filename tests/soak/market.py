"""Synthetic trades, in short sessions on weekdays, and when the exchange publishes them."""

import random
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rxtrading import Tick
from tests.soak.clock import SECOND

MINUTE = 60 * SECOND
ZONE, HOURS, GRACE = "America/New_York", "09:30-11:30", 5 * SECOND
FIRST_DAY = date(2026, 3, 5)  # a Thursday. The clocks change on the Sunday


class Listing(NamedTuple):
    seconds_between_trades: float
    lag: float = 0
    """How many seconds late the exchange publishes its trades. With 1 more, still in the grace."""
    is_halted_at_times: bool = False


LISTINGS = {
    "ACME": Listing(10),
    "BOLT": Listing(15, lag=1.5),
    "CRUX": Listing(20, lag=3.5),
    "DRIL": Listing(90),
    "ECHO": Listing(20, lag=0.5, is_halted_at_times=True),
}


class Session(NamedTuple):
    open: int
    close: int


class Trade(NamedTuple):
    published: int
    tick: Tick


def sessions(count):
    days = (FIRST_DAY + timedelta(number) for number in range(2 * count + 2))
    weekdays = [day for day in days if day.weekday() < 5][:count]
    return [Session(*(_instant(day, each) for each in HOURS.split("-"))) for day in weekdays]


def trades(seed, sessions):
    """Return all trades, in the order of their publication."""
    made = []
    for symbol, listing in LISTINGS.items():
        made += _trades_of(symbol, listing, sessions, random.Random(f"{seed} {symbol}"))
    return sorted(made, key=lambda trade: trade.published)


def _trades_of(symbol, listing, sessions, rng):
    cents = 10_000
    for second in _seconds_with_trades(listing, sessions, rng):
        sizes = rng.sample(range(1, 100), rng.choice([1, 1, 2, 3]))
        moments = sorted(rng.random() for _ in sizes)
        for size, moment in zip(sizes, moments, strict=True):
            cents += rng.randint(-6, 6)
            tick = Tick(symbol, second, cents / 100, float(size))
            # Equal trades are published at once, so a connection may end between them, but never
            # begins there. Without trade ids, the second could not be told from an overlap then.
            copies = rng.choice([1, 1, 1, 2, 3])
            yield from [Trade(second + int((listing.lag + moment) * SECOND), tick)] * copies


def _seconds_with_trades(listing, sessions, rng):
    for session in sessions:
        second = session.open
        while True:
            second += int(rng.expovariate(1 / listing.seconds_between_trades)) * SECOND
            if listing.is_halted_at_times and rng.random() < 0.01:
                second += rng.randint(5, 40) * MINUTE
            if second >= session.close:
                break
            yield second
            second += SECOND


def _instant(day, clock_time):
    moment = datetime.combine(day, time.fromisoformat(clock_time), ZoneInfo(ZONE))
    return int(moment.timestamp()) * SECOND
