"""Saving a whole pipeline between two batches, and going on from there."""

import os
import time
from pathlib import Path
from typing import Any, Literal

from reactivex import Observable, abc
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.errors import ParameterError, check_choice
from rxtrading.core.streams.described import described
from rxtrading.core.streams.saving import PlanCheck, refuse_unsavable, resume_from, save_state
from rxtrading.core.streams.scope import Part, Saving, Scope, Stopped, log
from rxtrading.core.streams.start_barrier import subscribe_together
from rxtrading.core.streams.stream import Operator, Stream, as_stream
from rxtrading.core.streams.subscribing import Observer, fail, scoped
from rxtrading.core.system.paths import checked_path
from rxtrading.core.time import SECOND, Duration, parse_duration
from rxtrading.io.checkpoint_folder import CheckpointFolder

_RUN_TO_SAVE_RATIO = 20  # however large the state, saving takes at most a twentieth of the time


@described
def checkpoint(
    folder: str | os.PathLike[str],
    *,
    every: Duration = "5s",
    on_change: Literal["refuse", "restart"] = "refuse",
) -> Operator[Any]:
    """Save the pipeline before this operator in `folder`, and resume from what is there.

    It saves the source's position, our operators' state and the length of `write_rows`' file:
    `every` so often (`"0s"` is after each batch), at the end, and when the run is stopped.
    A stock or foreign operator before it is refused, unless it is known to hold no state, as `map`
    and `filter` are, or is wrapped in `stateless`.

    >>> from tempfile import TemporaryDirectory
    >>> from rxtrading import synthetic_market, to_frame
    >>> with TemporaryDirectory() as folder:
    ...     ticks = synthetic_market(100).pipe(checkpoint(folder))
    ...     [len(to_frame(ticks, "arrow")) for _run in range(2)]
    [100, 0]

    Args:
        on_change: A pipeline that differs from the saved one is refused. With `"restart"`, the
            parts and indicators that are unchanged, and read what is unchanged, keep their state.

    Data is compared by its content, a library's function by its name, and your own by its code,
    defaults, closure, globals and helpers, but not its comments or layout. A lock, a socket, or
    code saved under another Python cannot be compared, and resumes with a warning. Options that act
    only on what comes next, such as `flush`, `idle` and `max_jump`, may change.

    For `"restart"`, a stock function, `keyed_scan`, `match` and `bars` count as reading every
    field, and a changed reader reads from its start. No output file is cut, and a CSV file cannot
    gain a column: name a new file, or the old `columns`. A change within a source of `merge`,
    within the quotes of `with_quotes` or to a job on Spark is refused, and so is taking `post` away
    while events wait for it.

    An output file with a new name is accepted, and gets only the new rows. With `share` or
    `publish`, one checkpoint serves all branches: subscribe before you `connect`.
    """
    folder = checked_path(folder, "folder")
    check_choice("on_change", on_change, ("refuse", "restart"))
    interval = parse_duration(every, "the checkpoint interval", allow_zero=True) / SECOND

    def apply(source: Observable[Any]) -> Observable[Any]:
        stream = as_stream(source)
        refuse_unsavable(stream.plan.why_unsavable())

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            if scope.resumable or any(part.signature for part in scope.parts):
                raise ParameterError("use checkpoint() once, after every operator that has state")
            scope.join(saver := _Saver(folder, interval, observer))
            scope.join(check := PlanCheck(stream.plan))
            saver.load(on_change)
            scope.before_opening(lambda: refuse_unsavable(check.why_unjoined()))
            handlers = observer.on_next, saver.on_error, saver.on_completed
            return subscribe_together(stream, handlers, scope, scheduler, _start_on_one_thread)

        return Stream(scoped(subscribe), stream.schema, stream.plan.then("checkpoint"))

    return apply


def _start_on_one_thread(starts: list[Any], scheduler: abc.SchedulerBase | None) -> None:
    """The sources take turns there, so that the pipeline can be saved between any two batches."""
    trampoline = CurrentThreadScheduler.singleton

    def start(turns: abc.SchedulerBase, _: object = None) -> None:
        for each in starts:
            turns.schedule(each)

    (scheduler or trampoline()).schedule(lambda *_: trampoline().schedule(start))


class _Saver(Part):
    def __init__(self, folder: str | os.PathLike[str], interval: float, observer: Observer) -> None:
        self._path, self._interval, self._observer = folder, interval, observer
        self._due = time.monotonic() + interval
        self._ended = False

    def load(self, on_change: str) -> None:
        self._folder = CheckpointFolder(self._path)
        self.scope.on_close(self._folder.close)
        saved = self._folder.load()
        self._resumed = saved is not None
        self.scope.saving = Saving(self._save, self._folder.was_cut_short(), Path(self._path))
        resume_from(self.scope, saved, str(self._folder.file), on_change)

    def open(self) -> None:
        self._folder.begin()
        self.scope.between_batches.append(self._save_if_due)
        if self._resumed:
            log.info("resuming from %s", self._folder.file)
        if self._resumed or any(part.saved_from_the_start for part in self.scope.parts):
            self._save()  # a new output file must be known before it gets its first row

    def on_completed(self) -> None:
        self._end(self.scope.input_ended, None)

    def on_error(self, error: Exception) -> None:
        self._end(isinstance(error, Stopped), error)

    def _end(self, consistent: bool, error: Exception | None) -> None:
        try:
            if consistent and not self._ended:
                self._save()
                self._folder.end()
        except Exception as failure:
            error = failure
        self._ended = True
        self._folder.close()  # now, since whoever hears of the end may start the next run at once
        if error is None:
            self._observer.on_completed()
        else:
            fail(self._observer, error)

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        if self._ended:
            return
        began = time.monotonic()
        self._folder.store(save_state(self.scope))
        self.scope.health.saved_at = time.time()
        ended = time.monotonic()
        log.debug("saved %s in %.3f s", self._folder.file, ended - began)
        if self._interval:
            self._due = ended + max(self._interval, _RUN_TO_SAVE_RATIO * (ended - began))
