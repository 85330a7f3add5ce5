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


@pytest.mark.parametrize("behind", [(), [ops.retry(2)]], ids=["direct", "retry"])
def test_only_live_tells_each_feeds_history_from_its_ticks(behind):
    def feed(symbol, past, now):
        def connect():
            time.sleep(0.01)
            return ticks_at(symbol, *now)

        return rt.live(connect, history=ticks_at(symbol, *past), reconnect=False).pipe(*behind)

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


def test_files_that_grow_unevenly_give_the_ranks_of_an_unbroken_run(tmp_path, caplog):
    paths = [tmp_path / path.name for path in BARS[:2]]
    ranking = rt.across_symbols(rt.close, place="rank")

    def run(*counts, **options):
        for path, whole, count in zip(paths, BARS, counts, strict=False):
            path.write_text("".join(whole.read_text().splitlines(keepends=True)[: count + 1]))
        merged = rt.merge(*(rt.read_bars(it, symbol_from_file=True) for it in paths), **options)
        return collect(merged.pipe(ranking, rt.checkpoint(tmp_path / "saved")))

    first = run(3, 7)
    assert "flush=True" in caplog.text
    rest = run(10, 10) + run(11, 11, flush=True)
    whole = collect(rt.read_bars(paths, symbol_from_file=True, merge=True).pipe(ranking))
    assert len(first + rest) >= 20
    assert first + rest == whole[: len(first + rest)]


def test_one_symbols_files_that_grow_unevenly_are_refused_unless_merge_waits(tmp_path):
    def run(folder, *sources, **options):
        for name, ticks in zip("ab", sources, strict=True):
            rows = (f"A,2026-03-02T10:00:0{second},1\n" for second in ticks)
            (tmp_path / name).write_text("symbol,time,price\n" + "".join(rows))
        merged = rt.merge(*(rt.read_ticks(tmp_path / name) for name in "ab"), **options)
        ticks = collect(merged.pipe(rt.checkpoint(tmp_path / folder)))
        return [tick.time // SECOND % 60 for tick in ticks]

    assert run("saved", [1], [2, 4]) == [1, 2, 4]
    with pytest.raises(rt.StateError, match="flush=False"):
        run("saved", [1, 3, 5], [2, 4, 6])
    assert run("afresh", [1], [2, 4], flush=False) == [1]
    assert run("afresh", [1, 3, 5], [2, 4, 6], flush=True) == [2, 3, 4, 5, 6]


@pytest.mark.parametrize(("stray", "is_kept"), [(10**8, False), (1, True)], ids=["ahead", "behind"])
def test_one_stray_tick_upsets_no_other(stray, is_kept):
    a, b = ticks_at("A", 9000, 9002, 9004, 9006, 9008), ticks_at("B", 9001, 9003, 9005, 9007)
    (stray,) = ticks_at("A", stray)
    merged = collect(rt.merge(rt.from_iterable(iter([*a[:2], stray, *a[2:]])), rt.from_iterable(b)))
    assert [tick for tick in merged if tick != stray] == by_time(a, b)
    assert (stray in merged) == is_kept


def test_bars_that_a_watermark_closes_after_the_night_are_merged():
    closed = rt.read_ticks(SAMPLE, merge=True).pipe(rt.bars("5min", watermark="1s"))
    assert collect(rt.merge(closed, rx.empty())) == collect(closed)


def test_times_with_no_zone_are_still_refused_under_hours():
    both = rt.merge(rt.read_ticks(SAMPLE), rt.read_ticks(SAMPLE, timezone="America/New_York"))
    with pytest.raises(rt.ParameterError, match="timezone="):
        both.pipe(rt.bars("1d", hours="XNYS"))


def test_one_sources_hours_cut_no_other():
    ticks = rt.read_ticks(SAMPLE, timezone="America/New_York")
    night = rt.from_frame(
        pd.DataFrame({"symbol": "BTC", "time": ["2026-03-03T03:00Z"], "price": 1.0})
    )
    both = rt.merge(ticks.pipe(rt.bars("1h", hours="XNYS")), night.pipe(rt.bars("1h")))
    assert "BTC" in {bar.symbol for bar in collect(both.pipe(rt.bars("1d")))}


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        (
            rt.from_iterable(ticks_at("B", 7200, 7201, 1, 2, 3)),
            rt.InputError,
            "goes back.*merge=True",
        ),
        (rx.of(7), rt.InputError, "events with a time, not 7"),
        (rx.throw(OSError("gone")), OSError, "gone"),
        ("ticks.csv", rt.ParameterError, "merge takes sources"),
    ],
)
def test_a_source_that_cannot_be_merged_is_named(other, error, message):
    with pytest.raises(error, match=message):
        collect(rt.merge(rt.from_iterable(ticks_at("A", 0)), other))
