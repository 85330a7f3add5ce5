"""Tells the market of each burst, by what its schema says that it is."""

from contextlib import suppress
from typing import Any

from rxtrading.apps.challenge.records import Answer
from rxtrading.console.market import Market
from rxtrading.core.columns import Columns, as_ticks, kind_of
from rxtrading.core.errors import InputError
from rxtrading.core.joining import joined
from rxtrading.core.records import Signal, Tick, has_fields
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Symbols


class Intake:
    def __init__(self, market: Market) -> None:
        self._market = market
        self._symbols = Symbols()

    def add(self, burst: Any, schema: Schema | None) -> None:
        market, kind = self._market, kind_of(burst)
        with suppress(InputError):  # odd events are for the operator that needs them to report
            if kind is Tick:
                market.add_ticks(as_ticks(burst, self._symbols))
            elif kind is Signal or (schema and schema.events == "signals"):
                market.add_signals([Signal(each.symbol, each.time, each.side) for each in burst])
            elif kind is Answer:
                for answer in burst:
                    market.add_answer(answer)
            elif isinstance(burst, Columns):
                market.add_rows(burst, schema)
            elif has_fields(burst[0]):
                market.add_rows(joined([burst], self._symbols), schema)
