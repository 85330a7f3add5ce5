"""A benchmark's throughput and latency, as measured by its client."""

import time
from array import array
from collections.abc import Callable, Iterable

import numpy as np

from rxtrading.apps.challenge.records import Request
from rxtrading.charts import figures
from rxtrading.core.columns import Burst, kind_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stage import Stage


class ClientTiming(Stage):
    """A stage after `challenge` that times each batch, from decoded to answered."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._latencies = array("d")
        self._events = 0
        self._first = self._arrived = self._answered = 0.0

    def open(self) -> None:
        self.scope.run.on_burst.append(self._watch)

    def process(self, burst: Burst) -> Iterable[Burst]:
        self._answered = self._clock()
        self._first = self._first or self._arrived
        self._latencies.append(self._answered - self._arrived)
        return (burst,)

    def summary(self) -> str | None:
        """Return one line of 80 columns, or `None` before the first answer."""
        if not self._latencies:
            return None
        p50, p90, p99 = np.percentile(self._latencies, [50, 90, 99]) * 1000
        rate = figures.amount(self._events / (self._answered - self._first))
        return (
            f"client's own view: {rate} events/s, latency p50 {p50:.2f} p90 {p90:.2f} "
            f"p99 {p99:.2f} ms"
        )

    def _watch(self, burst: Burst, _: Schema | None = None) -> None:
        if kind_of(burst) is Request:
            self._arrived = self._clock()
            self._events += sum(len(request.ticks) for request in burst)
