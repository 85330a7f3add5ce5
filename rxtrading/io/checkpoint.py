"""Saving a whole pipeline between two batches, and going on from there."""

import os
import time
from typing import Any

from reactivex import Observable, abc

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.part import Part
from rxtrading.core.streams.saving import check_savable, resume_from, save_state
from rxtrading.core.streams.scope import Scope, Stopped, log
from rxtrading.core.streams.stream import (
    Observer,
    Operator,
    Stream,
    bursts_of,
    fail,
    schema_of,
    scoped,
)
from rxtrading.core.system.paths import checked_path
from rxtrading.core.time import SECOND, Duration, parse_duration
from rxtrading.io.checkpoint_folder import CheckpointFolder
from rxtrading.io.checkpoint_sources import Sources, unplaced

_RUN_TO_SAVE_RATIO = 20  # however large the state, saving takes at most a twentieth of the time


def checkpoint(folder: str | os.PathLike[str], *, every: Duration = "5s") -> Operator[Any]:
    """Save the pipeline before this operator in `folder`, and resume from what is there.

    It saves the source's position, our operators' state and the length of `write_rows`' file:
    `every` so often (`"0s"` is after each batch), at the end, and when the run is stopped.
    The state of stock operators such as `scan` cannot be saved: use `keyed_scan`.

    >>> from tempfile import TemporaryDirectory
    >>> from rxtrading import synthetic_market, to_frame
    >>> with TemporaryDirectory() as folder:
    ...     ticks = synthetic_market(100).pipe(checkpoint(folder))
    ...     [len(to_frame(ticks, "arrow")) for _run in range(2)]
    [100, 0]
    """
    folder = checked_path(folder, "folder")
    interval = parse_duration(every, "the checkpoint interval", allow_zero=True) / SECOND

    def apply(source: Observable[Any]) -> Observable[Any]:
        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            if any(part.signature or isinstance(part, _Saver) for part in scope.parts):
                raise ParameterError("use checkpoint() once, after every operator that has state")
            scope.resumable = True
            sources = Sources(scope, scheduler)
            saver = _Saver(folder, interval, observer, sources)
            scope.join(saver)
            saver.load()
            with sources.joining():
                return bursts_of(source, watermarks=True).subscribe(
                    saver.on_next, saver.on_error, saver.on_completed, scheduler=sources
                )

        return Stream(scoped(subscribe), schema_of(source))

    return apply


class _Saver(Part):
    def __init__(
        self, folder: str | os.PathLike[str], interval: float, observer: Observer, sources: Sources
    ) -> None:
        self._sources = sources
        self._path, self._interval, self._observer = folder, interval, observer
        self._due = time.monotonic() + interval
        self._ended = False

    def load(self) -> None:
        self._folder = CheckpointFolder(self._path)
        self.scope.on_close(self._folder.close)
        saved = self._folder.load()
        self._resumed = saved is not None
        self.scope.cut_short = self._folder.was_cut_short()
        resume_from(self.scope, saved, str(self._folder.file))
        self.scope.before_opening(self._sources.check)  # the last to be given is the first to run
        self.scope.before_opening(lambda: check_savable(self.scope))

    def open(self) -> None:
        scope = self.scope
        self._folder.begin()
        scope.between_batches.append(self._save_if_due)
        scope.save_now = self._save
        if self._resumed:
            log.info("resuming from %s", self._folder.file)
        if self._resumed or any(part.saved_from_the_start for part in scope.parts):
            self._save()  # a new output file must be known before it gets its first row

    def on_next(self, burst: Burst) -> None:
        if self._is_from_our_source():
            self._observer.on_next(burst)

    def on_completed(self) -> None:
        if self._is_from_our_source():
            # An operator such as `take` can end the stream in the middle of a batch or a flush.
            self._end(self.scope.input_ended and not self.scope.flushing, None)

    def _is_from_our_source(self) -> bool:
        if self.scope.is_open and not self.scope.drained:
            return True
        self.on_error(unplaced())
        return False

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
