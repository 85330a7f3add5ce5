"""`map` and `filter` over whole bursts, for functions that nothing downstream can influence."""

import dis
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from reactivex import Observable, abc

from rxtrading.core.columns import Burst, Columns, part_of

_BUILTINS = {"abs", "bool", "float", "int", "len", "max", "min", "round", "str"}
_REACHING_OUT = ("STORE_", "DELETE_", "IMPORT_", "LOAD_NAME")


def is_pure(function: Any) -> bool:
    """Return whether `function` reads nothing but its argument and constants, and sets nothing."""
    if type(function) is not FunctionType:
        return False
    if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return False
    for step in dis.get_instructions(function):
        if step.opname == "LOAD_GLOBAL":
            if step.argval not in _BUILTINS or step.argval in function.__globals__:
                return False
        elif isinstance(step.argval, CodeType) or (
            step.opname.startswith(_REACHING_OUT) and "FAST" not in step.opname
        ):
            return False
    return True


def over_bursts(
    bursts: Observable[Burst], function: Callable[[Any], Any], *, selects: bool
) -> Observable[Burst]:
    """Return what stock `filter` gives if the `function` `selects`, and else what `map` does."""

    def subscribe(observer: Any, scheduler: abc.SchedulerBase | None = None) -> abc.DisposableBase:
        def on_burst(burst: Burst) -> None:
            # Any other event may have methods that act, so each has its turn.
            if isinstance(burst, Columns) or all(isinstance(event, tuple) for event in burst):
                send(burst)
            else:
                for event in burst:
                    if not observer.is_stopped:
                        send([event])

        def send(burst: Burst) -> None:
            results: list[Any] = []
            failure = None
            try:
                values = map(function, burst)
                results.extend(map(bool, values) if selects else values)
            except Exception as error:
                failure = error
            if failure is None and len(results) < len(burst):
                failure = StopIteration()  # which `extend` took for the end
            done = burst if failure is None else part_of(burst, slice(len(results)))
            for each in [_selected(done, results)] if selects else _as_bursts(results):
                if len(each):
                    observer.on_next(each)
            if failure is not None:
                observer.on_error(failure)

        return bursts.subscribe(
            on_burst, observer.on_error, observer.on_completed, scheduler=scheduler
        )

    return Observable(subscribe)


def _selected(burst: Burst, kept: list[bool]) -> Burst:
    if isinstance(burst, Columns):
        return burst.take(np.array(kept, bool))
    return [event for event, is_kept in zip(burst, kept, strict=True) if is_kept]


def _as_bursts(events: list[Any]) -> list[Burst]:
    if not any(issubclass(kind, Columns) for kind in set(map(type, events))):
        return [events]
    return [event if isinstance(event, Columns) else [event] for event in events]
