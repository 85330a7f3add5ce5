"""A scheduler that keeps the work of stock operators inside the batch that caused it."""

from datetime import datetime
from typing import Any

from reactivex import abc
from reactivex.scheduler import CurrentThreadScheduler, TimeoutScheduler
from reactivex.scheduler.periodicscheduler import PeriodicScheduler

from rxtrading.core.streams.scope import Scope


class Inline(PeriodicScheduler):
    """Runs at once whatever is scheduled after `scope` has opened, such as `flat_map`'s inner.

    Rx would queue it until later, and a checkpoint or an answer would be made without it.
    """

    def __init__(self, scope: Scope, chosen: abc.SchedulerBase | None) -> None:
        self.scope = scope
        self.chosen: abc.SchedulerBase | None = (
            chosen.chosen if isinstance(chosen, Inline) else chosen
        )
        self.stock: set[str] = set()
        """The stock operators that were met while the sources joined."""
        self._timers = self.chosen or TimeoutScheduler.singleton()

    @property
    def now(self) -> datetime:
        return self._timers.now

    def schedule(self, action: Any, state: Any = None) -> abc.DisposableBase:
        if self.scope.is_open:
            return self.invoke_action(action, state)
        return (self.chosen or CurrentThreadScheduler.singleton()).schedule(action, state)

    def start_source(self, action: Any) -> abc.DisposableBase:
        return self.schedule(action)

    def schedule_relative(self, duetime: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        return self._timers.schedule_relative(duetime, action, state)

    def schedule_absolute(self, duetime: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        return self._timers.schedule_absolute(duetime, action, state)
