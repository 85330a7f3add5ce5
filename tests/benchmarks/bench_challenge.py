"""From the bytes of a batch to the bytes of both results, in one process."""

import gc
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

import numpy as np
from reactivex import Subject, compose

from rxtrading import answers, bars, breakouts, crossovers, with_indicators
from rxtrading.apps.challenge import _decode_kernel
from rxtrading.apps.challenge.answers import _Board
from rxtrading.apps.challenge.replay import cut_into_messages
from rxtrading.apps.challenge.wire import BatchDecoder, BatchEncoder, result_q1, result_q2
from rxtrading.core.streams.scope import Scope
from rxtrading.engine.runner import GraphRunner
from rxtrading.indicators import indicator
from rxtrading.io.synthetic import synthetic_batches
from rxtrading.operators.bars import _compiled_kernel
from tests.benchmarks.challenge_baselines import TightLoop
from tests.benchmarks.harness import Result

TITLE = "Batch bytes to both answers"
EVENTS = 6_000_000
STRETCH = 50  # batches
PROFILED = {
    "decode kernel": (_decode_kernel, "read_events"),
    "bars kernel": (_compiled_kernel, "fold_ticks"),
    "indicators": (GraphRunner, "run_columns"),
    "naming new symbols": (BatchDecoder, "_name_new_symbols"),
    "answering": (_Board, "answer"),
}


@indicator(start=0.0)
def own_ema(average, price, length):
    weight = 2 / (1 + length)
    average = average + weight * (price - average)
    return average, average


def own_query():
    return compose(
        bars("5min", challenge=True),
        with_indicators(fast=own_ema(38), slow=own_ema(100)),
        crossovers("fast", "slow", from_zero=True),
    )


def messages_of(events, symbols=5183):
    batches = synthetic_batches(events, symbols=symbols)
    return list(map(BatchEncoder().encode, cut_into_messages(batches, 10_000)))


def by_rxtrading(query):
    """What `challenge` does between its calls: the same decoder, operators and messages."""
    decoder, requests, answered, seq_ids = BatchDecoder(), Subject(), [], count()
    with Scope().subscribing() as scope:
        scope.run.eager = True
        decoder.prepare()
        requests.pipe(answers(query)).subscribe(answered.append)
        scope.open()

    def results(message):
        requests.on_next(decoder.decode(message).request)
        answer, seq_id = answered.pop(), next(seq_ids)
        q1, q2 = result_q1(0, seq_id, answer), result_q2(0, seq_id, answer, decoder.symbols)
        return q1.SerializeToString(), q2.SerializeToString()

    return results


def side_by_side(entrants, agree, runs=5):
    """Each is `(start, messages)`. Gives its seconds by run and stretch of batches.

    They take turns within a run, so that a machine whose speed drifts is the same to all.
    """
    seconds = {name: [] for name in entrants}
    (length,) = {len(messages) for _, messages in entrants.values()}
    for _ in range(runs + 1):
        gc.collect()
        running = {name: start() for name, (start, _) in entrants.items()}
        results = {name: [] for name in entrants}
        for first in range(0, length, STRETCH):
            for name, (_, messages) in entrants.items():
                began = time.thread_time()
                results[name] += map(running[name], messages[first : first + STRETCH])
                seconds[name].append(time.thread_time() - began)
        assert agree(results), "the entrants gave different answers"
    return {name: np.reshape(times, (runs + 1, -1))[1:] for name, times in seconds.items()}


def ratio(these, those):
    return np.median(these.sum(axis=1) / those.sum(axis=1))


def profile(messages, query):
    """Shares of the time. Only a few calls are timed, as a profiler would inflate the Python."""
    spent = Counter()

    def timed(part, function):
        def call(*args):
            began = time.thread_time()
            result = function(*args)
            spent[part] += time.thread_time() - began
            return result

        return call

    with ExitStack() as stack:
        for part, (owner, name) in PROFILED.items():
            stack.enter_context(patch.object(owner, name, timed(part, getattr(owner, name))))
        timed("all", list)(map(by_rxtrading(query), messages))
    whole = spent.pop("all")
    spent["the rest"] = whole - spent.total()
    return ", ".join(f"{part} {spent[part] / whole:.0%}" for part in [*PROFILED, "the rest"])


def against_the_loop():
    messages, built_in, own = messages_of(EVENTS), breakouts(), own_query()
    seconds = side_by_side(
        {
            "loop": (lambda: TightLoop().answer, messages),
            "built in": (lambda: by_rxtrading(built_in), messages),
            "own": (lambda: by_rxtrading(own), messages),
        },
        lambda results: results["loop"] == results["built in"] == results["own"],
    )
    each = 1000 * np.median(seconds["built in"].sum(axis=1)) / len(messages)
    yield Result(
        f"Against the tight Python loop: {EVENTS:,} events, 5,183 symbols",
        f"{ratio(seconds['loop'], seconds['built in']):.1f}× ({each:.2f} ms a batch)",
    )
    yield Result("Where our time goes", profile(messages, built_in))
    yield Result(
        "Time with a user's own EMA, against the built-in one",
        f"{ratio(seconds['own'], seconds['built in']):.2f}×",
    )


def many_symbols():
    # So many events that each market has about 30 ticks a bar, its opening prices included.
    events, query = 12_000_000, breakouts()
    markets = {symbols: messages_of(events, symbols) for symbols in (5_000, 100_000)}
    expected = {n: list(map(TightLoop().answer, messages)) for n, messages in markets.items()}
    entrants = {n: (lambda: by_rxtrading(query), messages) for n, messages in markets.items()}
    few, many = side_by_side(entrants, expected.__eq__).values()
    yield Result(
        f"Time an event at 100,000 symbols, against 5,000: {events:,} events",
        f"{ratio(many, few):.2f}×",
    )
    opening = 200 // STRETCH
    settled = ratio(many[:, opening:], few[:, opening:])
    yield Result("The same after the first 2,000,000 events", f"{settled:.2f}×")
    yield Result("Where the time goes at 100,000 symbols", profile(markets[100_000], query))


def measure():
    yield from against_the_loop()
    yield from many_symbols()
