"""An indicator run one value at a time: in Python at first, and compiled once it is busy."""

import copy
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
from rxtrading.engine import tiers
from rxtrading.engine.columnar import as_list, blank, read_column, type_of_column
from rxtrading.engine.compiler import entry
from rxtrading.engine.compiler.cells import codec
from rxtrading.engine.compiler.shapes import (
    BOOLS,
    FLOATS,
    INT,
    Type,
)
from rxtrading.engine.events import OneSymbol, is_no_trade
from rxtrading.engine.interpreter import Evaluator, Source
from rxtrading.engine.merging import STATE_VERSION
from rxtrading.engine.pieces import Compiled, Unfit
from rxtrading.engine.planning import Piece, Planner

_LOOK_EVERY = 500  # values. Even a loop from the cache takes as long as so many to set up
_LONGEST_LOOP = 400
_ONLY_SLOT = np.zeros(1, np.int32)


def _update(event: Any) -> Any:
    return take(event)  # type: ignore[name-defined]  # noqa: F821


class Stepper:
    """One running copy of an indicator, with no Rx. `Indicator.start` makes it."""

    update: Callable[[Any], Any]
    """Take a number, tick or bar, and give the indicator's value, or `None` while it warms up.

    All ticks and bars must be of one symbol.
    """

    def __init__(self, recipe: Evaluator, saved: dict[str, Any] | None, lowest: float) -> None:
        """A tick's price must be above `lowest`."""
        self._recipe, self._lowest = recipe, lowest
        self._states = recipe.graph.fresh() if saved is None else _restored(recipe, saved)
        self._symbol = OneSymbol(saved and saved.get("symbol"))
        self._compiled: Compiled | None = None
        self._piece: Piece | None = None
        self._until_look = 1 if tiers.chosen == "compiled" else _LOOK_EVERY
        # Callers hold on to `update`, so it stays one function, whose code is swapped.
        self._names: dict[str, Any] = {"take": self._first}
        self._function = self.update = FunctionType(_update.__code__, self._names, "update")

    def save(self) -> dict[str, Any]:
        """The state as plain data, fit for `json.dumps`. `Indicator.start` takes it back."""
        state = to_plain(self._current_states())
        saved = {"indicator": self._recipe.text, "version": STATE_VERSION, "state": state}
        symbol = self._symbol.name
        return saved | {"symbol": symbol} if isinstance(symbol, str | int) else saved

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stepper":
        twin = Stepper(self._recipe, None, self._lowest)
        twin._states = copy.deepcopy(self._current_states(), memo)
        twin._symbol.name = self._symbol.name
        return twin

    def _current_states(self) -> list[Any]:
        if self._compiled is None:
            return self._states
        return [state for (state,) in self._compiled.states().values()]

    def _first(self, event: Any) -> Any:
        self._recipe.check_times(event)
        self._names["take"] = self._in_python
        return self._in_python(event)

    def _in_python(self, event: Any) -> Any:
        if type(event) is not float:
            self._symbol.check(event)
            if is_no_trade(event, self._lowest):
                return None
        self._until_look -= 1
        if not self._until_look and tiers.chosen != "python":
            self._consider(event)
            return self.update(event)
        return self._recipe.advance(self._states, event)

    def _consider(self, event: Any) -> None:
        graph, looked = self._recipe.graph, self._piece is not None
        if self._piece is None:
            planner = Planner(graph)
            for node in graph.sources:
                if node.function is None:
                    planner.types[node] = type_of_column(read_column([event], node.name))
            pieces = planner.plan(graph.steps, graph.roots, _LONGEST_LOOP)
            if len(pieces) != 1 or not {*pieces[0].input_types} <= {FLOATS, INT} or planner.refused:
                return
            (self._piece,) = pieces
        texts = (self._piece.text,)
        is_cached = not looked and tiers.is_cached(texts)
        if not (tiers.chosen or is_cached or tiers.is_due(texts, _LOOK_EVERY)):
            self._until_look = _LOOK_EVERY
            return
        states = {node: [state] for node, state in zip(graph.stateful, self._states, strict=True)}
        try:
            compiled = Compiled(self._piece, states)
        except Unfit:
            return
        # To copy a list anew for each value would cost more than compiling gains.
        if not any(each.mutable for each in compiled.changing):
            self._go_native(compiled)

    def _go_native(self, compiled: Compiled) -> None:
        piece, source = compiled.piece, Source(self._recipe.graph.sources)
        inputs = [
            np.zeros(1, np.int64 if whole == INT else np.float64) for whole in piece.input_types
        ]
        (gives,) = piece.output_types
        output = blank(gives, 1)
        self._arrays = [*inputs, output]
        compiled.aim(_ONLY_SLOT, 0, self._arrays)

        source.add("def update(event):")
        source.read(finite=False, checks=partial(self._checks, source))
        tests = [test for each in compiled.changing for test in each.tests(source.name)]
        floats = {}
        for node, whole, array in zip(piece.inputs, piece.input_types, inputs, strict=True):
            value = source.values[node]
            if whole == FLOATS:
                floats[value] = array
            else:
                source.add(
                    f"  if type({value}) is not int or not {-(2**63)} <= {value} < {2**63}:",
                    "    return take(event)",
                    f"  {source.name(array.data)}[0] = {value}",
                )
        row = entry.bound(compiled.kernel, compiled.told, [*floats.values()], output, gives)
        tests.append(f"(value := {source.name(row)}({', '.join(floats)})) is not NotImplemented")
        result = "value" if entry.makes(gives) else _decoding(source, gives, output)
        source.add(f"  if {' and '.join(tests)}: return {result}", "  return take(event)")
        self._names |= source.names | {"take": self._with_care}
        self._compiled, self._function.__code__ = compiled, source.code()

    def _checks(self, source: Source, record: type | None) -> list[str]:
        """The checks of `_in_python` as lines, which make no call for an ordinary event."""
        one, lowest = source.name(self._symbol), source.name(self._lowest)
        symbol = "event.symbol" if record else "getattr(event, 'symbol', None)"
        other = f"(s := {symbol}) is not {one}.name and (type(s) is not str or s != {one}.name)"
        priced = f"type(p := event.price) is float and {lowest} < p < 1e999"
        sized = "((v := event.volume) is None or (type(v) is float or type(v) is int) and v >= 0.0)"
        no_trade = f"not ({priced} and {sized}) and {source.name(is_no_trade)}(event, {lowest})"
        lines = [f"if {other}: {one}.check(event)"]
        return [*lines, f"if {no_trade}: return None"] if record is Tick else lines

    def _with_care(self, event: Any) -> Any:
        """A value that the quick way did not take."""
        compiled, values = self._compiled, {}
        assert compiled is not None
        for node in self._recipe.graph.sources:
            if node.function is None:
                values[node] = as_list(read_column([event], node.name))
            else:
                values[node] = [
                    t if t is None else node.function(t) for t in values[node.arguments[0]]
                ]
        columns, done, fault = compiled.run(
            _ONLY_SLOT, 1, [values[n] for n in compiled.piece.inputs]
        )
        if fault:
            raise fault.on(event) from fault.error
        if done:
            return as_list(columns[0])[0]
        self._states, self._compiled = self._current_states(), None
        self._names["take"], self._function.__code__ = self._in_python, _update.__code__
        return self._in_python(event)


def _decoding(source: Source, whole: Type, output: Any) -> str:
    data = source.name(output.data)
    if whole == BOOLS:
        return f"value > 0 if (value := {data}[0]) == value else None"
    return f"{source.name(codec(whole).decode)}({source.name(codec(whole).layout.unpack)}({data}))"


def _restored(recipe: Evaluator, saved: dict[str, Any]) -> list[Any]:
    then, version = saved["indicator"], saved["version"]
    if version > STATE_VERSION:
        raise StateError(f"the state of {recipe.text} was saved by a later rxtrading")
    is_earlier = version < STATE_VERSION
    text = recipe.root.formula if version == 1 else recipe.text
    if not (is_same_call(then, text) if is_earlier else then == text):
        raise StateError(f"the saved state is of {then}, not {recipe.text}")
    states: list[Any] = from_plain(saved["state"])
    if is_earlier:
        return migrate_one_symbol(recipe.graph, states, version)
    recipe.graph.check(states)
    return states
