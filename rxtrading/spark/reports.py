"""The counts, drops and warnings of executors, carried to the driver in a Spark accumulator."""

import logging
import sys
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple, Self

from rxtrading.core.health import Health
from rxtrading.core.streams.scope import log


class _TaskReport(NamedTuple):
    sender: Hashable
    number: int
    """A sequence number for each sender. A task that Spark runs twice repeats its number."""
    counts: Counter[str]
    drops: Counter[str]
    left_open: Counter[str]
    market_time: int | None
    warnings: list[str]


def reports_to(session: Any, health: Health | None) -> Any:
    """Return an accumulator that adds to `health`. Without one, drops are logged as they come."""
    return session.sparkContext.accumulator(_DriverTotals(health), _ReportAccumulator())


@contextmanager
def reporting(reports: Any, sender: Hashable, number: int = 0) -> Iterator[Health]:
    """On an executor, send the driver what this block counts and logs."""
    health, warnings = Health(), BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    log.addHandler(warnings)
    try:
        yield health
    finally:
        log.removeHandler(warnings)
    figures = health.counts, health.drops, health.left_open, health.market_time
    messages = [record.getMessage() for record in warnings.buffer]
    reports.add([_TaskReport(sender, number, *figures, messages)])


class _ReportAccumulator:
    """The rule by which Spark adds reports: to a list on an executor, to totals on the driver."""

    def zero(self, _: Any) -> list[_TaskReport]:
        return []

    def addInPlace(self, total: Any, reports: list[_TaskReport]) -> Any:
        total += reports
        return total


class _DriverTotals:
    """The accumulator's value on the driver. It counts each report once."""

    def __init__(self, health: Health | None) -> None:
        self._health, self._monitored = health or Health(), health is not None
        self._latest: dict[Hashable, int] = {}

    def __iadd__(self, reports: list[_TaskReport]) -> Self:
        health = self._health
        dropped = health.drops.total()
        for report in reports:
            if report.number > self._latest.get(report.sender, -1):
                self._latest[report.sender] = report.number
                health.counts.update(report.counts)
                health.drops.update(report.drops)
                health.left_open.update(report.left_open)
                if report.market_time is not None:
                    health.market_time = max(report.market_time, health.market_time or 0)
                for message in report.warnings:
                    log.warning("%s", message)
        if not self._monitored and health.drops.total() > dropped:
            log.warning("dropped so far: %s", health.describe_drops())
        return self
