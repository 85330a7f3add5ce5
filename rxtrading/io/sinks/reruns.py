"""Whether a file's rows are of the run that opens it, and so must not be replaced."""

import os
import threading
from typing import Any
from weakref import WeakValueDictionary

from reactivex import abc
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.stage import Stage
from rxtrading.io.sinks.formats import zone_written

_TURNS = 100  # each stock operator between `retry` and a writer may put it off by one
_CLOSING_SECONDS = 10.0


class _Hold:
    """A subscription's hold on a file. While one exists, its run may subscribe again."""

    def __init__(self, scope: Scope, has_rows: bool) -> None:
        self.lifetime, self.has_rows = scope.lifetime, has_rows
        self.settled = threading.Event()


_holds: WeakValueDictionary[str, _Hold] = WeakValueDictionary()


def zone_in_file(timezone: str | None, writer: Stage) -> str | None:
    """Return the zone of a file's times. A live run's always have one."""
    zone = zone_written(timezone, writer.given, writer.scope.run.lacking)
    return zone or ("UTC" if writer.scope.is_live else None)


class Reruns:
    """Tells a new run of one `write_rows` from a subscription by `retry` or `repeat`.

    Rx does not say who subscribes. Those two do it before the first `subscribe` has returned, or
    else from a scheduler or a timer's thread.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._thread: threading.Thread | None = None

    def begin(self, writer: Stage) -> bool:
        """Hold the file until the writer has closed. Return whether it has rows of this run."""
        key, thread = os.path.realpath(self._path), threading.current_thread()
        is_repeat = self._thread is not None and (bool(writer.scheduler) or self._thread != thread)
        if earlier := _holds.get(key):
            if is_repeat or earlier.lifetime.over:  # another thread may be writing its last bytes
                earlier.settled.wait(_CLOSING_SECONDS)
            # One that never settled was abandoned, as when its subscriber raised.
            is_repeat = is_repeat or (earlier.has_rows and earlier.settled.is_set())
        holds = [_Hold(writer.scope, is_repeat)]
        _holds[key] = holds[0]

        def release() -> None:
            holds[0].settled.set()
            _linger(CurrentThreadScheduler.singleton(), (holds.pop(), _TURNS))

        writer.scope.on_close(release)
        return is_repeat

    def note_writing(self, *, is_last: bool = False) -> None:
        """Record that the file's earlier rows are gone, so that what it holds is this run's."""
        self._thread = self._thread or threading.current_thread()
        if hold := _holds.get(os.path.realpath(self._path)):
            hold.has_rows = True
            if is_last:  # `repeat` may subscribe again before the writer is closed
                hold.settled.set()


def _linger(scheduler: abc.SchedulerBase, state: Any) -> None:
    """Leave a hold with Rx's queue for some turns. The queue drops it however the run ends."""
    hold, turns = state
    if turns:
        scheduler.schedule(_linger, (hold, turns - 1))
