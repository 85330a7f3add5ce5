"""One pass through a plan's tables: in turn or merged, from wherever an earlier one stopped."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.errors import InputError
from rxtrading.core.health import Health
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.time import HOUR
from rxtrading.core.timetable import format_width
from rxtrading.io.market.converter import Converted, Converter
from rxtrading.io.market.order import gaps_between, runs_backwards
from rxtrading.io.market.plan import Plan
from rxtrading.io.market.series import Series
from rxtrading.io.market.short_bars import looking_ahead
from rxtrading.io.market.sorter import Sorter, Step
from rxtrading.io.market.survey import survey
from rxtrading.io.market.widths import is_of_days
from rxtrading.io.tables.file_table import Block
from rxtrading.io.tables.input_file import Fingerprint
from rxtrading.io.tables.paths import size_of
from rxtrading.io.tables.position import Position, Task
from rxtrading.io.tables.rows import no_rows

_T = TypeVar("_T")
_CODE, _ORIGIN = " code", " origin"
_FIRST_ROWS = 20_000
_LINES = 1 << 40  # an origin is a table's slot times this, and a line


class _Piece(NamedTuple):
    """Some events of one table. The last piece of each has none."""

    task: Task
    table: Any
    seen: Fingerprint
    converted: Converted | None
    is_backwards: bool = False
    """Whether the table's first events are newest first."""


def batches(plan: Plan, health: Health | None = None) -> Generator[Columns, None, None]:
    """The events for hosts that pull: batches that are never empty, with no Rx."""
    with closing(_surveyed_bursts(plan, health or Health())) as bursts:
        yield from (burst for burst in bursts if isinstance(burst, Columns) and len(burst))


def _surveyed_bursts(plan: Plan, health: Health) -> Generator[Burst, None, None]:
    plan = plan if plan.surveyed else (yield from survey(plan))
    yield from Reading(plan, health).bursts(tasks_of(plan))


def tasks_of(plan: Plan) -> list[Task]:
    return [Task(path, slot) for slot, path in enumerate(plan.paths)]


def new_state() -> dict[str, Any]:
    return {"files": [], "latest": None, "passes": [], "series": None}


