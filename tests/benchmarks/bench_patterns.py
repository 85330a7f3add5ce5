"""Patterns of expressions: against `bars`, against the same in lambdas, and their memory."""

import time
from functools import partial

import numpy as np
import pandas as pd

from rxtrading import TickBatch, bars, from_frame, from_iterable, match
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import SECOND
from rxtrading.indicators import close, taken, volume
from rxtrading.patterns import step
from tests.benchmarks.harness import Result, interleaved, peak_bytes
from tests.support import us_trades

TITLE = "Patterns"
SHAPES = {
    "whose second step must come next": (lambda a, b: a.then(b, contiguity="strict"), 200_000),
    "with 1,000 partial matches waiting": (lambda a, b: a.then(b), 200_000),
    "whose 1,000 partial matches all branch at each event": (
        lambda a, b: a.one_or_more(contiguity="any").then(b),
        3_000,
    ),
}
FORMS = {
    "expressions": (close > 0, close < 0),
    "lambdas": (lambda tick: tick.price > 0, lambda tick: tick.price < 0),
}


def matches(stream, pattern, **options):
    found = []
    stream.pipe(match(pattern, **options)).subscribe(found.append)
    return found


def cpu_seconds(entrants, runs=5, same=lambda first, other: first == other):
    return interleaved(entrants, runs, same, time.process_time)


def ticks(count, size=10_000):
    symbols, codes, ones = Symbols("A"), np.zeros(size, np.int32), np.ones(size)
    for first in range(0, count, size):
        batch = TickBatch(symbols, codes, (first + np.arange(size)) * SECOND, ones, ones)
        yield batch.take(slice(count - first))


def on_the_real_trades():
    day = pd.read_csv(us_trades()[0], parse_dates=["time"])
    for size, within in (5000, "1min"), (1000, "5min"):
        large = step("large", volume >= size)
        lower = step("lower", close < taken("large").close * 0.999)
        in_lambdas = step("large", lambda tick, size=size: tick.volume >= size).then(
            step("lower", lambda tick, so_far: tick.price < so_far["large"].price * 0.999),
            within=within,
        )
        ours = partial(matches, from_frame(day), large.then(lower, within=within), max_partial=9999)
        found = ours()
        opening = day.iloc[:30_000]
        expected = matches(from_frame(opening), in_lambdas, max_partial=9999)
        assert found[: len(expected)] == expected != []
        minutes = from_frame(day).pipe(bars("1min"))
        took = cpu_seconds({"bars": minutes.run, "ours": ours}, 7, lambda *_: True)
        yield Result(
            f"A trade of {size:,} shares, then one 0.1% lower within {within}: {len(day):,} real "
            f"trades from a frame, {len(found):,} matches",
            f'{took["ours"] / took["bars"]:.1f}× the time of `bars("1min")`',
        )


def against_lambdas():
    for name, (shape, count) in SHAPES.items():
        stream = from_iterable(list(ticks(count)))
        patterns = {form: shape(step("a", a), step("b", b)) for form, (a, b) in FORMS.items()}
        took = cpu_seconds(
            {form: partial(matches, stream, it, max_partial=1000) for form, it in patterns.items()}
        )
        rates = (f"{count / seconds:,.0f} with {form}" for form, seconds in took.items())
        yield Result(f"Events a second, for a pattern {name}", "; ".join(rates))


def memory():
    pattern = step("a", close > 0).then(step("b", close < taken("a").close), within="10s")

    def peak(count):
        return peak_bytes(lambda: matches(from_iterable(ticks(count)), pattern)) / 1e6

    peak(100_000)
    figure = f"{peak(300_000):.1f} MB, then {peak(3_000_000):.1f} MB"
    return Result("Peak memory where each event starts a match: 300,000, then ten times", figure)


def measure():
    yield from on_the_real_trades()
    yield from against_lambdas()
    yield memory()
