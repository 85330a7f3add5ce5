"""Dropping the ticks that a history and a feed both have, or that a feed sends again."""

from time import time_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, as_ticks, codes_of, python_values
from rxtrading.core.errors import InputError
from rxtrading.core.records import Tick, fields_of
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import DAY, format_time, parse_time

Integers = NDArray[np.int64]

_NEVER = np.iinfo(np.int64).min // 2
_ALL = np.iinfo(np.int64).max // 2
_SAVED = ("latest", "count", "edge", "width", "volume")


class Deduplicator:
    """A record of how far each symbol has been seen. Its arrays are indexed by symbol code.

    A closed bar stands for all ticks up to the nanosecond before its end.
    """

    def __init__(self) -> None:
        self._symbols = Symbols()
        self.latest: Integers = np.empty(0, np.int64)
        """The latest time that was seen."""
        self.count: Integers = np.empty(0, np.int64)
        """How many ticks were seen at exactly that time."""
        self.edge: Integers = np.empty(0, np.int64)
        """Where ticks follow bars, the start of the bar that the latest tick is in."""
        self.width: Integers = np.empty(0, np.int64)
        """The width of the last bar, or 0 if there was none."""
        self.volume = np.empty(0)
        """The volume of the ticks since `edge`."""
        self.volumes_dropped = 0
        """How many bars lost their volume, because an unknown part of it had come as ticks."""
        self._repeating = np.empty(0, bool)
        self._repeats_left: Integers = np.empty(0, np.int64)
        self._any_repeating = self._any_bars = self._has_warned = False

    def since(self) -> int | None:
        """Return the time from which a history must start, to hold all that is new."""
        starts = np.where(self.width > 0, self.edge, self.latest)
        return int(starts.min()) if len(starts) else None

    def expect_repeats(self) -> None:
        """Drop events that were seen before, from now until each symbol's first new one."""
        self._repeating, self._repeats_left = self.latest > _NEVER, self.count.copy()
        self._any_repeating = bool(self._repeating.any())

    def new_in(self, burst: Burst, *, warn: bool = False) -> Burst:
        """Return the events that were not seen before, and record them. All are of one type."""
        if not isinstance(burst, Columns) and type(burst[0]) is Tick:
            burst = as_ticks(burst, self._symbols)  # once, for every operator that follows
            codes = burst.codes
        else:
            codes = codes_of(burst, self._symbols)
        if len(self._symbols) > len(self.latest):
            self._grow()
        are_bars, times = _has(burst, "end"), times_of(burst)
        if self._any_repeating:
            rows = self._new_rows(codes, times, warn)
            if len(rows) < len(codes):
                codes, times = codes[rows], times[rows]
                burst = burst.take(rows) if isinstance(burst, Columns) else [burst[r] for r in rows]
        if len(burst):
            if are_bars:
                return self._record_bars(burst, codes, times)
            self._record_ticks(burst, codes, times)
        return burst

    def save(self) -> Any:
        return {"symbols": self._symbols.names} | {name: getattr(self, name) for name in _SAVED}

    def restore(self, state: Any) -> None:
        self._symbols = Symbols(state["symbols"])
        vars(self).update({name: state[name] for name in _SAVED})
        self._any_bars = bool(self.width.any())
        self.expect_repeats()

    def _new_rows(self, codes: Any, times: Integers, warn: bool) -> NDArray[np.intp]:
        repeating, latest = self._repeating[codes], self.latest[codes]
        first_new = np.full(len(self.latest), len(codes))
        for row in np.flatnonzero(repeating & (times >= latest)).tolist():
            code = codes[row]
            if not self._repeating[code]:
                continue
            if times[row] == latest[row] and self._repeats_left[code]:
                self._repeats_left[code] -= 1
            else:
                self._repeating[code], first_new[code] = False, row
        self._any_repeating = bool(self._repeating.any())
        old = repeating & (np.arange(len(codes)) < first_new[codes])
        if warn and not self._has_warned and (far := old & (times < latest - DAY)).any():
            self._warn_of_old_ticks(codes[far][0])
        return np.flatnonzero(~old)

    def _warn_of_old_ticks(self, code: int) -> None:
        self._has_warned = True
        log.warning(
            "%r has been seen up to %s, over a day after ticks that the feed now gives, which are "
            "dropped as overlaps: is a time wrong, or in another zone or unit?",
            self._symbols.names[code],
            format_time(int(self.latest[code])),
        )

    def _record_ticks(self, burst: Burst, codes: Any, times: Integers) -> None:
        # No zone is a day ahead, so such a time is wrong, and all after it would seem overlaps.
        times = np.where(times > time_ns() + DAY, _NEVER, times)
        before = self.latest[codes]
        np.maximum.at(self.latest, codes, times)
        rows = np.flatnonzero(times == self.latest[codes])
        last = codes[rows]
        self.count[last[times[rows] > before[rows]]] = 0
        np.add.at(self.count, last, 1)
        if self._any_bars:
            followers = last[self.width[last] > 0]
            edge, width = self.edge[followers], self.width[followers]
            moved = (self.latest[followers] - edge) // width * width
            self.edge[followers] = edge + np.maximum(moved, 0)
            self.volume[followers[moved > 0]] = 0
            inside = times >= self.edge[codes]
            np.add.at(self.volume, codes[inside], np.nan_to_num(_volumes(burst)[inside]))

    def _record_bars(self, burst: Burst, codes: Any, times: Integers) -> Burst:
        starts = _times(burst, "start")
        begun = np.flatnonzero((starts <= self.latest[codes]) & (self.count[codes] < _ALL))
        if len(begun):  # after a restart, the bar whose first ticks the operators already have
            burst = self._without_seen_volume(burst, begun, codes, starts)
        np.maximum.at(self.latest, codes, times)
        rows = np.flatnonzero(times == self.latest[codes])
        last = codes[rows]
        self.count[last], self.volume[last] = _ALL, 0
        self.edge[last], self.width[last] = times[rows] + 1, times[rows] + 1 - starts[rows]
        self._any_bars = True
        return burst

    def _without_seen_volume(self, bars: Burst, rows: Any, codes: Any, starts: Integers) -> Burst:
        volumes = _volumes(bars).copy()
        for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True):
            if self.width[code] and self.edge[code] == starts[row]:
                volumes[row] = max(volumes[row] - self.volume[code], 0)
            else:
                volumes[row] = np.nan  # or else what was seen of it would count twice
                self.volumes_dropped += 1
        if isinstance(bars, Columns):
            return Columns(bars.record, bars.symbols, bars.codes, bars.arrays | {"volume": volumes})
        return [
            type(bar)(**fields_of(bar) | {"volume": volume})
            for bar, volume in zip(bars, python_values(volumes), strict=True)
        ]

    def _grow(self) -> None:
        added = len(self._symbols) - len(self.latest)
        for name in (*_SAVED, "_repeating", "_repeats_left"):
            array = getattr(self, name)
            more = np.full(added, _NEVER if name == "latest" else 0, array.dtype)
            setattr(self, name, np.concatenate([array, more]))


