import heapq
import itertools
import random
import threading
import time

import pandas as pd
import pytest
import reactivex as rx
from reactivex import operators as ops

import rxtrading as rt
from tests.support import SAMPLE, collect

SECOND = 10**9
BARS = sorted((SAMPLE.parent / "bars").glob("*.csv"))


def by_time(*sources):
    return list(heapq.merge(*sources, key=lambda event: event.time))


def ticks_at(symbol, *seconds):
    return [rt.Tick(symbol, second * SECOND, 1.0 + second, 1.0) for second in seconds]


def in_any_form(ticks, rng):
    cuts = [0, *sorted(rng.choices(range(len(ticks) + 1), k=3)), len(ticks)]
    parts = [ticks[start:end] for start, end in itertools.pairwise(cuts) if start < end]
    batches = [rt.TickBatch.of(*zip(*part, strict=True)) for part in parts]
    forms = [rt.from_iterable(batches), rt.from_iterable(iter(ticks)), rx.from_iterable(ticks)]
    return rng.choice([*forms, forms[0], rx.concat(*map(rt.from_iterable, parts))])


def test_events_come_in_time_order_and_ties_in_the_order_given():
    for seed in range(200):
        rng = random.Random(seed)
        sources = [
            ticks_at(symbol, *sorted(rng.choices(range(12), k=rng.randint(0, 15))))
            for symbol in "ABC"[: rng.randint(1, 3)]
        ]
        merged = rt.merge(*(in_any_form(ticks, rng) for ticks in sources))
        assert collect(merged) == by_time(*sources), seed


def test_events_of_other_kinds_are_merged_and_each_is_counted_once():
    book, health = SAMPLE.parent / "book", rt.Health()
    trades, quotes = rt.read_ticks(book / "trades.csv"), rt.read_quotes(book / "quotes.csv")
    merged = collect(rt.merge(quotes, trades).pipe(rt.monitor(health)))
    assert merged == by_time(collect(quotes), collect(trades))
    assert health.counts["events"] == len(merged)


def test_merged_files_of_bars_can_be_ranked():
    ranking = rt.across_symbols(rt.close, place="rank")
    apart = rt.merge(*(rt.read_bars(path, symbol_from_file=True) for path in BARS))
    together = rt.read_bars(BARS, symbol_from_file=True, merge=True)
    assert collect(apart.pipe(ranking)) == collect(together.pipe(ranking)) != []


def test_subjects_wait_for_each_other_and_do_not_block():
    a, b, seen = rx.Subject(), rx.Subject(), []
    rt.merge(a, b).subscribe(seen.append, on_completed=lambda: seen.append("end"))
    for tick in ticks_at("A", 1, 5):
        a.on_next(tick)
    assert seen == []
    b.on_next(*ticks_at("B", 3))
    assert [tick.time for tick in seen] == [SECOND, 3 * SECOND]
    b.on_completed()
    a.on_completed()
    assert seen[2:] == [*ticks_at("A", 5), "end"]


def test_branches_of_one_shared_source_are_merged():
    def branches(ticks):
        return ticks, ticks.pipe(rt.bars("1h", watermark="1min"))

    ticks = rt.synthetic_market(3000, symbols=3, batch_size=100)
    merged = rt.merge(*branches(ticks.pipe(ops.share())))
    assert collect(merged) == by_time(*map(collect, branches(ticks)))


def test_sources_that_push_from_threads_lose_nothing():
    sources = [ticks_at(symbol, *range(2000)) for symbol in "AB"]
    subjects, seen, ended = [rx.Subject(), rx.Subject()], [], threading.Event()
    rt.merge(*subjects).subscribe(seen.append, on_completed=ended.set)
    for ticks, subject in zip(sources, subjects, strict=True):
        threading.Thread(target=rx.from_iterable(ticks).subscribe, args=[subject]).start()
    assert ended.wait(60)
    assert seen == by_time(*sources)


def test_an_endless_source_is_read_only_as_far_as_needed():
    def endless(symbol, step):
        return rt.from_iterable(rt.Tick(symbol, at * step * SECOND, 1.0) for at in range(10**12))

    first = collect(rt.merge(endless("A", 2), endless("B", 1)).pipe(ops.take(6)))
    assert "".join(tick.symbol for tick in first) == "ABBABB"


def test_only_live_tells_each_feeds_history_from_its_ticks():
    def feed(symbol, past, now):
        def connect():
            time.sleep(0.01)
            return ticks_at(symbol, *now)

        return rt.live(connect, history=ticks_at(symbol, *past), reconnect=False)

    merged = rt.merge(feed("A", [1, 2], [3, 7]), feed("B", [1, 4, 5], [6]))
    assert collect(merged.pipe(rt.only_live())) == by_time(ticks_at("A", 3, 7), ticks_at("B", 6))


def test_a_checkpoint_keeps_the_events_that_wait(tmp_path):
    def frame(symbol, step):
        times = pd.date_range("2026-03-02", periods=150_000, freq=step)
        return rt.from_frame(pd.DataFrame({"symbol": symbol, "time": times, "price": 1.0}))

    hourly = rt.merge(frame("A", "1s"), frame("B", "3s")).pipe(rt.bars("1h", flush=False))
    saved = hourly.pipe(rt.write_rows(tmp_path / "a.csv"), rt.checkpoint(tmp_path, every="0s"))
    collect(saved.pipe(ops.take(100)))
    assert 0 < len(collect(saved)) < 41 + 124
    collect(hourly.pipe(rt.write_rows(tmp_path / "b.csv")))
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (rt.from_iterable(ticks_at("B", 7200, 1)), rt.InputError, "goes back.*merge=True"),
        (rx.of(7), rt.InputError, "events with a time, not 7"),
        (rx.throw(OSError("gone")), OSError, "gone"),
        ("ticks.csv", rt.ParameterError, "merge takes sources"),
    ],
)
def test_a_source_that_cannot_be_merged_is_named(other, error, message):
    with pytest.raises(error, match=message):
        collect(rt.merge(rt.from_iterable(ticks_at("A", 0)), other))
