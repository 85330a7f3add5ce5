"""Several sources as one, in event time."""

import threading
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
from reactivex import Observable

from rxtrading.core.columns import Burst, Columns, Heartbeat, TickBatch, Watermark, part_of
from rxtrading.core.errors import InputError, ParameterError, StateError
from rxtrading.core.joining import joined
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.edge import SchemaUpdate, common_clock, common_schema
from rxtrading.core.streams.history import Phase
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.saving import refuse_unsavable, resume_from, save_state
from rxtrading.core.streams.scope import Silence, log
from rxtrading.core.streams.side_input import SideInput
from rxtrading.core.streams.source import PAUSE, Reader, source
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Stream, as_stream
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import HOUR, format_time, parse_time
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions

_STAYS_BEHIND = 3  # events of one symbol in a row
MAX_WAITING = 1_000_000
"""How many bursts of a source that cannot be pulled may wait for the others."""


@described
def merge(*sources: Observable[Any], flush: bool | None = None) -> Observable[Any]:
    """Give the events of several sources, of any kinds, in the order of their `time`.

        a       --1-----4--5--|
        b       ----2---4-------6--|
        merge   --1-2---44-5----6--|

    Ties go in the order given, and each source keeps its own order. An event waits until every
    other source has reached its time, or has ended. Under a checkpoint a file may yet grow. With
    `flush=False`, the default where a later operator looks across symbols, what lies beyond the
    end of one source waits for the next run.

    With `flush=True`, a later run refuses a symbol's new events that lie before those that another
    source gave for it. A symbol that goes back by over an hour and stays there is an error. At most
    1,000,000 events of a stock source may wait, and feedback through a `Subject` needs stock
    `merge`. The result has trading hours only if all sources have the same.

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
    return source(lambda: _Merging(streams, schema, flush), schema).planned_as(plan)


class _DropFarAhead(BufferingStage):
    """Drops a tick that is wrongly dated far ahead. All after it would wait for that time."""

    signature = "merge()"

    def __init__(self) -> None:
        super().__init__("merge", BufferOptions.checked(None), checks_far_ahead=True)
        self._has_begun = False

    def process(self, burst: Burst) -> Iterator[Burst]:
        if not self._has_begun:  # the first tick need not wait
            self._has_begun = True
            self.far_ahead.restore((_times(part_of(burst, slice(1)))[0], []))
        return super().process(burst)

    def fold(self, burst: Burst) -> Iterable[Burst]:
        return (burst,)

    def on_heartbeat(self, beat: Heartbeat) -> Iterable[Burst]:
        return (beat,)

    def flush(self) -> Iterable[Burst]:
        return ()

    def count_held(self) -> int:
        return 0

    def save_state(self) -> bool:
        return self._has_begun

    def restore_state(self, state: bool) -> None:
        self._has_begun = state


def _times(burst: Burst) -> Any:
    try:
        if isinstance(burst, Columns):
            return burst.arrays["time"]
        return [time if type(time := event.time) is int else parse_time(time) for event in burst]
    except (AttributeError, KeyError):
        raise InputError(f"merge needs events with a time, not {next(iter(burst))!r}") from None


class _Piece(NamedTuple):
    """Events of one source that wait for the others."""

    events: Burst
    places: Any
    """For each event, the latest time in its source up to it. These never fall."""
    mark: int | None
    """The source's watermark before these events."""
    phase: int | None
    """`None` unless the source is live."""


