"""Indicators as further fields on each event, with state for each symbol."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

from rxtrading.core.columns import Burst, Columns, codes_of, part_of
from rxtrading.core.errors import ParameterError, StepError
from rxtrading.core.records import Row, fields_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stream import Operator, Stage, operator
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.engine.columnar import Column as Column
from rxtrading.engine.columnar import as_array
from rxtrading.engine.columnar import as_floats as as_floats
from rxtrading.engine.columnar import as_list as as_list
from rxtrading.engine.core import Indicator, graph_of, ingredients
from rxtrading.engine.events import OF_QUOTES, STAND_INS, no_such_field
from rxtrading.engine.graph import check_bound, field_names, in_order
from rxtrading.engine.merging import STATE_VERSION
from rxtrading.engine.signs import check_condition, conditions_read_by
from rxtrading.operators.added_fields import added_fields, check_free, column_names
from rxtrading.operators.base.trades import keep_priced

if TYPE_CHECKING:
    from rxtrading.engine.runner import Runner


def with_indicators(**named: Indicator) -> Operator[Row]:
    """Add indicators to each bar, tick or row. Each symbol has its own state.

        bars   --b1------b2------b3------|
        rows   --b1+None-b2+10.5-b3+11.0-|     with_indicators(mean=sma(2))

    One with several outputs adds a field for each: `m=macd()` gives `m_signal` and so on.
    Ticks that are not trades are dropped and counted, as in `bars`. To accept zero and negative
    prices, put `only_trades(allow_nonpositive=True)` before it.

    >>> from rxtrading import Tick, from_iterable, sma
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("A", 1, 11.0)])
    >>> _ = ticks.pipe(with_indicators(mean=sma(2))).subscribe(lambda row: print(row.mean))
    None
    10.5
    """
    if isinstance(named.get("allow_nonpositive"), bool):
        raise ParameterError("put only_trades(allow_nonpositive=True) before with_indicators")
    names = column_names(named)

    def gives(given: Schema) -> Schema:
        check_free(names, given.readable or ())
        check_fields(named.values(), given)
        return given.adding(*(added_fields(named, given) if given.names else ()))

    return operator(lambda: _WithIndicators(named), gives)


def check_fields(indicators: Iterable[Indicator], given: Schema) -> Schema:
    """`given`, unless one of `indicators` is known not to fit the fields of its events."""
    indicators = list(indicators)
    for node in (node for each in indicators for node in in_order(graph_of(each))):
        check_bound(node)
        for condition in conditions_read_by(node):
            check_condition(condition, given)
    if (names := given.readable) is not None:
        present = {*names, *(OF_QUOTES if {"bid", "ask"} <= {*names} else ())}
        for name in (name for each in indicators for name in field_names(graph_of(each))):
            if present.isdisjoint([name, STAND_INS.get(name)]):
                raise no_such_field(name, names)
    return given


class IndicatorStage(Stage):
    """A stage that runs indicators over each burst as one graph, with state for each symbol."""

    version = STATE_VERSION

    def __init__(self, indicators: Iterable[Indicator]) -> None:
        self.symbols = Symbols()
        self._all_symbols = Symbols()  # those with no trade too, which have no state
        self._indicators = list(indicators)
        read = {name for each in self._indicators for name in field_names(graph_of(each))}
        self.reads = read | {STAND_INS[name] for name in read & STAND_INS.keys()}
        self.parameters = [part for each in self._indicators for part in ingredients(each)]

    @cached_property
    def runner(self) -> "Runner":
        from rxtrading.engine.runner import Runner  # it loads the compiler

        return Runner(self._indicators, self.given)

    def open(self) -> None:
        if self.scope.eager:
            self.runner.compile()

    def trades(self, burst: Burst) -> Burst:
        """The burst without its ticks that are not trades, which are counted."""
        if self.given.events not in (None, "ticks"):
            return burst
        accepts = self.schema.nonpositive
        judging = self._all_symbols, self.scope.health, accepts
        if isinstance(burst, Columns):
            is_ticks = {"price", "volume"} <= burst.arrays.keys() and "close" not in burst.arrays
            return keep_priced(burst, *judging) if is_ticks else burst
        lowest = -inf if accepts else 0.0
        return [e for e in burst if not _is_doubtful(e, lowest) or len(keep_priced([e], *judging))]

    def evaluate(self, burst: Burst) -> tuple[Burst, list[Column], StepError | None]:
        """Each output's column. If a step raises: the events before that, and the error."""
        slots = codes_of(burst, self.symbols)
        columns, fault = self.runner.run(burst, slots, len(self.symbols))
        if fault is None:
            return burst, columns, None
        good = len(columns[0])
        (event,) = part_of(burst, slice(good, good + 1))
        return part_of(burst, slice(good)), columns, fault.on(event)

    def save(self) -> Any:
        return [self.symbols.names, self.runner.save()]

    def restore(self, state: Any) -> None:
        names, saved = state
        self.symbols = Symbols(names)
        self.runner.restore(saved)


def _is_doubtful(event: Any, lowest: float) -> bool:
    """Whether it is a tick that may be no trade. To judge each as a batch would slow a feed."""
    price, size = getattr(event, "price", 1.0), getattr(event, "volume", None)
    is_priced = isinstance(price, float | int) and lowest < price < inf
    if is_priced and (size is None or (isinstance(size, float | int) and size >= 0)):
        return False
    return hasattr(event, "price") and hasattr(event, "volume") and not hasattr(event, "close")


class _WithIndicators(IndicatorStage):
    def __init__(self, named: dict[str, Indicator]) -> None:
        super().__init__(named.values())
        self.signature = describe_call("with_indicators", **named)
        self.named, self._names = named, column_names(named)

    def process(self, burst: Burst) -> Iterator[Burst]:
        burst, columns, error = self.evaluate(self.trades(burst))
        if isinstance(burst, Columns):
            check_free(self._names, burst.arrays)
            added = dict(zip(self._names, map(as_array, columns), strict=True))
            yield Columns(Row, burst.symbols, burst.codes, burst.arrays | added)
        else:
            yield list(map(self._row, burst, *map(as_list, columns)))
        if error is not None:
            raise error

    def _row(self, event: Any, *values: Any) -> Row:
        fields = fields_of(event)
        check_free(self._names, fields)
        fields.update(zip(self._names, values, strict=True))
        return Row(fields)
