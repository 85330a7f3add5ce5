"""Patterns whose partial matches pile up, against one that holds a single partial match."""

import time
from functools import partial

from rxtrading import Tick, from_iterable, match
from rxtrading.patterns import step
from tests.benchmarks.harness import Result, interleaved

TITLE = "Patterns"
ALWAYS, NEVER = step("always", lambda _: True), step("never", lambda _: False)
SHAPES = {
    "whose second step must come next": (ALWAYS.then(NEVER, contiguity="strict"), 20_000),
    "with 1,000 partial matches waiting": (ALWAYS.then(NEVER), 20_000),
    "whose 1,000 partial matches all branch at each event": (
        ALWAYS.one_or_more(contiguity="any").then(NEVER),
        300,
    ),
}


def matches(pattern, ticks):
    found = []
    from_iterable(ticks).pipe(match(pattern, max_partial=1000)).subscribe(found.append)
    return found


def measure():
    ticks = [Tick("A", second * 10**9, 1.0) for second in range(20_000)]
    entrants = {name: partial(matches, shape, ticks[:n]) for name, (shape, n) in SHAPES.items()}
    for name, seconds in interleaved(entrants, runs=3, clock=time.process_time).items():
        yield Result(f"A pattern {name}", f"{SHAPES[name][1] / seconds:,.0f} events a second")
