"""`live(forget=)`: a symbol that was silent is as new, and nothing is left of one that is gone."""

import gc
import itertools
import random

import pytest
import reactivex
from reactivex import compose
from reactivex import operators as ops

import rxtrading as rt
from rxtrading import Health, Quote, Tick
from rxtrading import indicators as ta
from rxtrading.patterns import Match, step
from tests.io.sinks.receiver import receiver
from tests.support import collect

SECOND = 10**9
OPEN = rt.parse_time("2026-03-02T09:30")
MARKED = rt.bars("10s", watermark="2s")
DIP, RISE = step("dip", lambda e: e.price < 100), step("rise", lambda e: e.price > 101)


def add(total, tick):
    return total + tick.price, rt.Row(symbol=tick.symbol, total=total + tick.price)


def lives(seed):
    """Ticks, with the number of each symbol's life. It is silent for over 100 s between two."""
    rng, found = random.Random(seed), []
    for symbol in [f"GONE{number}" for number in range(12)]:
        second = rng.randrange(300)
        for life in range(rng.randint(1, 3)):
            for _ in range(rng.randint(1, 25)):
                second += rng.choice([1, 2, 7])
                price = rng.choice([99.0, 100.5, 102.0])
                found.append((Tick(symbol, OPEN + second * SECOND, price, 1.0), life))
            second += rng.choice([101, 120, 400])
    found += [
        (Tick("STAYS", OPEN + at * SECOND, 100.0 + at % 3, 1.0), 0) for at in range(0, 2000, 3)
    ]
    return sorted(found, key=lambda each: each[0].time)


def quoted(ticks):
    quotes = [Quote(tick.symbol, tick.time, tick.price - 1, tick.price + 1) for tick in ticks[::2]]
    return rt.with_quotes(rt.live(lambda: quotes, reconnect=False), max_age="50s", max_lag="5s")


OPERATORS = {
    "bars": lambda _: rt.bars("10s"),
    "marked bars": lambda _: compose(MARKED, rt.bars("30s")),
    "tick bars": lambda _: compose(rt.only_trades(), rt.tick_bars(4)),
    "indicators": lambda _: compose(
        MARKED, rt.with_indicators(m=ta.sma(3), top=ta.moving("max", 4), e=ta.ema(2))
    ),
    "on ticks": lambda _: compose(rt.rolling(3), rt.only_where(ta.sma(2) > 100)),
    "signals": lambda _: compose(MARKED, rt.crossovers(ta.ema(2), ta.sma(3))),
    "timeframes": lambda _: compose(MARKED, rt.with_timeframe("20s", slow=ta.ema(2))),
    "across": lambda _: compose(
        MARKED, rt.with_indicators(z=ta.sma(2).of(ta.across.rank(ta.close)))
    ),
    "backtest": lambda _: compose(MARKED, rt.backtest(0 * ta.sma(2))),
    "portfolio": lambda _: compose(MARKED, rt.portfolio(0 * ta.account.bars_held)),
    "pairs": lambda _: compose(MARKED, rt.paired_with("STAYS")),
    "quotes": quoted,
    "windows": lambda _: rt.windows(rt.sliding("20s", every="10s"), mean=ta.moving("mean")),
    "counted": lambda _: rt.windows(rt.by_count(3), mean=ta.moving("mean")),
    "reorder": lambda _: rt.reorder("3s"),
    "match": lambda _: rt.match(DIP.then(RISE)),
    "absence": lambda _: rt.match(
        DIP.then_no(lambda e: e.price > 101, within="5s"), watermark="1s"
    ),
    "scan": lambda _: rt.keyed_scan(add, 0.0),
    "gaps": lambda _: rt.gaps("30s"),
}


