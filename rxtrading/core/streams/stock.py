"""Recognition of RxPY's own operators. No other file knows what is inside RxPY.

No result depends on it. It lets whole bursts pass operators that only forward, keeps a schema
past those that only select, and lets a checkpoint accept those that hold no state. What it does
not recognise is opaque. It is written for the versions of RxPY that `setup.cfg` allows.

`concat`, `defer`, `retry` and `catch` pass whole bursts. So does `merge` if all that leads to it is
ours or recognised, and so do `map` and `filter` if their function reads only its event and
constants. `take`, `skip`, `distinct`, `do_action` and the like keep watermarks and the schema.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any, Literal, NamedTuple

import reactivex as rx
from reactivex import Observable, Subject
from reactivex import operators as ops
from reactivex.internal.utils import NotSet

from rxtrading.core.streams.plan import Call
from rxtrading.core.streams.pure import is_pure, over_bursts

ENABLED = True
"""The tests turn it off, to show that results stay the same."""

Replace = Callable[[Any], Observable[Any]]
Kind = Literal["selects", "maps", "forwards", "merges", "shares", "empty"]


class Stock(NamedTuple):
    """What is known of the stock operator that made an observable."""

    kind: Kind
    name: str
    inputs: tuple[Observable[Any], ...] = ()
    """Empty if they are only chosen on subscribing."""
    is_stateless: bool = False
    functions: tuple[Any, ...] = ()
    rebuild: Callable[[Replace], Observable[Any]] | None = None
    """Makes the same operator for whole bursts, given what replaces each input by its bursts."""


_SELECTING = {"take", "skip", "take_while", "skip_while", "distinct", "distinct_until_changed"}
_HOLDING = ("buffer", "debounce", "delay", "observe_on", "sample", "skip_last", "throttle_with")


def recognise(observable: Observable[Any]) -> Stock | None:
    subscribe = getattr(observable, "_subscribe", None)
    if not ENABLED or type(observable) is not Observable or not _is_stock(subscribe):
        return None
    try:
        return _recognise(_name(subscribe), _variables(subscribe))
    except KeyError:  # another version of RxPY has other variables
        return None


def _recognise(name: str, held: dict[str, Any]) -> Stock | None:
    written = f"ops.{name}"
    if name in _SELECTING:
        return Stock("selects", written, (held["source"],))
    if name in ("do_action", "finally_action"):
        return Stock("selects", written, (held["source"],), True)
    if name in ("filter", "map"):
        return _each_event(name, held["source"], held["_mapper" if name == "map" else "predicate"])
    if name == "ref_count":
        return Stock("shares", "ops.share", (held["source"],), True)
    if name == "multicast" and type(held["subject_factory"](None)) is Subject:
        branches = held["mapper"](held["source"].pipe(ops.share()))
        return Stock("maps", "ops.publish", (branches,), True)
    if name == "empty":
        return Stock("empty", "rx.empty")
    if name == "merge_all":
        return _merge(getattr(held["source"], "_subscribe", None))
    return _forwarding(name, held)


def _each_event(name: str, source: Observable[Any], function: Any) -> Stock:
    selects = name == "filter"

    def rebuild(new: Replace) -> Observable[Any]:
        return over_bursts(new(source), function, selects=selects)

    kind: Kind = "selects" if selects else "maps"
    quick = rebuild if is_pure(function) else None
    return Stock(kind, f"ops.{name}", (source,), True, values_in(function), quick)


def _merge(outer: Any) -> Stock | None:
    """`merge` is `merge_all` of a tuple of sources, and `flat_map` is `merge_all` of others."""
    sources = _variables(outer)["iterable"] if _is_stock(outer) else None
    if not isinstance(sources, tuple) or not all(isinstance(it, Observable) for it in sources):
        return None
    return Stock("merges", "rx.merge", sources, True, (), lambda new: rx.merge(*map(new, sources)))


def _forwarding(name: str, held: dict[str, Any]) -> Stock | None:
    """These are subscribed to one input at a time, so nothing can cut in on a burst."""

    def found(name: str, inputs: Any, rebuild: Callable[[Replace], Observable[Any]]) -> Stock:
        are_known = isinstance(inputs, tuple) and all(isinstance(it, Observable) for it in inputs)
        return Stock("forwards", name, inputs if are_known else (), rebuild=rebuild)

    if name in ("concat_with_iterable", "catch_with_iterable"):
        chain, sources = getattr(rx, name), held["sources" if "sources" in held else "sources_"]
        written = f"rx.{name.partition('_')[0]}"
        return found(written, sources, lambda new: rx.defer(lambda _: chain(map(new, sources))))
    if name == "retry":
        source, count = held["source"], held["retry_count"]
        return found("ops.retry", (source,), lambda new: new(source).pipe(ops.retry(count)))
    if name == "defer":
        make = held["factory"]
        return found("rx.defer", (), lambda new: rx.defer(lambda scheduler: new(make(scheduler))))
    if name == "catch_handler":
        source, mend = held["source"], held["handler"]
        return found(
            "ops.catch",
            (),
            lambda new: new(source).pipe(ops.catch(lambda error, _: new(mend(error, source)))),
        )
    return None


def name_of(observable: Observable[Any]) -> str:
    """Return what to call an observable of which nothing else is known."""
    subscribe = getattr(observable, "_subscribe", None)
    return (
        f"rx.{_name(subscribe)}(...)" if _is_stock(subscribe) else f"{type(observable).__name__}()"
    )


def composed_of(operator: Any) -> tuple[Any, ...]:
    """Return the operators that were given to `compose`, if that made this one."""
    is_composed = ENABLED and _is_stock(operator) and _name(operator) == "compose"
    return _variables(operator).get("operators", ()) if is_composed else ()


def call_of(operator: Any) -> Call | None:
    """Return how a stock operator was written, for printing. `compose` is none."""
    if not _is_stock(operator) or _name(operator) == "compose":
        return None
    held = _variables(operator)
    args = [each for each in held.get("args", ()) if each is not None and each is not NotSet]
    options = {name: it for name, it in held.get("kwargs", {}).items() if it is not None}
    return Call(f"ops.{_name(held.get('fun', operator))}", args, options)


def holds_events(call: Call) -> bool:
    """Return whether a stock operator takes events now that it emits later."""
    return call.name.removeprefix("ops.").startswith(_HOLDING)


def makes_batches(call: Call | str) -> bool:
    """Return whether a stock operator gathers events into lists. A sliding window is none."""
    if not isinstance(call, Call) or not call.name.startswith("ops.buffer"):
        return False
    return call.name != "ops.buffer_with_count" or 1 not in (*call.args, *call.options.values())


def values_in(function: Any) -> tuple[Any, ...]:
    """Return what the user gave to a stock function, without RxPY's own code around it."""

    def values(value: Any) -> Iterator[Any]:
        if _is_stock(value):
            yield from values(tuple(_variables(value).values()))
        elif isinstance(value, tuple):
            for each in value:
                yield from values(each)
        elif value is not None and not (isinstance(value, dict) and not value):
            yield value

    return tuple(values(function))


def _is_stock(function: Any) -> bool:
    return isinstance(function, FunctionType) and str(function.__module__).startswith("reactivex.")


def _name(function: Any) -> str:
    """Return the name of the outermost function around this one: `map` for `map_`'s."""
    return str(function.__qualname__).partition(".")[0].strip("_")


def _variables(function: Any) -> dict[str, Any]:
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is still empty
            held[name] = cell.cell_contents
    return held
