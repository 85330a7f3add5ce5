"""An indicator run one value at a time: in Python at first, and compiled once it is busy."""

import copy
import time
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from rxtrading.core.errors import StateError
from rxtrading.core.records import Tick
from rxtrading.core.state.migrations.calls import is_same_call
from rxtrading.core.state.migrations.indicators import migrate_one_symbol
from rxtrading.core.state.plain import from_plain, to_plain
from rxtrading.engine import tiering
from rxtrading.engine.columnar import as_list, empty_column, read_column, type_of_column
from rxtrading.engine.compiled_piece import CompiledPiece, Deoptimize
from rxtrading.engine.compiler import entry
from rxtrading.engine.compiler.cells import codec
from rxtrading.engine.compiler.shapes import BOOLS, FLOATS, INT, Type
from rxtrading.engine.events import OneSymbol, is_no_trade
from rxtrading.engine.interpreter import Evaluator, FunctionBuilder
from rxtrading.engine.merging import STATE_VERSION
from rxtrading.engine.planning import PlannedPiece, Planner

VALUES_BETWEEN_CHECKS = 500  # even a loop from the cache takes about that long to set up
_LONGEST_LOOP = 400
_CALL_IN_PYTHON = 0.5e-6  # seconds
_ONLY_SLOT = np.zeros(1, np.int32)


def _update(event: Any) -> Any:
    return fallback(event)  # type: ignore[name-defined]  # noqa: F821