def plain(event):
    """Its fields, less the number of its life. Where no tick closed it, its `time` is its end."""
    fields = dict(vars(event)) if isinstance(event, Match) else event._asdict()
    fields.pop("steps", None)
    fields.pop("time" if "end" in fields else "", None)
    return repr(fields | {"symbol": event.symbol.partition("/")[0]})


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.slow
def test_a_symbol_that_returns_is_as_new_and_nothing_is_kept_of_those_that_are_gone(name, tmp_path):
    ticks = [tick for tick, _ in lives(name)]
    renamed = [tick._replace(symbol=f"{tick.symbol}/{n}") if n else tick for tick, n in lives(name)]
    expected = collect(rt.from_iterable(renamed).pipe(OPERATORS[name](renamed)))
    health, made = Health(), []
    for end in [len(ticks) // 4, len(ticks) // 2, None] if name != "quotes" else [None]:
        feed = rt.live(lambda end=end: ticks[:end], forget="100s", max_waiting=50)
        saving = rt.checkpoint(tmp_path), rt.monitor(health)
        made += collect(feed.pipe(OPERATORS[name](ticks), *saving))
    made, expected = ([plain(e) for e in rows if e.symbol != "STAYS"] for rows in (made, expected))
    assert len(expected) > 10 and sorted(made) == sorted(expected)
    assert health.counts["symbols forgotten"] == len({tick.symbol for tick in renamed}) - 1
    saved = (tmp_path / "checkpoint.jsonl").read_text()
    assert "STAYS" in saved and ("GONE" not in saved or name == "quotes")  # its own feed has them


def test_compiled_indicators_keep_the_other_symbols_states():
    ticks = [tick for tick, _ in lives(0)]
    means = rt.with_indicators(m=ta.sma(3), e=ta.ema(5))
    collect(
        rt.synthetic_market(300_000).pipe(means, rt.only_where(ta.volume < 0))
    )  # so it is cached
    rows = collect(rt.live(lambda: ticks, forget="100s", max_waiting=50).pipe(means))
    alone = collect(rt.from_iterable([t for t in ticks if t.symbol == "STAYS"]).pipe(means))
    assert [row for row in rows if row.symbol == "STAYS"] == alone


@pytest.mark.parametrize("strategy", [rt.backtest, rt.portfolio])
def test_a_symbol_that_holds_units_is_forgotten_by_no_operator(strategy):
    ticks = [tick for tick, _ in lives(1)]
    book = MARKED, rt.with_indicators(m=ta.sma(3)), strategy(ta.symbol == "GONE3", fill="close")
    rows = collect(rt.live(lambda: ticks, forget="100s", max_waiting=50).pipe(*book))
    whole = collect(rt.live(lambda: ticks).pipe(*book))
    held, expected = ([row for row in each if row.symbol == "GONE3"] for each in (rows, whole))
    assert held == expected and held[-1].units > 0
    assert max(b.start - a.start for a, b in itertools.pairwise(held)) > 100 * SECOND
    assert rows != whole


def test_a_report_of_such_a_run_is_that_of_one_strategy():
    ticks = [tick for tick, _ in lives(1)]
    book = MARKED, rt.portfolio(ta.symbol == "STAYS", cash=1000)
    forgetting, whole = (
        rt.performance(rt.live(lambda: ticks, forget=forget, max_waiting=50).pipe(*book))
        for forget in ("100s", None)
    )
    assert str(forgetting) == str(whole)


def test_an_open_window_is_not_cut_short():
    ticks = [tick for tick, _ in lives(2)]
    hourly = rt.bars("1h", flush=True)
    made = collect(rt.live(lambda: ticks, forget="100s", max_waiting=50).pipe(hourly))
    assert sorted(bar[:-1] for bar in made) == sorted(
        bar[:-1] for bar in collect(rt.from_iterable(ticks).pipe(hourly))
    )


@pytest.mark.parametrize("when", ["2026-03-02T12:00", "2200-01-01"])
def test_one_time_far_ahead_makes_nothing_forgotten(when):
    health, wrong = Health(), Tick("A", rt.parse_time(when), 1.0)
    ticks = [Tick("B", OPEN, 1.0), Tick("A", OPEN, 1.0), wrong, Tick("A", OPEN + SECOND, 1.0)]
    feed = rt.live(lambda: [rt.TickBatch.of(*zip(*ticks, strict=True))], forget="1h")
    assert collect(feed.pipe(rt.monitor(health))) == ticks
    assert not health.counts["symbols forgotten"]


@pytest.mark.parametrize("merge", [rt.merge, reactivex.merge])
def test_a_symbol_that_another_feed_still_gives_is_kept(merge):
    steady = [Tick("A", OPEN + second * SECOND, 1.0) for second in range(0, 1000, 10)]
    other = [Tick("A", OPEN, 1.0), *(tick._replace(symbol="B") for tick in steady)]
    feeds = (
        rt.live(lambda each=each: each, forget="500s", max_waiting=5) for each in (steady, other)
    )
    rows = collect(merge(*feeds).pipe(rt.keyed_scan(add, 0.0)))
    assert max(row.total for row in rows if row.symbol == "A") == 101


def test_no_object_holds_the_name_of_a_symbol_that_is_gone():
    def feed():
        for number in range(400):
            for second in range(3):
                yield Tick(f"LAPSED{number}", OPEN + (number + second) * 10 * SECOND, 1.0, 1.0)
        yield from (
            Tick("LAST", OPEN + second * SECOND, 1.0, 1.0) for second in range(5000, 6000, 2)
        )

    def count_names(_):
        gc.collect()
        texts = (
            it for each in gc.get_objects() for it in gc.get_referents(each) if type(it) is str
        )
        return len({text for text in texts if text.startswith("LAPSED") and text[6:].isdigit()})

    with receiver() as hook:
        rows = rt.live(feed, forget="100s", max_waiting=50, reconnect=False).pipe(
            rt.bars("10s", watermark="30s"),
            rt.with_indicators(m=ta.sma(2), z=ta.across.count(ta.close)),
            rt.portfolio(0),
            rt.only_where(ta.field("z") < 2),
            rt.post(hook.url, lambda row: {}),
        )
        last = rows.pipe(ops.filter(lambda row: row.start == OPEN + 5800 * SECOND))
        assert collect(last.pipe(ops.map(count_names))) == [0]


@pytest.mark.parametrize("is_saved", [False, True])
def test_every_branch_of_a_shared_feed_forgets(is_saved, tmp_path):
    ticks = [tick for tick, _ in lives(3)]
    feed = rt.live(lambda: ticks, forget="100s", max_waiting=50)
    alone = collect(feed.pipe(rt.keyed_scan(add, 0.0)))
    shared = feed.pipe(ops.share())
    both = reactivex.merge(*(shared.pipe(rt.keyed_scan(add, 0.0)) for _ in range(2)))
    rows = collect(both.pipe(*[rt.checkpoint(tmp_path)] * is_saved))
    assert rows[::2] == rows[1::2] == alone
