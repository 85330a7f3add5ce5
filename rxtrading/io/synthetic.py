"""A seeded market, shaped like the week of the DEBS 2022 data. No price in it is real."""

from collections.abc import Generator, Iterator
from itertools import count
from string import ascii_uppercase

import numpy as np
from numpy.typing import NDArray
from reactivex import Observable

from rxtrading.core.columns import Burst, TickBatch, recut
from rxtrading.core.errors import check_count
from rxtrading.core.limits import MAX_SYMBOLS
from rxtrading.core.records import Tick
from rxtrading.core.schema import TICKS
from rxtrading.core.streams.described import described
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.core.time import MILLISECOND, MINUTE, parse_time

EVENTS = 6_000_000
SYMBOLS = 5_183

_OPENING = parse_time("2021-11-08T08:00")
_WINDOW = 5 * MINUTE
_TICKS_PER_BAR = 30
_EXCHANGES = {"ETR": 0.54, "FR": 0.36, "NL": 0.10}
_INDEX_SHARE_OF_PRICES = 0.82
_INDEX_SHARE_OF_SYMBOLS = 0.4


@described
def synthetic_market(
    events: int = EVENTS, *, symbols: int = SYMBOLS, seed: int = 0, batch_size: int = 10_000
) -> Observable[Tick]:
    """Emit synthetic ticks in time order, about 30 to a five-minute bar. The seed fixes them.

    A few symbols trade all the time and most trade seldom. The defaults span some 270 windows,
    which is enough for the challenge's EMAs to cross both ways.

    It opens at 2021-11-08T08:00 UTC and trades around the clock. A seed gives the same market under
    every NumPy release.

    >>> from reactivex import operators
    >>> synthetic_market(1000, symbols=3).pipe(operators.count()).run()
    1000
    """
    check_count("events", events, 0)
    check_count("symbols", symbols, maximum=MAX_SYMBOLS)
    check_count("seed", seed, 0)
    check_count("batch_size", batch_size)
    return source(lambda: _SyntheticMarket(events, symbols, seed, batch_size), TICKS)


def synthetic_batches(
    events: int = EVENTS, *, symbols: int = SYMBOLS, seed: int = 0, batch_size: int = 10_000
) -> Iterator[TickBatch]:
    """Return the ticks of `synthetic_market`, as plain batches on one table of symbols."""
    return recut(_windows(events, symbols, seed), batch_size)


class _SyntheticMarket(Reader):
    def __init__(self, events: int, symbols: int, seed: int, batch_size: int) -> None:
        self._events, self._read = events, 0
        self._batches = synthetic_batches(events, symbols=symbols, seed=seed, batch_size=batch_size)
        self.signature = describe_call("synthetic_market", symbols=symbols, seed=seed)

    def read(self) -> Generator[Burst, None, None]:
        made = 0
        for batch in self._batches:
            made += len(batch)
            fresh = min(made - self._read, len(batch))  # a resumed run makes the past again
            self._read = max(self._read, made)
            self.scope.health.progress = made / self._events
            yield batch.take(slice(len(batch) - fresh, None))

    def save(self) -> int:
        return self._read

    def restore(self, state: int) -> None:
        self._read = state


def _windows(events: int, symbols: int, seed: int) -> Iterator[TickBatch]:
    """Yield a batch for each window. Prices follow passing trends, with noise on each tick."""
    # NumPy keeps the draws of RandomState the same in every release, but not those of Generator.
    random = np.random.RandomState(np.random.PCG64(seed))
    table, activity = _listing(symbols)
    ticks = _ticks_per_window(activity)
    every_code = np.arange(symbols, dtype=np.int32)
    base = np.exp(random.uniform(np.log(20), np.log(2000), symbols))
    level, trend = np.zeros(symbols), np.zeros(symbols)
    for window in count():
        if events <= 0:
            return
        # Every symbol has an opening price, however seldom it trades afterwards.
        trades = random.multinomial(ticks, activity) + (window == 0)
        codes = random.permutation(every_code.repeat(trades))
        elapsed = (np.arange(len(codes)) + random.random_sample(len(codes))) / len(codes)
        time = (elapsed * (_WINDOW // MILLISECOND)).astype(np.int64) * MILLISECOND

        trend = 0.93 * trend - 0.004 * level + random.normal(0, 0.0007, symbols)
        move = trend + random.normal(0, 0.002, symbols)
        first, last = base * np.exp(level), base * np.exp(level + move)
        level += move
        price = first.take(codes) + (last - first).take(codes) * elapsed
        price *= random.uniform(0.9995, 1.0005, len(codes))
        volume = random.randint(1, 500, len(codes)).astype(np.float64)

        batch = TickBatch(table, codes, time + _OPENING + window * _WINDOW, price.round(2), volume)
        yield batch.take(slice(events))
        events -= len(batch)


def _listing(symbols: int) -> tuple[Symbols, NDArray[np.float64]]:
    """Return the symbols, and each one's share of the prices."""
    rank = np.arange(symbols)
    shares = np.array(list(_EXCHANGES.values()))
    # Multiples of an irrational number spread each kind evenly over the busy and the quiet.
    exchange = np.searchsorted(shares.cumsum(), rank * 0.6180339887 % 1)
    is_index = rank * 0.4142135624 % 1 < _INDEX_SHARE_OF_SYMBOLS

    activity = (rank / symbols + 0.0022) ** -2.0
    kind = 2 * exchange + is_index
    activity *= shares[exchange] / np.bincount(kind, activity)[kind]
    activity *= np.where(is_index, _INDEX_SHARE_OF_PRICES, 1 - _INDEX_SHARE_OF_PRICES)

    scrambled = (rank + 1) * 7_368_787 % 26**5
    letters = np.array(list(ascii_uppercase))[scrambled[:, None] // 26 ** np.arange(5) % 26]
    suffixes = np.array(list(_EXCHANGES))[exchange].tolist()
    listed = zip(is_index.tolist(), letters.view("U5").ravel().tolist(), suffixes, strict=True)
    table = Symbols(f"{'I' * index}{stem}.{suffix}" for index, stem, suffix in listed)
    table.indices.update(table.names[code] for code in is_index.nonzero()[0].tolist())
    return table, activity / activity.sum()


def _ticks_per_window(activity: NDArray[np.float64]) -> int:
    """Return the count that gives each symbol that trades `_TICKS_PER_BAR` ticks on average."""
    ticks = float(_TICKS_PER_BAR * len(activity))
    for _ in range(20):
        ticks = _TICKS_PER_BAR * float(-np.expm1(-ticks * activity).sum())
    return round(ticks)