class _Input:
    """One of the merged sources."""

    side: SideInput

    def __init__(self, number: int, stream: Stream[Any]) -> None:
        self.number, self.stream, self.schema = number, stream, stream.schema
        self.pieces: deque[_Piece] = deque()
        self.reached = MIN_TIME
        self.mark: int | None = None
        self.behind: Counter[Any] = Counter()
        self.saved: Any = None
        self.may_grow = False
        self.released = MIN_TIME
        self.symbols: set[Any] = set()
        self.beat: Heartbeat | None = None
        """Its latest heartbeat, until that has been passed on."""

    def add(self, burst: Burst, phase: int | None) -> None:
        if type(burst) is SchemaUpdate:
            self.schema = burst.schema
        elif type(burst) is Heartbeat:
            self.beat = burst
            if burst.is_heard:
                self.reached = max(self.reached, burst.passed(None))
        elif type(burst) is Watermark:
            self.mark = burst.time
            self.reached = max(self.reached, burst.time + (self.schema.events == "bars"))
        elif len(self.pieces) >= MAX_WAITING:
            raise InputError(
                f"over {MAX_WAITING:,} events of {self.stream!r} wait in merge for the other "
                "sources: give it as rxtrading's from_iterable, from_async or live, which can wait"
            )
        else:
            self.pieces.append(_Piece(burst, self._places(burst), self.mark, phase))
            self.reached = int(self.pieces[-1].places[-1])

    def _places(self, burst: Burst) -> Any:
        times = _times(burst)
        places: Any
        if isinstance(burst, Columns):
            places = np.maximum(np.maximum.accumulate(times), self.reached)
            strays = (times < places - HOUR).any()
        else:
            places = list(accumulate(times, max, initial=self.reached))[1:]
            strays = min(times) < places[-1] - HOUR
        if strays or self.behind:
            self._check_order(burst, times, places)
        return places

    def _check_order(self, burst: Burst, times: Any, places: Any) -> None:
        """A lone event that is behind is only late. A symbol that stays behind is out of order."""
        for event, time, place in zip(burst, times, places, strict=True):
            symbol = getattr(event, "symbol", None)
            if time >= place - HOUR:
                del self.behind[symbol]
                continue
            self.behind[symbol] += 1
            if self.behind[symbol] == _STAYS_BEHIND:
                then, now = (format_time(int(each), self.schema.timezone) for each in (place, time))
                raise InputError(
                    f"merge needs each source in time order, but {self.stream!r} goes back from "
                    f"{then} to {now}: give its reader merge=True"
                )

    @property
    def is_complete(self) -> bool:
        return self.side.has_ended and not self.may_grow

    @property
    def limit(self) -> tuple[int, int]:
        """The last place, and the source that wins a tie there, that its next events may follow."""
        if self.pieces:
            return self.pieces[0].places[-1], self.number
        return MAX_TIME if self.is_complete else self.reached, self.number

    @property
    def passed_mark(self) -> int | None:
        if self.pieces:
            return self.pieces[0].mark
        return MAX_TIME if self.is_complete else self.mark

    def take(self, time: int, number: int) -> _Piece | None:
        """Remove and return the first events, as far as a `limit`."""
        if not self.pieces:
            return None
        first = self.pieces[0]
        count = (bisect_right if self.number <= number else bisect_left)(first.places, time)
        if not count:
            return None
        self.released = int(first.places[count - 1])
        if count == len(first.places):
            return self.pieces.popleft()
        self.pieces[0] = _part(first, slice(count, None))
        return _part(first, slice(count))

    def save(self) -> Any:
        progress = [int(self.reached), self.released, self.mark, self.symbols, self.behind]
        return [save_state(self.side.scope), progress, list(map(_saved, self.pieces))]

    def restore(self, state: Any) -> None:
        self.saved, progress, pieces = state
        self.reached, self.released, self.mark, self.symbols, self.behind = progress
        self.pieces.extend(map(_restored, pieces))