class Reading:
    """Its state is a `Position` for each file that it has begun, in this run or an earlier one.

    Rows that are sorted leave in another order than their lines'. Until all have left, `passes`
    says which have: those before a time, as far as a line of each file.
    """

    def __init__(self, plan: Plan, health: Health, state: Any = None, quiet: bool = False) -> None:
        state = state or new_state()
        self.lacking: dict[str, str] = {}
        """The fields that a table so far has had no column for."""
        self.having: set[str] = set()
        """The fields that some of the merged tables do have."""
        self._plan, self._health = plan, health
        self._positions: list[Position] = list(state["files"])
        self._passes: list[tuple[int, dict[int, int]]] = list(state["passes"])
        self._converter = Converter(plan, health, quiet=quiet)
        self._converter.latest = self._latest = state["latest"]
        self._series = Series(plan, self._converter, state["series"])
        self._merges = "merge" in plan.options
        self._key = "time" if plan.kind != "bars" else "start" if plan.width else "end"
        self._fields, self._kept = (plan.schema.names or [])[1:], [it.name for it in plan.kept]
        same = ["time"] if plan.kind == "bars" and not plan.has_own_ends else []  # as the end
        self._stored = [name for name in self._fields if name not in (*self._kept, *same)]

    @property
    def is_zoneless(self) -> bool:
        """Whether the table in hand has times with no zone, and was given none."""
        values = self._converter.table and self._converter.values
        return bool(values and values.inferred.has_local_times and not values.zone)

    def save(self) -> dict[str, Any]:
        state = self._positions, self._latest, self._passes, self._series.save()
        return dict(zip(new_state(), state, strict=True))

    def bursts(self, tasks: list[Task]) -> Generator[Burst, None, None]:
        """Some are empty, so that a run can be stopped while nothing comes."""
        with closing(self._pieces(tasks)) as pieces:
            if self._merges:
                yield from self._sorted(pieces)
            else:
                for _ in tasks:
                    yield from self._one_table(_until_end(pieces))
                if tasks and self._converter.table:
                    self._series.end(self._converter.table.name)

    def _one_table(self, pieces: Iterator[_Piece]) -> Iterator[Burst]:
        for first in pieces:
            if first.converted is None:
                self._note(first, None)
                return
            if len(first.converted.events) or self._passes:
                break
            yield first.converted.events
        rest = chain([first], pieces)
        yield from self._sorted(rest) if self._needs_sorting(first) else self._as_they_come(rest)

    def _as_they_come(self, pieces: Iterator[_Piece]) -> Iterator[Burst]:
        for piece, ahead in self._with_ahead(
            pieces, lambda it: it.converted and it.converted.events
        ):
            if piece.converted is None:
                self._note(piece, None)
                return
            events, lines, last = piece.converted

            def where(row: int, piece: _Piece = piece, lines: Any = lines) -> str:
                return str(piece.table.where(lines[row]))

            for burst, stop in self._series.follow(events, where, ahead=ahead):
                if len(burst) or stop is None:
                    self._note(piece, last if stop is None else int(lines[stop]) - 1)
                yield self._passed(burst)

    def _with_ahead(
        self, items: Iterable[_T], bars_of: Callable[[_T], Columns | None]
    ) -> Iterator[tuple[_T, list[Columns]]]:
        if not self._series.looks_ahead:
            return ((item, []) for item in items)
        is_live = bool(self._plan.unsavable) or "follow" in self._plan.options
        return looking_ahead(items, bars_of, is_live=is_live)

    def _needs_sorting(self, first: _Piece) -> bool:
        if self._passes:
            return True
        plan = self._plan
        if "follow" in plan.options:
            return False
        is_turned = first.is_backwards and (plan.kind == "bars" or not plan.challenge)
        return self._converter.found.layout.sort or is_turned

    def _sorted(self, pieces: Iterable[_Piece]) -> Iterator[Burst]:
        ends: dict[int, _Piece] = {}
        lines: dict[int, int] = {}
        backwards: dict[int, bool] = {}
        with closing(Sorter(self._key, [*self._stored, _CODE, _ORIGIN])) as sorter:
            for piece in pieces:
                slot = piece.task.slot
                if piece.converted is None:
                    ends[slot] = piece
                else:
                    lines[slot] = piece.converted.last
                    if len(piece.converted.events):
                        backwards.setdefault(slot, piece.is_backwards)
                        sorter.add(self._not_yet_passed(piece.converted, slot))
                yield ()
            turned = [slot for slot in ends if backwards.get(slot)]
            with closing(_one_ahead(sorter.sorted())) as steps:
                yield from self._in_order(steps, sorter.rows, ends, lines, turned)

    def _not_yet_passed(self, converted: Converted, slot: int) -> dict[str, Any]:
        events, lines, _ = converted
        arrays = {name: events.arrays[name] for name in (*self._stored, *self._kept)}
        arrays |= {_CODE: events.codes, _ORIGIN: slot * _LINES + lines}
        for before, last_lines in self._passes:
            new = (arrays[self._key] >= before) | (
                arrays[_ORIGIN] % _LINES > last_lines.get(slot, 0)
            )
            arrays = {name: array[new] for name, array in arrays.items()}
        return arrays

    def _in_order(
        self,
        steps: Iterable[Step],
        rows: int,
        ends: dict[int, _Piece],
        lines: dict[int, int],
        backwards: list[int],
    ) -> Iterator[Burst]:
        if self._merges and self._key == "start":
            yield Watermark(MIN_TIME)
        is_bars, done, reached, finished = self._plan.kind == "bars", 0, None, False
        sorted_events = ((*self._events(arrays, backwards), bound) for arrays, bound in steps)
        for (events, origins, bound), ahead in self._with_ahead(sorted_events, lambda it: it[0]):

            def where(row: int, origins: Any = origins) -> str:
                slot, line = divmod(int(origins[row]), _LINES)
                return str(ends[slot].table.where(line))

            reached = max(
                reached or MIN_TIME, int(events.arrays["end" if is_bars else "time"].max())
            )
            ((events, _),) = self._series.follow(events, where, whole=True, ahead=ahead)
            if (finished := bound is None) or not done:
                for piece in ends.values():
                    self._note(piece, None if finished else piece.task.after)
            later = [each for each in self._passes if bound is not None and each[0] > bound]
            self._passes = [] if bound is None else [*later, (bound, lines)]
            done += len(origins)
            if self._merges:
                self._health.progress = (1 + done / rows) / 2
            yield self._passed(events)
            if self._merges:
                yield Watermark(reached if bound is None else bound - is_bars)
        if not finished:
            self._passes = []
            for piece in ends.values():
                self._note(piece, None)

    def _events(self, arrays: dict[str, Any], backwards: list[int]) -> tuple[Columns, Any]:
        """Sorted rows as events, and their origins."""
        if backwards and (self._plan.kind != "bars" or isinstance(self._plan.width, str)):
            slots, line = np.divmod(arrays[_ORIGIN], _LINES)
            line[np.isin(slots, backwards)] *= -1  # of rows with one time, the last is the first
            order = np.lexsort((line, slots, arrays[self._key]))
            arrays = {name: array[order] for name, array in arrays.items()}
        fields = {name: arrays[name if name in arrays else "end"] for name in self._fields}
        return self._converter.events(arrays[_CODE], fields), arrays[_ORIGIN]

    def _note(self, piece: _Piece, line: int | None) -> None:
        slot = piece.task.slot
        self._positions[slot : slot + 1] = [Position(piece.table.name, *piece.seen, line)]

    def _passed(self, events: Columns) -> Columns:
        if len(events):
            self._latest = int(events.arrays["time"][-1])
        return events

    def _pieces(self, tasks: list[Task]) -> Generator[_Piece, None, None]:
        plan, converter = self._plan, self._converter
        sizes = [size_of(task.path) if plan.frame is None else len(plan.frame) for task in tasks]
        is_live = None in sizes or "follow" in plan.options
        total = 0 if is_live else sum(filter(None, sizes)) * (1 + self._merges)
        blocks, done, seen = self._blocks(tasks), 0, Fingerprint(0, 0, 0)
        is_backwards: bool | None = None
        with closing(blocks if is_live or plan.frame is not None else _one_ahead(blocks)) as blocks:
            for task, table, block in blocks:
                if table is not converter.table and hasattr(table, "header"):
                    converter.begin(task.path, table, resumed=task.after > 0)
                    is_backwards = None
                    self.lacking |= converter.lacking()
                    self.having |= table.header.places.keys() if self._merges else set()
                if block is None:
                    converter.end()
                    table.first_rows = no_rows(0)  # a merge holds on to all its tables
                    yield _Piece(task, table, seen, None)
                    done += seen.size
                    continue
                rows, seen, bytes_done = block
                self._health.progress = min((done + bytes_done) / total, 1) if total else None
                for converted in converter.convert(rows):
                    if is_backwards is None and len(converted.events):
                        is_backwards = self._look_at(converted.events, table.name)
                    yield _Piece(task, table, seen, converted, bool(is_backwards))

    def _look_at(self, first: Columns, name: str) -> bool:
        """Whether a table's first events are newest first. Its bars must be as the others."""
        plan, is_bars = self._plan, self._plan.kind == "bars"
        codes, times = first.codes[:_FIRST_ROWS], first.arrays["start" if is_bars else "time"]
        times, is_told = times[:_FIRST_ROWS], not ("width" in plan.options or plan.has_own_ends)
        if is_bars and is_told and plan.width and not is_of_days(plan.width):
            gaps = gaps_between(codes, times)
            if len(gaps) > 2 and np.abs(gaps).min() >= 23 * HOUR:
                raise InputError(
                    f"{name} seems to hold bars of a day or more, and other files bars of "
                    f"{format_width(plan.width)}: read them apart, or say width="
                )
        return runs_backwards(codes, times, bars=is_bars)

    def _blocks(self, tasks: list[Task]) -> Generator[tuple[Task, Any, Block | None], None, None]:
        for task in tasks:
            follow = "follow" in self._plan.options and task is tasks[-1]
            table = self._plan.table(task.path, self._converter.match, follow=follow)
            with closing(table.read(task.after)) as blocks:
                yield from ((task, table, block) for block in blocks)
            yield task, table, None


def _until_end(pieces: Iterator[_Piece]) -> Iterator[_Piece]:
    for piece in pieces:
        yield piece
        if piece.converted is None:
            return


def _one_ahead(items: Generator[_T, None, None]) -> Generator[_T, None, None]:
    """Make the next item on another core while this one is in the pipeline."""
    with closing(items), ThreadPoolExecutor(1, "rxtrading-read") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