def closing_times(burst: Burst) -> dict[str, int]:
    """Return when each symbol's last bar became known, or nothing if these are not bars."""
    if not _has(burst, "end"):
        return {}
    times = _times(burst, "time" if _has(burst, "time") else "end")
    symbols = burst.values("symbol") if isinstance(burst, Columns) else [b.symbol for b in burst]
    return dict(zip(symbols, times.tolist(), strict=True))


def times_of(burst: Burst) -> Integers:
    """Return each event's time, which for a bar is the last that it holds."""
    return _times(burst, "end") - 1 if _has(burst, "end") else _times(burst, "time")


def _has(burst: Burst, name: str) -> bool:
    return name in burst.arrays if isinstance(burst, Columns) else hasattr(burst[0], name)


def _times(burst: Burst, name: str) -> Integers:
    if isinstance(burst, Columns):
        return burst.arrays[name]
    try:
        values = [getattr(event, name) for event in burst]
    except AttributeError as error:
        raise InputError(f"expected ticks, with a symbol and a time, not {error.obj!r}") from None
    times = np.array(values)
    return times if times.dtype == np.int64 else np.fromiter(map(parse_time, values), np.int64)


def _volumes(burst: Burst) -> NDArray[np.float64]:
    if isinstance(burst, Columns):
        return burst.arrays.get("volume", np.zeros(len(burst)))
    return np.array([getattr(event, "volume", None) for event in burst], np.float64)
