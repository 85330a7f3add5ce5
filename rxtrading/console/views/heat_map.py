"""The heat map of sectors by slice, which shows how far each is from normal."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from itertools import islice

from rxtrading.apps.sectors.records import SectorSlice
from rxtrading.charts import figures
from rxtrading.console.canvas import ACCENT, FAINT, Canvas, Span, shortened, width_of

_SLICES = 400
_BOUNDS = (-1.0, -0.25, 0.25, 1.0, 2.0)  # deviations from normal, between one shade and the next
# Normal is a quiet grey. Without colour, the height of the glyph tells the shades apart.
_SHADES = list(zip("▁▂▃▅▆█", (f"color({n})" for n in (33, 24, 239, 137, 214, 202)), strict=True))
_ALERT = "▲", "bold color(231) on color(160)"
_NO_NORMAL = "-", FAINT
_FIGURES = 24  # columns for the latest slice's shares, normal and deviation
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class SectorHistory:
    """The latest slices of each sector, and the latest alerts."""

    def __init__(self) -> None:
        self.slices: dict[str, deque[SectorSlice]] = {}
        self.alerts: deque[SectorSlice] = deque(maxlen=100)
        self._chosen: str | None = None

    @property
    def selected(self) -> int:
        """The row of the sector that the user chose, or else of the latest alert."""
        name = self._chosen or (self.alerts[-1].sector if self.alerts else None)
        return 0 if name is None else sorted(self.slices).index(name)

    def add(self, slices: Sequence[SectorSlice]) -> None:
        for piece in slices:
            known = self.slices.setdefault(piece.sector, deque(maxlen=_SLICES))
            if not known or piece.time > known[-1].time:  # several operators may show it
                known.append(piece)
                if piece.alert:
                    self.alerts.append(piece)

    def move(self, steps: int) -> None:
        if names := sorted(self.slices):
            self._chosen = names[max(0, min(self.selected + steps, len(names) - 1))]


def draw_sectors(
    canvas: Canvas, sectors: SectorHistory, timezone: str | None, colour: bool
) -> None:
    """Draw the heat map, the selected sector's totals if there is room, and the alerts."""
    if not sectors.slices:
        canvas.titled("Sectors").put(1, 1, "No slice has closed yet.", FAINT)
        return
    rows = max(1, min(len(sectors.slices), canvas.height - 7))
    label = min(26, max(map(width_of, sectors.slices)) + 2)
    step = 2 if canvas.width >= 120 else 1
    count = max(1, (canvas.width - label - _FIGURES) // step)
    latest = {name: list(known)[-count:] for name, known in sorted(sectors.slices.items())}
    times = sorted({piece.time for pieces in latest.values() for piece in pieces})[-count:]
    columns = {time: label + at * step for at, time in enumerate(times)}

    key = [_cell(shade, colour, 1) for shade in _SHADES]
    body = canvas.titled(
        "Sectors", ("  quiet ", FAINT), *key, (" busy  ", FAINT), _ALERT, (" alert", FAINT)
    )
    canvas.put_right(canvas.width, 0, "  shares  normal      σ", FAINT)
    top = max(0, min(sectors.selected - rows // 2, len(latest) - rows))
    for y, (name, pieces) in enumerate(islice(latest.items(), top, top + rows)):
        selected = top + y == sectors.selected
        body.put(0, y, "▸" * selected, ACCENT)
        body.put(1, y, shortened(name, label - 2), "bold reverse" * selected)
        for piece in pieces:
            body.put(columns.get(piece.time, -1), y, *_cell(_shade(piece), colour, step))
        for end, text in zip((15, 7, 0), _figures(pieces[-1]), strict=True):
            body.put_right(body.width - end, y, text, "bold red" * pieces[-1].alert)
    free = 0
    for piece in max(latest.values(), key=len):
        if (piece.slice % 10 == 0 or len(times) < 10) and columns.get(piece.time, -1) >= free:
            when = figures.moment(piece.time, timezone)
            free = body.put(columns[piece.time], rows, f"╵{when}", FAINT) + 1

    rest = body.area(0, rows + 1)
    if rest.height >= 14:
        name, height = list(latest)[sectors.selected], rest.height * 3 // 5
        _draw_totals(rest.area(0, 0, height=height - 1), latest[name], columns, step)
        rest = rest.area(0, height)
    _draw_alerts(rest, sectors.alerts, label, timezone)


def _deviations(piece: SectorSlice) -> float | None:
    if piece.mean is None or piece.stdev is None:
        return None
    excess = piece.shares - piece.mean
    return excess / piece.stdev if piece.stdev else math.copysign(math.inf, excess) if excess else 0


def _shade(piece: SectorSlice) -> Span:
    deviations = _deviations(piece)
    if piece.alert or deviations is None:
        return _ALERT if piece.alert else _NO_NORMAL
    return _SHADES[bisect_left(_BOUNDS, deviations)]


def _cell(shade: Span, colour: bool, width: int) -> Span:
    glyph, style = shade
    if shade is _ALERT:
        return glyph.ljust(width), style if colour else "bold"
    return ("▇" if colour and shade is not _NO_NORMAL else glyph) * width, style


def _figures(piece: SectorSlice) -> tuple[str, str, str]:
    deviations = _deviations(piece)
    return (
        figures.amount(piece.shares),
        figures.NOTHING if piece.mean is None else figures.amount(piece.mean),
        figures.NOTHING if deviations is None else f"{deviations:+.{int(abs(deviations) < 100)}f}",
    )


def _draw_totals(
    canvas: Canvas, pieces: list[SectorSlice], columns: dict[int, int], step: int
) -> None:
    """Draw each slice's shares as a column under its cell of the map, with a dash at normal."""
    body = canvas.titled(shortened(pieces[0].sector, 40), ("  shares a slice, ─ normal", FAINT))
    most = max(max(piece.shares, piece.mean or 0) for piece in pieces) or 1.0
    axis = min(columns.values()) - 1
    body.put_right(axis, 0, figures.amount(most), FAINT)
    body.put_right(axis, body.height - 1, "0", FAINT)
    for piece in pieces:
        x, eighths = columns.get(piece.time, -step), round(piece.shares / most * body.height * 8)
        style = "color(160)" if piece.alert else _shade(piece)[1]
        for y in range(math.ceil(eighths / 8)):
            body.dot(x, body.height - 1 - y, _EIGHTHS[min(8, eighths - 8 * y)], style)
        if piece.mean is not None:
            y = max(0, body.height - 1 - int(piece.mean / most * body.height))
            body.dot(x + step - 1, y, "─", "bold")


def _draw_alerts(
    canvas: Canvas, alerts: deque[SectorSlice], label: int, timezone: str | None
) -> None:
    body = canvas.titled("Alerts")
    if not alerts:
        body.put(0, 0, "None yet.", FAINT)
    for y, alert in enumerate(islice(reversed(alerts), body.height)):
        shares, normal, deviations = _figures(alert)
        x = body.put(0, y, figures.moment(alert.time, timezone, "%d %b %H:%M "), FAINT)
        body.write(x, y, [("▲ ", "bold red"), (shortened(alert.sector, label - 2), "bold")])
        spans = [(f"{shares:>7}", ""), (" shares, normal ", FAINT), (f"{normal:>6}", "")]
        body.write(x + label, y, [*spans, (f"{deviations:>7} σ", "red")])
