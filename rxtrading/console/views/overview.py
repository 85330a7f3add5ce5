"""The overview's panels: new signals, coming crossovers or largest moves, and market breadth."""

import math
from itertools import islice

import numpy as np

from rxtrading.charts import figures
from rxtrading.console.canvas import FAINT, FALLING, RISING, SIDES, Canvas, shortened
from rxtrading.console.layout import PNL
from rxtrading.console.market import MarketState, gaps
from rxtrading.console.views import cell_text

_REFRESH_SECONDS = 1.0  # a ranking that changed with every frame could not be read
_MOST_NEAR = 100
_ROOM_FOR_PRICES = 32


class MarketOverview:
    """The figures that need a pass over every symbol. They are computed once a second."""

    def __init__(self, market: MarketState) -> None:
        self.nearest: list[tuple[str, float]] = []
        """Symbols whose lines are closing in on each other, with their gaps, smallest first."""
        self.leaders: list[tuple[str, float]] = []
        """The symbols with the largest pnl or change, up or down, if no lines can cross."""
        self.pnl = 0.0
        self.breadth: list[tuple[str, int, int]] = []
        """Each exchange with its rising and falling symbols, largest first."""
        self._market = market
        self._exchanges: dict[str, int] = {}
        self._exchange_of = np.empty(0, int)
        self._next_refresh = 0.0

    def refresh(self, now: float, at_once: bool) -> None:
        market = self._market
        if now < self._next_refresh and not at_once:
            return
        self._next_refresh = now + _REFRESH_SECONDS * bool(self.nearest or self.leaders)

        indices = np.flatnonzero(market.bar_counts[: len(market.names)] > 1)
        gap = gaps(market.latest(indices))
        closing = np.flatnonzero(abs(gap) < abs(gaps(market.latest(indices, back=1))))
        closest = closing[np.argsort(abs(gap[closing]))[:_MOST_NEAR]]
        names = (market.names[index] for index in indices[closest].tolist())
        self.nearest = list(zip(names, gap[closest].tolist(), strict=True))

        added = [self._exchange(name) for name in market.names[len(self._exchange_of) :]]
        self._exchange_of = np.append(self._exchange_of, np.array(added, int))
        changes = market.changes(np.arange(len(market.names)))
        moves = changes
        if market.layout.has_backtest:
            moves = market.column(PNL, np.arange(len(market.names)))
            self.pnl = float(market.holdings.pnl.sum())
        if not has_crossovers(market):
            moved = np.flatnonzero(abs(moves) > 0)
            most = moved[np.argsort(-abs(moves[moved]), kind="stable")[:_MOST_NEAR]].tolist()
            self.leaders = [(market.names[index], float(moves[index])) for index in most]
        listed, rising, falling = (
            np.bincount(self._exchange_of[chosen], minlength=len(self._exchanges)).tolist()
            for chosen in (slice(None), changes > 0, changes < 0)
        )
        largest = sorted(self._exchanges.items(), key=lambda item: -listed[item[1]])
        self.breadth = [(name, rising[at], falling[at]) for name, at in largest]

    def _exchange(self, symbol: str) -> int:
        """Return the number of a symbol's exchange, as in RDSA.NL. BRK.B names a share class."""
        stem, _, suffix = symbol.rpartition(".")
        name = suffix if stem and suffix not in ("", "A", "B", "C") else ""
        return self._exchanges.setdefault(name, len(self._exchanges))


def has_crossovers(market: MarketState) -> bool:
    return all(market.layout.lines) and not market.layout.has_backtest


def draw_newest(canvas: Canvas, market: MarketState, timezone: str | None) -> None:
    body = canvas.titled("Newest signals")
    signals = list(islice(reversed(market.newest), body.height))
    if not signals:
        body.put(0, 0, "None yet.", FAINT)
    if market.artefacts:
        body.put(0, len(signals) or 1, f"△ {market.artefacts:,} first-bar Buys", FAINT)
    for y, signal in enumerate(signals):
        arrow, style = SIDES[signal.side]
        body.put(0, y, cell_text.recent(signal.time, market.time, timezone), FAINT)
        x = max(13, body.put(6, y, f"{arrow} {signal.side.upper()} ", style))
        x = body.put(x, y, shortened(signal.symbol, body.width - x))
        close = market.close_of(signal) if body.width >= _ROOM_FOR_PRICES else math.nan
        if not math.isnan(close) and x + len(figures.price(close)) < body.width:
            body.put_right(body.width, y, figures.price(close), FAINT)


def draw_nearest(canvas: Canvas, market: MarketState, overview: MarketOverview) -> None:
    body = canvas.titled("Closest to a crossover")
    if not overview.nearest:
        body.put(0, 0, "No lines are closing in.", FAINT)
    shown = overview.nearest[: body.height]
    warming = market.warming([symbol for symbol, _ in shown])
    for y, (symbol, gap) in enumerate(shown):
        side, style = ("sell", FALLING) if gap > 0 else ("buy", RISING)
        size = "~" * warming[y] + f"{abs(gap):.{3 if abs(gap) < 0.01 else 1}%}"
        body.put(0, y, shortened(symbol, body.width - 8 - len(size)), FAINT * warming[y])
        body.put_right(body.width - 7, y, size, FAINT * warming[y])
        body.put(body.width - 6, y, f"→ {side}", FAINT if warming[y] else style)


def draw_leaders(canvas: Canvas, market: MarketState, overview: MarketOverview) -> None:
    traded = market.layout.has_backtest
    if traded:
        body = canvas.titled("Total pnl ", cell_text.signed(overview.pnl))
    else:
        body = canvas.titled("Largest changes")
    if not overview.leaders:
        body.put(0, 0, "None yet.", FAINT)
    shown = sorted(overview.leaders[: body.height], key=lambda leader: -leader[1])
    for y, (symbol, move) in enumerate(shown):
        figure = cell_text.signed(move) if traded else cell_text.percent(move)
        body.put(0, y, shortened(symbol, body.width - 12))
        body.put_right(body.width, y, *figure)


def draw_breadth(canvas: Canvas, overview: MarketOverview) -> None:
    body = canvas.titled("Rising / falling")
    shown = overview.breadth[: body.height]
    digits = max((len(str(count)) for _, *counts in shown for count in counts), default=1)
    room = max(0, body.width - 10 - 2 * digits)
    for y, (exchange, rising, falling) in enumerate(shown):
        up = round(room * rising / (rising + falling or 1))
        body.put(0, y, shortened(exchange or ("other" if len(shown) > 1 else "all"), 5))
        spans = [
            (f"▲{rising:<{digits}} ", RISING),
            ("━" * up, RISING),
            ("┅" * (room - up), FALLING if falling else FAINT),
            (f" {falling:>{digits}}▼", FALLING),
        ]
        body.write(6, y, spans)
