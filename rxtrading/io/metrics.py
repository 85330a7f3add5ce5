"""An operator that serves a run's counters and latencies to Prometheus."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ServiceError, require_extra
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.system.address import Address
from rxtrading.core.time import SECOND

_QUANTILES = (0.5, 0.9, 0.99)
_OPTIONAL_COUNTERS = {
    "reconnections": "Outages of a live feed",
    "posted": "Events that a webhook took",
}


@described
def serve_metrics(port: int, *, host: str = "127.0.0.1") -> Operator[Any]:
    """Serve the whole pipeline's figures at `/metrics` while it runs. Events pass unchanged.

    The latency is a summary: the p50, p90 and p99 of the last 1,000 batches, with the sum and count
    of all.

    >>> from rxtrading import breakouts, synthetic_market
    >>> watched = synthetic_market(1000).pipe(breakouts(), serve_metrics(9100))
    """
    address = Address.checked(host, port, "the metrics ")
    require_extra("prometheus_client", "metrics")
    return operator(lambda: _MetricsServer(address), Schema.unchanged)


class _MetricsServer(Stage):
    def __init__(self, address: Address) -> None:
        self._address = address

    def open(self) -> None:
        from prometheus_client import CollectorRegistry, start_http_server

        registry = CollectorRegistry()
        registry.register(self)
        host, port = self._address
        try:
            self._server, self._thread = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise ServiceError(f"cannot serve metrics on {self._address}: {error}") from None
        log.info("metrics are at http://%s/metrics", Address(host, self._server.server_port))

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def process(self, burst: Burst) -> list[Burst]:
        return [burst]

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import (
            CounterMetricFamily,
            GaugeMetricFamily,
            SummaryMetricFamily,
        )

        health = self.scope.health
        for name in ("events", "bars", "signals"):
            yield CounterMetricFamily(f"rxtrading_{name}", f"All {name}", health.counts[name])
        for name, text in _OPTIONAL_COUNTERS.items():
            if name in health.counts:
                yield CounterMetricFamily(f"rxtrading_{name}", text, health.counts[name])

        drops = CounterMetricFamily("rxtrading_drops", "What was left out", labels=["reason"])
        for reason, count in dict(health.drops).items():
            drops.add_metric([reason], count)
        yield drops

        name, text = "rxtrading_batch_latency_seconds", "The time to process a batch"
        latency = SummaryMetricFamily(name, text, health.batches, health.busy_seconds)
        if latencies := list(health.latencies):
            for share in _QUANTILES:
                latency.add_sample(name, {"quantile": str(share)}, np.quantile(latencies, share))
        yield latency

        if health.market_time is not None:
            seconds = health.market_time / SECOND
            yield GaugeMetricFamily("rxtrading_market_time_seconds", "The latest tick", seconds)
        if health.heard_at is not None:
            age = time.time() - health.heard_at
            yield GaugeMetricFamily("rxtrading_feed_silence_seconds", "Since the feed spoke", age)
        if "reconnections" in health.counts:  # only a live feed counts them
            since = health.down_since
            age = 0 if since is None else time.time() - since
            yield GaugeMetricFamily("rxtrading_feed_down_seconds", "Since the feed was lost", age)
        if health.saved_at is not None:
            age = time.time() - health.saved_at
            yield GaugeMetricFamily("rxtrading_checkpoint_age_seconds", "Since the last save", age)
