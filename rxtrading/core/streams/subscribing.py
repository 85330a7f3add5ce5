"""How a source or operator of ours finds the scope of the subscription that is being made."""

from collections.abc import Callable
from typing import Any

from reactivex import Observable, abc
from reactivex.disposable import CompositeDisposable, Disposable
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.errors import StateError
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.scope import Scope

Observer = abc.ObserverBase[Any]
Subscribe = Callable[[Scope, Observer, abc.SchedulerBase | None], abc.DisposableBase]


def scoped(subscribe: Subscribe) -> Observable[Any]:
    """Return an observable whose `subscribe` is given the subscription's scope, made if need be.

    Whoever makes the scope opens it, once all parts have joined. It closes when all have left.
    """

    def subscribe_in_scope(
        observer: Observer, scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        scope = Scope.current()
        if scope is not None:
            return held(scope, observer, scheduler)
        subscription = CompositeDisposable()
        parent = scheduler.scope if isinstance(scheduler, Carrier) else None
        with Scope(parent).subscribing() as scope:
            if (
                isinstance(scheduler, Carrier)
                and (outer := scheduler.inline_in)
                and outer.resumable
            ):
                scope.before_opening(lambda: _refuse_state(scope))
            try:
                subscription.add(held(scope, observer, scheduler))
                refused = getattr(observer, "is_stopped", False)  # a part would not join
                if not refused and scope.barrier is None:
                    scope.open()
            except BaseException:
                subscription.dispose()
                scope.close()
                raise
        scope.lifetime.release()
        return subscription

    def held(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        # Each part holds the scope, since after `share` the first ones outlive the last.
        subscription = subscribe(scope, observer, scheduler)
        scope.lifetime.hold()
        return CompositeDisposable(subscription, Disposable(scope.lifetime.release))

    return Observable(subscribe_in_scope)


def _refuse_state(inner: Scope) -> None:
    if signatures := [part.signature for part in inner.parts if part.signature]:
        raise StateError(
            f"this pipeline cannot be saved and resumed: {signatures[0]} is inside a stock "
            "operator such as flat_map. Ours keep state for each symbol, and need no group_by"
        )


def fail(observer: Observer, error: Exception) -> None:
    """Send `error` downstream, and make sure that it is raised if nobody there handles it."""
    try:
        observer.on_error(error)
    except Exception as unhandled:
        # A synchronous `create` source swallows what its observer raises. Rx's trampoline
        # runs this once that source has returned, and drops it if the first raise got through.
        def raise_again(*_: object, error: Exception = unhandled) -> None:
            raise error

        CurrentThreadScheduler.singleton().schedule(raise_again)
        raise
