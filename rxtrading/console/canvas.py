"""A grid of styled cells. Frames are laid out on it, and rich turns it into escape codes."""

from collections.abc import Iterable
from itertools import groupby

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from rxtrading.core.text import printable

Span = tuple[str, str]
"""Text and its rich style."""

# Named colours follow the user's own theme, be it dark or light.
RISING, FALLING, FAST, SLOW, FAINT, ACCENT = "green", "red", "yellow", "blue", "dim", "bold cyan"
SIDES = {"buy": ("▲", "bold green"), "sell": ("▼", "bold red"), "match": ("◆", "bold magenta")}
ARTEFACT = "△", FAINT  # the Buy that lines from zero give on a symbol's first bar
_LINES = FAST, SLOW, "magenta", "cyan", "bright_yellow", "bright_blue", "bright_magenta"


def line_style(number: int) -> str:
    return _LINES[number % len(_LINES)]


class Canvas:
    """A rectangle to write on. What falls outside it is cut off."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._x = 0
        self._cells = [[" "] * width for _ in range(height)]
        self._styles = [[""] * width for _ in range(height)]

    def area(self, x: int, y: int, width: int | None = None, height: int | None = None) -> "Canvas":
        """Return a view of part of this canvas, by default all right of `x` and below `y`."""
        part = Canvas(0, 0)
        rows = slice(y, None if height is None else y + max(0, height))
        part._cells, part._styles, part._x = self._cells[rows], self._styles[rows], self._x + x
        part.width = max(0, min(self.width - x, self.width if width is None else width))
        part.height = len(part._cells)
        return part

    def put(self, x: int, y: int, text: str, style: str = "") -> int:
        """Write `text`, never as markup or control codes, and return the column after it."""
        cells = _cells_of(text)
        if 0 <= y < self.height and 0 <= x < self.width:
            room = self.width - x
            shown = cells[:room]
            if len(cells) > room and not cells[room]:
                shown[-1] = " "  # half of a wide character
            place = slice(self._x + x, self._x + x + len(shown))
            self._cells[y][place] = shown
            self._styles[y][place] = [style] * len(shown)
        return x + len(cells)

    def dot(self, x: int, y: int, glyph: str, style: str) -> None:
        """Write one narrow, trusted character. This is quicker than `put`."""
        if 0 <= y < self.height and 0 <= x < self.width:
            self._cells[y][self._x + x], self._styles[y][self._x + x] = glyph, style

    def put_right(self, end: int, y: int, text: str, style: str = "") -> None:
        """Write `text` so that it stops just before column `end`."""
        self.put(end - len(_cells_of(text)), y, text, style)

    def write(self, x: int, y: int, spans: Iterable[Span]) -> int:
        for text, style in spans:
            x = self.put(x, y, text, style)
        return x

    def titled(self, title: str, *notes: Span) -> "Canvas":
        """Draw a title and a rule on the top line, and return the area below it."""
        x = self.write(0, 0, [(title, ACCENT), *notes]) + 1
        self.put(x, 0, "─" * (self.width - x), FAINT)
        return self.area(0, 1)

    def lines_unlike(self, other: "Canvas | None") -> Iterable[int]:
        lines = range(self.height)
        if other is None or (other.width, other.height) != (self.width, self.height):
            return lines
        return [
            y
            for y in lines
            if self._cells[y] != other._cells[y] or self._styles[y] != other._styles[y]
        ]

    def segments(self, y: int) -> list[Segment]:
        segments, x = [], 0
        for style, run in groupby(self._styles[y]):
            end = x + len(list(run))
            text = "".join(self._cells[y][x:end])
            segments.append(Segment(text, Style.parse(style) if style else None))
            x = end
        return segments


def width_of(text: str) -> int:
    """Return the number of columns that `text` takes."""
    return len(_cells_of(text))


def shortened(text: str, width: int) -> str:
    """Return `text`, or as much of it as fits, with an ellipsis."""
    cells = _cells_of(text)
    if len(cells) <= width:
        return text
    keep = max(0, width - 1)
    return "".join(cells[: keep if cells[keep] else keep - 1]) + "…"


def _cells_of(text: str) -> list[str]:
    """Split text into one string a column. The second column of a wide character is empty."""
    text = printable(text)
    if text.isascii() or all(cell_len(char) == 1 for char in set(text)):
        return list(text)
    cells: list[str] = []
    for char in text:
        width = cell_len(char)
        if width:
            cells += [char, ""][:width]
        elif cells:
            cells[-1 if cells[-1] else -2] += char
    return cells
