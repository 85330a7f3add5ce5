"""A wall-clock timer that lets a stage act when its input falls silent."""

from collections.abc import Callable, Iterable
from datetime import timedelta

from reactivex.disposable import SerialDisposable
from reactivex.scheduler import TimeoutScheduler, VirtualTimeScheduler

from rxtrading.core.columns import Burst
from rxtrading.core.streams.stage import Stage


class IdleTimer:
    """Emits what `on_idle` yields once `silence` nanoseconds have passed since the last `touch`.

    Make it in the stage's `open`, `touch` it after each burst, and `close` it with the stage.
    """

    def __init__(self, stage: Stage, silence: int, on_idle: Callable[[], Iterable[Burst]]) -> None:
        self._stage, self._on_idle = stage, on_idle
        self._silence = timedelta(microseconds=silence / 1000)
        # A scheduler with one thread would be busy with the source, and never fire.
        virtual = isinstance(stage.scheduler, VirtualTimeScheduler)
        self._scheduler = (virtual and stage.scheduler) or TimeoutScheduler.singleton()
        self._timer = SerialDisposable()
        self._running = False
        self.touch()  # restored state may hold open windows

    def touch(self) -> None:
        self._touched = self._scheduler.now
        if not self._running:
            self._running = True
            self._wait(self._silence)

    def close(self) -> None:
        self._timer.dispose()

    def _wait(self, delay: timedelta) -> None:
        self._timer.disposable = self._scheduler.schedule_relative(delay, self._check)

    def _check(self, *_: object) -> None:
        scope = self._stage.scope
        with scope.lifetime, scope.lock, self._stage.lock:
            if scope.lifetime.over:
                return
            remaining = self._touched + self._silence - self._scheduler.now
            if remaining > timedelta(0):
                self._wait(remaining)
            else:
                self._running = False
                self._stage.emit(self._on_idle)
