"""The console's state and frames, apart from any terminal, thread or wall clock."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rxtrading.apps.sectors.records import Order, SectorSlice
from rxtrading.backtesting.simulation.strategy_stage import StrategyStage
from rxtrading.charts import figures
from rxtrading.console.canvas import FAINT, Canvas, Span, shortened
from rxtrading.console.client_timing import ClientTiming
from rxtrading.console.layout import FieldLayout
from rxtrading.console.market import MOST_SYMBOLS, MarketState
from rxtrading.console.selection import Selection
from rxtrading.console.views import overview, portfolio, status
from rxtrading.console.views.chart import draw_chart
from rxtrading.console.views.heat_map import SectorHistory, draw_sectors
from rxtrading.console.views.watch_list import draw_watch_list
from rxtrading.core.columns import Burst, kind_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import Part, Scope
from rxtrading.core.streams.stage import Stage
from rxtrading.operators.pace import Pacer

_SMALLEST = 60, 16
_WIDE, _SIDE = 120, 34  # from this width on, the market's panels stand in a column of that width
_EQUITY_HEIGHT = 5  # lines for that panel at the side, with one to spare
_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1, "page up": -10, "page down": 10}
_SPEEDS = {"+": 2.0, "=": 2.0, "-": 0.5, "_": 0.5}
_SLOWEST, _FASTEST = 1 / 64, 1e7
_MESSAGE_SECONDS = 8.0


class Dashboard:
    """The state behind the frames.

    `watch` runs on the pipeline's thread, and `draw` and `press` may run on another.
    """

    def __init__(
        self,
        scope: Scope,
        symbols: list[str],
        timezone: str | None,
        title: str = "rxtrading",
        clock: Callable[[], float] = time.monotonic,
        lines: Sequence[str] = (),
    ) -> None:
        self.scope = scope
        self.pacer = next((part for part in scope.parts if isinstance(part, Pacer)), None)
        self.finished = False
        self.paused = False
        self._symbols, self._lines, self._timezone = symbols, lines, timezone
        self._lay_out(scope.parts)
        self._bars = _with_forming_bars(scope.parts)
        self._client = next((p for p in reversed(scope.parts) if isinstance(p, ClientTiming)), None)
        self._rate = status.Rate()
        self._sectors: SectorHistory | None = None
        self._title, self._clock = title, clock
        self._message, self._message_until = "", 0.0
        self._view = self._first_panel = self._hidden_panels = self._first_holding = 0
        self._events_a_second = 0.0
        self._input: type | None = None
        self._last_burst: Burst | None = None
        self._lock = threading.Lock()
        scope.run.on_inner_scope.append(self._add_inner_scope)

    def _lay_out(self, parts: list[Part]) -> None:
        named = filter(None, (getattr(part, "line_names", None) for part in parts))
        stages = [part for part in reversed(parts) if isinstance(part, Stage)]
        schemas = [schema for stage in stages for schema in (stage.given, stage.schema)]
        self._market = MarketState(
            self._timezone, FieldLayout(schemas, self._lines or next(named, ()))
        )
        for stage in stages:
            if isinstance(stage, StrategyStage) and stage.scope.resumable:
                self._market.resume(stage)
        self._overview = overview.MarketOverview(self._market)
        self._selection = Selection(self._market, self._symbols)

    def _add_inner_scope(self, inner: Scope) -> None:
        """A stock operator such as `retry` subscribes to those before it only now."""
        with self._lock:
            self._bars = _with_forming_bars([*self.scope.parts, *inner.parts]) or self._bars
            if self._input is None and any(isinstance(part, Stage) for part in inner.parts):
                self._lay_out([*self.scope.parts, *inner.parts])

    def watch(self, burst: Burst, schema: Schema | None = None) -> None:
        """Record a burst from anywhere in the pipeline."""
        if burst is self._last_burst or not len(burst):
            return
        kind = kind_of(burst)
        self._input = self._input or kind
        pacer = self.pacer
        if pacer and not pacer.releasing and (kind is pacer.kind or schema is pacer.given):
            return  # it lies in the future, and will come again slice by slice
        self._last_burst = burst
        with self._lock:
            if kind is SectorSlice or kind is Order:
                self._sectors = self._sectors or SectorHistory()
                self._sectors.add(list(burst) if kind is SectorSlice else ())
            else:
                self._market.add(burst, schema)

    def finish(self) -> None:
        with self._lock:
            self._events_a_second = self._rate.at(self._clock(), self._events())
            self.finished = True

    def press(self, key: str) -> bool:
        """Act on a key, and return `False` if it ends the console."""
        with self._lock:
            selection, pacer, views = self._selection, self.pacer, self._views()
            on_sectors = self._sectors if views[self._view] == "sectors" else None
            if selection.search is not None:
                selection.type(key)
            elif key in _MOVES and on_sectors:
                on_sectors.move(_MOVES[key])
            elif key in _MOVES and views[self._view] == "holdings":
                self._first_holding += _MOVES[key]
            elif key in _MOVES:
                selection.move(_MOVES[key], self._clock())
            elif key == "/" and not on_sectors:
                selection.search = ""
            elif key == "s" and not on_sectors:
                selection.sort_by_next(self._clock())
            elif key == "r" and selection.order:
                selection.reverse(self._clock())
            elif key == "o":
                self._first_panel += 1
            elif key == "tab":
                self._view = (self._view + 1) % len(views)
            elif key in ("q", "Q"):
                return False
            elif key in (" ", "p") and self._is_replay():
                self.paused = not self.paused
                if pacer:
                    pacer.paused = self.paused
            elif key in _SPEEDS and pacer:
                pacer.speed = min(max(pacer.speed * _SPEEDS[key], _SLOWEST), _FASTEST)
            return True

    def draw(self, width: int, height: int, colour: bool = True, message: str = "") -> Canvas:
        """Return one frame. `message` is the program's latest line of other output."""
        canvas = Canvas(width, height)
        if width < _SMALLEST[0] or height < _SMALLEST[1]:
            canvas.put(0, 0, "Enlarge to {}×{}; q quits.".format(*_SMALLEST))
            return canvas
        with self._lock, np.errstate(all="ignore"):
            now, searching = self._clock(), self._selection.search is not None
            if message != self._message:
                self._message, self._message_until = message, now + _MESSAGE_SECONDS
            notice = searching or now < self._message_until
            self._draw_body(canvas.area(0, 1, height=height - 3 - notice), now, colour)
            if searching:
                status.draw_search(canvas.area(0, height - 3), self._selection)
            elif notice:
                canvas.put(0, height - 3, shortened(f"» {message}", width), "yellow")
            self._draw_status(canvas, now)
        return canvas

    def _is_replay(self) -> bool:
        """Return whether the input can be paused: it is paced, or its size is known."""
        return not self.finished and bool(self.pacer or self.scope.health.progress is not None)

    def _views(self) -> list[str]:
        if self._sectors and not self._market.names:
            return ["sectors"]
        holdings = ["holdings"] * self._market.layout.has_portfolio
        return ["overview", *holdings, "chart", "watch list", *["sectors"] * bool(self._sectors)]

    def _draw_body(self, body: Canvas, now: float, colour: bool) -> None:
        views, self._hidden_panels = self._views(), 0
        self._view %= len(views)
        view, zone = views[self._view], self._timezone
        market, selection = self._market, self._selection
        if self._sectors and view == "sectors":
            draw_sectors(body, self._sectors, zone, colour)
            return
        if not self.paused:
            selection.refresh(now)
        if selection.selected is None:
            body.put(
                1, 1, "There were no prices." if self.finished else "Waiting for prices…", FAINT
            )
            return
        if view == "holdings":
            self._first_holding = portfolio.draw_portfolio(body, market, self._first_holding, zone)
            return
        if view == "watch list":
            draw_watch_list(body, market, selection, zone)
            return
        if view == "overview":
            self._overview.refresh(now, at_once=self.paused or self.finished)
            body = self._draw_overview(body)
            height = 1 + min(len(selection.symbols), body.height // 3)
            draw_watch_list(body.area(0, 0, height=height), market, selection, zone)
            body = body.area(0, height + (body.height > 24))
        symbol = selection.selected
        forming = None if self._bars is None else self._bars.forming_bar(symbol)
        self._hidden_panels = draw_chart(
            body, market, symbol, forming, self._first_panel, zone, colour
        )

    def _draw_overview(self, body: Canvas) -> Canvas:
        """Draw the market's panels at the side, or below if narrow. Return the area left."""
        if body.width >= _WIDE:
            body = body.area(0, 1, height=body.height - 2) if body.height > 24 else body
            side = body.area(body.width - _SIDE, 0)
            foot = side.height - 1 - min(max(len(self._overview.breadth), 1), side.height // 4)
            half = (
                min(foot // 2, _EQUITY_HEIGHT) if self._market.layout.has_portfolio else foot // 2
            )
            newest, nearest = (
                side.area(0, 0, height=half - 1),
                side.area(0, half, height=foot - half - 1),
            )
            breadth, rest = side.area(0, foot), body.area(0, 0, body.width - _SIDE - 3)
        else:
            top = body.height - max(3, body.height // 5)
            third = (body.width - 4) // 3
            newest, nearest, breadth = (body.area(at * (third + 2), top, third) for at in range(3))
            rest = body.area(0, 0, height=top)
        market = self._market
        if market.layout.has_portfolio:
            portfolio.draw_equity(newest, market.holdings)
            portfolio.draw_largest(nearest, market)
        else:
            overview.draw_newest(newest, market, self._timezone)
            draw = (
                overview.draw_nearest if overview.has_crossovers(market) else overview.draw_leaders
            )
            draw(nearest, market, self._overview)
        overview.draw_breadth(breadth, self._overview)
        return rest

    def _draw_status(self, canvas: Canvas, now: float) -> None:
        health, market, pacer = self.scope.health, self._market, self._input_pacer()
        latest = health.market_time if market.time is None else market.time
        form = "%a %d %b %Y %H:%M:%S" + " %Z" * bool(self._timezone)
        when = "" if latest is None else figures.moment(latest, self._timezone, form)
        progress = 1.0 if self.finished else health.progress
        if progress and pacer and not self.finished:  # the reader is a whole batch ahead
            progress *= pacer.released / max(pacer.received, 1)
        status.draw_header(canvas, self._title, when, self._state(), progress)

        if not self.finished:
            self._events_a_second = self._rate.at(now, self._events())
        totals = f"{figures.amount(self._events())} events"
        if market.names:
            count = f"first {MOST_SYMBOLS:,}" if market.overflowed else f"{len(market.names):,}"
            totals = f"{count} symbols, {totals}"
        latencies = pacer.latencies if pacer else health.latencies
        line = canvas.area(0, canvas.height - 2)
        if self.finished and self._client and (summary := self._client.summary()):
            line.put(0, 0, summary, "bold")
        else:
            status.draw_health(line, self._events_a_second, latencies, health, totals)
        status.draw_keys(line.area(0, 1), self._keys())

    def _input_pacer(self) -> Pacer | None:
        """Return the pacer if it splits the source's batches, since its counts are then finer."""
        return self.pacer if self.pacer and self.pacer.kind is self._input else None

    def _events(self) -> int:
        pacer = self._input_pacer()
        if pacer:
            return pacer.released
        return self.scope.health.counts["events"] or int(self._market.trades())

    def _state(self) -> Span:
        if self.finished:
            return "■ finished", "bold"
        speed = f"{self.pacer.speed:,.8g}×" if self.pacer else ""
        if self.paused:
            return f"‖ paused {speed}", "bold yellow"
        if trouble := status.feed_trouble(self.scope.health, time.time()):
            return trouble
        if self.pacer is None:
            return "● running", "green"
        if (self.scope.health.market_time or self.pacer.start) < self.pacer.start:
            return "» fast-forward", "yellow"
        return f"▶ {speed}", "green"

    def _keys(self) -> list[tuple[str, str]]:
        if self._selection.search is not None:
            return [("enter", "add"), ("↑↓", "choose"), ("esc", "cancel")]
        views = self._views()
        keys = {
            ("o", "panels"): self._hidden_panels,
            ("r", "reverse"): self._selection.order,
            ("s", "sort"): views[self._view] in ("overview", "watch list"),
            ("↑↓", "scroll" if views[self._view] == "holdings" else "select"): True,
            ("/", "add"): views[self._view] != "sectors",
            ("tab", "view"): len(views) > 1,
            ("space", "resume" if self.paused else "pause"): self._is_replay(),
            ("+-", "speed"): self.pacer and not self.finished,
            ("q", "quit"): True,
        }
        return [key for key, works in keys.items() if works]


def _with_forming_bars(parts: list[Part]) -> Any:
    return next((part for part in parts if hasattr(part, "forming_bar")), None)
