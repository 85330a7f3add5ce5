"""All the sources of a plan in one scope, so that their state can be saved together."""

from collections.abc import Callable
from typing import Any

from reactivex import Observable, abc

from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.saving import refuse_unsavable
from rxtrading.core.streams.scope import Joining, Scope
from rxtrading.core.streams.stream import Stream, as_stream
from rxtrading.core.streams.subscribing import Observer

Launch = Callable[[list[Callable[..., None]], abc.SchedulerBase | None], object]
"""Starts the sources, given the scheduler that the subscriber chose."""


def subscribe_joined(
    stream: Stream[Any],
    handlers: tuple[Any, Any, Any],
    scope: Scope,
    scheduler: abc.SchedulerBase | None,
    launch: Launch,
) -> abc.DisposableBase:
    """Subscribe to the bursts of a savable `stream`, and `launch` its sources once all have joined.

    So all are checked and restored before anything is opened, and between any two batches
    no stock operator has work left.
    """
    joining = scope.joining = Joining([], [])
    unconnected = [stage.shares for stage in stream.plan.stages() if not stage.connects_itself]

    def subscribe(source: Observable[Any], *handlers: Any, on: abc.SchedulerBase | None) -> Any:
        carrier = Carrier(scope, on, inline=True)
        with scope.subscribing():
            subscription = source.subscribe(*handlers, scheduler=carrier)
            while joining.steps:  # level by level, since a saved position is found by its place
                joining.steps.pop(0)()
        if not unconnected:
            scope.joining = None
            launch(joining.starts, carrier.chosen)
        return subscription

    def await_connect(published: Any) -> None:
        """After `publish`, the user's `connect` subscribes to the source, outside any scope."""
        source = published.source
        if published.has_subscription or isinstance(source, _Awaited):
            refuse_unsavable(
                "a published source must have one checkpoint, which is subscribed to before "
                "connect(): merge the branches, and put the checkpoint after that"
            )

        def connect(observer: Observer, given: abc.SchedulerBase | None = None) -> Any:
            published.source = source
            unconnected.remove(published)
            return subscribe(source, observer, on=scheduler or given)

        known = as_stream(source)
        published.source = _Awaited(known.bursts, known.schema, known.plan, Observable(connect))
        scope.on_close(lambda: setattr(published, "source", source))

    for published in unconnected:
        await_connect(published)
    subscription: abc.DisposableBase = subscribe(stream.bursts, *handlers, on=scheduler)
    return subscription


class _Awaited(Stream[Any]):
    """The source of a `publish`, while a checkpoint waits for it to be connected."""
