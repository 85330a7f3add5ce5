"""One pass through a spec's tables, in turn or merged, from wherever an earlier pass stopped."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.errors import InputError
from rxtrading.core.health import Health
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.time import HOUR
from rxtrading.core.timetable import format_width
from rxtrading.io.market.events.bar_times import is_whole_days
from rxtrading.io.market.events.converter import Converted, Converter
from rxtrading.io.market.events.grouping import gaps_between, is_newest_first
from rxtrading.io.market.events.row_parser import Lines
from rxtrading.io.market.inference import complete
from rxtrading.io.market.order.bars import BarOrder, look_ahead
from rxtrading.io.market.order.check import OrderCheck
from rxtrading.io.market.order.external_sort import Arrays, ExternalSort
from rxtrading.io.market.order.ticks import QuoteOrder, TickOrder
from rxtrading.io.market.spec import ReadSpec, Table
from rxtrading.io.tables.file_table import RowBlock
from rxtrading.io.tables.input_file import FileFingerprint
from rxtrading.io.tables.paths import size_of
from rxtrading.io.tables.position import FilePosition, Task
from rxtrading.io.tables.rows import no_rows

ORDER_CHECKS: dict[str | None, type[OrderCheck]] = {
    "ticks": TickOrder,
    "quotes": QuoteOrder,
    "bars": BarOrder,
}

_T = TypeVar("_T")
_CODE, _ORIGIN = " code", " origin"  # columns that go through the sort with the fields
_LINES = 1 << 40  # an origin is a table's slot times this, plus a line
_SAMPLE_ROWS = 20_000


class _Chunk(NamedTuple):
    """Some events of one table. Each table ends with a chunk whose `converted` is `None`."""

    task: Task
    table: Table
    fingerprint: FileFingerprint
    converted: Converted | None
    is_newest_first: bool = False

    @property
    def events(self) -> Columns | None:
        return self.converted and self.converted.events


def read_batches(spec: ReadSpec, health: Health | None = None) -> Generator[Columns, None, None]:
    """Yield the events in batches that are never empty, for a caller that does not use Rx."""
    scan = Scan(spec if spec.is_complete else complete(spec), health or Health())
    with closing(scan.bursts()) as bursts:
        yield from (burst for burst in bursts if isinstance(burst, Columns) and len(burst))


def new_state() -> dict[str, Any]:
    """Return the state of a scan that has read nothing."""
    return {"files": [], "latest": None, "passes": [], "series": None}


class Scan:
    """Converts the tables' rows to events, sorts them if they need it, and checks their order.

    Its state has a `FilePosition` for each file that it has begun, in this run or an earlier one.
    Sorted rows leave in another order than their lines'. Until all have left, `passes` says which
    have: for each pass, those before a time, as far as a line of each file.

    Args:
        quiet: Warn of nothing, since these rows are read again.
    """

    def __init__(
        self, spec: ReadSpec, health: Health, state: Any = None, quiet: bool = False
    ) -> None:
        state = state or new_state()
        self.lacking: dict[str, str] = {}
        """A message for each field that a table so far has had no column for."""
        self.having: set[str] = set()
        """The fields that some of the merged tables do have."""
        self._spec, self._health = spec, health
        self._positions: list[FilePosition] = list(state["files"])
        self._passes: list[tuple[int, dict[int, int]]] = list(state["passes"])
        self._converter = Converter(spec, health, quiet=quiet)
        self._converter.latest = self._latest = state["latest"]
        symbols, reporter = self._converter.symbols, self._converter.reporter
        self._order = ORDER_CHECKS[spec.kind](spec, symbols, reporter, state["series"])
        self._sort_key = "time" if spec.kind != "bars" else "start" if spec.width else "end"
        self._fields = (spec.schema.names or [])[1:]
        self._kept = [field.name for field in spec.kept]
        same_as_end = ["time"] if spec.kind == "bars" and not spec.has_own_ends else []
        self._numbers = [name for name in self._fields if name not in (*self._kept, *same_as_end)]

    @property
    def is_zoneless(self) -> bool:
        """Whether the table in hand has times with no zone, and was given none."""
        parser = self._converter.table and self._converter.parser
        return bool(parser and parser.inferred.has_local_times and not parser.zone)

    def save(self) -> dict[str, Any]:
        state = self._positions, self._latest, self._passes, self._order.save()
        return dict(zip(new_state(), state, strict=True))

    def bursts(self, tasks: list[Task] | None = None) -> Generator[Burst, None, None]:
        """Yield the events of these tasks, or by default of every table from its start.

        Some bursts are empty, so that a run can be stopped while nothing comes.
        """
        if tasks is None:
            tasks = [Task(path, slot) for slot, path in enumerate(self._spec.paths)]
        with closing(self._chunks(tasks)) as chunks:
            if self._spec.merges:
                yield from self._sorted(chunks)
                return
            for _ in tasks:
                yield from self._one_table(_until_end_of_table(chunks))
            if self._converter.table:
                self._order.finish(self._converter.table.name)

    def _one_table(self, chunks: Iterator[_Chunk]) -> Iterator[Burst]:
        """Yield a table's events, once the first of them show whether it needs sorting."""
        for first in chunks:
            if first.converted is None:
                self._record_position(first, None)
                return
            if len(first.converted.events) or self._passes:
                break
            yield first.converted.events
        rest = chain([first], chunks)
        yield from self._sorted(rest) if self._needs_sorting(first) else self._unsorted(rest)

    def _needs_sorting(self, first: _Chunk) -> bool:
        if self._passes:
            return True
        if self._spec.follows:
            return False
        may_reverse = self._spec.kind == "bars" or not self._spec.challenge
        return self._converter.parser.layout.sort or (first.is_newest_first and may_reverse)

    def _unsorted(self, chunks: Iterator[_Chunk]) -> Iterator[Burst]:
        for chunk, ahead in self._with_bars_ahead(chunks, lambda chunk: chunk.events):
            if chunk.converted is None:
                self._record_position(chunk, None)
                return
            events, lines, last = chunk.converted
            stop = error = None
            if len(events):
                where = partial(_locate_line, chunk.table, lines)
                events, stop, error = self._order.check(events, where, ahead)
            if len(events) or stop is None:
                self._record_position(chunk, last if stop is None else int(lines[stop]) - 1)
            yield self._emitted(events)
            if error:
                raise error

    def _sorted(self, chunks: Iterable[_Chunk]) -> Iterator[Burst]:
        """Put all the chunks into the sort, and then yield their events in time order."""
        ends: dict[int, _Chunk] = {}  # these three are by slot
        last_lines: dict[int, int] = {}
        newest_first: dict[int, bool] = {}
        with closing(ExternalSort(self._sort_key, [*self._numbers, _CODE, _ORIGIN])) as sort:
            for chunk in chunks:
                slot = chunk.task.slot
                if chunk.converted is None:
                    ends[slot] = chunk
                else:
                    last_lines[slot] = chunk.converted.last
                    if len(chunk.converted.events):
                        newest_first.setdefault(slot, chunk.is_newest_first)
                        sort.add(self._not_yet_emitted(chunk.converted, slot))
                yield ()
            reversed_slots = [slot for slot in ends if newest_first.get(slot)]
            yield from self._drain(sort, ends, last_lines, reversed_slots)

    def _not_yet_emitted(self, converted: Converted, slot: int) -> Arrays:
        """Return the columns to sort, without the rows that an earlier pass emitted."""
        events, lines, _ = converted
        arrays = {name: events.arrays[name] for name in (*self._numbers, *self._kept)}
        arrays |= {_CODE: events.codes, _ORIGIN: slot * _LINES + lines}
        for before, last_lines in self._passes:
            is_further_down = arrays[_ORIGIN] % _LINES > last_lines.get(slot, 0)
            is_new = (arrays[self._sort_key] >= before) | is_further_down
            arrays = {name: array[is_new] for name, array in arrays.items()}
        return arrays

    def _drain(
        self,
        sort: ExternalSort,
        ends: dict[int, _Chunk],
        last_lines: dict[int, int],
        reversed_slots: list[int],
    ) -> Iterator[Burst]:
        """Yield the sorted events, with watermarks if the tables are merged."""
        merges, is_bars = self._spec.merges, self._spec.kind == "bars"
        if merges and self._sort_key == "start":
            yield Watermark(MIN_TIME)
        done, reached, finished = 0, MIN_TIME, False
        with closing(_prefetched(sort.sorted())) as steps:
            batches = ((*self._events(arrays, reversed_slots), bound) for arrays, bound in steps)
            for (events, origins, bound), ahead in self._with_bars_ahead(batches, lambda it: it[0]):
                reached = max(reached, int(events.arrays["end" if is_bars else "time"].max()))
                events = self._order.check_all(
                    events, partial(_locate_origin, ends, origins), ahead
                )
                if (finished := bound is None) or not done:
                    for chunk in ends.values():
                        self._record_position(chunk, None if finished else chunk.task.after)
                later = [each for each in self._passes if bound is not None and each[0] > bound]
                self._passes = [] if bound is None else [*later, (bound, last_lines)]
                done += len(origins)
                if merges:
                    self._health.progress = (1 + done / sort.rows) / 2
                yield self._emitted(events)
                if merges:
                    yield Watermark(reached if bound is None else bound - is_bars)
        if not finished:
            self._passes = []
            for chunk in ends.values():
                self._record_position(chunk, None)

    def _events(self, arrays: Arrays, reversed_slots: list[int]) -> tuple[Columns, Lines]:
        """Return sorted rows as events, with the origin of each."""
        if reversed_slots and (self._spec.kind != "bars" or isinstance(self._spec.width, str)):
            slots, line = np.divmod(arrays[_ORIGIN], _LINES)
            line[np.isin(slots, reversed_slots)] *= -1  # rows of one time are reversed too
            order = np.lexsort((line, slots, arrays[self._sort_key]))
            arrays = {name: array[order] for name, array in arrays.items()}
        fields = {name: arrays[name if name in arrays else "end"] for name in self._fields}
        return self._converter.events(arrays[_CODE], fields), arrays[_ORIGIN]

    def _with_bars_ahead(
        self, items: Iterable[_T], bars_of: Callable[[_T], Columns | None]
    ) -> Iterator[tuple[_T, list[Columns]]]:
        if not self._order.looks_ahead:
            return ((item, []) for item in items)
        return look_ahead(items, bars_of, is_live=bool(self._spec.unsavable) or self._spec.follows)

    def _record_position(self, chunk: _Chunk, line: int | None) -> None:
        """Record that the chunk's table has been read up to this line, or with `None` all of it."""
        slot = chunk.task.slot
        self._positions[slot : slot + 1] = [
            FilePosition(chunk.table.name, *chunk.fingerprint, line)
        ]

    def _emitted(self, events: Columns) -> Columns:
        if len(events):
            self._latest = int(events.arrays["time"][-1])
        return events

    def _chunks(self, tasks: list[Task]) -> Generator[_Chunk, None, None]:
        """Yield each table's events in the order of its lines, and keep the progress up to date."""
        spec, converter = self._spec, self._converter
        sizes = [size_of(task.path) if spec.frame is None else len(spec.frame) for task in tasks]
        is_live = None in sizes or spec.follows
        input_bytes = sum(filter(None, sizes))
        total = 0 if is_live else input_bytes * (1 + spec.merges)
        done, fingerprint = 0, FileFingerprint(0, 0, 0)
        blocks = self._blocks(tasks, input_bytes)
        if not is_live and spec.frame is None:
            blocks = _prefetched(blocks)
        newest_first: bool | None = None
        with closing(blocks):
            for task, table, block in blocks:
                if table is not converter.table and hasattr(table, "header"):
                    converter.begin(task.path, table, resumed=task.after > 0)
                    newest_first = None
                    self.lacking |= converter.parser.lacking()
                    self.having |= table.header.places.keys() if spec.merges else set()
                if block is None:
                    converter.end()
                    table.first_rows = no_rows(0)  # a merge holds on to all its tables
                    yield _Chunk(task, table, fingerprint, None)
                    done += fingerprint.size
                    continue
                rows, fingerprint, bytes_done = block
                self._health.progress = min((done + bytes_done) / total, 1) if total else None
                for converted in converter.convert(rows):
                    if newest_first is None and len(converted.events):
                        first = converted.events.take(slice(_SAMPLE_ROWS))
                        _check_same_width(first, table.name, spec)
                        times = first.arrays["start" if spec.kind == "bars" else "time"]
                        newest_first = is_newest_first(first.codes, times, bars=spec.kind == "bars")
                    yield _Chunk(task, table, fingerprint, converted, bool(newest_first))

    def _blocks(
        self, tasks: list[Task], input_bytes: int
    ) -> Generator[tuple[Task, Table, RowBlock | None], None, None]:
        for task in tasks:
            follow = self._spec.follows and task is tasks[-1]
            table = self._spec.table(
                task.path, self._converter.matcher, follow=follow, input_bytes=input_bytes
            )
            with closing(table.read(task.after)) as blocks:
                yield from ((task, table, block) for block in blocks)
            yield task, table, None


