"""Whether what passes through a run comes from a live source's history, or from its feed."""

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

from rxtrading.core.limits import MIN_TIME


class History:
    """A source says what its next burst is, and the parts that the burst reaches ask."""

    def __init__(self) -> None:
        self.before_reading: list[Callable[[Sequence[Any]], None]] = []
        """Hooks that get the files of a history before they are read, and may refuse them."""
        self.on_end: list[Callable[[], None]] = []
        """Hooks for when a history has been read, before the feed's first tick."""
        self.threads: dict[int, bool] = {}
        """For each thread that a live source runs on: whether it is passing on history."""
        self.bars_until: dict[str, int] = {}
        """For each symbol whose history is closed bars: the time of its last."""
        self.last_bar = MIN_TIME

    def note_bars(self, times: dict[str, int]) -> None:
        self.bars_until |= times
        self.last_bar = max([self.last_bar, *times.values()])

    def announce(self, is_history: bool) -> None:
        self.threads[get_ident()] = is_history

    @property
    def is_live(self) -> bool:
        """Whether this is the run of a live source, or of its history."""
        return bool(self.threads)

    @property
    def is_passing(self) -> bool:
        return self.threads.get(get_ident(), any(self.threads.values()))
