"""Dropping the ticks that a history and a feed both have, or that a feed sends again."""

from collections import Counter, defaultdict
from collections.abc import Collection
from time import time_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, as_ticks, codes_of, picked, python_values
from rxtrading.core.errors import InputError
from rxtrading.core.records import Tick, fields_of
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import DAY, MINUTE, format_time, parse_time

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
_Trade = tuple[float | None, float | None]  # a price and a size

NEVER = np.iinfo(np.int64).min // 2
_LONGEST_LAG = 20 * MINUTE  # of one symbol behind another, as where an exchange's data is delayed
_SAVED = ("latest", "is_closed", "edge", "width", "volume")
_FEW_ROWS = 8
_MOST_ROWS = 200  # on longer arrays NumPy lets go of the GIL, which a busy feed is slow to return


class KeyedBurst(NamedTuple):
    """A burst, with each event's slot and time. A bar's time is the last that it holds."""

    burst: Burst
    slots: NDArray[Any]
    times: Integers

    def take(self, rows: NDArray[np.intp]) -> "KeyedBurst":
        return KeyedBurst(picked(self.burst, rows), self.slots[rows], self.times[rows])


class Deduplicator:
    """A record of how far each symbol has been seen.

    A symbol has two slots in its arrays. The second is for times over a day ahead of the wall
    clock: those are wrong in any zone, and all after them would seem overlaps.
    """

    def __init__(self) -> None:
        self._symbols = Symbols()
        self.latest: Integers = np.empty(0, np.int64)
        """The latest time that was seen."""
        self.is_closed = np.empty(0, bool)
        """Whether that is the last time of a closed bar, which stands for all ticks up to it."""
        self.edge: Integers = np.empty(0, np.int64)
        """Where ticks follow bars, the start of the bar that the latest tick is in."""
        self.width: Integers = np.empty(0, np.int64)
        """The width of the last bar, or 0 if there was none."""
        self.volume = np.empty(0)
        """The volume of the ticks since `edge`."""
        self.volumes_dropped = 0
        """How many bars lost their volume, because an unknown part of it had come as ticks."""
        self._trades = _LatestTrades()
        self._unmatched: dict[int, Counter[_Trade]] = {}
        self._repeating = np.empty(0, bool)
        self._forgotten_until = self._floor = NEVER
        self._any_repeating = self._any_bars = self._has_warned = self._has_met_feed = False

    def since(self, reached: int | None) -> int | None:
        """Return the time from which a history must start, to hold all that is new.

        The feed had given all up to about `reached`, so a symbol that is further behind was quiet.
        """
        seen = np.flatnonzero(self.latest > NEVER)
        slots = seen if (seen % 2).all() else seen[seen % 2 == 0]
        edge, width = self.edge[slots], self.width[slots]
        starts = np.where(width > 0, edge, self.latest[slots])
        if reached is not None:
            floor = reached - _LONGEST_LAG
            # One bar more, since days and months vary in length.
            bar_before = edge + ((floor - edge) // np.maximum(width, 1) - 1) * width
            starts = np.maximum(starts, np.where(width > 0, bar_before, floor))
        return int(starts.min()) if len(starts) else None

    def expect_repeats(self) -> None:
        """Drop events that were seen before, from now until each symbol's first new one."""
        self._repeating, self._unmatched = self.latest > NEVER, self._trades.counted(self.latest)
        self._has_warned |= self._has_met_feed  # a feed may replay days of its own ticks
        self._any_repeating, self._floor = bool(self._repeating.any()), self._forgotten_until

    def new_in(self, burst: Burst, *, is_history: bool) -> KeyedBurst:
        """Return the events that were not seen before, for `record`. All are of one type."""
        self._has_met_feed |= not is_history
        if self._floor > NEVER and (is_old := times_of(burst) <= self._floor).any():
            burst = picked(burst, np.flatnonzero(~is_old))  # their symbols may be forgotten
            if not len(burst):
                return KeyedBurst(burst, np.empty(0, np.int64), np.empty(0, np.int64))
        if not isinstance(burst, Columns) and type(burst[0]) is Tick:
            burst = as_ticks(burst, self._symbols)  # once, for every operator that follows
            codes = burst.codes
        else:
            codes = codes_of(burst, self._symbols)
        if 2 * len(self._symbols) > len(self.latest):
            self._grow()
        times = times_of(burst)
        events, tomorrow = KeyedBurst(burst, codes + codes, times), time_ns() + DAY
        if (times.max() if len(times) > 1 else times[0]) > tomorrow:
            events.slots[times > tomorrow] += 1
        if self._any_repeating and self._repeating[events.slots].any():
            rows = self._new_rows(events, is_history)
            return events if len(rows) == len(times) else events.take(rows)
        return events

    def record(self, events: KeyedBurst) -> Burst:
        """Note that these new events have been seen, and return them as they are to pass."""
        if are_bars(events.burst):
            return self._record_bars(*events)
        self._record_ticks(*events)
        return events.burst

    def last_times(self) -> dict[str, int]:
        """Return the time of each symbol's latest event."""
        sound, ahead = self.latest[: 2 * len(self._symbols)].reshape(-1, 2).T
        times = np.where(sound > NEVER, sound, ahead).tolist()
        return {name: at for name, at in zip(self._symbols.names, times, strict=True) if at > NEVER}

    def forget(self, symbols: Collection[str], until: int) -> None:
        """Forget those of these symbols that have had no event after `until`."""
        last = self.last_times()
        gone = {name for name in self._symbols.names if name not in last}
        gone |= {name for name in symbols if last.get(name, NEVER) <= until}
        self._forgotten_until = max([self._forgotten_until, *(last.get(it, NEVER) for it in gone)])
        self._symbols, codes = self._symbols.without(gone)
        kept = np.c_[2 * codes, 2 * codes + 1].ravel()
        numbers = np.full(len(self.latest), -1)
        numbers[kept] = np.arange(len(kept))
        self._trades.renumber(self.latest, numbers)
        self._unmatched = {int(numbers[slot]): it for slot, it in self._unmatched.items()}
        for name in (*_SAVED, "_repeating"):
            setattr(self, name, getattr(self, name)[kept])

    def save(self) -> Any:
        count = 2 * len(self._symbols)
        return {name: getattr(self, name)[:count] for name in _SAVED} | {
            "symbols": self._symbols.names,
            "trades": self._trades.at(self.latest),
            "forgotten until": self._forgotten_until,
        }

    def restore(self, state: Any) -> None:
        self._symbols, self._forgotten_until = Symbols(state["symbols"]), state["forgotten until"]
        vars(self).update({name: state[name] for name in _SAVED})
        self._trades.add(self.latest, *state["trades"])
        self._any_bars = bool(self.width.any())
        self.expect_repeats()

    def _new_rows(self, events: KeyedBurst, is_history: bool) -> NDArray[np.intp]:
        burst, slots, times = events
        is_old, latest = self._repeating[slots], self.latest[slots]
        first_new = np.full(len(self.latest), len(slots))
        prices, sizes = _prices_and_sizes(burst)
        for row in np.flatnonzero(is_old & (times >= latest)).tolist():
            slot = int(slots[row])
            if not self._repeating[slot]:
                continue
            if times[row] == latest[row]:
                price, size = (None if it != it else it for it in (prices[row], sizes[row]))
                if self.is_closed[slot] or _take(self._unmatched.get(slot), price, size):
                    continue
                if is_history:  # it has all trades of that time, and perhaps in another order
                    is_old[row] = False
                    continue
            self._repeating[slot], first_new[slot] = False, row
        self._any_repeating = bool(self._repeating.any())
        is_old &= np.arange(len(slots)) < first_new[slots]
        if not (is_history or self._has_warned) and (far := is_old & (times < latest - DAY)).any():
            self._warn_of_old_ticks(slots[far][0])
        return np.flatnonzero(~is_old)

    def _warn_of_old_ticks(self, slot: int) -> None:
        self._has_warned = True
        log.warning(
            "%r has been seen up to %s, over a day after ticks that the feed now gives, which are "
            "dropped as overlaps: is a time wrong, or in another zone or unit?",
            self._symbols.names[slot // 2],
            format_time(int(self.latest[slot])),
        )

    def _record_ticks(self, burst: Burst, slots: Any, times: Integers) -> None:
        np.maximum.at(self.latest, slots, times)
        self._trades.add(self.latest, slots, times, *_prices_and_sizes(burst))
        if self._any_bars:
            last = slots[times == self.latest[slots]]
            followers = last[self.width[last] > 0]
            edge, width = self.edge[followers], self.width[followers]
            self.is_closed[followers] = self.latest[followers] < edge
            moved = (self.latest[followers] - edge) // width * width
            self.edge[followers] = edge + np.maximum(moved, 0)
            self.volume[followers[moved > 0]] = 0
            inside = times >= self.edge[slots]
            np.add.at(self.volume, slots[inside], np.nan_to_num(_floats(burst, "volume")[inside]))

    def _record_bars(self, burst: Burst, slots: Any, times: Integers) -> Burst:
        starts = _times(burst, "start")
        begun = np.flatnonzero((starts <= self.latest[slots]) & ~self.is_closed[slots])
        if len(begun):  # after a gap, the bar whose first ticks the operators already have
            burst = self._without_seen_volume(burst, begun, slots, starts)
        np.maximum.at(self.latest, slots, times)
        rows = np.flatnonzero(times == self.latest[slots])
        last = slots[rows]
        self.is_closed[last], self.volume[last] = True, 0
        self.edge[last], self.width[last] = times[rows] + 1, times[rows] + 1 - starts[rows]
        self._any_bars = True
        return burst

    def _without_seen_volume(self, bars: Burst, rows: Any, slots: Any, starts: Integers) -> Burst:
        volumes = _floats(bars, "volume").copy()
        for row, slot in zip(rows.tolist(), slots[rows].tolist(), strict=True):
            if self.width[slot] and self.edge[slot] == starts[row]:
                volumes[row] = max(volumes[row] - self.volume[slot], 0)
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
        added = 3 * len(self._symbols) + len(self._symbols) % 2 - len(self.latest)
        for name in (*_SAVED, "_repeating"):
            array = getattr(self, name)
            more = np.full(added, NEVER if name == "latest" else 0, array.dtype)
            setattr(self, name, np.concatenate([array, more]))


class _LatestTrades:
    """The slots, times, prices and sizes of the ticks at each slot's latest time.

    Older ones are sifted out only now and then, since a feed's ticks come one by one.
    """

    def __init__(self) -> None:
        times, floats = np.empty(0, np.int64), np.empty(0)
        self._bursts: list[Any] = [(times, times, floats, floats)]
        self._room = _MOST_ROWS

    def add(self, latest: Integers, *columns: NDArray[Any]) -> None:
        if len(columns[0]) > _FEW_ROWS:
            rows = np.flatnonzero(columns[1] == latest.take(columns[0]))
            columns = tuple(each[rows] for each in columns)
        self._bursts.append(columns)
        self._room -= len(columns[0])
        if self._room < 0:
            self.at(latest)

    def at(self, latest: Integers) -> list[NDArray[Any]]:
        columns = list(zip(*self._bursts, strict=True))
        slots, times = map(np.concatenate, columns[:2])
        rows = np.flatnonzero(times == latest[slots])
        kept = [slots[rows], times[rows], *(np.concatenate(each)[rows] for each in columns[2:])]
        self._bursts, self._room = [kept], max(len(rows), _MOST_ROWS)
        return kept

    def counted(self, latest: Integers) -> dict[int, Counter[_Trade]]:
        counts: dict[int, Counter[_Trade]] = defaultdict(Counter)
        for slot, _, price, size in zip(*map(python_values, self.at(latest)), strict=True):
            counts[slot][price, size] += 1
        return counts

    def renumber(self, latest: Integers, numbers: NDArray[Any]) -> None:
        slots, *rest = self.at(latest)
        self._bursts = [[each[numbers[slots] >= 0] for each in (numbers[slots], *rest)]]


def _take(seen: Counter[_Trade] | None, price: float | None, size: float | None) -> bool:
    """Remove a trade that equals this one, if there is one. What is not known equals anything."""
    if not seen:
        return False
    sized = (it for it in seen if it[0] == price) if size is None else ()
    equal = next((it for it in ((price, size), (price, None), *sized) if it in seen), (None, None))
    if not (count := seen.pop(equal, 0)):
        return False
    if count > 1:
        seen[equal] = count - 1
    return True


def closing_times(burst: Burst) -> dict[str, int]:
    """Return when each symbol's last bar became known, or nothing if these are not bars."""
    if not are_bars(burst):
        return {}
    times = _times(burst, "time" if _has(burst, "time") else "end")
    return dict(zip(symbols_of(burst), times.tolist(), strict=True))


def symbols_of(burst: Burst) -> list[str]:
    return burst.values("symbol") if isinstance(burst, Columns) else [it.symbol for it in burst]


def times_of(burst: Burst) -> Integers:
    """Return each event's time, which for a bar is the last that it holds."""
    return _times(burst, "end") - 1 if are_bars(burst) else _times(burst, "time")


def are_bars(burst: Burst) -> bool:
    return _has(burst, "end")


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


def _prices_and_sizes(burst: Burst) -> tuple[Floats, Floats]:
    """Return what tells two events of one time apart. Of a quote, that is its two sides."""
    first, second = ("price", "volume") if _has(burst, "price") else ("bid", "ask")
    return _floats(burst, first), _floats(burst, second)


def _floats(burst: Burst, name: str) -> Floats:
    if isinstance(burst, Columns):
        return burst.arrays[name] if name in burst.arrays else np.full(len(burst), np.nan)
    try:
        return np.array([getattr(event, name, None) for event in burst], np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"prices and volumes must be numbers: {error}") from None
