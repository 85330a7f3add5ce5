"""One watermark closes what bars, windows, reorder and match hold."""

import pytest
import reactivex as rx
from reactivex import compose
from reactivex.testing import ReactiveTest, TestScheduler

from rxtrading import (
    Bar,
    bars,
    match,
    paired_with,
    read_bars,
    reorder,
    sessions,
    sliding,
    to_frame,
    tumbling,
    windows,
    with_timeframe,
)
from rxtrading.core.columns import Watermark
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.stream import Stream
from rxtrading.indicators import close, moving
from rxtrading.patterns import step
from tests.operators.replays import assert_cuts_change_nothing, random_ticks, run, tick
from tests.plain_loop import SECOND, plain_bars
from tests.support import collect

SILENCE = step("any").then_no(within="4s")
HOLDERS = {
    "bars": bars("8s"),
    "windows": windows(tumbling("8s"), time="start", n=moving("count")),
    "sliding": windows(sliding("8s", every="4s"), time="start", n=moving("count")),
    "sessions": windows(sessions("3s"), time="end", n=moving("count")),
    "reorder": reorder("1h", flush=False),
    "match": match(SILENCE),
}
WATERMARKED = Schema("bars", watermarked=True)


def in_order(given, every):
    """As a merge of files gives bars: a watermark after each so many."""
    bursts = [Watermark(MIN_TIME)]
    for at in range(0, len(given), every):
        following = given[at + every : at + every + 1]
        bursts += (
            given[at : at + every],
            Watermark(following[0].end - 1 if following else given[-1].end),
        )
    return Stream(rx.from_iterable(bursts), WATERMARKED)


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_symbol_that_falls_quiet_reports_only_under_a_watermark(holder):
    ticks = [tick(0, symbol="Q"), *map(tick, range(30))]

    def reporting(**options):
        with Feed(compose(bars("2s", **options), holder)) as feed:
            return {each.symbol for burst in feed.push(ticks) for each in burst}

    assert "Q" in reporting(watermark="1s")
    assert "Q" not in reporting()


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("carry", [False, True])
def test_cuts_and_restarts_change_nothing_that_a_watermark_closes(holder, carry):
    query = compose(bars("2s", watermark="3s", carry=carry, flush=True), holder)
    assert_cuts_change_nothing(query, random_ticks(0, 150, disorder=5), 0)


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_where_a_reader_cuts_bars_that_are_in_order_changes_nothing(holder):
    given = sorted(run(bars("2s"), random_ticks(1))[0], key=lambda bar: bar.start)
    given = [bar._replace(time=bar.end) for bar in given]
    first, *others = (collect(in_order(given, every).pipe(holder)) for every in (1, 7, 1000))
    assert others == [first, first]
    assert first


@pytest.mark.parametrize(
    "after",
    [
        compose(),
        bars("8s", flush=True),
        bars("8s", flush=True, carry=True),
        windows(sliding("8s", every="4s"), time="start", flush=True),
        paired_with("A"),
        with_timeframe("8s", longer=close),
    ],
    ids=["alone", "bars", "carry", "windows", "pairs", "timeframe"],
)
def test_no_bar_follows_a_watermark_that_it_ends_by_and_the_last_covers_all(after):
    ticks = rx.from_iterable(random_ticks(2, disorder=5))
    made = ticks.pipe(bars("2s", watermark="3s", flush=True), after)
    marks, ends = [MIN_TIME], []
    for burst in collect(made.bursts):
        if type(burst) is Watermark:
            marks.append(burst.time)
        ends += [bar.end for bar in burst]
        assert all(bar.end > max(marks) for bar in burst)
    assert max(marks) >= max(ends)


def test_a_merged_files_longer_bars_leave_in_order_and_none_is_left_open(tmp_path):
    given = [
        Bar(name, n * SECOND, 1, 1, 1, 1, 1, (n + 1) * SECOND, (n + 1) * SECOND)
        for name, n in [("B", 0), ("B", 4), ("B", 9), *(("A", n) for n in range(12))]
    ]
    frame = to_frame(rx.from_iterable(given), "pandas").drop(columns=["end", "time"])
    made = collect(read_bars(frame.rename(columns={"start": "time"}), merge=True).pipe(bars("4s")))
    assert [(bar.symbol, bar.start // SECOND) for bar in made] == [
        (name, start) for start in (0, 4, 8) for name in "AB"
    ]


def test_a_silence_sends_a_watermark_after_the_bars_that_it_closes():
    scheduler = TestScheduler()
    ticks = scheduler.create_hot_observable(ReactiveTest.on_next(210, tick(1)))
    made = scheduler.start(lambda: ticks.pipe(bars("2s", watermark="1s", idle="5s")).bursts)
    *_, closed, mark = made.messages
    assert (closed.time, len(closed.value.value)) == (215, 1)
    assert (mark.time, mark.value.value.time) == (215, 2 * SECOND)


@pytest.mark.parametrize("grace", [0, 40])
def test_many_quiet_symbols_close_in_the_order_that_they_first_traded(grace):
    ticks = [tick(n // 3 + n // 500 * 90, symbol=f"S{n * n % 701}") for n in range(3000)]
    expected, *_ = plain_bars(ticks, SECOND, grace=grace * SECOND)
    assert run(bars("1s", watermark=f"{grace}s"), ticks)[0] == expected
