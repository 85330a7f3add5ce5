"""Synthetic markets with strategies drawn at random, each written for the library and in Python."""

import random
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from itertools import groupby

import reactivex

from rxtrading import Row, backtest, portfolio
from rxtrading.core.columns import Watermark
from rxtrading.core.schema import BARS, Field
from rxtrading.core.streams.stream import Stream
from rxtrading.indicators import account, across, close, field, hold, where
from tests.backtesting.plain_simulator import Calendar, plain_backtest, plain_portfolio
from tests.plain_loop import DAY, HOUR

DAILY = Calendar()
CALENDARS = [
    DAILY,
    Calendar("America/New_York"),  # it changes its clocks within the runs
    Calendar("Asia/Tokyo"),
    Calendar("America/New_York", time(9, 30), time(12)),
    Calendar("Australia/Sydney", time(9, 30), time(12)),  # over midnight in UTC
    Calendar("America/Chicago", time(22, 30), time(1)),
]
TICK = 0.5  # so coarse that prices often tie with levels


@dataclass
class Scenario:
    bars: list
    shared: bool
    ours: dict
    """The options for the library."""
    plain: dict
    """The same options for the plain loop."""
    calendar: Calendar = DAILY

    def operator(self):
        return (portfolio if self.shared else backtest)(**self.ours)

    def by_plain_loop(self):
        simulate = plain_portfolio if self.shared else plain_backtest
        return simulate(self.bars, **self.plain, calendar=self.calendar)

    def schema(self):
        further = [Field(name) for name in self.bars[0] if name not in BARS.names]
        schema = replace(
            BARS.adding(*further), watermarked=True, width=DAY, timezone=self.calendar.zone
        )
        if not self.calendar.opens:
            return schema
        hours = f"{self.calendar.opens:%H:%M}-{self.calendar.closes:%H:%M}"
        return replace(schema, width=HOUR, hours=hours)

    def windows(self):
        return [list(bars) for _, bars in groupby(map(Row, self.bars), lambda bar: bar.start)]

    def results(self):
        bursts = list(map(Row, self.bars)), Watermark(self.bars[-1]["end"])
        return Stream(reactivex.of(*bursts), self.schema()).pipe(self.operator())


def random_windows(rng, calendar):
    """The start and end of each window. Some markets trade at weekends, and all have holidays."""
    first, days_a_week = date(2024, 2, 20) + timedelta(rng.randrange(14)), rng.choice([5, 5, 7])
    for number in range(26 if calendar.opens else 60):
        day = first + timedelta(number)
        if day.weekday() >= days_a_week or rng.random() < 0.05:
            continue
        if calendar.opens:
            opens, closes = calendar.session(day)
            yield from ((at, min(at + HOUR, closes)) for at in range(opens, closes, HOUR))
        else:
            yield calendar.instant(day, time()), calendar.instant(day + timedelta(1), time())


