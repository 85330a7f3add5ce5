"""A scan of files or of a frame as a source: what it saves, how it resumes, and its watermarks."""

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
from rxtrading.io.market.inference import completing
from rxtrading.io.market.scan import Scan, new_state, read_batches
from rxtrading.io.market.spec import DISAMBIGUATING, ReadSpec, StampStyle
from rxtrading.io.tables.archives import member_at
from rxtrading.io.tables.paths import name_of, size_of
from rxtrading.io.tables.position import Task, as_they_were_read, remainder, remainder_of_merge

Bursts = Generator[Burst, None, None]

_NO_ZONE = "the times are written with no zone: give the reader theirs with timezone="


class _MarketReader(Reader):
    def __init__(self, spec: ReadSpec) -> None:
        self.spec = spec
        self.signature = spec.signature
        self._is_schema_provisional = bool(spec.unsavable) or not spec.is_complete
        """Whether the pipeline may have been built before any row had come."""

    def open(self) -> None:
        may_go_back = any(part.drops_any_late_tick for part in self.scope.parts_to_the_end())
        self.spec = replace(self.spec, may_go_back=may_go_back)
        self.marks_follow = self.spec.merges or self._needs_first_pass()

    @property
    def infers_ends(self) -> bool:  # type: ignore[override]
        return self.spec.label == "start" and not self.spec.has_own_ends

    def note(self, burst: Burst, seconds: float) -> None:
        super().note(burst, seconds)
        if isinstance(burst, Columns):
            self.scope.health.market_time = int(burst.arrays["time"][-1])

    def _checked(self, scan: Scan, bursts: Bursts) -> Bursts:
        """Yield the bursts, and record in the scope which columns the input lacks."""
        with closing(bursts):
            for burst in bursts:
                self.scope.run.lacking.update(scan.lacking)
                if self._is_schema_provisional and scan.is_zoneless:
                    self.scope.run.lacking["zone"] = _NO_ZONE
                for field in scan.lacking.keys() & scan.having:  # so not all are None
                    for part in self.scope.parts:
                        if field in part.reads:
                            cause = scan.lacking[field]
                            raise InputError(f"{part.signature} reads {field}, but {cause}")
                yield burst

    def _needs_first_pass(self) -> bool:
        """Return whether a stage needs watermarks, which cost a first pass unless files merge."""
        is_needed = any(part.needs_time_order for part in self.scope.parts_to_the_end())
        return is_needed and self.spec.schema.watermarked and not self.spec.merges


class FileReader(_MarketReader):
    """The source for files. It resumes in the same files, even if grown, or in later ones."""

    version = 3

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self.unsavable = spec.unsavable
        self.paths = [member.archive if (member := member_at(it)) else it for it in spec.paths]
        self._state = new_state()
        self._tasks: list[Task] | None = None
        """What is left to read, if the run is resumed."""
        self._scan: Scan | None = None
        self._disambiguating = {name: spec.options.get(name) for name in DISAMBIGUATING}

    def open(self) -> None:
        super().open()
        for path in self.spec.paths:
            size_of(path)

    def read(self) -> Bursts:
        if not self.spec.is_complete:
            zone = self.spec.timezone  # the pipeline has been built on it
            self.spec = replace((yield from completing(self.spec)), timezone=zone, zones=())
        scan = self._scan = Scan(self.spec, self.scope.health, self._state)
        bursts = self._checked(scan, scan.bursts(self._tasks))
        if self._needs_first_pass():
            first_pass = Scan(self.spec, Health(), self._state, quiet=True)
            bursts = _with_watermarks(bursts, first_pass.bursts(self._tasks), self.spec)
        yield from bursts

    def save(self) -> Any:
        state = self._scan.save() if self._scan else self._state
        spec = self.spec
        return state | {
            "options": self._disambiguating,
            "width": spec.width,
            "stamping": tuple(spec.stamps._replace(label=spec.label)),
            "challenge": spec.challenge,
        }

    def restore(self, state: Any) -> None:
        for name, then in state["options"].items():
            if then not in (None, self._disambiguating[name]):
                raise StateError(f"the files were read with {name}={then!r}: give it again")
        stamps = StampStyle(*state["stamping"])
        if state["width"] and self.spec.given_label not in (None, stamps.label):
            raise StateError(f"the files were read with label={stamps.label!r}: give it again")
        self.open()  # a missing file is said to be missing, and not to have changed
        spec = self.spec = replace(self.spec, challenge=self.spec.challenge or state["challenge"])
        if state["width"]:
            spec = self.spec = replace(spec, width=state["width"], stamps=stamps)
        self._state = {name: state[name] for name in new_state()}
        read, encoding = state["files"], spec.options.get("encoding")
        if spec.merges:
            self._tasks = remainder_of_merge(read, spec.paths, encoding)
            return
        if state["challenge"] and len(set(spec.paths)) == len(spec.paths):
            # A folder's files may have been read in the order of their letters.
            spec = self.spec = spec.for_paths(as_they_were_read(read, spec.paths))
        if spec.follows and read and read[-1].is_of(spec.paths[-1]):
            read[-1] = read[-1].reopened(spec.paths[-1], encoding) or read[-1]
        self._tasks, adjoins = remainder(read, spec.paths, encoding)
        if self._tasks and not adjoins:
            self._check_follows(self._tasks, read[-1].name, state["latest"])

    def _check_follows(self, tasks: list[Task], last: str, latest: int | None) -> None:
        """Refuse a new file that starts too early: it may be a changed copy of a known one."""
        options = {name: it for name, it in self.spec.options.items() if name != "follow"}
        spec = replace(self.spec.for_paths(task.path for task in tasks), options=options)
        with closing(read_batches(spec)) as found:
            first = next((int(batch.arrays["time"][0]) for batch in found), None)
        if first is not None and latest is not None and first <= latest:
            zone = spec.timezone
            raise StateError(
                f"{name_of(spec.paths[0])} is not among the files that were read, yet it begins "
                f"at {format_time(first, zone)} and they reach {format_time(latest, zone)}: "
                f"it may be a changed copy. If it does follow {last}, list that file before it"
            )


