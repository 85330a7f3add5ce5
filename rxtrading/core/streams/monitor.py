"""A window onto a run's counts."""

from typing import Any

from reactivex import Observable, abc

from rxtrading.core.errors import ParameterError
from rxtrading.core.health import Health
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.stream import Operator, Stream, as_stream
from rxtrading.core.streams.subscribing import Observer, scoped


@described
def monitor(health: Health) -> Operator[Any]:
    """Keep the whole pipeline's counts, drops and latencies in `health`. Events pass unchanged.

    >>> from rxtrading import synthetic_market
    >>> health = Health()
    >>> _ = synthetic_market(500).pipe(monitor(health)).subscribe()
    >>> health.counts["events"]
    500
    """
    if not isinstance(health, Health):
        raise ParameterError(f"monitor takes a Health(), not {health!r:.60}")

    def apply(source: Observable[Any]) -> Observable[Any]:
        stream = as_stream(source)

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            scope.health, scope.monitored = health, True
            return stream.bursts.subscribe(observer, scheduler=scheduler)

        return Stream(scoped(subscribe), stream.schema, stream.plan.then("monitor"))

    return apply
