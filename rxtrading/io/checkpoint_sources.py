"""The sources before a checkpoint: one of ours, or several behind stock `merge`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reactivex import abc
from reactivex.disposable import Disposable
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.errors import StateError
from rxtrading.core.streams.inline import Inline
from rxtrading.core.streams.scope import Scope

_MERGES_BY = "reactivex.observable.fromiterable"  # the module of the action that `merge` schedules
_UNSEEN_IN_A_MERGE = {"zip", "_subscribeon"}  # neither schedules anything with us


def unplaced() -> StateError:
    return StateError(
        "a checkpoint needs exactly one source, of ours, that can tell its position, or a merge "
        "of such: give read_ticks several files, use live for history and then a feed, and use "
        "no concat, zip, retry or subscribe_on before it"
    )


class Sources(Inline):
    """Has merged sources join the checkpoint's scope, and starts none until all have.

    So all are checked and restored before anything is opened. They then take turns on one
    thread, and between any two batches the whole pipeline can be saved.
    """

    def __init__(self, scope: Scope, chosen: abc.SchedulerBase | None) -> None:
        super().__init__(scope, chosen)
        self._starts: list[Any] = []
        self._merges: list[tuple[Any, Any]] = []
        self._others = self._outermost = 0

    @contextmanager
    def joining(self) -> Iterator[None]:
        self.scope.joining = True
        yield
        self._outermost = len(self._starts) + len(self._merges)
        if self._merges:
            super().schedule(self._join)
        else:
            self._join()

    def check(self) -> None:
        mixed = self._merges and (self._others or self.stock & _UNSEEN_IN_A_MERGE)
        placed = self._outermost == 1 and self._starts and not mixed
        if self.scope.joining or not placed:  # while some still join, a stock source has emitted
            raise unplaced()

    def start_source(self, action: Any) -> abc.DisposableBase:
        if Scope.current() is not self.scope:
            return super().start_source(action)
        self._starts.append(action)
        return Disposable()  # a source ends by itself once its observer has left

    def schedule(self, action: Any, state: Any = None) -> abc.DisposableBase:
        if not self.scope.joining:
            return super().schedule(action, state)
        merges = getattr(action, "__module__", None) == _MERGES_BY
        if not merges or Scope.current() is not self.scope:
            self._others += 1
            return super().schedule(action, state)
        self._merges.append((action, state))
        return Disposable()  # the action does nothing once its observer has left

    def _join(self, *_: Any) -> None:
        """In one order on every scheduler, since a saved position is found by its place."""
        with self.scope.subscribing():
            for action, state in self._merges:  # nested ones are added meanwhile
                action(self, state)
        self.scope.joining = False
        if len(self._starts) == 1:
            super().schedule(self._starts[0])
        elif self._starts:
            super().schedule(lambda *_: CurrentThreadScheduler.singleton().schedule(self._start))

    def _start(self, trampoline: abc.SchedulerBase, _: Any = None) -> None:
        for action in self._starts:
            trampoline.schedule(action)
