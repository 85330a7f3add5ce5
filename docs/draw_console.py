"""Make console.svg: `python docs/draw_console.py [FILE]`. It is a frame of the synthetic market."""

import sys
from contextlib import suppress
from html import escape
from pathlib import Path

from rich.style import Style
from rich.terminal_theme import TerminalTheme

from rxtrading import breakouts, synthetic_market
from rxtrading.console.dashboard import Dashboard
from rxtrading.core.streams.scope import Scope, Stopped

COLUMNS, LINES = 132, 40
EVENTS, SELECTED = 7_750_000, 7  # a moment and a row whose chart has a Buy and a Sell
WIDE, HIGH, MARGIN = 9, 18, 14  # a cell and the border, in pixels
COLOURS = "0d1117 f85149 3fb950 e3b341 58a6ff bc8cff 39c5cf d0d7de"
PALETTE = [tuple(bytes.fromhex(colour)) for colour in COLOURS.split()]
THEME = TerminalTheme(PALETTE[0], PALETTE[7], PALETTE)

# Terminals draw these themselves, to fill the cell, where a font would leave gaps.
SHAPES = {
    **{
        block: [(0, HIGH - HIGH * n / 8, WIDE, HIGH * n / 8)]
        for n, block in enumerate("▁▂▃▄▅▆▇█", 1)
    },
    "▀": [(0, 0, WIDE, 9)],
    "│": [(4, 0, 1, HIGH)],
    "╵": [(4, 0, 1, 9)],
    "╷": [(4, 9, 1, 9)],
    "─": [(0, 9, WIDE, 1)],
    "━": [(0, 8, WIDE, 3)],
    "┅": [(0, 8, 2, 3), (3, 8, 2, 3), (6, 8, 2, 3)],
    "┈": [(0, 9, 2, 1), (4.5, 9, 2, 1)],
    "┤": [(4, 0, 1, HIGH), (0, 9, 4, 1)],
}
DOTS = [(1, 1), (1, 5.5), (1, 10), (5.5, 1), (5.5, 5.5), (5.5, 10), (1, 14.5), (5.5, 14.5)]
for bits in range(256):
    SHAPES[chr(0x2800 + bits)] = [(*dot, 2.4, 2.4) for n, dot in enumerate(DOTS) if bits >> n & 1]


def box(x, y, width, height):
    return f"M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z"


def elements(text, style, x, y):
    """One run of cells in one style."""
    ink = style.color.get_truecolor(THEME) if style.color else THEME.foreground_color
    paper = style.bgcolor.get_truecolor(THEME, False) if style.bgcolor else THEME.background_color
    if style.reverse:
        ink, paper = paper, ink
    if paper != THEME.background_color:
        yield f'<path fill="{paper.hex}" d="{box(x, y, WIDE * len(text), HIGH)}"/>'
    paint = f'fill="{ink.hex}"' + ' opacity=".55"' * bool(style.dim)
    cells = [(x + WIDE * at, char) for at, char in enumerate(text) if char != " "]
    shapes = [
        box(at + dx, y + dy, *size) for at, char in cells for dx, dy, *size in SHAPES.get(char, ())
    ]
    if shapes:
        edges = ' shape-rendering="crispEdges"' * (max(text) < "\u2800")  # no seams in a candle
        yield f'<path {paint}{edges} d="{"".join(shapes)}"/>'
    if letters := {at: char for at, char in cells if char not in SHAPES}:
        paint += ' font-weight="bold"' * bool(style.bold)
        places, words = " ".join(map(str, letters)), escape("".join(letters.values()))
        yield f'<text {paint} x="{places}" y="{y + 14}">{words}</text>'


def svg(lines, columns):
    """Lines of rich segments as a picture that loads nothing, not even a font."""
    width, height = columns * WIDE + 2 * MARGIN, len(lines) * HIGH + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-size="14.5" '
        'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">',
        "<title>The rxtrading console on the synthetic market</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{THEME.background_color.hex}"/>',
    ]
    for row, segments in enumerate(lines):
        x = MARGIN
        for text, style, _ in segments:
            parts += elements(text, style or Style(), x, MARGIN + row * HIGH)
            x += WIDE * len(text)
    return "\n".join([*parts, "</svg>\n"])


def frame():
    """The console on the demo's market and query, after that many events."""
    scope = Scope()
    dashboard = Dashboard(scope, [], None, "synthetic market", lines=("ema_38", "ema_100"))
    scope.run.on_burst.append(dashboard.watch)

    def between_batches():
        if scope.health.counts["events"] >= EVENTS:
            scope.run.stopping.set()

    scope.between_batches.append(between_batches)
    dashboard.draw(COLUMNS, LINES)  # the rate is measured from frame to frame
    with scope.subscribing(), suppress(Stopped):
        synthetic_market(12_000_000).pipe(breakouts()).subscribe()
    dashboard.draw(COLUMNS, LINES)
    for _ in range(SELECTED):
        dashboard.press("down")
    return dashboard.draw(COLUMNS, LINES)


if __name__ == "__main__":
    frame()  # loads the kernels, which the rate in the picture should not include
    canvas = frame()
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("console.svg")
    path.write_text(svg([canvas.segments(y) for y in range(LINES)], COLUMNS), encoding="utf-8")
