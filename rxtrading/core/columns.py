"""Events as NumPy columns, which is how sources and operators pass many at once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Row, Tick
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.core.time import MINUTE, SECOND, parse_time

_JITTER = SECOND // 4
_TICK_TYPES = {"time": np.int64, "price": np.float64, "volume": np.float64}


class Columns:
    """Records of one type, whose first field is the symbol. Iterating makes the records.

    `arrays` has the other fields in order. NaN in a float column stands for `None`. The arrays
    may be shared or read-only, so never write to them.
    """

    __slots__ = ("arrays", "codes", "record", "symbols")

    def __init__(
        self, record: type, symbols: Symbols, codes: Codes, arrays: dict[str, NDArray[Any]]
    ) -> None:
        self.record = record
        self.symbols = symbols
        self.codes = codes
        self.arrays = arrays

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Any]:
        names = ["symbol", *self.arrays]
        rows = zip(*map(self.values, names), strict=True)
        if self.record is Row:
            return (Row(dict(zip(names, row, strict=True))) for row in rows)
        return map(partial(tuple.__new__, self.record), rows)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} {self.record.__name__}s>"

    def values(self, name: str) -> list[Any]:
        """Return one field of every record, as Python values."""
        if name == "symbol":
            return list(map(self.symbols.names.__getitem__, self.codes.tolist()))
        return python_values(self.arrays[name])

    def take(self, rows: slice | NDArray[Any]) -> Self:
        """Return the records that a slice, a mask or an array of positions selects."""
        part = object.__new__(type(self))
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        Columns.__init__(part, self.record, self.symbols, self.codes[rows], arrays)
        return part


# What one operator hands the next in one call: columns, or a list of events of any type.
Burst = Columns | Sequence[Any]


class Watermark(tuple[()]):
    """An empty burst, which promises that everything before `time` has been reported.

    No tick or quote from before `time` will follow, and no bar that ends by it.
    A watermark of `MIN_TIME`, before any event, promises that bars come in order of their starts.
    """

    time: int

    def __new__(cls, time: int) -> Self:
        mark = super().__new__(cls)
        mark.time = time
        return mark


class Heartbeat(tuple[()]):
    """An empty burst from `live`: by the wall clock, market time has reached `time`.

    It promises nothing, so each operator allows its own grace. Recent ticks came up to `lag` behind
    that clock. Unless `is_heard`, the feed has only been silent, which may be a stalled socket.
    """

    time: int
    lag: int
    is_heard: bool

    def __new__(cls, time: int, lag: int = 0, *, is_heard: bool = True) -> Self:
        beat = super().__new__(cls)
        beat.time, beat.lag, beat.is_heard = time, lag, is_heard
        return beat

    def unheard(self) -> "Heartbeat":
        """Return it as it is after an operator that holds events back. Only `gaps` acts on that."""
        return Heartbeat(self.time, self.lag, is_heard=False)

    def passed(self, grace: int | None) -> int:
        """Return the time before which all ticks are in. With no `grace`, go by the feed's lag."""
        return self.time - (_JITTER + min(self.lag, MINUTE) if grace is None else grace)


class TickBatch(Columns):
    """Ticks as columns. Every operator that takes ticks also takes a stream of these.

    >>> list(TickBatch.of(["IBM"], [0], [185.5]))
    [Tick(symbol='IBM', time='1970-01-01T00:00:00.000', price=185.5, volume=None)]
    """

    __slots__ = ()

    def __init__(
        self,
        symbols: Symbols,
        codes: Codes,
        time: NDArray[np.int64],
        price: NDArray[np.float64],
        volume: NDArray[np.float64],
    ) -> None:
        """Wrap columns that a source has already checked. Users call `of`."""
        super().__init__(Tick, symbols, codes, {"time": time, "price": price, "volume": volume})

    @classmethod
    def of(
        cls,
        symbol: Iterable[str],
        time: ArrayLike,
        price: ArrayLike,
        volume: ArrayLike | None = None,
    ) -> "TickBatch":
        """Make a batch of columns of equal length. Times are nanoseconds, datetimes or ISO text."""
        return _checked_batch(Symbols(), symbol, time, price, volume)

    @property
    def time(self) -> NDArray[np.int64]:
        return self.arrays["time"]

    @property
    def price(self) -> NDArray[np.float64]:
        return self.arrays["price"]

    @property
    def volume(self) -> NDArray[np.float64]:
        return self.arrays["volume"]


def kind_of(burst: Burst) -> type:
    """Return the type of the events in a burst that is not empty."""
    return burst.record if isinstance(burst, Columns) else type(burst[0])


