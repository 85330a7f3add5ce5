"""The day, week or other period that a time falls in, on the stream's clock."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.indicators.engine.graph import Node
from rxtrading.model.schema import Schema
from rxtrading.model.time import parse_time
from rxtrading.model.timetable import timetable


@dataclass(frozen=True)
class Period:
    """The function from a time to the start of its period."""

    width: int | str
    timezone: str | None = None
    hours: str | None = None
    _latest: list[tuple[int, int]] = field(
        default_factory=lambda: [(0, 0)], init=False, compare=False, repr=False
    )

    def __call__(self, time: Any) -> int:
        time, (start, end) = nanoseconds(time), self._latest[0]
        if not start <= time < end:
            table = timetable(self.width, self.timezone, self.hours)
            start, _ = self._latest[0] = table.window(time)
        return start

    def of_all(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        if not len(times):
            return times
        labels = timetable(self.width, self.timezone, self.hours).labels(times)
        firsts = np.flatnonzero(np.concatenate([[True], labels[1:] != labels[:-1]]))
        _, one_each, which = np.unique(labels[firsts], return_index=True, return_inverse=True)
        starts = np.array(list(map(self, times[firsts[one_each]].tolist())), np.int64)
        return np.repeat(starts[which], np.diff(firsts, append=len(times)))

    def within(self, schema: Schema) -> "Period":
        """On the stream's clock, unless it was given another."""
        if self.timezone not in (None, schema.timezone):
            return self
        return replace(self, timezone=schema.timezone, hours=schema.hours)


def nanoseconds(time: Any) -> int:
    return time if isinstance(time, int) else parse_time(time)


def period_start(width: int | str, timezone: str | None) -> Node:
    """Of the period in which a bar starts, or a tick falls."""
    return Node("period", Period(width, timezone), (Node("start"),), was="{0}")
