"""Whether what passes through a run comes from a live source's history, or from its feed."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from threading import get_ident
from typing import Any

from rxtrading.core.limits import MIN_TIME


class Phase(IntEnum):
    """Where a live source is. The numbers are in saved state."""

    LIVE = 0
    WARM_UP = 1
    """The history of a job that has never seen a live tick."""
    CATCH_UP = 2
    """The history of the time for which such a job was down."""


class History:
    """A source says what its next burst is, and the parts that the burst reaches ask."""

    def __init__(self) -> None:
        self.before_reading: list[Callable[[Sequence[Any]], None]] = []
        """Hooks that get the files of a history before they are read, and may refuse them."""
        self.on_end: list[Callable[[], None]] = []
        """Hooks for when a history has been read, before the feed's first tick."""
        self.threads: dict[int, Phase] = {}
        """The phase of each thread that a live source runs on."""
        self.bars_until: dict[str, int] = {}
        """For each symbol whose warm-up is closed bars: the time of its last."""
        self.last_bar = MIN_TIME
        self.has_delivered = False
        """Whether `only_live` has passed anything on."""

    def note_bars(self, times: dict[str, int]) -> None:
        self.bars_until |= times
        self.last_bar = max([self.last_bar, *times.values()])

    def announce(self, phase: Phase) -> None:
        self.threads[get_ident()] = phase

    @property
    def is_live(self) -> bool:
        """Whether this is the run of a live source, or of its history."""
        return bool(self.threads)

    @property
    def phase(self) -> Phase:
        """That of this thread's source. A timer's thread has none, and takes any history's."""
        if (phase := self.threads.get(get_ident())) is not None:
            return phase
        return min(filter(None, self.threads.values()), default=Phase.LIVE)

    @property
    def is_passing(self) -> bool:
        return self.phase != Phase.LIVE
