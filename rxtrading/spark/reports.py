"""The counts, drops and warnings of executors, carried to the driver in a Spark accumulator."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from rxtrading.core.health import Health
from rxtrading.core.streams.scope import log


class _Report(NamedTuple):
    sender: Hashable
    number: int
    """Rises with each report of a sender. Work that Spark does twice has the same number."""
    counts: Counter[str]
    drops: Counter[str]
    left_open: Counter[str]
    market_time: int | None
    warnings: list[str]


def reports_to(session: Any, health: Health | None) -> Any:
    """An accumulator that adds to `health`. With none, drops are logged as they come."""
    return session.sparkContext.accumulator(_Inbox(health), _Joining())


@contextmanager
def reporting(reports: Any, sender: Hashable, number: int = 0) -> Iterator[Health]:
    """On an executor: send what this block counts and logs."""
    health, warnings = Health(), _Warnings()
    log.addHandler(warnings)
    try:
        yield health
    finally:
        log.removeHandler(warnings)
    figures = health.counts, health.drops, health.left_open, health.market_time
    reports.add([_Report(sender, number, *figures, warnings.messages)])


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


class _Joining:
    """How Spark adds reports: to a list on an executor, and to the inbox on the driver."""

    def zero(self, _: Any) -> list[_Report]:
        return []

    def addInPlace(self, total: Any, reports: list[_Report]) -> Any:
        total += reports
        return total


class _Inbox:
    def __init__(self, health: Health | None) -> None:
        self._health, self._monitored = health or Health(), health is not None
        self._latest: dict[Hashable, int] = {}

    def __iadd__(self, reports: list[_Report]) -> Self:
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
