"""`with_quotes`, an as-of join of ticks or bars with the quotes that were valid at their times."""

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from reactivex import Observable

from rxtrading.core.columns import Burst, Columns, Heartbeat, codes_of, part_of
from rxtrading.core.errors import InputError, ParameterError, RxTradingError
from rxtrading.core.limits import MAX_TIME, MAX_WINDOW_VALUES, MIN_TIME
from rxtrading.core.records import Quote, Row, fields_of
from rxtrading.core.schema import Field, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.saving import resume_from, save_state
from rxtrading.core.streams.scope import Saving, Silence, log
from rxtrading.core.streams.side_input import SideInput
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator, schema_of
from rxtrading.core.text import describe_call
from rxtrading.core.time import MINUTE, Duration, format_duration, parse_duration
from rxtrading.engine.fields import check_free
from rxtrading.operators.base.event_columns import column_of, frozen, runs_of, with_columns

_SIDES = ("bid", "ask")
_MAX_READ_AHEAD = MAX_WINDOW_VALUES // 4  # the most quotes to read ahead for a quiet symbol
_MAX_PENDING = 4096  # single quotes that wait to be added together
_REMEDY = (
    "put both inputs in time order, with merge=True in the readers or with reorder, "
    "or raise max_lag="
)
_DISORDERS = {
    "late quotes": "a quote came after a tick or bar that it may belong to",
    "too far behind the quotes": "a tick or bar came after its quote was forgotten",
}


@described
def with_quotes(
    quotes: Observable[Any], max_age: Duration | None = None, *, max_lag: Duration = "2min"
) -> Operator[Row]:
    """Add `bid` and `ask`: to a tick those at its time, to a bar the last before its end.

        quotes  -1-----2--3------|
        ticks   ---a---b------c--|
        rows    ---a1--b2-----c3-|

    The quotes are read only as far as the ticks have come, so memory is bounded.

    An event with no quote is counted as `without a quote`. With quotes from `live`, a tick waits
    for its symbol's next quote, or until any quote or heartbeat is `max_lag` later. Quotes that a
    `Subject` pushes are joined as they stand, and cannot be saved under a checkpoint.

    >>> from rxtrading import Quote, Tick, from_iterable
    >>> quotes = from_iterable([Quote("A", 1, 9.0, 10.0), Quote("A", 3, 9.5, 10.5)])
    >>> ticks = from_iterable([Tick("A", time, 10.0) for time in (0, 2, 3)])
    >>> _ = ticks.pipe(with_quotes(quotes)).subscribe(lambda row: print(row.bid, row.ask))
    None None
    9.0 10.0
    9.5 10.5

    Args:
        max_age: A quote that is older than this gives `None`.
        max_lag: How far one symbol's times may lag another's, in either input. More is an
            error, but in a live run, where it is counted.
    """
    if not isinstance(quotes, Observable):
        raise ParameterError(
            f"quotes must be an observable, such as read_quotes(...), not {type(quotes).__name__}"
        )
    described = schema_of(quotes)
    if not set(described.names or _SIDES) >= set(_SIDES):
        raise ParameterError(f"with_quotes needs quotes, not {described.events}: use read_quotes")
    oldest = None if max_age is None else parse_duration(max_age, "max_age", allow_zero=True)
    lag = parse_duration(max_lag, "max_lag", allow_zero=True)

    def gives(given: Schema) -> Schema:
        check_free(_SIDES, given.names or ())
        return given.adding(*(Field(side, role="price") for side in _SIDES))

    return operator(lambda: _WithQuotes(quotes, oldest, lag), gives)


