"""The bars that wait until their window is complete for all symbols."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.joining import conformed, joined, times_of
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Bar, Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stage import Stage
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import DAY, format_time
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import DOUBTFUL_DATE, complete_at, first_doubtful_date
from rxtrading.engine.cross_section import alphabetical_places, window_order

LATE = "bars too late to compare"
INCOMPLETE = "bars of a window left incomplete"

_Part = tuple[Columns, Times]  # bars, and the times at which they are due
_LONG_PART = 30_000  # bars. To copy so many takes longer than a further burst does


def check_complete(caller: str, given: Schema) -> None:
    """Refuse a stream that does not say when its windows are complete."""
    if not given.watermarked:
        raise ParameterError(
            f"{caller} must know when a window is complete for all symbols: give bars a "
            'watermark, such as watermark="1min", or read files of bars in time order, with '
            "merge=True in the reader. That knowledge passes map and filter, but not reorder, "
            "keyed_scan, a merge of two widths, share or most other stock operators: put those "
            "later"
        )


class CompleteWindows:
    """A stage's buffer. It gives out whole windows, in order, each sorted by symbol."""

    def __init__(self, stage: Stage, caller: str) -> None:
        self._stage, self._caller, self._symbols = stage, caller, Symbols()
        self._waiting: list[_Part] = []
        self._first_due = self._first_end = MAX_TIME  # the least among the waiting bars
        self._released_until = MIN_TIME  # windows that end by this time have been given out
        self._places = np.empty(0, np.intp)  # of each symbol's code, in the alphabet
        self._is_compared = np.empty(0, bool)  # for each symbol's code
        self._latest: tuple[Any, Any] = None, None  # the ends and due times last given out

    def due_times(self, bars: Columns) -> Times:
        """Return when each bar's window is complete. That time is also the window's key."""
        ends, parts, given = times_of(bars, "end"), self._stage.scope.parts, self._stage.given
        if ends is self._latest[0]:
            return self._latest[1]  # type: ignore[no-any-return]
        earlier = parts[parts.index(self._stage) :]
        # Windows that this run has cut are on one clock, so no later zone need be awaited.
        if any(part.cuts_windows for part in earlier) or "start" not in bars.arrays:
            return ends
        starts, width = times_of(bars, "start"), given.width
        if isinstance(width, int) and width < DAY and any(part.infers_ends for part in earlier):
            return starts + width  # a short bar seems whole where its symbol lacks the next
        return complete_at(starts, ends, given)

    def add(self, burst: Burst) -> None:
        """Hold these bars. Drop and count any whose window has been given out."""
        bars = joined([burst], self._symbols)
        in_time = times_of(bars, "end") > self._released_until
        if not in_time.all():
            self._stage.scope.health.drops[LATE] += int(np.count_nonzero(~in_time))
            bars = bars.take(in_time)
        self._hold(bars, self.due_times(bars))

    def release(self, time: int) -> Iterator[Columns]:
        """Yield the windows that are complete by `time`."""
        self._released_until = max(self._released_until, time)
        if not self._waiting or self._first_due > time:
            return
        waiting = self._waiting
        self._waiting, self._first_due, self._first_end = [], MAX_TIME, MAX_TIME
        self._note_new_symbols()
        ready = [self._complete_part(each, time) for each in _in_groups(waiting)]
        for bars, due in ready:
            yield from self._checked(bars, due)

    def _complete_part(self, group: list[_Part], time: int) -> _Part:
        """Sort these bars. Return those that are due by `time`, and hold the rest."""
        parts, times = zip(*group, strict=True)
        bars, due = joined(parts, self._symbols), np.concatenate(times) if times[1:] else times[0]
        if (order := window_order(due, self._places.take(bars.codes))) is not None:
            bars, due = bars.take(order), due[order]
        complete = int(np.searchsorted(due, time, side="right"))
        self._hold(bars.take(slice(complete, None)), due[complete:])
        return bars.take(slice(complete)), due[:complete]

    def _checked(self, bars: Columns, due: Times) -> Iterator[Columns]:
        bars.record = Bar if ("symbol", *bars.arrays) == Bar._fields else Row
        self._latest = bars.arrays["end"], due
        if not self._is_compared.all():
            self._is_compared[bars.codes] = True
        sound, error = self._check(bars, due)
        if sound:
            yield bars.take(slice(sound)) if error else bars
        if error is not None:
            raise error

    def _check(self, bars: Columns, due: Times) -> tuple[int, InputError | None]:
        """Return how many bars come before the first window that cannot be compared, and why."""
        given, faults = self._stage.given, []
        repeats = (bars.codes[1:] == bars.codes[:-1]) & (due[1:] == due[:-1])
        if repeats.any():
            faults.append((int(repeats.argmax()), "comes twice, and would be counted twice"))
        if "start" in bars.arrays and (due != bars.arrays["end"]).any():  # they go by their dates
            row = first_doubtful_date(bars.arrays["start"], bars.arrays["end"], due, given)
            faults += [] if row is None else [(row, DOUBTFUL_DATE)]
        if not faults:
            return len(bars), None
        row, problem = min(faults)
        (bar,) = bars.take(slice(row, row + 1))
        time = format_time(getattr(bar, "start", bar.end), given.timezone)
        verb = "compare" if self._caller == "across" else "take"
        error = InputError(
            f"{self._caller} cannot {verb} the bar of {bar.symbol!r} at {time}: it {problem}"
        )
        return int(np.searchsorted(due, due[row])), error

    def watermark(self, time: int) -> int:
        """Return the watermark to pass on, which stays behind the bars that wait."""
        return min(time, self._first_end - 1) if self._waiting else time

    def last_due(self) -> int | None:
        """Return when the last window is due that is complete, now that the input has ended."""
        if self._waiting and not self._stage.scope.input_ended:
            # A stock operator such as `take` has ended it, and the watermark can no longer pass.
            return max(int(due.max()) for _, due in self._waiting)
        if not self._waiting or self._first_end > self._released_until:
            return None
        # These have ended here, and only await later zones.
        ended = (due[bars.arrays["end"] <= self._released_until] for bars, due in self._waiting)
        return int(np.concatenate(list(ended)).max())

    def count_incomplete(self) -> None:
        """Count the bars that still wait when the input ends."""
        if waiting := sum(len(bars) for bars, _ in self._waiting):
            scope = self._stage.scope
            (scope.health.left_open if scope.goes_on else scope.health.drops)[INCOMPLETE] += waiting

    def compared_symbols(self) -> list[str]:
        """Return the symbols that have been in a complete window."""
        return [self._symbols.names[code] for code in np.flatnonzero(self._is_compared).tolist()]

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def waiting_symbols(self) -> list[str]:
        return [symbol for bars, _ in self._waiting for symbol in bars.values("symbol")]

    def forget(self, symbols: Collection[str]) -> None:
        """Forget symbols that have no bar waiting."""
        self._note_new_symbols()
        self._symbols, kept = self._symbols.without(symbols)
        self._places = alphabetical_places(self._symbols.names)
        self._is_compared = self._is_compared[kept]
        for at, (bars, due) in enumerate(self._waiting):
            codes = self._symbols.encode(bars.values("symbol"))
            self._waiting[at] = Columns(Row, self._symbols, codes, bars.arrays), due

    def save(self) -> dict[str, Any]:
        waiting = [list(bars) for bars, _ in self._waiting]
        compared = self.compared_symbols()
        return {"until": self._released_until, "waiting": waiting, "symbols": compared}

    def restore(self, state: dict[str, Any]) -> None:
        self._released_until, compared = state["until"], self._symbols.encode(state["symbols"])
        self._note_new_symbols()
        self._is_compared[compared] = True
        names = self._stage.given.names
        bars = joined([conformed(each, names) for each in state["waiting"]], self._symbols)
        self._hold(bars, self.due_times(bars))

    def _hold(self, bars: Columns, due: Times) -> None:
        if len(bars):
            self._waiting.append((bars, due))
            self._first_due = min(self._first_due, int(due.min()))
            self._first_end = min(self._first_end, int(bars.arrays["end"].min()))

    def _note_new_symbols(self) -> None:
        if added := len(self._symbols) - len(self._places):
            self._places = alphabetical_places(self._symbols.names)
            self._is_compared = np.append(self._is_compared, np.zeros(added, bool))


def _in_groups(parts: list[_Part]) -> list[list[_Part]]:
    """Return the parts in groups that share no window, so that a long last one is not copied."""
    *earlier, (bars, due) = parts
    if not earlier or len(bars) < _LONG_PART or (due[1:] < due[:-1]).any():
        return [parts]
    cut = int(due.searchsorted(max(times.max() for _, times in earlier), "right"))
    head, tail = ((bars.take(rows), due[rows]) for rows in (slice(cut), slice(cut, None)))
    return [[*earlier, head], [tail]] if len(tail[0]) > 0 else [parts]
