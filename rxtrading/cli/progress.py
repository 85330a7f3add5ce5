"""A progress bar on standard error, for runs that turn out to be long."""

import sys
import time
from typing import Any

from rxtrading.core.streams.scope import Scope

_DELAY, _INTERVAL = 1.0, 0.1


class ProgressBar:
    """Repaints between batches, so that it needs no thread."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._due = time.monotonic() + _DELAY
        self._bar: Any = None
        scope.between_batches.append(self._repaint)

    def _repaint(self) -> None:
        health = self._scope.health
        if time.monotonic() < self._due or health.progress is None:
            return
        self._due = time.monotonic() + _INTERVAL
        if self._bar is None:
            self._start()
        read = f"{health.counts['events']:,} events"
        self._bar.update(self._task, completed=health.progress, description=read, refresh=True)

    def _start(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        self._bar = Progress(
            console=Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task = self._bar.add_task("", total=1)
        self._bar.start()
        self._scope.on_close(self._bar.stop)