class Stepper:
    """One running copy of an indicator, with no Rx. `Indicator.start` makes it."""

    update: Callable[[Any], Any]
    """Take a number, tick or bar, and return the indicator's value, or `None` while it warms up.

    All ticks and bars must be of one symbol.
    """

    def __init__(self, evaluator: Evaluator, saved: dict[str, Any] | None, lowest: float) -> None:
        """Start afresh, or from `saved`. A tick is a trade if its price is above `lowest`."""
        self._evaluator, self._lowest = evaluator, lowest
        self._states = evaluator.graph.fresh() if saved is None else _restored(evaluator, saved)
        self._symbol = OneSymbol(saved and saved.get("symbol"))
        self._compiled: CompiledPiece | None = None
        self._tiering: tiering.Tiering | None = None
        self._until_checking, self._seconds_each = VALUES_BETWEEN_CHECKS, 0.0
        # Callers hold on to `update`, so it stays one function, whose code is swapped.
        self._names: dict[str, Any] = {"fallback": self._first}
        self._function = self.update = FunctionType(_update.__code__, self._names, "update")

    def save(self) -> dict[str, Any]:
        """Return the state as plain data, fit for `json.dumps`. `Indicator.start` takes it back."""
        state = to_plain(self._current_states())
        saved = {"indicator": self._evaluator.text, "version": STATE_VERSION, "state": state}
        symbol = self._symbol.name
        return saved | {"symbol": symbol} if isinstance(symbol, str | int) else saved

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stepper":
        twin = Stepper(self._evaluator, None, self._lowest)
        twin._states = copy.deepcopy(self._current_states(), memo)
        twin._symbol.name = self._symbol.name
        return twin

    def _current_states(self) -> list[Any]:
        if self._compiled is None:
            return self._states
        return [state for (state,) in self._compiled.states().values()]

    def _first(self, event: Any) -> Any:
        self._evaluator.check_times(event)
        self._names["fallback"] = self._in_python
        return self._in_python(event)

    def _in_python(self, event: Any) -> Any:
        if type(event) is not float:
            self._symbol.check(event)
            if is_no_trade(event, self._lowest):
                return None
        self._until_checking -= 1
        if self._until_checking:
            return self._evaluator.advance(self._states, event)
        if not self._compile_if_due(event):
            began = time.perf_counter()
            value = self._evaluator.advance(self._states, event)
            # A pause of the whole process must not count many times over.
            self._seconds_each = min(time.perf_counter() - began, 2 * self._seconds_each)
            return value
        return self.update(event)

    def _compile_if_due(self, event: Any) -> bool:
        """Switch to one compiled loop if that pays. Return whether the choice is now made."""
        graph = self._evaluator.graph

        def plan(deadline: float) -> list[PlannedPiece]:
            planner = Planner(graph, by_row=True)
            for node in graph.sources:
                if node.function is None:
                    planner.types[node] = type_of_column(read_column([event], node.name))
            pieces = planner.plan(graph.steps, graph.roots, deadline)
            loop = len(pieces) == 1 and len(graph.steps) <= _LONGEST_LOOP and pieces[0].loop
            return pieces if loop and {*loop.inputs} <= {FLOATS, INT} else []

        if self._tiering is None:
            self._tiering = tiering.Tiering(graph)
            self._seconds_each = self._tiering.guess(1) + _CALL_IN_PYTHON
        self._tiering.spend(self._seconds_each * VALUES_BETWEEN_CHECKS)
        if (pieces := self._tiering.plan_if_due(plan)) is None:
            self._until_checking = VALUES_BETWEEN_CHECKS
        elif pieces:
            self._compile(*pieces)
        return pieces is not None

    def _compile(self, piece: PlannedPiece) -> None:
        stateful = self._evaluator.graph.stateful
        states = {node: [state] for node, state in zip(stateful, self._states, strict=True)}
        try:
            compiled = CompiledPiece(piece, states)
        except Deoptimize:
            return
        # To copy a list anew for each value would cost more than compiling gains.
        if not any(each.mutable for each in compiled.variable_constants):
            self._install(compiled)

    def _install(self, compiled: CompiledPiece) -> None:
        """Give `update` code that calls the loop, and falls back to `_slow_path`."""
        piece, builder = compiled.piece, FunctionBuilder(self._evaluator.graph.sources)
        inputs = [
            np.zeros(1, np.int64 if type_ == INT else np.float64) for type_ in compiled.loop.inputs
        ]
        (output_type,) = piece.output_types
        output = empty_column(output_type, 1)
        self._arrays = [*inputs, output]
        compiled.bound.set_columns(_ONLY_SLOT, self._arrays)
        compiled.bound.rows[:] = 0, 1

        builder.add("def update(event):")
        builder.read(finite=False, checks=partial(self._checks, builder))
        tests = [test for each in compiled.variable_constants for test in each.tests(builder.name)]
        floats = {}
        for node, type_, array in zip(piece.inputs, compiled.loop.inputs, inputs, strict=True):
            value = builder.values[node]
            if type_ == FLOATS:
                floats[value] = array
            else:
                builder.add(
                    f"  if type({value}) is not int or not {-(2**63)} <= {value} < {2**63}:",
                    "    return fallback(event)",
                    f"  {builder.name(array.data)}[0] = {value}",
                )
        row = entry.row_function(
            compiled.bound.kernel, compiled.bound.arguments, [*floats.values()], output, output_type
        )
        tests.append(f"(value := {builder.name(row)}({', '.join(floats)})) is not NotImplemented")
        result = (
            "value"
            if entry.returns_output(output_type)
            else _decoding(builder, output_type, output)
        )
        builder.add(f"  if {' and '.join(tests)}: return {result}", "  return fallback(event)")
        self._names |= builder.names | {"fallback": self._slow_path}
        self._compiled, self._function.__code__ = compiled, builder.code()

    def _checks(self, builder: FunctionBuilder, record: type | None) -> list[str]:
        """Return the checks of `_in_python` as lines, which make no call for an ordinary event."""
        one, lowest = builder.name(self._symbol), builder.name(self._lowest)
        symbol = "event.symbol" if record else "getattr(event, 'symbol', None)"
        other = f"(s := {symbol}) is not {one}.name and (type(s) is not str or s != {one}.name)"
        priced = f"type(p := event.price) is float and {lowest} < p < 1e999"
        sized = "((v := event.volume) is None or (type(v) is float or type(v) is int) and v >= 0.0)"
        no_trade = f"not ({priced} and {sized}) and {builder.name(is_no_trade)}(event, {lowest})"
        lines = [f"if {other}: {one}.check(event)"]
        return [*lines, f"if {no_trade}: return None"] if record is Tick else lines

    def _slow_path(self, event: Any) -> Any:
        """Take an event that failed a guard of the compiled `update`."""
        compiled, values = self._compiled, {}
        assert compiled is not None
        for node in self._evaluator.graph.sources:
            if node.function is None:
                values[node] = as_list(read_column([event], node.name))
            else:
                read = [values[each][0] for each in node.inputs]
                values[node] = [None if None in read else node.function(*read)]
        columns, done, fault = compiled.run(
            _ONLY_SLOT, 1, [values[n] for n in compiled.piece.inputs]
        )
        if fault:
            raise fault.on(event) from fault.error
        if done:
            return as_list(columns[0])[0]
        self._states, self._compiled = self._current_states(), None
        self._names["fallback"], self._function.__code__ = self._in_python, _update.__code__
        return self._in_python(event)


def _decoding(builder: FunctionBuilder, type_: Type, output: Any) -> str:
    """Return an expression that reads the loop's output as a Python value."""
    data = builder.name(output.data)
    if type_ == BOOLS:
        return f"value > 0 if (value := {data}[0]) == value else None"
    return (
        f"{builder.name(codec(type_).decode)}({builder.name(codec(type_).layout.unpack)}({data}))"
    )


def _restored(evaluator: Evaluator, saved: dict[str, Any]) -> list[Any]:
    then, version = saved["indicator"], saved["version"]
    if version > STATE_VERSION:
        raise StateError(f"the state of {evaluator.text} was saved by a later rxtrading")
    is_earlier = version < STATE_VERSION
    text = evaluator.root.formula if version == 1 else evaluator.text
    if not (is_same_call(then, text) if is_earlier else then == text):
        raise StateError(f"the saved state is of {then}, not {evaluator.text}")
    states: list[Any] = from_plain(saved["state"])
    if is_earlier:
        return migrate_one_symbol(evaluator.graph, states, version)
    evaluator.graph.check(states)
    return states
