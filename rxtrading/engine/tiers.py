"""When a graph is compiled. Since the values are the same, it is a matter of speed alone."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from rxtrading.engine.compiler import machine

Tier = Literal["compiled", "python"]

# Compiling takes about as long as Python takes over this many rows, so a short run never waits.
COMPILE_AFTER = 20_000

chosen: Tier | None = None
_rows_in_python: Counter[int] = Counter()


@contextmanager
def forced(tier: Tier | None) -> Iterator[None]:
    """For tests: what starts to run in this block is compiled at once, or never."""
    global chosen
    before, chosen = chosen, tier
    try:
        yield
    finally:
        chosen = before


def is_cached(texts: tuple[str, ...]) -> bool:
    return all(map(machine.cached, texts))


def is_due(texts: tuple[str, ...], rows: int) -> bool:
    """Note that these loops are about to do more rows, here or in any run, and say if it pays."""
    if len(_rows_in_python) > 10_000:
        _rows_in_python.clear()
    _rows_in_python[key := hash(texts)] += rows
    return _rows_in_python[key] >= COMPILE_AFTER
