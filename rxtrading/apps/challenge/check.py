"""Comparison of a client's results with those of a reference query.

The protocol fixes each symbol's EMAs and the sides of its last crossovers. Correct clients may
differ in the rest, so such differences are reported separately.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rxtrading.apps.challenge.challenger_pb2 import ResultQ1, ResultQ2
from rxtrading.apps.challenge.records import Answer, Request
from rxtrading.apps.challenge.wire import BatchMessage, result_q1, result_q2
from rxtrading.core.columns import TickBatch
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.stream import Operator

WRONG = "wrong"
_ORDER = "in another order"
_TIMES = "with other crossover times"
_ZEROS = "with or without symbols that have no bar yet"
_EMA_TOLERANCE = 1e-5  # a client may compute in float32, as the wire does


def differences(
    batches: Iterable[BatchMessage],
    results: dict[tuple[str, int], bytes],
    reference: Operator[Answer],
) -> Iterator[list[tuple[str, str]]]:
    """Yield, for each batch, the pairs of a query and a way in which its result differs."""
    with Feed(reference) as feed:
        for seq_id, _, (ticks, subscription) in batches:
            on_the_wire = ticks.price.astype(np.float32).astype(np.float64)
            sent = TickBatch(ticks.symbols, ticks.codes, ticks.time, on_the_wire, ticks.volume)
            ((answer,),) = feed.push([Request(sent, subscription)])
            found = []
            if (q1 := results.get(("Q1", seq_id))) is not None:
                expected = result_q1(0, 0, answer).indicators
                ways = _ema_differences(ResultQ1.FromString(q1).indicators, expected, subscription)
                found += [("Q1", way) for way in ways]
            if (q2 := results.get(("Q2", seq_id))) is not None:
                events = result_q2(0, 0, answer, ticks.symbols).crossover_events
                ways = _crossover_differences(ResultQ2.FromString(q2).crossover_events, events)
                found += [("Q2", way) for way in ways]
            yield found


def _ema_differences(result: Any, expected: Any, subscription: Iterable[str]) -> list[str]:
    these, those = (
        {it.symbol: (it.ema_38, it.ema_100) for it in each} for each in (result, expected)
    )
    right = len(these) == len(result) and all(
        math.isclose(this, that, rel_tol=_EMA_TOLERANCE)
        for symbol in these | those
        for this, that in zip(these.get(symbol, (0, 0)), those.get(symbol, (0, 0)), strict=True)
    )
    if not right or not these.keys() <= {*subscription}:
        return [WRONG]
    in_order = [it for it in these if it in those] == [it for it in those if it in these]
    return [_ZEROS] * (these.keys() != those.keys()) + [_ORDER] * (not in_order)


def _crossover_differences(result: Any, expected: Any) -> list[str]:
    these, those = _by_symbol(result), _by_symbol(expected)
    if these.keys() != those.keys():
        return [WRONG]
    other_times = False
    for symbol, wanted in those.items():
        given = sorted(these[symbol], key=_time)
        sides, wanted_sides = list(map(_side, given)), list(map(_side, wanted))
        undated = _time(given[0]) == _time(given[-1])  # then the newest may stand first
        if sides != wanted_sides and not (undated and sides[::-1] == wanted_sides):
            return [WRONG]
        other_times |= list(map(_time, given)) != list(map(_time, wanted))
    in_order = [(it.symbol, _side(it)) for it in result] == [
        (it.symbol, _side(it)) for it in expected
    ]
    return [_TIMES] * other_times + [_ORDER] * (not in_order)


def _by_symbol(events: Any) -> dict[str, list[Any]]:
    grouped = defaultdict(list)
    for event in events:
        grouped[event.symbol].append(event)
    return grouped


def _time(event: Any) -> tuple[int, int]:
    return event.ts.seconds, event.ts.nanos


def _side(event: Any) -> tuple[int, int]:
    return event.signal_type, event.security_type
