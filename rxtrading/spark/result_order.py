"""The shards' results, put back in the order in which one process gives them.

A result carries the time of the event that caused it, and so takes that event's place.
Windows that the end of the input closes come in the order in which their symbols first traded.
So do those that a merge's watermark closes, after the other results of their time.
"""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.joining import joined
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.spark.shards import Outcome


class _ShardResults(NamedTuple):
    """What one shard sends the driver for one micro-batch."""

    results: list[Burst]
    arrivals: NDArray[np.int64] | None
    """The arrival number of each result's event, or -1. It is `None` at the end of the input."""
    first_trades: list[tuple[int, str]]


def packed(outcome: Outcome) -> Iterator[Any]:
    """On an executor, yield a shard's results as one cell, for the schema `share binary`."""
    import pandas
    from pyspark import cloudpickle  # results may be of a class of the user's

    events, share = outcome.events, _ShardResults(outcome.results, None, [])
    if events is not None:
        arrivals = outcome.rows["arrival"].to_numpy()
        prices = events.arrays.get("price", np.ones(len(events)))
        # Trades first: a tick with a bad price closes nothing, even at the time of one that does.
        rows = np.argsort(~(np.isfinite(prices) & (prices > 0)), kind="stable")
        codes, firsts = np.unique(events.codes[rows], return_index=True)
        firsts = rows[firsts]
        traded = prices[firsts] > 0
        names = [events.symbols.names[code] for code in codes[traded]]
        first_trades = list(zip(arrivals[firsts[traded]].tolist(), names, strict=True))
        causes = np.append(arrivals, -1)[_causes(outcome.results, events, rows)]
        share = _ShardResults(outcome.results, causes, first_trades)
    yield pandas.DataFrame({"share": [cloudpickle.dumps(share)]})


def merged(cells: Iterable[bytes], traded: Symbols, by_time: bool) -> Burst:
    """On the driver, merge all shards' results. `traded` records the order of first trades."""
    shares: list[_ShardResults] = list(map(pickle.loads, cells))
    traded.encode(name for _, name in sorted(chain(*(share.first_trades for share in shares))))
    shares = [share for share in shares if share.results]
    if not shares:
        return ()
    results = _joined([burst for share in shares for burst in share.results])
    arrivals = [share.arrivals for share in shares if share.arrivals is not None]
    if not arrivals:
        order = np.argsort(_ranks(results, traded), kind="stable")
    elif by_time and None not in (times := _values(results, "time")):
        causes = np.concatenate(arrivals)
        order = np.lexsort(
            (np.where(causes < 0, _ranks(results, traded), causes), causes < 0, times)
        )
    else:
        order = np.argsort(
            np.concatenate(list(map(np.maximum.accumulate, arrivals))), kind="stable"
        )
    return results.take(order) if isinstance(results, Columns) else [results[at] for at in order]


def _causes(results: list[Burst], events: Columns, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each result, the first of `rows` that has its symbol and time, or -1."""
    if not results:
        return np.empty(0, np.intp)
    burst, known = _joined(results), events.arrays["time"]
    symbols, times = _values(burst, "symbol"), _values(burst, "time")
    if len(burst) == len(events) and (times, symbols) == (known.tolist(), events.values("symbol")):
        return np.arange(len(events))  # a row for each, though some may share a time
    wanted = [time for time in times if isinstance(time, int)]
    rows = rows[np.isin(known[rows], wanted)][::-1]  # so that the first is written last
    keys = zip(events.take(rows).values("symbol"), known[rows].tolist(), strict=True)
    first = dict(zip(keys, rows.tolist(), strict=True))
    return np.array([first.get(key, -1) for key in zip(symbols, times, strict=True)])


def _ranks(results: Burst, traded: Symbols) -> Codes:
    return traded.encode(map(str, _values(results, "symbol")))


def _values(burst: Burst, name: str) -> list[Any]:
    """Return a field of each result, or `None` where a result has no such field."""
    if isinstance(burst, Columns):
        return burst.values(name) if name in ("symbol", *burst.arrays) else [None] * len(burst)
    return [it.get(name) if isinstance(it, dict) else getattr(it, name, None) for it in burst]


def _joined(bursts: list[Any]) -> Burst:
    if not all(isinstance(burst, Columns) for burst in bursts):
        return list(chain(*bursts))
    rows = joined(bursts, Symbols())
    return Columns(bursts[0].record, rows.symbols, rows.codes, rows.arrays)
