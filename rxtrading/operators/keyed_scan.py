"""`keyed_scan`, which does the work of `group_by` with `scan` in one pass and can be saved."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import attrgetter
from typing import Any, TypeVar

from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError, ParameterError, RxTradingError
from rxtrading.core.limits import MAX_SYMBOLS
from rxtrading.core.records import step_error
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe, describe_call
from rxtrading.engine.expression import Indicator

_Output = TypeVar("_Output")

Key = str | Callable[[Any], Hashable] | None

_NO_PAIR = "a step must return (state, output)"


@described
def keyed_scan(
    step: Callable[[Any, Any], tuple[Any, _Output | list[_Output] | None]],
    start: Any = None,
    *,
    key: Key = "symbol",
    finish: Callable[[Any], _Output | list[_Output] | None] | None = None,
    name: str | None = None,
) -> Operator[_Output]:
    """Run `step(state, event) -> (state, output)` with a state of its own for each key.

        ticks    --A1--B5--A2--B1--|
        running  --1---5---3---6---|

    An output of `None` emits nothing, and a list emits each of its items.

    >>> from rxtrading import Tick, from_iterable
    >>> def running(total, tick):
    ...     return total + tick.price, total + tick.price
    >>> ticks = from_iterable([Tick("A", 0, 1.0), Tick("B", 0, 5.0), Tick("A", 1, 2.0)])
    >>> _ = ticks.pipe(keyed_scan(running, 0)).subscribe(print)
    1.0
    5.0
    3.0

    Args:
        start: A key's first state, copied for each key, or a function that makes it.
        key: A field's name, a function of the event, or `None` for one state over all events.
        finish: A function that gives each key's last output when the input ends.
        name: The name of this scan in saved state and in errors.
    """
    if isinstance(step, Indicator) or not callable(step):
        raise ParameterError(f"step must be a function of state and event, not {step!r}")
    return operator(lambda: KeyedScan(step, start, key, finish, name or describe(step)))


class KeyedScan(Stage):
    """The stage of `keyed_scan`. Operators whose step needs the scope subclass it."""

    def __init__(
        self,
        step: Callable[[Any, Any], tuple[Any, Any]],
        start: Any,
        key: Key,
        finish: Callable[[Any], Any] | None,
        name: str,
    ) -> None:
        self._step, self._finish, self._name = step, finish, name
        self._start = start if callable(start) else lambda: copy.deepcopy(start)
        self._key = attrgetter(key) if isinstance(key, str) else key or (lambda _: None)
        self.states: dict[Hashable, Any] = {}
        self.signature = describe_call("keyed_scan", name, key=key)
        self.title = name
        self.parameters = [step, start, key, finish]
        self._is_by_symbol = key == "symbol"
        if not self._is_by_symbol:
            self.across_symbols = f"{name} is not keyed by symbol"

    def process(self, burst: Burst) -> Iterator[Burst]:
        step, key_of, states = self._step, self._key, self.states
        outputs: list[Any] = []
        for event in burst:
            try:
                key = key_of(event)
                result = step(states[key] if key in states else self._new_state(), event)
            except Exception as error:
                yield outputs
                if isinstance(error, RxTradingError):
                    raise
                raise step_error(self._name, event, error) from error
            try:
                states[key], output = result
            except (TypeError, ValueError) as error:
                yield outputs
                raise step_error(self._name, event, error, _NO_PAIR) from error
            if type(output) is list:
                outputs += output
            elif output is not None:
                outputs.append(output)
        yield outputs

    def finish(self) -> Iterable[Burst]:
        return self._last_outputs(self.states)

    def forget(self, silence: Silence) -> None:
        for key in self.keys_of(silence):
            del self.states[key]

    def final_outputs(self, silence: Silence) -> Iterable[Burst]:
        return self._last_outputs(self.keys_of(silence))

    def keys_of(self, silence: Silence) -> list[Any]:
        """Return the silent symbols that have a state, in a fixed order."""
        return sorted(silence.symbols & self.states.keys()) if self._is_by_symbol else []

    def _last_outputs(self, keys: Iterable[Hashable]) -> Iterator[Burst]:
        for key in keys if self._finish is not None else ():
            if (output := self._finish(self.states[key])) is not None:  # type: ignore[misc]
                yield output if type(output) is list else [output]

    def save(self) -> Any:
        return self.states

    def restore(self, state: Any) -> None:
        self.states = state

    def _new_state(self) -> Any:
        if len(self.states) >= MAX_SYMBOLS:
            raise InputError(f"{self._name} has met {MAX_SYMBOLS:,} keys, which is the limit")
        return self._start()