def random_symbol(rng, symbol, windows, wants, jumps):
    """One symbol's bars. It may be listed late, miss some, and be suspended or delisted."""

    def moved(price, most):
        return max(price + TICK * rng.randint(-most, most), 4.0)

    def perhaps(*values):
        return None if rng.random() < 0.08 else float(rng.choice(values))

    count = len(windows)
    listed, halted = rng.choice([0, 0, rng.randrange(count // 2)]), rng.randrange(3, count)
    resumed = halted + rng.choice([0, 0, count // 5, count // 4, count // 2, count])
    missing, last, want = rng.choice([0, 0.1, 0.3]), float(rng.randint(15, 40)), None
    for number, (start, end) in enumerate(windows):
        open = moved(last, 40 if rng.random() < jumps else rng.choice([0, 1, 4]))
        last = moved(open, 40 if rng.random() < jumps else 3)
        high = max(open, last) + TICK * rng.randint(0, 3)
        low = min(open, last) - TICK * rng.randint(0, 3)
        if rng.random() < 0.3:
            want = float(rng.choice(wants))
        if number != listed and (
            number < listed or halted <= number < resumed or rng.random() < missing
        ):
            continue
        yield {
            **{"symbol": symbol, "start": start, "open": open, "high": high, "low": low},
            **{"close": last, "volume": 1.0, "end": end, "time": end, "want": want},
            "sparse": rng.choice([None, None, float(rng.choice(wants))]),
            "go": perhaps(0, 0, 1),
            "quit": perhaps(0, 0, 0, 0, 1),
            "share": perhaps(0, 0.25, 0.25, 0.5, 0.5, 1, 1, 1, 2),
            "near": perhaps(0.5, 1, 1.5, 2, 3),
            "far": perhaps(2, 4, 8),
            "level": perhaps(*(last + TICK * ticks for ticks in range(-3, 4))),
            "fee": perhaps(0, 5, 40),
        }


def known(function, *values):
    return None if None in values else function(*values)


def times(a, b):
    return known(lambda a, b: a * b, a, b)


def latest(now):
    if now.sparse is not None:
        now.memory["sparse"] = now.sparse
    return now.memory.get("sparse")


def long_or_short(now):
    long, short = now.hold(now.go, now.quit, "long"), now.hold(now.quit, now.go, "short")
    return known(lambda long, short: long - short, long, short)


def half_when_in_gain(now):
    return 0.5 if now.entry_price is not None and now.close > now.entry_price else now.want


def a_bar_late(now):
    before, now.memory["late"] = now.memory.get("late"), now.hold(now.go, now.quit)
    return before


def dearest_for_two_bars(now):
    return now.hold(now.close == max(each.mark for each in now.present), now.bars_held >= 2)


def only_when_all_are_flat(now):
    return now.hold(not any(each.units for each in now.present) and now.go, now.quit)


def twice_while_held(now):
    """A hold outside the position, which no stop ends."""
    if now.go is not None or "held" in now.memory:
        now.memory["held"] = 0 if now.quit else 1 if now.go else now.memory.get("held", 0)
    return known(lambda held: 1 + held, now.memory.get("held"))


WANT, GO, QUIT = field("want"), field("go") > 0, field("quit") > 0
OWN_HOLD = hold(field("go") >= 1, QUIT)  # it is part of no position

# A pair is an option as the library takes it, and as the plain loop does.
BLOCKED_POSITIONS = [
    ("want", "want"),
    ("want", "want"),
    (1, 1),
    (field("sparse").ffill(), latest),
    (field("sparse").fill(0), "sparse"),
    (WANT * field("go"), lambda now: times(now.want, now.go)),
    (close >= 25, lambda now: now.close >= 25),
]
OBEYED_POSITIONS = [
    (hold(GO, QUIT), lambda now: now.hold(now.go, now.quit)),
    (hold(GO, QUIT) * WANT, lambda now: times(now.hold(now.go, now.quit), now.want)),
    (hold(GO, account.bars_held >= 3), lambda now: now.hold(now.go, now.bars_held >= 3)),
    (where(account.units == 0, 1, WANT).fill(0), lambda now: now.want if now.units else 1),
    (where((close > account.entry_price).fill(0) > 0, 0.5, WANT).fill(0), half_when_in_gain),
    (hold(GO, QUIT).lag(1), a_bar_late),
]
ACROSS_POSITIONS = [
    (hold(across.rank(close) <= 1, account.bars_held >= 2), dearest_for_two_bars),
    (hold(GO & (across.sum(abs(account.units)) == 0), QUIT), only_when_all_are_flat),
]
TWO_SIDED = (hold(GO, QUIT) - hold(QUIT, GO), long_or_short)
DISTANCES = [
    (1, 1),
    (2.5, 2.5),
    ("near", "near"),
    ("far", "far"),
    (2 * field("near"), lambda now: times(2, now.near)),
    (close / 8, lambda now: now.close / 8),
    (1 + account.bars_held, lambda now: 1 + now.bars_held),
]
ENTRY_PRICES = [
    (25, 25),
    ("level", "level"),
    (close - 1, lambda now: now.close - 1),
    (field("high"), lambda now: now.high),
]
COSTS = [(0, 0), (10, 10), ("fee", "fee"), (close / 4, lambda now: now.close / 4)]


def sizes(stake):
    return [
        (stake, stake),
        (stake / 4, stake / 4),
        ("share", "share"),
        (stake * field("share"), lambda now: times(stake, now.share)),
        (stake * close / 64, lambda now: stake * now.close / 64),
        (stake * (1 + OWN_HOLD), lambda now: times(stake, twice_while_held(now))),
    ]


def sizes_by_account(cash):
    return [
        (
            where(account.equity > cash + 0.123, 1, 0.5),
            lambda now: 1 if now.equity > cash + 0.123 else 0.5,
        ),
        (1 / across.count(close), lambda now: 1 / len(now.present)),
    ]


def random_scenario(seed, *, long_only=False, **fixed):
    """Draw a market and all the options, but for `shared` and the plain values that are `fixed`."""
    rng = random.Random(seed)
    shared, calendar = rng.random() < 0.7, rng.choice(CALENDARS)
    shared = fixed.pop("shared", shared)
    windows, jumps = list(random_windows(rng, calendar)), rng.choice([0, 0, 0.05])
    wants = [0, 1e-16, 1, 1, 1 + 1e-15, 0.5, 2] + ([] if long_only else [-1, -1, -1, -0.5])
    symbols = rng.sample(["A", "B", "CC", "D", "b"], rng.randint(1, 4))
    bars = [bar for name in symbols for bar in random_symbol(rng, name, windows, wants, jumps)]
    bars.sort(key=lambda bar: bar["start"])

    values = {"fill": rng.choice(["next_open", "next_open", "close"])}
    values["flat_at_close"] = bool(calendar.opens) and rng.random() < 0.6
    if shared:
        periods = ["1h", "2h", "1d", "1w"] if calendar.opens else ["1d", "1w", "1mo"]
        if values["flat_at_close"] and values["fill"] == "next_open":
            periods = ["1h", "2h"]
        values |= {
            "cash": rng.choice([300, 10_000]),
            "max_gross": rng.choice([0.5, 1, 1, 2, 8, 8]),
            "rebalance": rng.choice(periods) if rng.random() < 0.4 else None,
            "lot": rng.choice([None, None, None, 0.25, 1, 10]),
            "borrow_bps": rng.choice([0, 2000]),
        }
    values |= fixed

    obeyed = rng.random() < 0.5 and "position" not in fixed
    positions = BLOCKED_POSITIONS
    if obeyed:
        positions = OBEYED_POSITIONS + [TWO_SIDED] * (not long_only) + ACROSS_POSITIONS * shared
    pairs = {
        "position": rng.choice(positions),
        "size": rng.choice(
            sizes(values["max_gross"]) + sizes_by_account(values["cash"]) if shared else sizes(1000)
        ),
        "cost_bps": rng.choice(COSTS),
    }
    chance = rng.choice([0, 0.4, 0.7])
    pairs |= {n: rng.choice(DISTANCES) for n in ("stop", "take", "trail") if rng.random() < chance}
    if values["fill"] == "next_open" and rng.random() < 0.5:
        pairs[rng.choice(["limit", "trigger"])] = rng.choice(ENTRY_PRICES)
    if values["fill"] == "close" and not chance and rng.random() < 0.5:
        bars = [bar | dict.fromkeys(("open", "high", "low")) for bar in bars]
    ours, plain = ({name: pair[side] for name, pair in pairs.items()} | values for side in (0, 1))
    return Scenario(bars, shared, ours, plain | {"obeyed": obeyed}, calendar)
