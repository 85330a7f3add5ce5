"""The operator that puts a pipeline on the screen."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from reactivex import Observable, abc

from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Part, Scope, Stopped
from rxtrading.core.streams.source import Reader
from rxtrading.core.streams.stream import Operator, Stream, as_stream
from rxtrading.core.streams.subscribing import Observer, scoped
from rxtrading.core.time import parse_zone

if TYPE_CHECKING:
    from rxtrading.console.painter import Painter

_STOP_SECONDS = 2.0


@described
def live_console(
    symbols: Iterable[str] | None = None,
    *,
    timezone: str | None = None,
    title: str = "rxtrading",
    lines: Sequence[str] = (),
) -> Operator[Any]:
    """Show the whole pipeline live in the terminal. Events pass unchanged.

    It shows what every source and operator of ours emits, wherever it stands. Quitting completes
    the subscription. Where standard output is not a terminal, it does nothing.

    The chart follows the bars that are nearest to it. The last price is the latest trade, the mid
    of quotes, or a bar's close. An EMA from zero is marked as warming up while the zero still
    weighs over 1%. The terminal is restored after Ctrl-C, SIGTERM or an error, and Ctrl-Z is off.
    On Spark the accounts are on the executors, so a resumed run's pnl starts again at 0.

    >>> from rxtrading import Tick, from_iterable
    >>> _ = from_iterable([Tick("IBM", 10**18, 185.5)]).pipe(live_console()).subscribe(print)
    Tick(symbol='IBM', time='2001-09-09T01:46:40.000', price=185.5, volume=None)

    Args:
        symbols: The watch list. By default the busiest symbols, and the Challenger's subscription.
        timezone: The clock on which times are shown and days begin. By default the stream's.
        title: What the top left corner says.
        lines: The two fields whose gap is watched. By default those that `crossovers` names.
    """
    parse_zone(timezone)
    if isinstance(symbols, Observable):
        raise ParameterError("live_console makes an operator: call it, as in pipe(live_console())")
    watched = [] if symbols is None else list(symbols)
    if isinstance(symbols, str) or not all(isinstance(symbol, str) for symbol in watched):
        raise ParameterError(f"symbols must be a list of names, such as ['IBM'], not {symbols!r}")
    if lines and (isinstance(lines, str) or len(lines) != 2):
        raise ParameterError(f"lines must be the names of two fields, not {lines!r}")

    def apply(source: Observable[Any]) -> Observable[Any]:
        stream = as_stream(source)
        schema, bursts = stream.schema, stream.bursts

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            if not can_draw():
                return bursts.subscribe(observer, scheduler=scheduler)
            zone = timezone or schema.zone_for_days("live_console")
            screen = _Screen(observer, schema, watched, zone, str(title), lines)
            scope.join(screen)
            return bursts.subscribe(
                screen.on_next, screen.on_error, screen.on_completed, scheduler=scheduler
            )

        return Stream(scoped(subscribe), schema, stream.plan.then("live_console"))

    return apply


def can_draw() -> bool:
    """Return whether standard output is a terminal that the console can take over."""
    is_terminal = sys.stdout.isatty() and os.isatty(1)  # in a notebook they can differ
    return is_terminal and os.name == "posix" and os.environ.get("TERM") != "dumb"


class _Screen(Part):
    """The console of one subscription. It restores the terminal before it passes on the end."""

    _painter: "Painter"

    def __init__(
        self,
        observer: Observer,
        schema: Schema,
        symbols: list[str],
        timezone: str | None,
        title: str,
        lines: Sequence[str],
    ) -> None:
        self.lingered = 0.0
        """The seconds for which the last frame stayed up. They do not count as run time."""
        self._observer, self._settings = observer, (symbols, timezone, title)
        self._schema, self._lines = schema, lines
        self._opened, self._closed = False, threading.Event()

    def open(self) -> None:
        from rxtrading.console.dashboard import Dashboard
        from rxtrading.console.painter import Painter

        self._dashboard = Dashboard(self.scope, *self._settings, lines=self._lines)
        self.scope.run.on_burst.append(self._dashboard.watch)
        if self._dashboard.pacer is None:  # a pacer does its own waiting
            self.scope.between_batches.append(self._wait_while_paused)
        self._painter = Painter(self._dashboard, self._stop)
        self._painter.start()
        self._opened = True

    def close(self) -> None:
        self._closed.set()
        if self._opened:
            self._painter.stop()

    def on_next(self, burst: Any) -> None:
        if len(burst):
            self.scope.open()  # a stock source may emit before the subscription is complete
            self._dashboard.watch(burst, self._schema)
        try:
            self._observer.on_next(burst)
        except BaseException:
            self.close()  # Rx tells nobody when a subscriber raises
            raise

    def on_error(self, error: Exception) -> None:
        if self._opened and self._painter.has_quit and isinstance(error, Stopped):
            self._end()
        else:
            self.close()
            self._observer.on_error(error)

    def on_completed(self) -> None:
        self.scope.open()
        began = time.monotonic()
        self._painter.linger()
        self.lingered = time.monotonic() - began
        self._end()

    def _wait_while_paused(self) -> None:
        while self._dashboard.paused and not self.scope.run.stopping.wait(0.05):
            pass

    def _stop(self) -> None:
        """Stop the run, once the user has quit or drawing has failed. The painter calls this."""
        self.scope.run.stopping.set()
        if any(isinstance(part, Reader) for part in self.scope.parts):
            return
        # A stock source ignores `stopping`. One of ours behind `concat` will soon see it.
        if not self._closed.wait(_STOP_SECONDS if self.scope.health.counts["events"] else 0):
            self._end()

    def _end(self) -> None:
        self.close()
        if self._painter.failure is None:
            self._observer.on_completed()
        else:
            self._observer.on_error(self._painter.failure)