class _Merging(Reader):
    across_symbols = "merge reads further sources, with all their symbols"

    def __init__(self, streams: list[Stream[Any]], schema: Schema, flush: bool | None) -> None:
        self.signature = f"merge({len(streams)} sources)"
        self._inputs = [_Input(*each) for each in enumerate(streams)]
        self._schema, self._flush, self._symbols = schema, flush, Symbols()
        self._guard = threading.RLock()  # a source that cannot be pulled may push from any thread
        self._mark = MIN_TIME - 1
        self._has_update = False
        self._phase: int | None = None

    def open(self) -> None:
        outer = self.scope
        for each in self._inputs:
            events: Observable[Any] = each.stream
            if each.schema.events in (None, "ticks", "quotes") and not each.schema.watermarked:
                events = operator(_DropFarAhead, Schema.unchanged)(events)
            each.side = SideInput(events, self._receiver(each), self.wake, beside=outer)
            outer.on_close(each.side.close)
            if outer.resumable:
                refuse_unsavable(each.side.unsavable)
                resume_from(each.side.scope, each.saved, "the saved state of a merged source")
        for each in self._inputs:
            each.side.scope.open()
        self.is_live = any(each.side.scope.is_live for each in self._inputs)
        for each in self._inputs:
            each.may_grow = self._waits_for_growth()

    def _waits_for_growth(self) -> bool:
        """An operator that compares symbols would go on without the source that has paused."""
        if self._flush is not None:
            return not self._flush
        later = self.scope.parts[: self.scope.parts.index(self)]
        compares = any(it.across_symbols and not (it.is_sink or it.is_source) for it in later)
        return compares and self.scope.resumable and not self.is_live

    def _check_growth(self, input: _Input, burst: Burst) -> None:
        """Refuse a symbol's events from before those of another source that a run has passed on."""
        if isinstance(burst, Columns):
            input.symbols.update(burst.symbols.names)
        else:
            input.symbols.update(getattr(event, "symbol", None) for event in burst)
        first = int(input.pieces[-1].places[0])
        for other in self._inputs:
            if first < other.released and not input.symbols.isdisjoint(other.symbols):
                raise StateError(
                    f"{input.stream!r} has grown by events from before those of {other.stream!r} "
                    "that an earlier run merged: start afresh, and give merge flush=False"
                )

    def _receiver(self, input: _Input) -> Callable[[Burst], None]:
        def receive(burst: Burst) -> None:
            history = input.side.scope.run.history if hasattr(input, "side") else None
            phase = int(history.phase) if history and history.is_live else None
            with self._guard:
                if history and phase is not None:
                    self.is_live = True
                    if phase == Phase.WARM_UP:
                        self.scope.run.history.note_bars(history.bars_until)
                self._has_update |= type(burst) is SchemaUpdate
                input.add(burst, phase)
                if len(burst) and self.scope.resumable and not self.is_live:
                    self._check_growth(input, burst)
            self.wake()

        return receive

    def read(self) -> Generator[Burst, None, None]:
        inputs = self._inputs
        while True:
            pulled = [each.side.pull() for each in inputs if not each.pieces]
            for each in inputs:
                each.side.check()
            yield from self._marks()
            self._announce_history()
            with self._guard:
                first = min(inputs, key=attrgetter("limit"))
                has_ended = first.side.has_ended and not first.pieces
                pieces = self._release(first.limit)
            if has_ended and not pieces and self._ends_with(first):
                return
            if not (pieces or any(pulled)):  # a source that they share is pulled through only one
                pulled = [each.side.pull() for each in inputs]
            yield _in_order(pieces, self._symbols) if pieces else () if any(pulled) else PAUSE
            yield from self._marks()
            yield from self._heartbeats()

    def _heartbeats(self) -> Iterator[Burst]:
        """Pass on the latest heartbeat, but only as far as every source has come."""
        with self._guard:
            beats = [each.beat for each in self._inputs if each.beat is not None]
            if not beats:
                return
            places = (it.pieces[0].places[0] if it.pieces else it.limit[0] for it in self._inputs)
            reached = int(min(places))
            is_replaying = any(phase for *_, phase in self._live_pieces())
            for each in self._inputs:
                each.beat = None
        if not is_replaying:
            self._enter(Phase.LIVE)
            if any(beat.is_heard for beat in beats) and MIN_TIME < reached < MAX_TIME:
                yield Heartbeat(reached)
            yield max(beats, key=attrgetter("time")).unheard()

    def _ends_with(self, first: _Input) -> bool:
        """Return whether the run can end, now that the source which is furthest behind has."""
        if not all(each.pieces or each.side.has_ended for each in self._inputs):
            return False
        if waiting := sum(len(piece.events) for each in self._inputs for piece in each.pieces):
            self.scope.health.left_open["events in merge"] += waiting
            log.warning(
                "merge keeps what lies beyond the end of %r for a later run, in case that grows: "
                "flush=True takes it as complete",
                first.stream,
            )
        return True

    def _marks(self) -> Iterator[Burst]:
        if self._has_update:
            self._has_update = False
            clock = common_clock([each.schema for each in self._inputs])
            yield SchemaUpdate(replace(clock.becoming(self._schema), width=clock.width))
        if self._schema.watermarked:
            with self._guard:
                marks: list[Any] = [each.passed_mark for each in self._inputs]
                if set(marks) == {MAX_TIME}:  # all are complete, so the furthest holds for all
                    marks = [max(each.mark or MIN_TIME for each in self._inputs)]
            if None not in marks and self._mark < min(marks) < MAX_TIME:
                self._mark = min(marks)
                yield Watermark(self._mark)

    def _live_pieces(self) -> list[tuple[int, int, int]]:
        """Return the place, source and phase of each live source's first piece, earliest first."""
        firsts = ((each.pieces[0], each.number) for each in self._inputs if each.pieces)
        return sorted((it.places[0], at, it.phase) for it, at in firsts if it.phase is not None)

    def _announce_history(self) -> None:
        """Tell the stages below whether what comes next is history, as `live` does."""
        with self._guard:
            firsts = self._live_pieces() if self.is_live else []
        if firsts:
            self._enter(firsts[0][2])

    def _enter(self, phase: int) -> None:
        history = self.scope.run.history
        if self._phase and phase != self._phase:
            with self.scope.lock:
                for notify in history.on_end:
                    notify()
        self._phase = phase
        history.announce(Phase(phase))

    def _release(self, limit: tuple[int, int]) -> list[_Piece]:
        """Take what no source can precede any more. It is all of one phase."""
        for time, number, phase in self._live_pieces() if self.is_live else ():
            if phase != self._phase:
                limit = min(limit, (time, number - 1))
        return [piece for each in self._inputs if (piece := each.take(*limit))]

    def still_needs(self, silence: Silence) -> Iterable[str]:
        with self._guard:
            pieces = [piece for each in self._inputs for piece in each.pieces]
        return {getattr(event, "symbol", "") for piece in pieces for event in piece.events}

    def forget(self, silence: Silence) -> None:
        self._symbols = Symbols()
        for symbol in silence.symbols:
            self.scope.run.history.bars_until.pop(symbol, None)

    def note(self, burst: Burst, seconds: float) -> None:
        super().note([], seconds)  # each source has counted its own events

    def save(self) -> Any:
        with self._guard:
            return [each.save() for each in self._inputs]

    def restore(self, state: Any) -> None:
        for each, saved in zip(self._inputs, state, strict=True):
            each.restore(saved)