class _WithQuotes(Stage):
    across_symbols = "with_quotes reads a second input, the quotes of all symbols"
    adds, reads_any_field = _SIDES, False

    def __init__(self, quotes: Observable[Any], max_age: int | None, lag: int) -> None:
        from rxtrading.operators.joins.recent_quotes import RecentQuotes  # loads numba

        self.signature = describe_call(
            "with_quotes", max_age=None if max_age is None else format_duration(max_age)
        )
        self._max_age, self._lag = MAX_TIME if max_age is None else max_age, lag
        # A reader has carried the sides already, so a side that is missing is really empty.
        self._recent = RecentQuotes(lag, carries=schema_of(quotes).events != "quotes")
        self._quotes_lock = threading.RLock()  # quotes may be pushed from another thread
        self._pending: list[Any] = []
        self._read = self._late = 0
        self._heard = MIN_TIME  # the time before which a feed's heartbeat shows all quotes to be in
        self._progress: deque[tuple[int, int]] = deque()  # quotes read, and the time reached
        self._input = SideInput(quotes, self._receive)
        self._saved_input, self._is_pulled = None, False
        if reason := self._input.unsavable:
            self.unsavable = f"with_quotes cannot go on with its quotes, since {reason}"

    def open(self) -> None:
        self._input.scope.saving = Saving() if self.scope.resumable else None
        if self._saved_input is not None:
            resume_from(self._input.scope, self._saved_input, "the saved state of the quotes")
        try:
            self._input.scope.open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._input.close()

    def process(self, burst: Burst) -> Iterator[Burst]:
        self._input.check()
        for kind, events in runs_of(burst):
            first = next(iter(part_of(events, slice(1))))
            check_free(_SIDES, fields_of(first))
            try:
                times = (
                    column_of(events, "end") - 1 if kind == "bars" else column_of(events, "time")
                )
            except (AttributeError, KeyError):
                raise InputError(f"with_quotes takes ticks or bars, not {first!r}") from None
            sides = self._look_up(events, frozen(times), kind == "bars")
            if unquoted := int(np.count_nonzero(np.isnan(sides[0]) & np.isnan(sides[1]))):
                self.scope.health.counts["without a quote"] += unquoted
            yield with_columns(events, dict(zip(_SIDES, sides, strict=True)))

    def finish(self) -> Iterator[Burst]:
        self._input.check()
        # A file may have a symbol's quotes after all the others'.
        while self._is_file and not self.scope.resumable and self._recent.never_quoted():
            if self.scope.run.stopping.is_set() or not self._input.pull():
                break
            self._recent.now = self._complete_before()
            self._add_pending()
            self._report(self._late, 0)
        if names := self._recent.never_quoted():
            others = f", nor for {len(names) - 1:,} more symbols" if names[1:] else ""
            log.warning("no quote came for %r%s", names[0], others)
        yield ()

    def still_needs(self, silence: Silence) -> Iterable[str]:
        with self._quotes_lock:
            self._add_pending()
            return self._recent.quoted_between(silence.since, silence.now - 1)

    def forget(self, silence: Silence) -> None:
        """Symbols that have only had quotes are forgotten too."""
        with self._quotes_lock:
            self._recent.keep_seen_after(silence.since, silence.symbols)

    def save(self) -> Any:
        with self._quotes_lock:
            self._add_pending()
            progress = [self._read, self._progress]
            return [self._recent.save(), progress, save_state(self._input.scope)]

    def restore(self, state: Any) -> None:
        recent, (self._read, self._progress), self._saved_input = state
        self._recent.restore(recent)

    @property
    def _is_file(self) -> bool:
        """Whether the quotes come from a file, so that reading ahead delays nothing."""
        return self._input.scope.health.progress is not None

    def _look_up(self, events: Burst, times: Any, are_bars: bool) -> Any:
        recent, sides = self._recent, (np.empty(len(times)), np.empty(len(times)))
        with self._quotes_lock:
            wanted = frozen(codes_of(events, recent.symbols)), times
        if are_bars:  # a quiet symbol's bar may arrive long after its end
            width = self.given.width
            recent.grid = math.gcd(width, MINUTE) if isinstance(width, int) else MINUTE
        at, more = 0, True
        while True:
            with self._quotes_lock:
                self._add_pending()
                complete = self._complete_before() if more else MAX_TIME
                at, forgotten = recent.look_up(
                    at, wanted, complete, self._is_file, self._max_age - are_bars, sides
                )
                recent.now = int(times[min(at, len(times) - 1)])
                late, self._late, read = self._late, 0, self._read
            self._report(late, forgotten)
            if at == len(times):
                return sides
            more = self._pull(recent.symbols.names[wanted[0][at]], recent.now)
            if (
                more
                and self.scope.run.stopping.is_set()
                and read == self._read
                and not self._pending
            ):
                # `Stopped` would allow the state to be saved, and this burst is half done.
                raise RxTradingError("the run was stopped while it waited for quotes")

    def _pull(self, symbol: str, time: int) -> bool:
        """Read quotes until one may settle this look-up. Return false if none can come."""

        def is_too_early(quote: Any) -> bool:
            if type(quote) is not Quote or type(quote.time) is not int:
                return False
            return quote.time <= (time if quote.symbol == symbol else time + self._lag)

        while True:
            before = len(self._pending)
            more, new = self._input.pull(), self._pending[before:]
            self._is_pulled |= more
            if not (more and new and all(map(is_too_early, new))):
                return more

    def _complete_before(self) -> int:
        """Return the time before which all symbols' quotes are taken to be in."""
        progress = self._progress
        if not progress:
            return self._heard
        (read, long_ago), (_, latest) = progress[0], progress[-1]
        far_enough = read <= self._read - _MAX_READ_AHEAD
        return max(
            latest - self._lag, min(long_ago, latest) if far_enough else MIN_TIME, self._heard
        )

    def _receive(self, burst: Burst) -> None:
        if type(burst) is Heartbeat and burst.is_heard:
            self._heard = burst.time - self._lag
        if not len(burst):
            return
        with self._quotes_lock:
            if isinstance(burst, Columns):
                self._add_pending()
                self._add(burst)
            else:
                self._pending += burst
                if len(self._pending) >= _MAX_PENDING:
                    self._add_pending()

    def _add_pending(self) -> None:
        if self._pending:
            pending, self._pending = self._pending, []
            self._add(pending)

    def _add(self, quotes: Burst) -> None:
        reached, late = self._recent.add(quotes)
        self._late += late
        self._read += len(quotes)
        if len(self._progress) > 1 and self._read - self._progress[-2][0] < _MAX_PENDING:
            self._progress.pop()
        self._progress.append((self._read, reached))
        while len(self._progress) > 1 and self._progress[1][0] <= self._read - _MAX_READ_AHEAD:
            self._progress.popleft()

    def _report(self, *counts: int) -> None:
        health, drops = self.scope.health, self._input.scope.health.drops
        while drops:
            reason, count = drops.popitem()
            health.drops[f"{reason} (quotes)"] += count
        for (name, problem), count in zip(_DISORDERS.items(), counts, strict=True):
            if count:
                histories = self.scope.run.history, self._input.scope.run.history
                if self._is_pulled and not any(each.is_live for each in histories):
                    raise InputError(f"with_quotes: {problem}: {_REMEDY}")
                if not health.counts[name]:
                    log.warning("%s: such are counted as %s", problem, name)
                health.counts[name] += count
