"""A portfolio's equity and holdings, as two panels of the overview and as a view of their own."""

import numpy as np

from rxtrading.charts import figures
from rxtrading.console.canvas import ACCENT, FAINT, Canvas, Span, shortened, width_of
from rxtrading.console.holdings import Floats, Holdings, Indices
from rxtrading.console.market import MarketState
from rxtrading.console.views import cell_text
from rxtrading.console.views.chart import AXIS_WIDTH, draw_values
from rxtrading.console.views.watch_list import sparkline
from rxtrading.core.time import DAY, SECOND

_TITLES = "units", "close", "value", "weight", "pnl"
_LONGEST_NAME, _NOTE_WIDTH = 18, 17
_PNL_WIDTH, _ROOM_FOR_PNL = 11, 24


def draw_equity(canvas: Canvas, holdings: Holdings) -> None:
    """Draw the equity, its curve as a sparkline, and then as many totals as fit."""
    body = canvas.titled("Equity ", (cell_text.money(holdings.equity), "bold"))
    x = body.write(0, 0, [_gain(holdings), (" ", "")])
    body.put(x, 0, *sparkline(_sampled(holdings.curve()[:, 1], body.width - x)))
    cash, gross, net = _totals(holdings)
    body.write(0, 1, [*gross, (" ", ""), *net])
    body.write(0, 2, cash)


def draw_largest(canvas: Canvas, market: MarketState) -> None:
    """Draw the largest holdings, each with its share of the equity and its symbol's pnl."""
    holdings = market.holdings
    held = holdings.held()
    body = canvas.titled("Holdings ", (f"{len(held):,}", "bold"))
    if not len(held):
        body.put(0, 0, "None.", FAINT)
    end = body.width - _PNL_WIDTH * (body.width >= _ROOM_FOR_PNL)
    for y, index in enumerate(held[: body.height].tolist()):
        share = cell_text.share(holdings.shares(holdings.values(index)))
        body.put(0, y, shortened(market.names[index], end - 7))
        body.put_right(end, y, share)
        if end < body.width:
            body.put_right(body.width, y, *cell_text.signed(holdings.pnl[index]))


def draw_portfolio(canvas: Canvas, market: MarketState, top: int, timezone: str | None) -> int:
    """Draw the equity curve, and the holdings from number `top` on. Return the `top` that fits."""
    holdings = market.holdings
    held, notes = holdings.held(), [(cell_text.money(holdings.equity), "bold"), (" ", "")]
    notes += [_gain(holdings)]
    for total in _totals(holdings):
        notes += [("  ", ""), *total]
    body = canvas.titled("Equity ", *notes)
    height = max(body.height - len(held) - 3, body.height * 2 // 5)
    _draw_curve(body.area(0, 0, height=height), holdings, timezone)
    return _draw_table(body.area(0, height), market, held, top, timezone)


def _draw_curve(canvas: Canvas, holdings: Holdings, timezone: str | None) -> None:
    (starts, equities), width = holdings.curve().T, canvas.width - AXIS_WIDTH
    if not len(starts):
        canvas.put(1, 1, "No window has closed yet.", FAINT)
        return
    spacing = (width - 1) / max(1, len(equities) - 1)
    draw_values(canvas.area(0, 0, height=canvas.height - 1), equities[:, None], spacing)
    form = "%d %b %Y" if starts[-1] - starts[0] >= 2 * DAY else "%d %b %H:%M"
    first, last = (figures.moment(start, timezone, form) for start in starts[[0, -1]].tolist())
    canvas.put(0, canvas.height - 1, "╵" + first, FAINT)
    if len(starts) > 1:
        canvas.put_right(width, canvas.height - 1, last + "╵", FAINT)


def _draw_table(
    canvas: Canvas, market: MarketState, held: Indices, top: int, timezone: str | None
) -> int:
    """Draw a line for each holding, and two with which the pnl adds up to the gain in equity."""
    holdings, room = market.holdings, canvas.height - 3
    top = max(0, min(top, len(held) - room))
    shown = held[top : top + room]
    values, latest = holdings.values(shown), int(holdings.ends.max())
    lines = []
    for index, value in zip(shown.tolist(), values.tolist(), strict=True):
        end = int(holdings.ends[index])
        since = figures.moment(end - SECOND, timezone, "%d %b") * (latest - end >= DAY)
        prices = [(figures.price(each[index]), "") for each in (holdings.units, holdings.closes)]
        cells = [*prices, *_worth(holdings, value), cell_text.signed(holdings.pnl[index])]
        lines.append(((market.names[index], "bold"), cells, since and f"last bar {since}"))
    net, gain = float(holdings.values(held).sum()), holdings.equity - holdings.first_equity
    blank = [("", "")] * 2
    others = (
        [*blank, *_worth(holdings, net - values.sum())] if len(shown) < len(held) else blank * 2
    )
    rest = holdings.pnl.sum() - holdings.pnl[shown].sum()
    lines.append((("others", FAINT), [*others, cell_text.signed(round(rest, 2))], ""))
    lines.append((("total", ACCENT), [*blank, *_worth(holdings, net), cell_text.signed(gain)], ""))

    title = "Holdings" if len(shown) == len(held) else f"Holdings {top + 1}/{len(held)}"
    x = min(_LONGEST_NAME, max(len(title), *(width_of(name) for (name, _), *_ in lines)))
    lines.insert(0, ((title, ACCENT), [(name, FAINT) for name in _TITLES], ""))
    columns = zip(*(cells for _, cells, _ in lines), strict=True)
    widths = np.array([max(len(text) for text, _ in column) for column in columns])
    gap = np.clip((canvas.width - x - widths.sum() - _NOTE_WIDTH) // len(widths), 1, 4)
    ends = (x + np.cumsum(widths + gap)).tolist()
    for y, ((name, style), cells, note) in enumerate(lines):
        canvas.put(0, y, shortened(name, x), style)
        for end, cell in zip(ends, cells, strict=True):
            canvas.put_right(end, y, *cell)
        canvas.put(ends[-1] + 2, y, note * (ends[-1] + _NOTE_WIDTH <= canvas.width), "yellow")
    return top


def _worth(holdings: Holdings, value: float) -> list[Span]:
    return [(cell_text.money(value), ""), (cell_text.share(holdings.shares(value)), "")]


def _gain(holdings: Holdings) -> Span:
    if holdings.equity <= 0:
        return "ruined", "bold red"
    return cell_text.percent(holdings.equity / holdings.first_equity - 1)


def _totals(holdings: Holdings) -> list[list[Span]]:
    """Return the cash, and the gross and the net exposure, each with its label."""
    values = holdings.values(holdings.held())
    texts = {
        "cash": cell_text.money(holdings.equity - values.sum()),
        "gross": cell_text.share(holdings.shares(abs(values).sum()), 0),
        "net": cell_text.share(holdings.shares(values.sum()), 0),
    }
    return [[(f"{label} ", FAINT), (text, "")] for label, text in texts.items()]


def _sampled(values: Floats, count: int) -> Floats:
    """Return at most `count` evenly spaced values, with the first and the last."""
    count = max(0, min(count, len(values)))
    return values.take(np.linspace(0, len(values) - 1, count).round().astype(int))
