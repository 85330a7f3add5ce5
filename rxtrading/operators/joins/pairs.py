"""`paired_with`, which joins each symbol's bars with those of a reference symbol."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from rxtrading.core.column_buffer import ColumnBuffer
from rxtrading.core.columns import Burst, Columns, Heartbeat, Watermark, codes_of, picked
from rxtrading.core.errors import InputError, ParameterError, check_count
from rxtrading.core.joining import columns_of, conformed, times_of
from rxtrading.core.limits import MAX_TIME, MAX_WINDOW_VALUES, MIN_TIME
from rxtrading.core.records import Row
from rxtrading.core.schema import Field, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence, log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.core.system.short_runs import TieredKernel
from rxtrading.core.text import describe_call
from rxtrading.core.time import DAY
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import are_daily, dated_starts
from rxtrading.engine.fields import check_free
from rxtrading.operators.base.event_columns import frozen
from rxtrading.operators.base.indicator_stage import check_bars
from rxtrading.operators.joins import _pairs_kernel as kernel

_SHARED = ("symbol", "start", "end", "time")
_WINDOW, _LINK = " window", " link"  # the kernel's columns in a buffer
_NO_ROWS = np.empty(0, np.int64)


@described
def paired_with(symbol: str, *, prefix: str = "reference", max_lag: int = 1000) -> Operator[Row]:
    """Add to every other symbol's bar the fields of the bar of `symbol` with the same start.

        bars   --A1--S1--S2--S3--A3--A4--|
        rows   ------A1+S1-------A3+S3---|     paired_with("S")

    A row comes when both bars have, and has the later of their times. A window that either
    lacks is skipped and counted. Daily bars pair by date, whatever midnight they are stamped at.

    The reference's own bars are left out, and its earlier indicators are added too. Unlike
    `across.value`, it waits only for the two bars, and needs no watermark.

    >>> from rxtrading import Tick, bars, from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("S", 0, 400.0)])
    >>> rows = ticks.pipe(bars(flush=True), paired_with("S"))
    >>> _ = rows.subscribe(lambda row: print(row.symbol, row.close, row.reference_close))
    A 10.0 400.0

    Args:
        prefix: The added fields are `reference_close` and so on.
        max_lag: How many bars one side may run ahead. A lone bar that is further behind is
            dropped and counted, and two in a row are an error.
    """
    for name, value in (("symbol", symbol), ("prefix", prefix)):
        if not isinstance(value, str) or not value:
            raise ParameterError(f"{name} must be a name, not {value!r}")
    max_lag = check_count("max_lag", max_lag, 1, MAX_WINDOW_VALUES)

    def gives(given: Schema) -> Schema:
        check_bars("paired_with", given, *_SHARED)
        own = [field for field in given.fields or () if field.name not in _SHARED]
        # The reference's prices are on a scale of their own.
        added = [Field(f"{prefix}_{field.name}", field.type) for field in own]
        check_free((field.name for field in added), given.names or ())
        return given.adding(*added)

    return operator(lambda: _PairedWith(symbol, prefix, max_lag), gives)


class _PairedWith(Stage):
    """Each side has a buffer, since their fields may differ. The kernel pairs their rows."""

    version = 2

    def __init__(self, reference: str, prefix: str, max_lag: int) -> None:
        # `max_lag` is left out, so that a run that resumes from saved state may raise it.
        self.signature = describe_call("paired_with", reference, prefix=prefix)
        self.across_symbols = f"paired_with needs the bars of {reference!r} beside every symbol's"
        self._reference, self._prefix, self._max_lag = reference, prefix, max_lag
        self._mark, self._kernel = MIN_TIME, TieredKernel(kernel.pair)
        self._begin()

    def _begin(self) -> None:
        self._symbols = Symbols([self._reference])
        self._bars, self._references = ColumnBuffer(self._symbols), ColumnBuffer(self._symbols)
        self._queues, self._queued = np.zeros((1, 6), np.int64), np.zeros(1, np.int32)
        self._totals = np.array([0, 0, MIN_TIME, 0, 0])
        self._pairs = np.empty((2, 0), np.intp)

    def process(self, burst: Burst) -> Iterator[Burst]:
        bars, references, totals = self._bars, self._references, self._totals
        codes, row, seen = codes_of(burst, self._symbols), len(bars), len(references)
        others = codes.item() != kernel.REFERENCE if len(codes) == 1 else np.count_nonzero(codes)
        if 0 < others < len(codes):
            self._hold(bars, picked(burst, codes.nonzero()[0]))
            self._hold(references, picked(burst, (codes == kernel.REFERENCE).nonzero()[0]))
        else:
            self._hold(bars if others else references, burst)
        count, fault = self._pair(codes, row, seen, self._max_lag)
        health = self.scope.health
        if unpaired := totals.item(kernel.UNPAIRED):
            health.drops["bar without a pair"] += unpaired
        if skipped := totals.item(kernel.SKIPPED):
            health.counts["reference bars skipped"] += skipped
        if unpaired or skipped:
            totals[kernel.UNPAIRED :] = 0
        rows = self._joined(*self._pairs[:, :count]) if count else ()
        if fault == kernel.NO_FAULT and (bars.is_crowded or references.is_crowded):
            self._forget()
        yield rows
        if fault == kernel.OUT_OF_ORDER:
            raise InputError(f"paired_with needs the bars of {self._reference!r} in order")
        if fault != kernel.NO_FAULT:
            raise InputError(
                f"the bars of {self._symbols.names[fault]!r} come over {self._max_lag:,} bars "
                "behind those to be paired with them: read several files with merge=True, close a "
                "quiet symbol's bars with watermark=, or raise max_lag="
            )

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        """Pass the watermark on, but not past a daily bar that a later zone may still pair."""
        self._mark = time = mark.time
        width, bars = self.given.width, self._bars
        if len(bars) and not self.given.hours and (width is None or are_daily(0, 0, width)):
            starts, ends, links = (bars.column(name) for name in ("start", "end", _LINK))
            holds = (links != kernel.GONE) & (ends > time - DAY) & are_daily(starts, ends, width)
            time = min(time, int(ends.min(initial=MAX_TIME, where=holds)) - 1)
        return super().advance(Watermark(time))

    def beat(self, beat: Heartbeat) -> Iterable[Burst]:
        return (beat.unheard(),)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        """A bar may wait for the reference's, but not for as long as a symbol may be silent."""
        bars = self._bars
        waits = (bars.column(_LINK) != kernel.GONE) & (bars.column("end") > silence.since)
        return [self._reference, *bars.take(np.flatnonzero(waits)).values("symbol")]

    def forget(self, silence: Silence) -> None:
        state = self.save()
        waiting = [bar for bar in state["waiting"] if bar.symbol not in silence.symbols]
        if unpaired := len(state["waiting"]) - len(waiting):
            self.scope.health.drops["bar without a pair"] += unpaired
        marks = {name: it for name, it in state["symbols"].items() if name not in silence.symbols}
        self._begin()
        self.restore(state | {"waiting": waiting, "symbols": marks})

    def finish(self) -> Iterable[Burst]:
        # Like an open window, these stay in the state: a resumed run may yet pair them.
        if waiting := int(self._queues[:, kernel.LENGTH].sum()):
            self.scope.health.counts["bars left waiting for a pair"] = waiting
            if not len(self._references):
                log.warning("nothing was paired: there is no bar of %r", self._reference)
        return super().advance(Watermark(self._mark)) if self._mark > MIN_TIME else ()

    def save(self) -> Any:
        self._forget()
        marks = self._queues[:, [kernel.LAST_PAIRED, kernel.IS_BEHIND]].tolist()
        return {
            "waiting": self._bars.events(_WINDOW, _LINK),
            "references": self._references.events(_WINDOW, _LINK),
            "forgotten": self._totals.item(kernel.FORGOTTEN),
            "given up": self._totals.item(kernel.GIVEN_UP),
            "symbols": dict(zip(self._symbols.names, marks, strict=False)),
        }

    def restore(self, state: Any) -> None:
        self._totals[[kernel.FORGOTTEN, kernel.GIVEN_UP]] = state["forgotten"], state["given up"]
        codes = self._symbols.encode(state["symbols"])
        self._hold(self._bars, conformed(state["waiting"], self.given.names))
        self._hold(self._references, conformed(state["references"], self.given.names))
        self._queue_anew()
        for code, marks in zip(codes, state["symbols"].values(), strict=True):
            self._queues[code, [kernel.LAST_PAIRED, kernel.IS_BEHIND]] = marks

    @cached_property
    def _window_of(self) -> Callable[[int, int], Times]:
        """The window of one bar. Bars that come one at a time share the work."""
        return lru_cache(64)(lambda a, b: dated_starts(np.array([a]), np.array([b]), self.given))

    def _hold(self, buffer: ColumnBuffer, burst: Burst) -> None:
        if not len(burst):
            return
        bars = columns_of(burst, self._symbols)
        if not bars.arrays.keys() >= {"start", "end", "time"}:
            event = next(iter(burst))
            raise InputError(f"paired_with takes bars, not {event!r}: put `bars` before it")
        starts, ends, times = bars.arrays["start"], bars.arrays["end"], bars.arrays["time"]
        if not starts.dtype is ends.dtype is times.dtype is _NO_ROWS.dtype:
            starts, ends, _ = (times_of(bars, name) for name in ("start", "end", "time"))
        if len(starts) == 1:
            windows = self._window_of(starts.item(), ends.item())
        else:
            windows = dated_starts(starts, ends, self.given)
        buffer.add(bars.codes, bars.arrays | {_WINDOW: windows, _LINK: windows})

    def _pair(self, codes: Codes, row: int, seen: int, max_lag: int) -> tuple[int, int]:
        if (added := len(self._symbols) - len(self._queued)) > 0:
            self._queues = np.pad(self._queues, ((0, added + len(self._queued)), (0, 0)))
            self._queued = np.resize(self._queued, len(self._queues))
        if self._pairs.shape[1] < len(self._bars):
            self._pairs = np.empty((2, 2 * len(self._bars)), np.intp)
        self._kernel.expect(len(codes))
        own, other = self._bars.arrays, self._references.arrays
        bars = row, own.get(_WINDOW, _NO_ROWS), own.get(_LINK, _NO_ROWS)
        references = seen, other.get(_WINDOW, _NO_ROWS)
        state = self._queues, self._queued, self._totals
        return self._kernel(frozen(codes), *bars, *references, *state, max_lag, self._pairs)  # type: ignore[no-any-return]

    def _joined(self, rows: Any, matches: Any) -> Columns:
        bars = self._bars.take(rows, _WINDOW, _LINK)
        other = self._references.take(matches, "start", "end", _WINDOW, _LINK).arrays
        bars.arrays["time"] = np.maximum(bars.arrays["time"], other.pop("time"))
        added = {f"{self._prefix}_{name}": column for name, column in other.items()}
        check_free(added, bars.arrays)
        bars.arrays |= added
        return bars

    def _forget(self) -> None:
        """Keep only the reference's latest bars, and those that wait, symbol by symbol."""
        forgotten = max(0, len(self._references) - self._max_lag)
        self._totals[kernel.FORGOTTEN] += forgotten
        self._references.keep(np.arange(forgotten, len(self._references)))
        queued = self._queued[: self._totals[kernel.QUEUED]]
        places = np.zeros(len(self._queued), np.intp)
        places[queued] = np.arange(len(queued))
        rows = np.flatnonzero(self._bars.column(_LINK) != kernel.GONE)
        self._bars.keep(rows[np.argsort(places[self._bars.codes[rows]], kind="stable")])
        self._queue_anew()

    def _queue_anew(self) -> None:
        """Link the buffer's bars. With no reference and no limit, the kernel does nothing else."""
        self._queues[:, [kernel.LENGTH, kernel.IS_QUEUED]] = self._totals[kernel.QUEUED] = 0
        self._pair(self._bars.codes[: len(self._bars)], 0, 0, len(self._bars))