def recut(batches: Iterable[TickBatch], size: int) -> Iterator[TickBatch]:
    """Yield the ticks in batches of `size`, and then the rest. All must share their symbols."""
    held: list[TickBatch] = []
    room = size
    for batch in batches:
        taken = 0
        while len(batch) - taken >= room:
            yield _concatenated([*held, batch.take(slice(taken, taken + room))])
            held, taken, room = [], taken + room, size
        if taken < len(batch):
            held.append(batch.take(slice(taken, None)))
            room -= len(batch) - taken
    if held:
        yield _concatenated(held)


def _concatenated(parts: list[TickBatch]) -> TickBatch:
    if len(parts) == 1:
        return parts[0]
    columns = zip(*((part.codes, *part.arrays.values()) for part in parts), strict=True)
    return TickBatch(parts[0].symbols, *map(np.concatenate, columns))


def part_of(burst: Burst, rows: slice) -> Burst:
    """Return a slice of a burst of either form."""
    return burst.take(rows) if isinstance(burst, Columns) else burst[rows]


def picked(burst: Burst, rows: NDArray[np.intp]) -> Burst:
    """Return the events at these row numbers."""
    return burst.take(rows) if isinstance(burst, Columns) else [burst[row] for row in rows.tolist()]


def python_values(array: NDArray[Any]) -> list[Any]:
    """Return an array as a list, with `None` for NaN."""
    values: list[Any] = array.tolist()
    if len(values) == 1:  # as from a feed, where NumPy's calls would cost the most
        return [None] if array.dtype.kind == "f" and values[0] != values[0] else values
    if array.dtype.kind == "f":
        for row in np.isnan(array).nonzero()[0].tolist():
            values[row] = None
    return values


def as_ticks(burst: Burst, symbols: Symbols) -> TickBatch:
    """Return any burst of ticks as a batch. Single ticks get their codes from `symbols`."""
    if isinstance(burst, TickBatch):
        return burst
    if isinstance(burst, Columns) and _has_tick_columns(burst.arrays):  # ticks with further fields
        return TickBatch(burst.symbols, burst.codes, *map(burst.arrays.__getitem__, _TICK_TYPES))
    try:
        symbol = [tick.symbol for tick in burst]
        time = [tick.time for tick in burst]
        price = [tick.price for tick in burst]
    except AttributeError as error:
        raise InputError(
            f"expected ticks, with a symbol, a time and a price, not {error.obj!r}"
        ) from None
    volume = [getattr(tick, "volume", None) for tick in burst]
    return _checked_batch(symbols, symbol, time, price, volume)


def _has_tick_columns(arrays: dict[str, NDArray[Any]]) -> bool:
    return all(name in arrays and arrays[name].dtype == kind for name, kind in _TICK_TYPES.items())


def codes_of(burst: Burst, symbols: Symbols) -> Codes:
    """Return the code in `symbols` of each event's symbol."""
    if isinstance(burst, Columns):
        return symbols.translate(burst.symbols, burst.codes)
    try:
        return np.array([symbols.code(event.symbol) for event in burst], np.int32)
    except AttributeError as error:
        raise InputError(f"expected an event with a symbol, not {error.obj!r}") from None


def _checked_batch(
    symbols: Symbols, symbol: Iterable[str], time: Any, price: Any, volume: Any
) -> TickBatch:
    codes = symbols.encode(symbol)
    times = checked_times(time)
    try:
        prices = np.asarray(price, np.float64)
        volumes = np.asarray(np.full(len(codes), np.nan) if volume is None else volume, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"prices and volumes must be numbers: {error}") from None
    if not codes.shape == times.shape == prices.shape == volumes.shape:
        raise InputError("the columns of a batch must be flat and of one length")
    return TickBatch(symbols, codes, times, prices, volumes)


def checked_times(time: Any) -> NDArray[np.int64]:
    """Return a column of nanoseconds, datetimes or ISO text as nanoseconds."""
    array = np.asarray(time)
    if array.dtype.kind == "M":
        seconds = array.astype("datetime64[s]").astype(np.int64)  # nanoseconds would wrap around
        if ((seconds < MIN_TIME // 10**9) | (seconds >= MAX_TIME // 10**9)).any():
            raise InputError("a time is missing, or outside the years 1700 to 2249")
        return array.astype("datetime64[ns]").astype(np.int64)
    if array.dtype.kind == "i" and len(array) > 1:
        parse_time(array.min()), parse_time(array.max())
        return array.astype(np.int64, copy=False)
    return np.fromiter(map(parse_time, time), np.int64)
