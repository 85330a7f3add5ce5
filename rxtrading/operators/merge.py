"""Several sources as one, in event time."""

import threading
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from reactivex import Observable

from rxtrading.core.columns import Burst, Columns, TickBatch, Watermark, part_of
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.edge import SchemaUpdate, common_clock, common_schema
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.saving import refuse_unsavable, resume_from, save_state
from rxtrading.core.streams.side_input import SideInput
from rxtrading.core.streams.source import PAUSE, Reader, source
from rxtrading.core.streams.stream import Stream, as_stream
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import HOUR, format_time, parse_time

MAX_WAITING = 1_000_000
"""How many bursts of a source that cannot be pulled may wait for the others."""


@described
def merge(*sources: Observable[Any]) -> Observable[Any]:
    """Give the events of several sources, of any kinds, in the order of their `time`.

        a       --1-----4--5--|
        b       ----2---4-------6--|
        merge   --1-2---44-5----6--|

    Ties go in the order given, and each source keeps its own order: one that goes back by over an
    hour is an error. An event waits until every other source has reached its time, or has ended.

    >>> from rxtrading import Tick, from_iterable
    >>> a, b = [Tick("A", 1, 9.0), Tick("A", 4, 9.5)], [Tick("B", 2, 5.0)]
    >>> _ = merge(from_iterable(a), from_iterable(b)).subscribe(lambda tick: print(tick.symbol))
    A
    B
    A
    """
    if not sources or not all(isinstance(each, Observable) for each in sources):
        raise ParameterError("merge takes sources, as in merge(read_ticks(a), read_quotes(b))")
    streams = [as_stream(each) for each in sources]
    schemas = [each.schema for each in streams]
    is_marked = all(each.watermarked and each.width == schemas[0].width for each in schemas)
    schema = replace(common_schema(schemas), watermarked=is_marked)
    plan = Plan(
        "merge",
        unsavable=next(filter(None, (each.plan.why_unsavable() for each in streams)), None),
        is_predictable=all(it.is_predictable for each in streams for it in each.plan.stages()),
    )
    return source(lambda: _Merging(streams, schema), schema).planned_as(plan)


class _Piece(NamedTuple):
    """Events of one source that wait for the others."""

    events: Burst
    places: Any
    """For each event, the latest time in its source up to it. These never fall."""
    mark: int | None
    """The source's watermark before these events."""
    is_history: bool | None
    """`None` unless the source is live."""


class _Input:
    """One of the merged sources."""

    side: SideInput

    def __init__(self, number: int, stream: Stream[Any]) -> None:
        self.number, self.stream, self.schema = number, stream, stream.schema
        self.pieces: deque[_Piece] = deque()
        self.reached = MIN_TIME
        self.mark: int | None = None
        self.saved: Any = None

    def add(self, burst: Burst, is_history: bool | None) -> None:
        if type(burst) is SchemaUpdate:
            self.schema = burst.schema
        elif type(burst) is Watermark:
            self.mark, self.reached = burst.time, max(self.reached, burst.time)
        elif len(self.pieces) >= MAX_WAITING:
            raise InputError(
                f"over {MAX_WAITING:,} events of {self.stream!r} wait in merge for the other "
                "sources: give it as rxtrading's from_iterable, from_async or live, which can wait"
            )
        else:
            self.pieces.append(_Piece(burst, self._places(burst), self.mark, is_history))
            self.reached = int(self.pieces[-1].places[-1])

    def _places(self, burst: Burst) -> Any:
        times: Any
        places: Any
        try:
            if isinstance(burst, Columns):
                times = burst.arrays["time"]
                places = np.maximum(np.maximum.accumulate(times), self.reached)
                behind = np.flatnonzero(times < places - HOUR)[:1].tolist()
            else:
                times = [t if type(t := event.time) is int else parse_time(t) for event in burst]
                places = list(accumulate(times, max, initial=self.reached))[1:]
                behind = [at for at, time in enumerate(times) if time < places[at] - HOUR]
        except (AttributeError, KeyError):
            raise InputError(f"merge needs events with a time, not {next(iter(burst))!r}") from None
        for at in behind:
            then, now = (format_time(int(it[at]), self.schema.timezone) for it in (places, times))
            raise InputError(
                f"merge needs each source in time order, but {self.stream!r} goes back from {then} "
                f"to {now}: give its reader merge=True, or its bars a watermark="
            )
        return places

    @property
    def limit(self) -> tuple[int, int]:
        """The last place, and the source that wins a tie there, that its next events may follow."""
        if self.pieces:
            return self.pieces[0].places[-1], self.number
        return MAX_TIME if self.side.has_ended else self.reached, self.number

    @property
    def passed_mark(self) -> int | None:
        if self.pieces:
            return self.pieces[0].mark
        return MAX_TIME if self.side.has_ended else self.mark

    def take(self, time: int, number: int) -> _Piece | None:
        """Remove and return the first events, as far as a `limit`."""
        if not self.pieces:
            return None
        first = self.pieces[0]
        count = (bisect_right if self.number <= number else bisect_left)(first.places, time)
        if count == len(first.places):
            return self.pieces.popleft()
        if count:
            self.pieces[0] = _part(first, slice(count, None))
        return _part(first, slice(count)) if count else None


