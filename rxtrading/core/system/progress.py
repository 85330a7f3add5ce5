"""A progress bar on standard error, for runs that take a moment."""

import sys
import time
from typing import Any

_DELAY, _INTERVAL = 1.0, 0.1  # seconds


class ProgressBar:
    """A bar that shows only on a terminal. It has no thread, so its caller repaints it."""

    def __init__(self) -> None:
        self._is_on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due = time.monotonic() + _DELAY
        self._bar: Any = None

    def show(self, share: float | None, description: str) -> None:
        """Show what `share` of the work is done, from 0 to 1, or `None` if that is unknown."""
        if not self._is_on_terminal or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _INTERVAL
        if self._bar is None:
            self._start()
        bar = self._bar
        if share is None or not any(it.total and it.completed <= share for it in bar.tasks):
            for task in bar.task_ids:  # a new phase, whose pace says nothing of the last one's
                bar.remove_task(task)
            bar.add_task(description, total=None if share is None else 1)
        bar.update(bar.task_ids[0], completed=share, description=description, refresh=True)

    def close(self) -> None:
        """Remove the bar, and show the cursor again."""
        if self._bar is not None:
            self._bar.stop()

    def _start(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True, soft_wrap=True)
        console.width -= 2  # or an echoed ^C would start a new line, and the bar would stay
        self._bar = Progress(
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._bar.start()
