"""`only_live`, which drops what the warm-up of a live job gave rise to."""

from collections.abc import Iterator, Mapping
from threading import get_ident
from time import time_ns
from typing import Any

import numpy as np
from reactivex import Observable

from rxtrading.core.columns import Burst, Columns, picked
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams import stock
from rxtrading.core.streams.described import described
from rxtrading.core.streams.history import Phase
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator, as_stream
from rxtrading.core.time import Duration, parse_duration, parse_time

_NEEDS_TIMES = "only_live(max_age=) takes events with a time"


@described
def only_live(max_age: Duration | None = None) -> Operator[Any]:
    """Drop and count what the warm-up of `live` gave rise to, and pass on the rest.

    The warm-up is the history, until a checkpoint has seen a live tick. What falls in an outage
    or a downtime after that is passed on, unless it is older than `max_age` by the wall clock.

    A bar that the history began, and a live tick or heartbeat closes, is live. Put this before any
    operator that changes threads, such as `observe_on`.

    >>> from rxtrading import Tick, live
    >>> ticks = live(lambda: [Tick("A", 10**9, 2.0)], history=[Tick("A", 0, 1.0)])
    >>> _ = ticks.pipe(only_live()).subscribe(lambda tick: print(tick.price))
    2.0
    """
    oldest = None if max_age is None else parse_duration(max_age, "max_age")

    def gives(given: Schema) -> Schema:
        if oldest is not None and "time" not in (given.readable or ["time"]):
            raise ParameterError(_NEEDS_TIMES)
        return given

    def apply(source: Observable[Any]) -> Observable[Any]:
        _refuse_batches(as_stream(source).plan)
        return operator(lambda: _OnlyLive(oldest), gives)(source)

    return apply


def _refuse_batches(plan: Plan) -> None:
    """A `map` makes one value of a batch. That is live if a live event closes it, as a bar is."""
    after = None
    for stage in plan.stages():
        if stock.makes_batches(stage.call) and after != "ops.map(...)":
            raise ParameterError(
                f"{stage.call} may put events of the history and of the feed in one batch: "
                "put only_live() before it"
            )
        after = stage.call


class _OnlyLive(Stage):
    def __init__(self, max_age: int | None) -> None:
        self._max_age, self._has_warned = max_age, False

    def process(self, burst: Burst) -> Iterator[Burst]:
        history, drops = self.scope.run.history, self.scope.health.drops
        if get_ident() not in history.threads:
            self._check_source()
        live = [] if history.phase == Phase.WARM_UP else self._after_history_bars(burst)
        if dropped := len(burst) - len(live):
            drops["from history"] += dropped
        if len(live) and self._max_age is not None:
            times = live.arrays.get("time") if isinstance(live, Columns) else None
            times = np.array(list(map(_time_of, live))) if times is None else times
            if len(rows := np.flatnonzero(times >= time_ns() - self._max_age)) < len(live):
                drops["too old"] += len(live) - len(rows)
                live = picked(live, rows)
        history.has_delivered |= bool(len(live))
        yield live

    def _after_history_bars(self, burst: Burst) -> Burst:
        """Drop the history's bars that a stage such as `across_symbols` held back."""
        history = self.scope.run.history
        if not history.bars_until:
            return burst
        if not isinstance(burst, Columns):
            return [event for event in burst if not self._is_of_history_bar(event)]
        if "time" not in burst.arrays or burst.arrays["time"].min() > history.last_bar:
            return burst
        return burst.take(np.array([not self._is_of_history_bar(event) for event in burst]))

    def _is_of_history_bar(self, event: Any) -> bool:
        until: int | None = self.scope.run.history.bars_until.get(getattr(event, "symbol", ""))
        time = getattr(event, "time", None)
        is_tick = hasattr(event, "price") or hasattr(event, "bid")
        if until is None or not isinstance(time, int) or (is_tick and not hasattr(event, "end")):
            return False
        return time <= until

    def _check_source(self) -> None:
        if not self.scope.run.history.threads:
            if not self._has_warned:
                log.warning("only_live() drops nothing, since these events are not from live()")
            self._has_warned = True
        elif not self.scope.lock._is_owned():  # type: ignore[attr-defined]  # as our timers hold it
            raise ParameterError(
                "only_live() cannot tell where an event came from once it has changed threads: "
                "put it before observe_on, delay and the like"
            )


def _time_of(event: Any) -> int:
    time = event.get("time") if isinstance(event, Mapping) else getattr(event, "time", None)
    if time is None:
        raise InputError(f"{_NEEDS_TIMES}, not {event!r:.80}")
    return parse_time(time)
