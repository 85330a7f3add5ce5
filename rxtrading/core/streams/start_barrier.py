"""A barrier that starts no source until all are subscribed, so that they can be saved together."""

from collections.abc import Callable
from typing import Any

from reactivex import Observable, abc

from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.saving import refuse_unsavable
from rxtrading.core.streams.scope import Scope, StartBarrier
from rxtrading.core.streams.stream import Stream, as_stream
from rxtrading.core.streams.subscribing import Observer

Launch = Callable[[list[Callable[..., None]], abc.SchedulerBase | None], object]
"""Starts the sources, given the scheduler that the subscriber chose."""


def subscribe_together(
    stream: Stream[Any],
    handlers: tuple[Any, Any, Any],
    scope: Scope,
    scheduler: abc.SchedulerBase | None,
    launch: Launch,
) -> abc.DisposableBase:
    """Subscribe to the bursts of a savable `stream`, and then `launch` all its sources at once.

    So all are checked and restored before anything is opened, and between any two batches
    no stock operator has work left.
    """
    barrier = scope.barrier = StartBarrier([], [])
    unconnected = [stage.shares for stage in stream.plan.stages() if not stage.connects_itself]

    def subscribe(source: Observable[Any], *handlers: Any, on: abc.SchedulerBase | None) -> Any:
        carrier = Carrier(scope, on, inline=True)
        with scope.subscribing():
            subscription = source.subscribe(*handlers, scheduler=carrier)
            while barrier.steps:  # level by level, since a saved position is found by its place
                barrier.steps.pop(0)()
        if not unconnected:
            scope.barrier = None
            launch(barrier.starts, carrier.chosen)
        return subscription

    def await_connect(published: Any) -> None:
        """After `publish`, the user's `connect` subscribes to the source, outside any scope."""
        source = published.source
        if published.has_subscription or isinstance(source, _UnconnectedSource):
            refuse_unsavable(
                "a published source must have one checkpoint, which is subscribed to before "
                "connect(): merge the branches, and put the checkpoint after that"
            )

        def connect(observer: Observer, given: abc.SchedulerBase | None = None) -> Any:
            published.source = source
            unconnected.remove(published)
            return subscribe(source, observer, on=scheduler or given)

        known = as_stream(source)
        published.source = _UnconnectedSource(
            known.bursts, known.schema, known.plan, Observable(connect)
        )
        scope.on_close(lambda: setattr(published, "source", source))

    for published in unconnected:
        await_connect(published)
    subscription: abc.DisposableBase = subscribe(stream.bursts, *handlers, on=scheduler)
    return subscription


class _UnconnectedSource(Stream[Any]):
    """The source of a `publish`, while a checkpoint waits for it to be connected."""
