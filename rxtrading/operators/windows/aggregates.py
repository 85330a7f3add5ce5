"""The aggregates of `windows` as they run on the rows that its kernel lists."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, part_of, picked
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.schema import Field, Schema
from rxtrading.engine.arithmetic import unsigned_zero
from rxtrading.engine.columnar import Cells, Column, as_array, read_column, taken
from rxtrading.engine.compiler.shapes import INT
from rxtrading.engine.expression import Indicator, graph_of, node_of, output_nodes
from rxtrading.engine.fields import column_names
from rxtrading.engine.interpreter import Fault
from rxtrading.engine.merging import Graph, columns_graph
from rxtrading.engine.runner import GraphRunner
from rxtrading.operators.windows import summaries
from rxtrading.operators.windows._windows_kernel import CLOSING
from rxtrading.operators.windows.summaries import ACTION, NUMBER, PLACED_AT

Ints = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]

_SUPPLIED = tuple(Field(name, "time") for name in (ACTION, NUMBER, PLACED_AT))


class AggregateError(Exception):
    """An aggregate has raised `error` on the event at `row`."""

    def __init__(self, fault: Fault, burst: Burst, row: int) -> None:
        self.row, self.error = row, fault.on(*part_of(burst, slice(row, row + 1)) or [None])


class SharedAggregates:
    """The aggregates that share panes, as one graph with a state for each symbol."""

    def __init__(self, named: dict[str, Indicator], given: Schema, *, with_bounds: bool) -> None:
        """`with_bounds` adds the times of a window's first and last events: `start` and `end`."""
        sliding = {
            name: Indicator(summaries.over_panes(graph_of(each)), each.output_names)
            for name, each in named.items()
        }
        self.indicators = (summaries.time_bounds() if with_bounds else {}) | sliding
        self.names = column_names(self.indicators) if self.indicators else []
        given = given.adding(*_SUPPLIED)
        graph = columns_graph(map(output_nodes, self.indicators.values()), given)
        self.runner = GraphRunner(graph, given, by_row=True)  # in one loop, the steps overlap
        self.events_seen = 0
        self._stand_ins: dict[str, Column] = {}  # for a closing that no event comes with

    def run(
        self, burst: Burst, times: Ints, rows: Ints, slots: Any, actions: Ints, symbol_count: int
    ) -> tuple[Arrays, AggregateError | None]:
        """Return the values of the windows that close among these rows, up to any failure."""
        fields: dict[str, Column] = {}
        for name in self.runner.graph.fields:
            if name == ACTION:
                fields[name] = Cells(INT, actions)
            elif name == NUMBER:
                fields[name] = Cells(INT, rows + self.events_seen)
            elif name == PLACED_AT:
                fields[name] = Cells(INT, times[rows])
            else:
                if len(burst):
                    self._stand_ins[name] = taken(column := read_column(burst, name), rows[:1])
                else:
                    column = self._stand_ins.get(name, [None])
                fields[name] = taken(column, rows)
        columns, fault = self.runner.run_columns(fields, slots, symbol_count)
        closings = (actions[: len(columns[0])] == CLOSING).nonzero()[0]
        values = (as_array(taken(each, closings)) for each in columns if len(closings))
        failed = AggregateError(fault, burst, int(rows[fault.row])) if fault else None
        return dict(zip(self.names, values, strict=False)), failed


class PerWindowAggregates:
    """The aggregates with a state for each window. If there are none, it keeps the events."""

    def __init__(self, named: dict[str, Indicator], given: Schema, *, keeps_events: bool) -> None:
        self._runners, self.names = [], column_names(named) if named else []
        for each in named.values():
            latest = [node_of(Indicator(output).ffill()) for output in output_nodes(each)]
            self._runners.append(GraphRunner(Graph([latest], given), given))
        self._events: dict[int, list[Any]] | None = {} if keeps_events else None

    def run(
        self, burst: Burst, rows: Ints, windows: Any, window_count: int
    ) -> AggregateError | None:
        """Add the events at these rows to these windows."""
        failed = None
        for runner in self._runners:
            fields = {it: taken(read_column(burst, it), rows) for it in runner.graph.fields}
            _, fault = runner.run_columns(fields, windows, window_count)
            if fault:
                failed = AggregateError(fault, burst, int(rows[fault.row]))
                rows, windows = rows[: fault.row], windows[: fault.row]
        if self._events is not None:
            distinct, places = np.unique(rows, return_inverse=True)
            events = list(picked(burst, distinct))
            for window, place in zip(windows.tolist(), places.tolist(), strict=True):
                if len(held := self._events.setdefault(window, [])) >= MAX_WINDOW_VALUES:
                    raise InputError(
                        f"a window of {events[place].symbol!r} has {MAX_WINDOW_VALUES:,} events, "
                        "which is the limit: shorten it, or give `windows` aggregates, so that it "
                        "keeps no events"
                    )
                held.append(events[place])
        return failed

    def values_of(self, windows: list[int]) -> Arrays:
        """Return the values of these windows, which have closed."""
        if self._events is not None:
            kept = map(tuple, map(self._events.pop, windows))
            return {"events": np.fromiter(kept, object, len(windows))}
        states = (it.states_of(root, windows) for it in self._runners for root in it.graph.roots)
        columns = (as_array(list(map(unsigned_zero, each))) for each in states)
        return dict(zip(self.names, columns, strict=True))

    def keep(self, windows: Ints) -> None:
        for runner in self._runners:
            runner.keep(windows)
        if self._events is not None:
            self._events = dict(enumerate(map(self._events.__getitem__, windows.tolist())))

    def save(self) -> Any:
        """Return the states of all windows, which must all be open."""
        if self._events is not None:
            return [self._events[window] for window in range(len(self._events))]
        return [runner.save() for runner in self._runners]

    def restore(self, saved: Any) -> None:
        if self._events is not None:
            self._events = dict(enumerate(saved))
        for runner, states in zip(self._runners, saved, strict=False):
            runner.restore(states)
