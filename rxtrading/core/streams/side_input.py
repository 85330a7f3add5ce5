"""A further input, which is read only as far as an operator needs it."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reactivex import Observable, abc
from reactivex.scheduler import NewThreadScheduler, ScheduledItem

from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError
from rxtrading.core.streams.history import History
from rxtrading.core.streams.saving import PlanCheck
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.start_barrier import subscribe_together
from rxtrading.core.streams.stream import as_stream


class SideInput:
    """Subscribes in a scope of its own, on a scheduler that makes a source wait for `pull`.

    What needs no scheduler, such as a `Subject`, calls `on_burst` whenever it likes.
    """

    def __init__(
        self,
        source: Observable[Any],
        on_burst: Callable[[Burst], None],
        on_change: Callable[[], None] = lambda: None,
        beside: Scope | None = None,
    ) -> None:
        """`on_change` is called when it has ended, failed, or has a step for `pull` to take.

        It is counted, saved and stopped with the scope that it stands `beside`, if any.
        """
        self.scope = Scope(beside)
        self.scope.monitored = True  # the operator reports `scope.health`
        self.scope.run = replace(self.scope.run, history=History(), on_burst=[], on_inner_scope=[])
        if beside is not None:
            self.scope.run.history.before_reading = beside.run.history.before_reading
        self.has_ended = False
        self._steps = _PullScheduler(on_change)
        self._error: Exception | None = None

        def end(error: Exception | None = None) -> None:
            self.has_ended, self._error = True, self._error or error
            on_change()

        def receive(burst: Burst) -> None:
            try:
                on_burst(burst)
            except InputError as error:  # it is the operator's to raise, and not the sender's
                end(error)

        stream = as_stream(source)
        self._check = PlanCheck(stream.plan)
        self.scope.join(self._check)
        awaits_connect = not all(it.connects_itself for it in stream.plan.stages())
        if self._check.unsavable or awaits_connect:
            with self.scope.subscribing():
                self._subscription = stream.bursts.subscribe(
                    receive, end, end, scheduler=self._steps
                )
        else:
            self._subscription = subscribe_together(
                stream, (receive, end, end), self.scope, self._steps, self._launch
            )

    def _launch(self, starts: list[Any], _: object) -> None:
        for start in starts:
            self._steps.schedule(start)

    @property
    def unsavable(self) -> str | None:
        reasons = (part.unsavable for part in self.scope.parts)
        return next(filter(None, reasons), None) or self._check.why_unjoined()

    def pull(self) -> bool:
        """Let the source take one step. Return false if it has ended, or is not pulled."""
        stepped = bool(self._steps.waiting)
        if stepped and not (step := self._steps.waiting.popleft()).is_cancelled():
            step.invoke()
        self.check()
        return stepped

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def close(self) -> None:
        self._subscription.dispose()
        self.scope.close()


class _PullScheduler(NewThreadScheduler):
    """Keeps what is due at once, and leaves timers to threads."""

    def __init__(self, on_step: Callable[[], None]) -> None:
        super().__init__()
        self.waiting: deque[ScheduledItem] = deque()
        self._on_step = on_step

    def schedule(self, action: Any, state: Any = None) -> abc.DisposableBase:
        self.waiting.append(step := ScheduledItem(self, state, action, self.now))
        self._on_step()
        return step.disposable
