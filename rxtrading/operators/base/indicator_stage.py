"""The base of the stages that run indicators, and the checks of the fields that they read."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Heartbeat, Watermark, codes_of, part_of
from rxtrading.core.errors import ParameterError, RxTradingError, unknown
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import Stage
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import HOUR
from rxtrading.engine.across import check_mappings, warn_of_unknown_symbols
from rxtrading.engine.column_function import ColumnFunction
from rxtrading.engine.columnar import Column
from rxtrading.engine.cross_section import window_numbers
from rxtrading.engine.events import OF_QUOTES, STAND_INS, no_such_field
from rxtrading.engine.expression import (
    Indicator,
    graph_of,
    ingredients,
    looks_across,
    node_of,
    output_nodes,
)
from rxtrading.engine.graph import Node, check_bound, field_names, in_order
from rxtrading.engine.merging import STATE_VERSION, columns_graph, takes_columns
from rxtrading.engine.signs import check_condition, conditions_read_by
from rxtrading.operators.base.complete_windows import CompleteWindows, check_complete
from rxtrading.operators.base.trades import drop_non_trades

if TYPE_CHECKING:
    from rxtrading.engine.runner import GraphRunner


def checked_value(value: Indicator | str) -> Indicator | str:
    """Return `value`, or the field's name if it is a bare field."""
    node = node_of(value)
    return node.name if node.function is None and not node.unbound else value


def check_bars(caller: str, schema: Schema, *fields: object) -> None:
    """Refuse a stream that is known not to be of bars, or to lack one of these `fields`.

    An indicator among them stands for the fields that it reads.
    """
    if schema.events in ("ticks", "quotes", "signals"):
        hint = 'put bars("5min") before it'
        if schema.events == "signals":
            hint = "in place of crossovers(a, b), give it a > b"
        raise ParameterError(f"{caller} takes bars, and these are {schema.events}: {hint}")
    for name in fields:
        if isinstance(name, str) and schema.readable and name not in schema.readable:
            raise unknown(f"field for {caller} named", name, schema.readable)
    check_fields((each for each in fields if isinstance(each, Indicator)), schema)


def check_windows(caller: str, given: Schema, *fields: object) -> None:
    """Refuse a stream that is not of bars whose windows are known to be complete."""
    check_bars(caller, given, *(each for each in fields if isinstance(each, str)), "end")
    check_complete(caller, given)


def check_fields(indicators: Iterable[Indicator], given: Schema) -> Schema:
    """Refuse an indicator that is known not to fit the events' fields. Return `given`."""
    indicators = list(indicators)
    if any(map(looks_across, indicators)):
        check_windows("across", given)
    for node in (node for each in indicators for node in in_order(graph_of(each))):
        check_bound(node)
        if isinstance(node.function, ColumnFunction):
            node.function.within(given)
        for condition in conditions_read_by(node):
            check_condition(condition, given)
    if (names := given.readable) is not None:
        present = {*names, *(OF_QUOTES if {"bid", "ask"} <= {*names} else ())}
        for name in (name for each in indicators for name in field_names(graph_of(each))):
            if present.isdisjoint([name, STAND_INS.get(name)]):
                raise no_such_field(name, names)
    return given


def fields_read_by(indicators: Iterable[Indicator]) -> set[str]:
    """Return the fields that the indicators read, and those that may stand in for them."""
    read = {name for each in indicators for name in field_names(graph_of(each))}
    return read | {STAND_INS[name] for name in read & STAND_INS.keys()}