def _check_same_width(first: Columns, name: str, spec: ReadSpec) -> None:
    """Refuse a table of daily bars where the first tables showed shorter ones."""
    is_inferred = spec.kind == "bars" and not ("width" in spec.options or spec.has_own_ends)
    if is_inferred and spec.width and not is_whole_days(spec.width):
        codes, starts = first.codes, first.arrays["start"]
        if len(codes) > 1 and codes[0] == codes[1] and 0 < abs(starts[1] - starts[0]) < 23 * HOUR:
            return  # the usual case needs no sort
        gaps = gaps_between(codes, starts)
        if len(gaps) > 2 and np.abs(gaps).min() >= 23 * HOUR:
            raise InputError(
                f"{name} seems to hold bars of a day or more, and other files bars of "
                f"{format_width(spec.width)}: read them apart, or say width="
            )


def _locate_line(table: Table, lines: Lines, row: int) -> str:
    return table.where(lines[row])


def _locate_origin(ends: dict[int, _Chunk], origins: Lines, row: int) -> str:
    slot, line = divmod(int(origins[row]), _LINES)
    return ends[slot].table.where(line)


def _until_end_of_table(chunks: Iterator[_Chunk]) -> Iterator[_Chunk]:
    for chunk in chunks:
        yield chunk
        if chunk.converted is None:
            return


def _prefetched(items: Generator[_T, None, None]) -> Generator[_T, None, None]:
    """Make the next item on another core while this one is in the pipeline."""
    with closing(items), ThreadPoolExecutor(1, "rxtrading-read") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
