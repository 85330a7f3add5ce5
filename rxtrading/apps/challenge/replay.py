"""An observable of ticks as the numbered batches of a benchmark, made on demand."""

import queue
import random
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

from reactivex import Observable

from rxtrading.apps.challenge.records import Request
from rxtrading.apps.challenge.wire import BatchMessage
from rxtrading.core.columns import Burst, TickBatch, as_ticks, recut
from rxtrading.core.streams.scope import Stopped
from rxtrading.core.streams.stream import bursts_of
from rxtrading.core.symbols import Symbols

_READ_AHEAD = 2


def cut_into_messages(batches: Iterable[TickBatch], size: int) -> Iterator[BatchMessage]:
    """Yield batches of `size`, each with up to 19 symbols to look up, the same on every run."""
    draw, known = random.Random(0), 0
    for seq_id, (ticks, following) in enumerate(pairwise(chain(recut(batches, size), [None]))):
        assert ticks is not None
        known = max(known, int(ticks.codes.max()) + 1)
        # Most symbols are quiet, so half are drawn from those that trade in this batch.
        count = draw.randint(5, 19)
        codes = draw.choices(ticks.codes.data, k=count // 2)
        codes += draw.sample(range(known), min(count, known))
        codes = list(dict.fromkeys(codes))[:count]
        lookup = [ticks.symbols.names[code] for code in codes]
        yield BatchMessage(seq_id, following is None, Request(ticks, lookup))


def read_ahead(
    ticks: Observable[Any], stopping: threading.Event
) -> Generator[TickBatch, None, None]:
    """Yield the ticks on one table of symbols. A thread reads them, a little ahead."""
    ready: queue.Queue[TickBatch | Exception | None] = queue.Queue(_READ_AHEAD)
    closed, symbols = threading.Event(), Symbols()

    def offer(burst: Burst) -> None:
        known = len(symbols)
        batch = as_ticks(burst, symbols)
        if batch.symbols is not symbols:
            codes = symbols.translate(batch.symbols, batch.codes)
            symbols.indices |= batch.symbols.indices.intersection(symbols.names[known:])
            batch = TickBatch(symbols, codes, batch.time, batch.price, batch.volume)
        ready.put(batch)
        if closed.is_set():
            raise Stopped

    def read() -> None:
        try:
            bursts_of(ticks).subscribe(offer, ready.put, lambda: ready.put(None))
        except Exception as error:
            ready.put(error)

    threading.Thread(target=read, name="rxtrading-replay", daemon=True).start()
    try:
        while not stopping.is_set():
            try:
                item = ready.get(timeout=0.1)
            except queue.Empty:
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            yield item
        raise Stopped("the service was stopped")
    finally:
        closed.set()
        with suppress(queue.Empty):  # makes room for the reader's last batch and its `Stopped`
            while True:
                ready.get_nowait()
