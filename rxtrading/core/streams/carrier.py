"""The scheduler that our operators hand upstream."""

from datetime import datetime
from functools import partial
from typing import Any

from reactivex import abc
from reactivex.disposable import Disposable
from reactivex.scheduler import CurrentThreadScheduler, TimeoutScheduler
from reactivex.scheduler.periodicscheduler import PeriodicScheduler

from rxtrading.core.streams.scope import Scope


class Carrier(PeriodicScheduler):
    """Takes a scope upstream past stock operators, which hand on nothing but a scheduler.

    It schedules on the subscriber's own scheduler. Where there is none it is false, so that each
    stock operator still picks its own default.
    """

    def __init__(
        self,
        scope: Scope | None,
        scheduler: abc.SchedulerBase | None,
        *,
        inlet: Any = None,
        inline: bool = False,
        is_alone: bool = False,
    ) -> None:
        self.scope, self.inlet = scope, inlet
        self.chosen: abc.SchedulerBase | None = chosen(scheduler)
        inherited = scheduler.inline_in if isinstance(scheduler, Carrier) else None
        self.inline_in: Scope | None = scope if inline else inherited
        """Once this scope is open, work such as `flat_map`'s is done at once. Rx would queue it,
        and a checkpoint or an answer would be made without it."""
        self.is_alone: bool = is_alone or (isinstance(scheduler, Carrier) and scheduler.is_alone)
        """Whether the plan has one source and nothing that schedules work while that is read."""
        self._timers: Any = self.chosen or TimeoutScheduler.singleton()

    def __bool__(self) -> bool:
        return self.chosen is not None or self.inline_in is not None

    @property
    def now(self) -> datetime:
        return self._timers.now  # type: ignore[no-any-return]

    def schedule(self, action: Any, state: Any = None) -> abc.DisposableBase:
        if self.inline_in is not None:
            if (barrier := self.inline_in.barrier) is not None:
                barrier.steps.append(partial(self.invoke_action, action, state))
                return Disposable()  # a stock action does nothing once its observer has left
            if self.inline_in.is_open:
                return self.invoke_action(action, state)
        return (self.chosen or CurrentThreadScheduler.singleton()).schedule(action, state)

    def schedule_relative(self, duetime: Any, action: Any, state: Any = None) -> Any:
        return self._timers.schedule_relative(duetime, action, state)

    def schedule_absolute(self, duetime: Any, action: Any, state: Any = None) -> Any:
        return self._timers.schedule_absolute(duetime, action, state)

    def schedule_periodic(self, period: Any, action: Any, state: Any = None) -> Any:
        return self._timers.schedule_periodic(period, action, state)


def chosen(scheduler: abc.SchedulerBase | None) -> abc.SchedulerBase | None:
    """Return the scheduler that the subscriber gave, if any."""
    return scheduler.chosen if isinstance(scheduler, Carrier) else scheduler
