"""The sources' parts in a subscription: what they save, and when they send watermarks."""

import os
import zlib
from bisect import bisect_right
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import tee
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.errors import InputError, StateError
from rxtrading.core.health import Health
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.streams.source import Reader
from rxtrading.core.time import format_time
from rxtrading.io.market.plan import SETTLING, Plan
from rxtrading.io.market.reading import Reading, batches, new_state, tasks_of
from rxtrading.io.market.survey import survey
from rxtrading.io.market.widths import Stamping
from rxtrading.io.tables.archives import member_at
from rxtrading.io.tables.paths import name_of, size_of
from rxtrading.io.tables.position import as_they_were_read, remainder, remainder_of_merge

Bursts = Generator[Burst, None, None]

_NO_ZONE = "the times are written with no zone: give the reader theirs with timezone="


class _MarketReader(Reader):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.signature = plan.signature
        self._is_unseen = bool(plan.unsavable) or not plan.surveyed
        """Whether the pipeline may have been built before any row had come."""

    def open(self) -> None:
        may_go_back = any(part.drops_any_late_tick for part in self.scope.parts)
        self.plan = replace(self.plan, may_go_back=may_go_back)
        self.marks_follow = "merge" in self.plan.options or self._needs_rehearsal()

    def note(self, burst: Burst, seconds: float) -> None:
        super().note(burst, seconds)
        if isinstance(burst, Columns):
            self.scope.health.market_time = int(burst.arrays["time"][-1])

    def _checked(self, reading: Reading, bursts: Bursts) -> Bursts:
        """With the run told of the columns that the input lacks."""
        with closing(bursts):
            for burst in bursts:
                self.scope.lacking.update(reading.lacking)
                if self._is_unseen and reading.is_zoneless:
                    self.scope.lacking["zone"] = _NO_ZONE
                for field in reading.lacking.keys() & reading.having:  # so not all are None
                    for part in self.scope.parts:
                        if field in part.reads:
                            cause = reading.lacking[field]
                            raise InputError(f"{part.signature} reads {field}, but {cause}")
                yield burst

    def _needs_rehearsal(self) -> bool:
        """Watermarks for bars that are not merged cost a first pass, so somebody must need them."""
        is_needed = any(part.needs_time_order for part in self.scope.parts)
        return is_needed and self.plan.schema.watermarked and "merge" not in self.plan.options


class FileReader(_MarketReader):
    """Resumes in the same files, or in ones that have grown or follow them."""

    version = 3

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.unsavable = plan.unsavable
        self.paths = [member.archive if (member := member_at(it)) else it for it in plan.paths]
        self._tasks, self._state = tasks_of(plan), new_state()
        self._reading: Reading | None = None
        self._settled = {name: plan.options.get(name) for name in SETTLING}

    def open(self) -> None:
        super().open()
        for path in self.plan.paths:
            size_of(path)

    def read(self) -> Bursts:
        if not self.plan.surveyed:
            zone = self.plan.timezone  # the pipeline has been built on it
            self.plan = replace((yield from survey(self.plan)), timezone=zone, zones=())
        reading = self._reading = Reading(self.plan, self.scope.health, self._state)
        bursts = self._checked(reading, reading.bursts(self._tasks))
        if self._needs_rehearsal():
            rehearsal = Reading(self.plan, Health(), self._state, quiet=True)
            bursts = _with_watermarks(bursts, rehearsal.bursts(self._tasks), self.plan)
        yield from bursts

    def save(self) -> Any:
        state = self._reading.save() if self._reading else self._state
        plan = self.plan
        told = {"width": plan.width, "stamping": tuple(plan.stamping._replace(label=plan.label))}
        return {**state, "options": self._settled, **told, "challenge": plan.challenge}

    def restore(self, state: Any) -> None:
        for name, then in state["options"].items():
            if then not in (None, self._settled[name]):
                raise StateError(f"the files were read with {name}={then!r}: give it again")
        stamping = Stamping(*state["stamping"])
        if state["width"] and self.plan.given_label not in (None, stamping.label):
            raise StateError(f"the files were read with label={stamping.label!r}: give it again")
        self.open()  # a missing file is said to be missing, and not to have changed
        plan = self.plan = replace(self.plan, challenge=self.plan.challenge or state["challenge"])
        if state["width"]:
            plan = self.plan = replace(plan, width=state["width"], stamping=stamping)
        self._state = {name: state[name] for name in new_state()}
        read, encoding = state["files"], plan.options.get("encoding")
        if "merge" in plan.options:
            self._tasks = remainder_of_merge(read, plan.paths, encoding)
            return
        if state["challenge"] and len(set(plan.paths)) == len(plan.paths):
            # A folder's files may have been read in the order of their letters.
            plan = self.plan = plan.of(as_they_were_read(read, plan.paths))
        if "follow" in plan.options and read and read[-1].is_of(plan.paths[-1]):
            read[-1] = read[-1].reopened(plan.paths[-1], encoding) or read[-1]
        self._tasks, adjoins = remainder(read, plan.paths, encoding)
        if self._tasks and not adjoins:
            self._check_follows(read[-1].name, state["latest"])

    def _check_follows(self, last: str, latest: int | None) -> None:
        """With no known file before it, a new file could be a changed copy of one that was read."""
        options = {name: it for name, it in self.plan.options.items() if name != "follow"}
        plan = replace(self.plan.of(task.path for task in self._tasks), options=options)
        with closing(batches(plan)) as found:
            first = next((int(batch.arrays["time"][0]) for batch in found), None)
        if first is not None and latest is not None and first <= latest:
            zone = plan.timezone
            raise StateError(
                f"{name_of(plan.paths[0])} is not among the files that were read, yet it begins "
                f"at {format_time(first, zone)} and they reach {format_time(latest, zone)}: "
                f"it may be a changed copy. If it does follow {last}, list that file before it"
            )


