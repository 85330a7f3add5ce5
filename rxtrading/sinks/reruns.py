"""Whether a file's rows are of the run that opens it, and so must not be replaced."""

import os
import threading
from typing import Any
from weakref import WeakValueDictionary

from reactivex import abc
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.streams.scope import Scope
from rxtrading.streams.stream import Stage

_TURNS = 100  # each stock operator between `retry` and a writer may put it off by one


class _Hold:
    """While one exists, the run that wrote its file may subscribe again."""


_holds: WeakValueDictionary[str, _Hold] = WeakValueDictionary()


def is_live(scope: Scope) -> bool:
    """Return whether `live` feeds the scope. Behind `merge`, that shows once it has begun."""
    return scope.history.is_live or any(part.signature == "live()" for part in scope.parts)


class Reruns:
    """Tells a new run of one `write_rows` from a subscription by `retry` or `repeat`.

    Rx does not say who subscribes. Those two do it before the first `subscribe` has returned, or
    else from a scheduler or a timer's thread.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._thread: threading.Thread | None = None

    def is_repeat(self, writer: Stage) -> bool:
        elsewhere = bool(writer.scheduler) or self._thread != threading.current_thread()
        return os.path.realpath(self._path) in _holds or (bool(self._thread) and elsewhere)

    def note_writing(self, scope: Scope) -> None:
        """Record that the file's earlier rows are gone, so that what it holds is this run's."""
        self._thread = self._thread or threading.current_thread()
        holds = [_holds.setdefault(os.path.realpath(self._path), _Hold())]
        scope.on_close(lambda: _linger(CurrentThreadScheduler.singleton(), (holds.pop(), _TURNS)))


def _linger(scheduler: abc.SchedulerBase, state: Any) -> None:
    """Leave a hold with Rx's queue for some turns. The queue drops it however the run ends."""
    hold, turns = state
    if turns:
        scheduler.schedule(_linger, (hold, turns - 1))
