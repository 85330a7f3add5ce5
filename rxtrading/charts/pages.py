"""Self-contained HTML pages: rendering a template, packing its data, and writing the file."""

import base64
import html
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.errors import OutputError, ParameterError, require_extra
from rxtrading.core.system.atomic import write_atomically
from rxtrading.core.time import MILLISECOND
from rxtrading.io.sinks.output_file import as_output_error

FOLDER = Path(__file__).with_name("page")


def render(template: Path, **values: Any) -> str:
    """Render a page with plotly.js embedded. Every value is escaped."""
    jinja2, plotly = require_extra("jinja2", "chart"), require_extra("plotly.offline", "chart")
    loader = jinja2.FileSystemLoader([template.parent, FOLDER])
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return str(pages.get_template(template.name).render(plotly=plotly.get_plotlyjs(), **values))


def packed(columns: Iterable[NDArray[Any]]) -> dict[str, Any]:
    """Compress float columns of equal length for `unpack` in columns.js.

    The first bytes of all values are stored together, then the second bytes and so on, since that
    compresses far better.
    """
    arrays = [np.ascontiguousarray(column, f"<f{column.itemsize}") for column in columns]
    planes = b"".join(
        array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes() for array in arrays
    )
    return {
        "length": len(arrays[0]),
        "sizes": [array.itemsize for array in arrays],
        "bytes": base64.b64encode(zlib.compress(planes, 1)).decode(),
    }


def compact(line: NDArray[Any]) -> NDArray[Any]:
    """Return a computed line at half the size, if that keeps the seven digits that a page shows."""
    return line if (abs(line) >= 1e4).any() else line.astype(np.float32)


def on_clock(times: NDArray[np.int64], timezone: str | None) -> NDArray[np.float64]:
    """Return milliseconds that show the zone's local time when they are read as UTC."""
    return ((times + clock_of(timezone).offsets_at(times)) // MILLISECOND).astype(np.float64)


def framed(page: str, height: int) -> str:
    """Wrap a page in an iframe, which isolates it from a notebook's scripts and styles."""
    return (
        f'<iframe sandbox="allow-scripts allow-downloads" srcdoc="{html.escape(page)}" '
        f'style="width:100%;height:{height}px;border:0"></iframe>'
    )


def format_of(path: str | os.PathLike[str], what: str, *formats: str) -> str:
    """Return which of `formats` a path asks for, and refuse early one that cannot be written."""
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(f"{what} must be a file's path, not {type(path).__name__}")
    file = Path(path)
    format = file.suffix.lower().removeprefix(".")
    if format not in formats:
        *others, last = (f".{each}" for each in formats)
        endings = f"{', '.join(others)} or {last}" if others else last
        raise ParameterError(f"{what} must end in {endings}, not {str(path)!r}")
    if not file.parent.is_dir():
        raise OutputError(f"cannot write {file}: there is no folder {file.parent}")
    for module in ("jinja2", "plotly") if format == "html" else ("matplotlib",):
        require_extra(module, "chart")
    return format


def save(path: str | os.PathLike[str], content: bytes) -> None:
    with as_output_error(path):
        write_atomically(path, content)
