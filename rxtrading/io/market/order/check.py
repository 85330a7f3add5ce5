"""What the checks of ticks, quotes and bars share: their interface and their saved state."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import DAY
from rxtrading.core.timetable import Times
from rxtrading.io.market.events.converter import Reporter
from rxtrading.io.market.spec import ReadSpec

NEVER = MIN_TIME - 4000 * DAY

Locate = Callable[[int], str]
"""A function from a row of a batch to its file and line, for messages."""


class Checked(NamedTuple):
    """The events above the first row that is out of order, and that row and its error, if any."""

    events: Columns
    stop: int | None = None
    error: InputError | None = None


class OrderCheck:
    """Follows each symbol's events from batch to batch, and from one table to the next."""

    blank: ClassVar[NDArray[Any]] = np.empty(0)
    """The row of `_latest` for a symbol that has had no event."""
    looks_ahead = False
    """Whether `check` needs the bars that come next, because they may cut a bar short."""

    def __init__(
        self, spec: ReadSpec, symbols: Symbols, reporter: Reporter, saved: Any = None
    ) -> None:
        self._spec, self._symbols, self._reporter = spec, symbols, reporter
        names, latest, progress = saved or ([], None, None)
        symbols.extend(names)
        self._latest = self.blank[:0] if latest is None else np.array(latest)
        """By symbol: the start of its latest bar, or the prices and sizes of its latest quote."""
        self._progress: Times = (
            np.empty((3, 0), np.int64) if progress is None else np.array(progress)
        )
        """By symbol: its last tick's time, the time that it has reached, and its ticks behind."""

    def save(self) -> Any:
        if not (count := max(len(self._latest), self._progress.shape[1])):
            return None
        arrays = (array if array.size else None for array in (self._latest, self._progress))
        return self._symbols.names[:count], *arrays

    def check(self, events: Columns, where: Locate, ahead: Sequence[Columns] = ()) -> Checked:
        """Accept the events as far as they are in order. There must be at least one."""
        raise NotImplementedError

    def check_all(self, events: Columns, where: Locate, ahead: Sequence[Columns] = ()) -> Columns:
        """Accept all the events, or else raise and leave the state as it was."""
        if not len(events):
            return events
        before = self._latest.copy(), self._progress.copy()
        events, _, error = self.check(events, where, ahead)
        if error:
            self._latest, self._progress = before
            raise error
        return events

    def finish(self, name: str) -> None:
        """Raise if the input, whose last table has this name, has ended out of order."""

    def _add_new_symbols(self) -> None:
        if (new := len(self._symbols) - len(self._latest)) > 0:
            self._latest = np.concatenate([self._latest, self.blank.repeat(new, axis=0)])
