"""Reservoir samples of each symbol's events: uniform, over a window, or biased to the recent.

All three are one method. Each event draws a random rank, and the sample is the best-ranked of
those that are eligible. A draw is a hash of the seed, the symbol and the event's number, so
there is no generator to save, and no symbol's sample depends on another's.
"""

import math
from dataclasses import dataclass, field
from datetime import timedelta
from hashlib import blake2b
from heapq import heappush, heapreplace, nlargest
from operator import itemgetter
from typing import Any

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.records import Row
from rxtrading.core.schema import SYMBOL, TIME, Field, Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.indicators.library.windows import latest_of
from rxtrading.operators.keyed_scan import KeyedScan

_SAMPLES = Schema("other", (SYMBOL, TIME, Field("seen", "int"), Field("events", "any")))

_Candidate = tuple[float, int, int, Any]  # rank, number, position, event


@saved_as("Reservoir")
@dataclass(slots=True)
class _Reservoir:
    candidates: list[_Candidate] = field(default_factory=list)  # in order of arrival
    newest: Any = None
    seen: int = 0
    origin: int = 0
    position: int = 0  # the newest event's number or time
    prune_at: int = 0


@described
def reservoir(
    size: int,
    *,
    seed: int = 0,
    over: int | Duration | None = None,
    half_life: int | Duration | None = None,
    every: int | None = None,
) -> Operator[Row]:
    """Sample `size` of each symbol's events, as rows of `symbol`, `time`, `seen` and `events`.

        ticks    --a--b--c--d--e--f---|
        samples  --------ac-------ce--|     reservoir(2, every=3)

    A sample's events are in order of arrival. It keeps up to twice `size` events for each symbol,
    or with `over` about size * (1 + ln(window / size)).

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", n, 10.0) for n in range(100)])
    >>> _ = ticks.pipe(reservoir(3)).subscribe(lambda row: print(len(row.events), "of", row.seen))
    3 of 100

    Args:
        over: Sample only this many of the latest events, or those less than this duration old.
        half_life: An event this many events, or this much time, older has half the weight.
        every: The number of events between samples. By default there is one, at the input's end.
    """
    size = check_count("size", size, 1, MAX_WINDOW_VALUES)
    seed = check_count("seed", seed, 0)
    every = None if every is None else check_count("every", every)
    if over is not None and half_life is not None:
        raise ParameterError("give over or half_life, not both")
    biased = half_life is not None
    option, given = ("half_life", half_life) if biased else ("over", over)
    timed = isinstance(given, str | timedelta)
    if isinstance(given, str | timedelta):
        length = parse_duration(given, option)
    else:
        length = 0 if given is None else check_count(option, given)

    def eligible(pool: _Reservoir) -> list[_Candidate]:
        if over is None:
            return pool.candidates
        return [each for each in pool.candidates if each[2] > pool.position - length]

    def best(pool: _Reservoir) -> list[_Candidate]:
        return sorted(nlargest(size, eligible(pool)), key=itemgetter(1))

    def sample(pool: _Reservoir) -> Row:
        events = tuple(event for *_, event in best(pool))
        return Row(symbol=pool.newest.symbol, time=pool.newest.time, seen=pool.seen, events=events)

    def add(pool: _Reservoir, event: Any) -> tuple[_Reservoir, Row | None]:
        position = event.time if timed else pool.seen
        if not pool.seen:
            pool.origin = pool.position = position
        if over is not None:
            position = latest_of(pool.position, position, length)
        rank = _gumbel(seed, event.symbol, pool.seen)
        if biased:  # the best of log(weight) + Gumbel noise are a draw in proportion to weight
            rank += math.log(2) * (position - pool.origin) / length
        pool.newest, pool.seen, pool.position = event, pool.seen + 1, position
        pool.candidates.append((rank, pool.seen, position, event))
        if len(pool.candidates) > pool.prune_at:  # seldom, so that the cost per event is constant
            pool.candidates = best(pool) if over is None else _contenders(eligible(pool), size)
            pool.prune_at = 2 * max(size, len(pool.candidates))
        return pool, sample(pool) if every and pool.seen % every == 0 else None

    extent = {option: format_duration(length) if timed else given}
    name = describe_call("reservoir", size, seed=seed, **extent)
    return operator(
        lambda: KeyedScan(add, _Reservoir, "symbol", None if every else sample, name),
        lambda given: given.becoming(_SAMPLES),
    )


def _gumbel(seed: int, symbol: str, number: int) -> float:
    digest = blake2b(f"{seed} {number} {symbol!r}".encode(), digest_size=6).digest()
    return -math.log(-math.log((int.from_bytes(digest) + 0.5) / 2**48))


def _contenders(candidates: list[_Candidate], size: int) -> list[_Candidate]:
    """Return the candidates that can still enter a sample: fewer than `size` later ones win."""
    later: list[float] = []
    kept = []
    for candidate in reversed(candidates):
        if len(later) < size:
            heappush(later, candidate[0])
        elif candidate[0] > later[0]:
            heapreplace(later, candidate[0])
        else:
            continue
        kept.append(candidate)
    return kept[::-1]