class IndicatorStage(Stage):
    """A stage that runs indicators over each burst as one graph, with state for each symbol.

    If one looks across symbols, the bars wait until their window is complete.
    """

    version = STATE_VERSION
    reads_any_field = False
    _check_at: int | None = None
    _saved_places: dict[int, int] | None = None

    def __init__(self, indicators: Iterable[Indicator]) -> None:
        self.symbols = Symbols()
        self._all_symbols = Symbols()  # includes symbols with no trade, and so no state
        self._indicators = list(indicators)
        self.reads = fields_read_by(self._indicators)
        self.parameters = [part for each in self._indicators for part in ingredients(each)]
        self.windows: CompleteWindows | None = None
        if any(map(looks_across, self._indicators)):
            self.wait_for_windows("across", "compares all symbols at once")

    def wait_for_windows(self, caller: str, reason: str) -> None:
        """Have `take` get only complete windows, for a `caller` that needs all symbols."""
        self.windows, self.needs_time_order = CompleteWindows(self, caller), True
        self.across_symbols = f"{caller} {reason}"

    @cached_property
    def runner(self) -> "GraphRunner":
        from rxtrading.engine.runner import GraphRunner  # it loads the compiler

        graph = columns_graph(map(output_nodes, self._indicators), self.given)
        return GraphRunner(graph, self.given)

    def open(self) -> None:
        if self.scope.run.eager:
            self.runner.compile()

    def process(self, burst: Burst) -> Iterable[Burst]:
        if self.windows is None:
            return self.take(burst)
        self.windows.add(burst)
        return ()

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        return super().advance(mark) if self.windows is None else self._release(self.windows, mark)

    def beat(self, beat: Heartbeat) -> Iterable[Burst]:
        return (beat.unheard() if self.windows and self.windows.is_waiting else beat,)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        return self.windows.waiting_symbols() if self.windows else ()

    def forget(self, silence: Silence) -> None:
        self.symbols, kept = self.symbols.without(silence.symbols)
        self._all_symbols = Symbols()
        self.keep(kept)
        if self.windows is not None:
            self.windows.forget(silence.symbols)

    def keep(self, slots: NDArray[Any]) -> None:
        """Keep the state of these slots alone, numbered anew from 0."""
        self.runner.keep(slots)

    def finish(self) -> Iterator[Burst]:
        if (windows := self.windows) is not None:
            if (due := windows.last_due()) is not None:
                yield from self._release(windows, Watermark(due))
            windows.count_incomplete()
            check_mappings(self.nodes_that_name_symbols(), windows.compared_symbols())

    def close(self) -> None:
        if self.windows is not None:
            warn_of_unknown_symbols(self.nodes_that_name_symbols(), self.windows.compared_symbols())

    def nodes_that_name_symbols(self) -> list[Node]:
        nodes = (node for each in self._indicators for node in in_order(graph_of(each)))
        return list(filter(takes_columns, nodes))

    def _release(self, windows: CompleteWindows, mark: Watermark) -> Iterator[Burst]:
        for bars in windows.release(mark.time):
            if self.scope.is_live and not self.scope.run.history.is_passing:
                self._check_live(windows, mark.time)
            yield from self.take(bars)
        yield Watermark(windows.watermark(mark.time))

    def _check_live(self, windows: CompleteWindows, time: int) -> None:
        """Check the mappings once, after an hour, since a feed has no end at which to do so."""
        self._check_at = self._check_at or time + HOUR
        if time >= self._check_at:
            self._check_at = MAX_TIME
            check_mappings(self.nodes_that_name_symbols(), windows.compared_symbols())

    def take(self, burst: Burst) -> Iterable[Burst]:
        """Yield what follows from these events, which are whole windows if they had to wait."""
        if self.given.events in (None, "ticks"):
            health, nonpositive = self.scope.health, self.schema.nonpositive
            burst = drop_non_trades(burst, self._all_symbols, health, nonpositive)
        burst, columns, error = self.evaluate(burst)
        yield self.output(burst, columns)
        if error is not None:
            raise error

    def output(self, burst: Burst, columns: list[Column]) -> Burst:
        """Return what `take` emits for these events and their indicators' values."""
        raise NotImplementedError

    def evaluate(self, burst: Burst) -> tuple[Burst, list[Column], RxTradingError | None]:
        """Return the events and each output's column, up to any step's error, and that error."""
        slots = codes_of(burst, self.symbols)
        names = self.symbols.names
        columns, fault = self.runner.run_columns(self.fields_of(burst), slots, len(names), names)
        if fault is None:
            return burst, columns, None
        (event,) = part_of(burst, slice(fault.row, fault.row + 1))
        return part_of(burst, slice(len(columns[0]))), columns, fault.on(event)

    def fields_of(self, burst: Any) -> dict[str, Column]:
        if self.windows is None or not self.runner.graph.across_symbols:
            return self.runner.fields_of(burst, None)
        return self.runner.fields_of(burst, window_numbers(self.windows.due_times(burst)))

    def save(self) -> Any:
        waiting = [self.windows.save()] if self.windows else []
        return [self.symbols.names, self.runner.save(), *waiting]

    def take_steps(self, places: dict[int, int]) -> None:
        self._saved_places = places

    def restore(self, state: Any) -> None:
        names, saved, *waiting = state
        if self.windows is not None and waiting:
            self.windows.restore(*waiting)
        if (places := self._saved_places) is not None:
            symbols = range(max(map(len, saved), default=0))
            saved = [
                saved[places[at]] if at in places else [node.fresh() for _ in symbols]  # type: ignore[misc]
                for at, node in enumerate(self.runner.graph.stateful)
            ]
        self.symbols = Symbols(names)
        self.runner.restore(saved)
