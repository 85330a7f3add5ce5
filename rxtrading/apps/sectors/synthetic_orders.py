"""Seeded synthetic orders with planted surges, for the demo, tests and benchmarks."""

import random
from collections.abc import Generator
from datetime import date, timedelta

from reactivex import Observable

from rxtrading.apps.sectors.gics import SECTOR_NAMES, GicsMap
from rxtrading.apps.sectors.records import ORDERS, Order
from rxtrading.core.columns import Burst
from rxtrading.core.errors import check_count
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.time import MILLISECOND, MINUTE, parse_time

_FIRST_DAY = date(2024, 10, 21)  # a Monday; New York's clocks go back before the last day
_DAYS = [_FIRST_DAY + timedelta(days=day) for day in range(15) if day % 7 < 5]
_SLICES = 390
_SURGE_SLICES = 3
_SYMBOLS = {name: [f"SYN{code}{letter}" for letter in "ABC"] for code, name in SECTOR_NAMES.items()}


class SyntheticOrders:
    """Ten New York trading days, some quiet and some busy, then an average one with surges."""

    def __init__(self, seed: int = 0, orders_per_slice: int = 2) -> None:
        """Plan the surges. `orders_per_slice` is the number for each sector."""
        self._seed = check_count("seed", seed, 0)
        self._orders_per_slice = orders_per_slice
        self.gics = GicsMap(
            {"sector": {symbol: name for name, symbols in _SYMBOLS.items() for symbol in symbols}}
        )
        self.last_open = _open(_DAYS[-1])
        draw = random.Random(seed)
        starts = [hour * 60 + draw.randrange(10, 50) for hour in range(6)]
        minutes = [range(start, start + _SURGE_SLICES) for start in starts]
        self.surges = list(zip(draw.sample(list(_SYMBOLS), 6), minutes, strict=True))

    def observable(self) -> Observable[Order]:
        return source(lambda: _SyntheticReader(self), ORDERS)

    def slices(self) -> Generator[list[Order], None, None]:
        """Yield the orders of each minute, in time order."""
        draw = random.Random(self._seed)
        usual = {sector: draw.uniform(2_000, 12_000) for sector in _SYMBOLS}
        activities = draw.sample([0.6 + 0.09 * step for step in range(10)], 10)
        planted = {(sector, number) for sector, slices in self.surges for number in slices}
        count, sent = self._orders_per_slice, 0
        for day, activity in zip(_DAYS, [*activities, 1.0], strict=True):
            opens = _open(day)
            for number in range(_SLICES):
                # Busiest at the open and the close.
                pace = activity * (1 + 1.5 * (2 * number / _SLICES - 1) ** 2)
                orders = []
                for sector, symbols in _SYMBOLS.items():
                    surging = day == _DAYS[-1] and (sector, number) in planted
                    size = usual[sector] * pace / count
                    for _ in range(count * 4 if surging else count):
                        time = opens + number * MINUTE + int(draw.random() * 60e3) * MILLISECOND
                        shares = max(1, round(size * draw.uniform(0.85, 1.15)))
                        sent += 1
                        symbol = symbols[sent % len(symbols)]
                        orders.append(Order(symbol, time, shares, "SYNTHETIC", str(sent)))
                yield sorted(orders, key=lambda order: order.time)


def _open(day: date) -> int:
    return parse_time(f"{day}T09:30", "America/New_York")


class _SyntheticReader(Reader):
    unsavable = "synthetic orders always start from their first day"

    def __init__(self, orders: SyntheticOrders) -> None:
        self._orders = orders

    def read(self) -> Generator[Burst, None, None]:
        yield from self._orders.slices()
