"""What the service records during a benchmark, and the resulting score."""

import math
import time
from array import array
from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.records import readable
from rxtrading.core.schema import record_schema
from rxtrading.core.state.plain import saved_as


@saved_as("Score")
class Score(NamedTuple):
    """One query's figures. Latency runs from handing out a batch to receiving its result.

    `query` is `Q1` or `Q2`. `batches` counts those handed out, `events` the events of those that
    got a result, and `missing` those that got none. `seconds` runs from `startBenchmark` to
    `endBenchmark`. `wrong` counts the results that failed the service's check, and is `None` with
    no check.
    """

    name: str
    query: str
    batches: int
    events: int
    """The events in the batches that got a result."""
    seconds: float
    events_per_second: float
    p50_ms: float | None
    p90_ms: float | None
    p99_ms: float | None
    missing: int
    """Batches that were handed out and got no result."""
    wrong: int | None
    """Results that differ from the reference, where the service checks them."""

    def __repr__(self) -> str:
        return readable(self)


SCORES = record_schema(Score)


class Scorecard:
    """The times at which each batch left and each result came, and optionally the results."""

    def __init__(self, queries: list[str], keep_results: bool) -> None:
        self.began = self.ended = 0.0
        self.results: dict[tuple[str, int], bytes] = {}
        self._keep_results = keep_results
        self._events = array("q")
        self._handed_out = array("d")
        self._latencies = {query: array("d") for query in queries}

    def __len__(self) -> int:
        return len(self._handed_out)

    def hand_out(self, events: int) -> None:
        self._events.append(events)
        for latencies in self._latencies.values():
            latencies.append(math.nan)
        self._handed_out.append(time.perf_counter())

    def receive(self, query: str, result: Any) -> None:
        """Record a batch's first result. Ignore one for a batch that was never handed out."""
        seq_id, latencies = result.batch_seq_id, self._latencies.get(query)
        if latencies and 0 <= seq_id < len(self) and math.isnan(latencies[seq_id]):
            latencies[seq_id] = time.perf_counter() - self._handed_out[seq_id]
            if self._keep_results:
                self.results[query, seq_id] = result.SerializeToString()

    def scores(self, name: str) -> list[Score]:
        seconds, scores = self.ended - self.began, []
        for query, latencies in self._latencies.items():
            answered = [at for at in range(len(self)) if not math.isnan(latencies[at])]
            known = [1000 * latencies[at] for at in answered]
            events = sum(self._events[at] for at in answered)
            p50, p90, p99 = np.percentile(known, [50, 90, 99]).tolist() if known else [None] * 3
            totals = len(self), events, seconds, events / seconds
            scores.append(Score(name, query, *totals, p50, p90, p99, len(self) - len(known), None))
        return scores