class _Merging(Reader):
    across_symbols = "merge reads further sources, with all their symbols"

    def __init__(self, streams: list[Stream[Any]], schema: Schema) -> None:
        self.signature = f"merge({len(streams)} sources)"
        self._inputs = [_Input(*each) for each in enumerate(streams)]
        self._schema, self._symbols = schema, Symbols()
        self._guard = threading.RLock()  # a source that cannot be pulled may push from any thread
        self._mark = MIN_TIME - 1
        self._has_update = False

    def open(self) -> None:
        outer = self.scope
        for each in self._inputs:
            each.side = SideInput(each.stream, self._receiver(each), self.wake, beside=outer)
            outer.on_close(each.side.close)
            if outer.resumable:
                refuse_unsavable(each.side.unsavable)
                resume_from(each.side.scope, each.saved, "the saved state of a merged source")
        for each in self._inputs:
            each.side.scope.open()
        self.is_live = any(each.side.scope.has_live_source for each in self._inputs)

    def _receiver(self, input: _Input) -> Callable[[Burst], None]:
        def receive(burst: Burst) -> None:
            is_live = self.is_live and input.side.scope.has_live_source
            with self._guard:
                self._has_update |= type(burst) is SchemaUpdate
                input.add(burst, self.scope.run.history.is_passing if is_live else None)
            self.wake()

        return receive

    def read(self) -> Generator[Burst, None, None]:
        inputs = self._inputs
        while True:
            pulled = [each.side.pull() for each in inputs if not each.pieces]
            for each in inputs:
                each.side.check()
            yield from self._marks()
            with self._guard:
                is_over = all(each.side.has_ended and not each.pieces for each in inputs)
                pieces = self._release()
            if is_over:
                return
            if not (pieces or any(pulled)):  # a source that they share is pulled through only one
                pulled = [each.side.pull() for each in inputs]
            yield _in_order(pieces, self._symbols) if pieces else () if any(pulled) else PAUSE
            yield from self._marks()

    def _marks(self) -> Iterator[Burst]:
        if self._has_update:
            self._has_update = False
            clock = common_clock([each.schema for each in self._inputs])
            yield SchemaUpdate(clock.becoming(self._schema))
        if self._schema.watermarked:
            with self._guard:
                marks: list[Any] = [each.passed_mark for each in self._inputs]
            if None not in marks and self._mark < min(marks) < MAX_TIME:
                self._mark = min(marks)
                yield Watermark(self._mark)

    def _release(self) -> list[_Piece]:
        """Take what no source can precede any more. It is all history, or none of it is."""
        limit = min(each.limit for each in self._inputs)
        if self.is_live:
            firsts = sorted(
                (each.pieces[0].places[0], each.number, each.pieces[0].is_history)
                for each in self._inputs
                if each.pieces and each.pieces[0].is_history is not None
            )
            for time, number, is_history in firsts:
                if is_history != firsts[0][2]:
                    limit = min(limit, (time, number - 1))
            if firsts:
                self.scope.run.history.announce(bool(firsts[0][2]))
        return [piece for each in self._inputs if (piece := each.take(*limit))]

    def note(self, burst: Burst, seconds: float) -> None:
        self.scope.health.latencies.append(seconds)  # each source has counted its own events

    def save(self) -> Any:
        with self._guard:
            return [
                [save_state(it.side.scope), it.reached, it.mark, list(map(_saved, it.pieces))]
                for it in self._inputs
            ]

    def restore(self, state: Any) -> None:
        for each, saved in zip(self._inputs, state, strict=True):
            each.saved, each.reached, each.mark, pieces = saved
            each.pieces.extend(map(_restored, pieces))


def _part(piece: _Piece, rows: slice) -> _Piece:
    return _Piece(part_of(piece.events, rows), piece.places[rows], piece.mark, piece.is_history)


def _in_order(pieces: list[_Piece], symbols: Symbols) -> Burst:
    """Return the events of all `pieces` by their places, as columns if they are of one kind."""
    bursts: list[Any] = [piece.events for piece in pieces]
    if len(bursts) == 1:
        return pieces[0].events
    if not all(isinstance(each, Columns) for each in bursts) or len(set(map(_layout, bursts))) > 1:
        placed = chain.from_iterable(zip(it.places, it.events, strict=True) for it in pieces)
        return [event for _, event in sorted(placed, key=itemgetter(0))]
    order = np.argsort(np.concatenate([piece.places for piece in pieces]), kind="stable")
    codes = np.concatenate([symbols.translate(each.symbols, each.codes) for each in bursts])
    arrays = {name: np.concatenate([it.arrays[name] for it in bursts]) for name in bursts[0].arrays}
    return _columns(bursts[0].record, symbols, codes, arrays).take(order)


def _layout(columns: Columns) -> tuple[Any, ...]:
    return columns.record, *((name, array.dtype) for name, array in columns.arrays.items())


def _columns(record: type, symbols: Symbols, codes: Any, arrays: dict[str, Any]) -> Columns:
    if record is Tick:
        return TickBatch(symbols, codes, **arrays)
    return Columns(record, symbols, codes, arrays)


def _saved(piece: _Piece) -> list[Any]:
    """Columns are saved as arrays, after one event that shows their type."""
    events: Any = piece.events
    if isinstance(events, Columns) and all(
        it.dtype.kind in "biuf" for it in events.arrays.values()
    ):
        first = next(iter(events.take(slice(1))))
        events = (first, list(events.symbols.names), events.codes, events.arrays)
    else:
        events = list(events)
    return [events, np.array(piece.places, np.int64), piece.mark, piece.is_history]


def _restored(saved: list[Any]) -> _Piece:
    events, *rest = saved
    if isinstance(events, tuple):
        first, names, codes, arrays = events
        symbols = Symbols()
        events = _columns(type(first), symbols, symbols.encode(names)[codes], arrays)
    return _Piece(events, *rest)