class FrameReader(_MarketReader):
    """Resumes on a frame that begins with the events that it has given."""

    version = 3

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.signature = "from_frame()" if plan.kind == "ticks" else f"read_{plan.kind}(frame)"
        self._given = _Digest()
        self._resumed = 0

    def read(self) -> Bursts:
        reading = Reading(self.plan, self.scope.health)
        bursts = self._checked(reading, reading.bursts(tasks_of(self.plan)))
        if self._needs_rehearsal():  # a frame fits in memory, so it is converted only once
            bursts, rehearsal = ((burst for burst in copy) for copy in tee(bursts))
            bursts = _with_watermarks(bursts, rehearsal, self.plan)
        skipped = 0
        with closing(bursts):
            for burst in bursts:
                if isinstance(burst, Columns) and len(burst):
                    known = min(len(burst), self._resumed - skipped)
                    skipped += known
                    burst = burst.take(slice(known, None))
                    self._given.add(burst)
                yield burst

    def save(self) -> Any:
        given = self._given
        return {"events": given.count, "crcs": given.crcs(), "challenge": self.plan.challenge}

    def count_events(self, rows: int) -> int:
        """Return how many events the frame's first `rows` give by the challenge's rules."""
        plan = replace(self.plan, frame=self.plan.frame.head(rows), challenge=True)
        return sum(map(len, batches(plan)))

    def restore(self, state: Any) -> None:
        self.plan = replace(self.plan, challenge=state["challenge"])
        self._resumed = state["events"]
        reading = Reading(self.plan, Health(), quiet=True)
        with closing(reading.bursts(tasks_of(self.plan))) as bursts:
            while (rest := self._resumed - self._given.count) and (
                burst := next(bursts, None)
            ) is not None:
                if isinstance(burst, Columns):
                    self._given.add(burst.take(slice(rest)))
        crcs = zip(state["crcs"], self._given.crcs(), strict=False)
        if self._given.count != self._resumed or any(then not in (None, now) for then, now in crcs):
            raise StateError(f"the frame has changed in the {self._resumed:,} rows that were read")


class _Digest:
    """Checksums of events, however they are cut. Most runs never ask, so the work is put off."""

    def __init__(self) -> None:
        self.count = self._named = 0
        self._crcs: list[int] = []
        self._waiting: list[Columns] = []

    def add(self, events: Columns) -> None:
        self.count += len(events)
        self._waiting += [events] if len(events) else []
        if len(self._waiting) > 64:
            self.crcs()

    def crcs(self) -> list[int]:
        for events in self._waiting:
            named = max(self._named, int(events.codes.max()) + 1)
            names = events.symbols.names[self._named : named]
            parts = map(_as_bytes, [np.array(names, object), events.codes, *events.arrays.values()])
            before = self._crcs or [0] * (2 + len(events.arrays))
            self._crcs, self._named = list(map(zlib.crc32, parts, before)), named
        self._waiting = []
        return self._crcs


def _as_bytes(array: Any) -> Any:
    if array.dtype == object:
        return "".join(f"{value}\n" for value in array).encode()
    return np.ascontiguousarray(array)


def _with_watermarks(bursts: Bursts, rehearsal: Bursts, plan: Plan) -> Bursts:
    """After each burst, what the rehearsal has shown of the bars to come."""
    counts, least_ends, last_end = [0], [], MIN_TIME
    start, in_order = MIN_TIME, True
    with closing(rehearsal):
        for bars in rehearsal:
            if isinstance(bars, Columns) and len(bars):
                starts, ends = bars.arrays["start"], bars.arrays["end"]
                back = np.flatnonzero(starts < np.append(start, starts[:-1]))
                if len(back) and not plan.has_own_ends:
                    raise _disorder(bars, int(back[0]), plan)
                counts.append(counts[-1] + len(bars))
                least_ends.append(int(ends.min()))
                start, in_order = int(starts[-1]), in_order and not len(back)
                last_end = max(last_end, int(ends.max()))
            yield ()
    marks = np.minimum.accumulate([*least_ends, last_end + 1][::-1])[::-1] - 1
    if in_order:
        yield Watermark(MIN_TIME)
    given = 0
    with closing(bursts):
        for burst in bursts:
            yield burst
            if len(burst):
                given += len(burst)
                yield Watermark(int(marks[bisect_right(counts, given) - 1]))


def _disorder(bars: Columns, row: int, plan: Plan) -> InputError:
    source = "the frame" if plan.frame is not None else os.path.basename(name_of(plan.paths[0]))
    symbol, start = bars.symbols.names[bars.codes[row]], int(bars.arrays["start"][row])
    return InputError(
        f"{source if plan.is_lone else 'the input'} is not in time order, as comparing symbols "
        f"needs: the bar of {symbol!r} at {format_time(start, plan.timezone)} comes after "
        "a later one. Read it with merge=True"
    )
