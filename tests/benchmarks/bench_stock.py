"""What a stock RxPY operator before `bars` costs, in CPU time."""

import time

import reactivex as rx
from reactivex import operators as ops

from rxtrading import breakouts, from_iterable, merge
from rxtrading.io.synthetic import synthetic_batches
from tests.benchmarks.harness import Result, interleaved
from tests.support import collect

TITLE = "Stock operators"
EVENTS, FILTERED_EVENTS, SLOW_EVENTS = 6_000_000, 1_000_000, 200_000


def signals(ticks):
    return lambda: collect(ticks.pipe(breakouts()))


def failing(batches):
    yield from batches
    raise OSError("dropped")


def forwarding():
    batches = list(synthetic_batches(EVENTS))
    early, late = batches[: len(batches) // 2], batches[len(batches) // 2 :]
    ticks = from_iterable(batches)
    entrants = {
        "direct": ticks,
        "concat": rx.concat(from_iterable(early), from_iterable(late)),
        "merge": rx.merge(ticks, rx.empty()),
        "defer": rx.defer(lambda _: ticks),
        "retry": ticks.pipe(ops.retry(3)),
        "catch": rx.defer(lambda _: from_iterable(failing(early))).pipe(
            ops.catch(from_iterable(late))
        ),
    }
    seconds = interleaved({k: signals(v) for k, v in entrants.items()}, clock=time.process_time)
    direct = seconds.pop("direct")
    for name, spent in seconds.items():
        yield Result(
            f"`breakouts` behind `{name}`, against none", f"{spent / direct:.2f}× the time"
        )


def filtering():
    ticks = from_iterable(list(synthetic_batches(FILTERED_EVENTS)))
    kept = ticks.pipe(ops.filter(lambda tick: tick.price > 0))
    entrants = {"direct": signals(ticks), "filtered": signals(kept)}
    seconds = interleaved(entrants, clock=time.process_time)
    alone = interleaved({"alone": lambda: kept.subscribe(id) and None}, clock=time.process_time)
    both = alone["alone"] + seconds["direct"]
    yield Result(
        "`ops.filter` on every tick, then `breakouts`, against the sum of the two apart",
        f"{seconds['filtered'] / both:.2f}× the time "
        f"(the filter alone takes {alone['alone'] / FILTERED_EVENTS * 1e9:,.0f} ns a tick)",
    )


def merging():
    batches = list(synthetic_batches(EVENTS))
    odd, even = from_iterable(batches[::2]), from_iterable(batches[1::2])
    entrants = {"direct": signals(from_iterable(batches)), "merged": signals(merge(odd, even))}
    seconds = interleaved(entrants, clock=time.process_time)
    yield Result(
        "`breakouts` behind `rxtrading.merge` of alternate batches, against none",
        f"{seconds['merged'] / seconds['direct']:.2f}× the time",
    )


def slow_path():
    ticks, floor = from_iterable(list(synthetic_batches(SLOW_EVENTS))), 0
    entrants = {
        "whole": signals(ticks.pipe(ops.filter(lambda tick: tick.price > 0))),
        "single": signals(ticks.pipe(ops.filter(lambda tick: tick.price > floor))),
    }
    seconds = interleaved(entrants, clock=time.process_time)
    yield Result(
        "The same with a filter that reads a variable, against one that does not",
        f"{seconds['single'] / seconds['whole']:.1f}× the time "
        f"({seconds['single'] / SLOW_EVENTS * 1e6:.1f} µs a tick)",
    )


def measure():
    yield from forwarding()
    yield from merging()
    yield from filtering()
    yield from slow_path()
