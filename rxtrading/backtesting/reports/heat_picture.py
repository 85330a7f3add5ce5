"""A heat map as a PNG or SVG file."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rxtrading.backtesting.reports.heat_drawing import Drawing
from rxtrading.charts.layout import FAINT
from rxtrading.charts.picture import image

_MOST_LABELS = 24  # on an axis


def heat_picture(drawing: Drawing, format: str) -> bytes:
    """Return the bytes of the image file."""
    return image(lambda: _figure_of(drawing), format)


def _figure_of(drawing: Drawing) -> Figure:
    rows, across, panels = drawing.rows, drawing.across, drawing.panels
    longest = max(len(text) for panel in panels for row in panel.texts for text in row)
    width, height = 7.0, 6.0  # of a panel, in inches
    if drawing.has_text:
        width, height = len(across.labels) * (0.25 + 0.08 * longest), len(rows.labels) * 0.35
    size = max(len(panels) * (width + 1), 8), height + 2
    figure = Figure(figsize=size, dpi=120, layout="constrained")
    figure.suptitle(drawing.title, fontweight="bold")
    figure.supxlabel(drawing.caption, color=FAINT, fontsize=9)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.imshow(np.array(panel.colours, np.uint8), aspect="auto", interpolation="nearest")
        axes.set(title=panel.title, xlabel=across.name, ylabel=rows.name, frame_on=False)
        is_crowded = max(map(len, across.labels)) > longest + 2 or not drawing.has_text
        axes.set_xticks(*_ticks(across.labels), rotation=90 * is_crowded)
        axes.set_yticks(*_ticks(rows.labels))
        axes.tick_params(length=0, labelleft=True, labelright=False)
        axes.grid(False)
        for row, texts in enumerate(panel.texts if drawing.has_text else ()):
            for column, text in enumerate(texts):
                axes.text(column, row, text, ha="center", va="center", fontsize=9)
        if drawing.best is not None:
            corner = drawing.best[1] - 0.5, drawing.best[0] - 0.5
            axes.add_patch(Rectangle(corner, 1, 1, fill=False, linewidth=1.5, clip_on=False))
    return figure


def _ticks(labels: list[str]) -> tuple[Any, list[str]]:
    step = -(-len(labels) // _MOST_LABELS)
    return range(0, len(labels), step), labels[::step]