def _part(piece: _Piece, rows: slice) -> _Piece:
    return _Piece(part_of(piece.events, rows), piece.places[rows], piece.mark, piece.phase)


def _in_order(pieces: list[_Piece], symbols: Symbols) -> Burst:
    """Return the events of all `pieces` by their places, as columns if they are of one kind."""
    bursts: list[Any] = [piece.events for piece in pieces]
    if len(bursts) == 1:
        return pieces[0].events
    if not all(isinstance(each, Columns) for each in bursts) or len(set(map(_layout, bursts))) > 1:
        placed = chain.from_iterable(zip(it.places, it.events, strict=True) for it in pieces)
        return [event for _, event in sorted(placed, key=itemgetter(0))]
    order = np.argsort(np.concatenate([piece.places for piece in pieces]), kind="stable")
    rows = joined(bursts, symbols)
    return _columns(bursts[0].record, symbols, rows.codes, rows.arrays).take(order)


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
    return [events, np.array(piece.places, np.int64), piece.mark, piece.phase]


def _restored(saved: list[Any]) -> _Piece:
    events, *rest = saved
    if isinstance(events, tuple):
        first, names, codes, arrays = events
        symbols = Symbols()
        events = _columns(type(first), symbols, symbols.encode(names)[codes], arrays)
    return _Piece(events, *rest)
