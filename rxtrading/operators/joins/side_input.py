"""A second input, which is read only as far as an operator needs it."""

from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any

from reactivex import Observable, abc
from reactivex.scheduler import ScheduledItem, TimeoutScheduler
from reactivex.scheduler.periodicscheduler import PeriodicScheduler

from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.source import Reader
from rxtrading.core.streams.stream import bursts_of


class SideInput(PeriodicScheduler):
    """Subscribes in a scope of its own, and is the scheduler, so that a source waits for `pull`.

    What needs no scheduler, such as a `Subject`, calls `on_burst` whenever it likes.
    """

    def __init__(self, source: Observable[Any], on_burst: Callable[[Burst], None]) -> None:
        self.scope = Scope()
        self.scope.monitored = True  # the operator reports `scope.health`
        self._steps: deque[ScheduledItem] = deque()
        self._timers = TimeoutScheduler.singleton()
        self._error: Exception | None = None

        def receive(burst: Burst) -> None:
            try:
                on_burst(burst)
            except InputError as error:  # it is the operator's to raise, and not the sender's
                self._fail(error)

        with self.scope.subscribing():
            self._subscription = bursts_of(source).subscribe(receive, self._fail, scheduler=self)

    @property
    def unsavable(self) -> str | None:
        parts = self.scope.parts
        reasons = [part.unsavable for part in parts if part.unsavable]
        if sum(isinstance(part, Reader) for part in parts) != 1:
            reasons.append("they come from no one source of ours, which could tell its position")
        return next(iter(reasons), None)

    def pull(self) -> bool:
        """Let the source take one step. False if it has none: it has ended, or is not pulled."""
        stepped = bool(self._steps)
        if stepped and not (step := self._steps.popleft()).is_cancelled():
            step.invoke()
        self.check()
        return stepped

    def _fail(self, error: Exception) -> None:
        self._error = error

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        self._subscription.dispose()
        self.scope.close()

    @property
    def now(self) -> datetime:
        return self._timers.now

    def schedule(self, action: Any, state: Any = None) -> abc.DisposableBase:
        self._steps.append(step := ScheduledItem(self, state, action, self.now))
        return step.disposable

    def schedule_relative(self, duetime: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        return self._timers.schedule_relative(duetime, action, state)

    def schedule_absolute(self, duetime: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        return self._timers.schedule_absolute(duetime, action, state)
