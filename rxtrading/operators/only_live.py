"""Keeps what a live source's history gave rise to away from alerts."""

from collections.abc import Iterator
from threading import get_ident
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stream import Operator, Stage, operator


def only_live() -> Operator[Any]:
    """Drop and count what the history of `live` gave rise to, and pass on what its feed does.

    A bar that the history began and a live tick closes is live.

    >>> from rxtrading import Tick, live
    >>> ticks = live(lambda: [Tick("A", 10**9, 2.0)], history=[Tick("A", 0, 1.0)])
    >>> _ = ticks.pipe(only_live()).subscribe(lambda tick: print(tick.price))
    2.0
    """
    return operator(_OnlyLive, Schema.unchanged)


class _OnlyLive(Stage):
    _has_warned = False

    def process(self, burst: Burst) -> Iterator[Burst]:
        history = self.scope.history
        if get_ident() not in history.threads:
            self._check_source()
        live = [] if history.is_passing else self._after_history_bars(burst)
        if dropped := len(burst) - len(live):
            self.scope.health.drops["from history"] += dropped
        yield live

    def _after_history_bars(self, burst: Burst) -> Burst:
        """An operator such as `across_symbols` holds the last ones until the feed moves time on."""
        history = self.scope.history
        if not history.bars_until:
            return burst
        if not isinstance(burst, Columns):
            return [event for event in burst if not self._is_of_history_bar(event)]
        if "time" not in burst.arrays or burst.arrays["time"].min() > history.last_bar:
            return burst
        return burst.take(np.array([not self._is_of_history_bar(event) for event in burst]))

    def _is_of_history_bar(self, event: Any) -> bool:
        until = self.scope.history.bars_until.get(getattr(event, "symbol", ""))
        time = getattr(event, "time", None)
        is_tick = hasattr(event, "price") or hasattr(event, "bid")
        if until is None or not isinstance(time, int) or (is_tick and not hasattr(event, "end")):
            return False
        return time <= until

    def _check_source(self) -> None:
        if not self.scope.history.threads:
            if not self._has_warned:
                log.warning("only_live() drops nothing, since these events are not from live()")
            self._has_warned = True
        elif not self.scope.lock._is_owned():  # type: ignore[attr-defined]  # as our timers hold it
            raise ParameterError(
                "only_live() cannot tell where an event came from once it has changed threads: "
                "put it before observe_on, delay and the like"
            )