class FrameReader(_MarketReader):
    """The source for a frame. It resumes on any that begins with the events already given."""

    version = 3

    def __init__(self, spec: ReadSpec) -> None:
        super().__init__(spec)
        self.signature = "from_frame()" if spec.kind == "ticks" else f"read_{spec.kind}(frame)"
        self._given = _Checksums()
        self._resumed = 0

    def read(self) -> Bursts:
        scan = Scan(self.spec, self.scope.health)
        bursts = self._checked(scan, scan.bursts())
        if self._needs_first_pass():  # a frame fits in memory, so it is converted only once
            bursts, first_pass = ((burst for burst in copy) for copy in tee(bursts))
            bursts = _with_watermarks(bursts, first_pass, self.spec)
        skipped = 0
        with closing(bursts):
            for burst in bursts:
                if isinstance(burst, Columns) and len(burst):
                    known = min(len(burst), self._resumed - skipped)
                    skipped += known
                    burst = burst.take(slice(known, None))
                    if self.scope.resumable:
                        self._given.add(burst)
                yield burst

    def save(self) -> Any:
        given = self._given
        return {"events": given.count, "crcs": given.crcs(), "challenge": self.spec.challenge}

    def count_events(self, rows: int) -> int:
        """Return how many events the frame's first `rows` give by the challenge's rules."""
        spec = replace(self.spec, frame=self.spec.frame.head(rows), challenge=True)
        return sum(map(len, read_batches(spec)))

    def restore(self, state: Any) -> None:
        self.spec = replace(self.spec, challenge=state["challenge"])
        self._resumed = state["events"]
        scan = Scan(self.spec, Health(), quiet=True)
        with closing(scan.bursts()) as bursts:
            while (rest := self._resumed - self._given.count) and (
                burst := next(bursts, None)
            ) is not None:
                if isinstance(burst, Columns):
                    self._given.add(burst.take(slice(rest)))
        crcs = zip(state["crcs"], self._given.crcs(), strict=False)
        if self._given.count != self._resumed or any(then not in (None, now) for then, now in crcs):
            raise StateError(f"the frame has changed in the {self._resumed:,} rows that were read")


class _Checksums:
    """Checksums of events, however they are batched. They are computed late, as few runs ask."""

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


def _with_watermarks(bursts: Bursts, first_pass: Bursts, spec: ReadSpec) -> Bursts:
    """Follow each burst with a watermark. A first pass shows the earliest end still to come."""
    counts, least_ends, last_end = [0], [], MIN_TIME
    start, in_order = MIN_TIME, True
    with closing(first_pass):
        for bars in first_pass:
            if isinstance(bars, Columns) and len(bars):
                starts, ends = bars.arrays["start"], bars.arrays["end"]
                back = np.flatnonzero(starts < np.append(start, starts[:-1]))
                if len(back) and not spec.has_own_ends:
                    raise _out_of_order(bars, int(back[0]), spec)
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


def _out_of_order(bars: Columns, row: int, spec: ReadSpec) -> InputError:
    source = "the frame" if spec.frame is not None else os.path.basename(name_of(spec.paths[0]))
    symbol, start = bars.symbols.names[bars.codes[row]], int(bars.arrays["start"][row])
    return InputError(
        f"{source if spec.is_one_table else 'the input'} is not in time order, as comparing "
        f"symbols needs: the bar of {symbol!r} at {format_time(start, spec.timezone)} comes "
        "after a later one. Read it with merge=True"
    )
