"""Pages that need no network: the template, its data, and the file that holds them."""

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

FOLDER = Path(__file__).with_name("page")


def render(template: Path, **values: Any) -> str:
    """The page, with plotly.js inside it. Every value is escaped, so text stays text."""
    jinja2, plotly = require_extra("jinja2", "chart"), require_extra("plotly.offline", "chart")
    loader = jinja2.FileSystemLoader([template.parent, FOLDER])
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return str(pages.get_template(template.name).render(plotly=plotly.get_plotlyjs(), **values))


def packed(columns: Iterable[NDArray[Any]]) -> dict[str, Any]:
    """Columns of floats of one length, as `unpack` in columns.js reads them.

    The first bytes of all values come first, then the second: so they compress far better.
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


def on_clock(times: NDArray[np.int64], timezone: str | None) -> NDArray[np.float64]:
    """Milliseconds that read as the zone's clock when they are shown as UTC."""
    return ((times + clock_of(timezone).offsets_at(times)) // MILLISECOND).astype(np.float64)


def framed(page: str, height: int) -> str:
    """A page for a notebook's cell, apart from the notebook's own scripts and styles."""
    return (
        f'<iframe sandbox="allow-scripts allow-downloads" srcdoc="{html.escape(page)}" '
        f'style="width:100%;height:{height}px;border:0"></iframe>'
    )


def format_of(path: str | os.PathLike[str], what: str, *formats: str) -> str:
    """Which of `formats` the name of a file asks for. Call it before the work is done."""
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
    try:
        write_atomically(path, content)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
