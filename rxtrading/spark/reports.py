"""The counts, drops and warnings of executors, carried to the driver in a Spark accumulator."""

import logging
import sys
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
    health: Health
    warnings: list[str]


def reports_to(session: Any, health: Health | None) -> Any:
    """Return an accumulator that adds to `health`. Without one, drops are logged as they come."""
    from pyspark.accumulators import AddingAccumulatorParam

    # An executor adds its reports to an empty tuple, and the driver adds those to its totals.
    return session.sparkContext.accumulator(_DriverTotals(health), AddingAccumulatorParam(()))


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
    messages = [record.getMessage() for record in warnings.buffer]
    reports.add((_TaskReport(sender, number, health, messages),))


class _DriverTotals:
    """The accumulator's value on the driver. It counts each report once."""

    def __init__(self, health: Health | None) -> None:
        self._health, self._monitored = health or Health(), health is not None
        self._latest: dict[Hashable, int] = {}

    def __iadd__(self, reports: tuple[_TaskReport, ...]) -> Self:
        health = self._health
        dropped = health.drops.total()
        for sender, number, counted, warnings in reports:
            if number > self._latest.get(sender, -1):
                self._latest[sender] = number
                health.counts.update(counted.counts)
                health.drops.update(counted.drops)
                health.left_open.update(counted.left_open)
                if counted.market_time is not None:
                    health.market_time = max(counted.market_time, health.market_time or 0)
                for message in warnings:
                    log.warning("%s", message)
        if not self._monitored and health.drops.total() > dropped:
            log.warning("dropped so far: %s", health.describe_drops())
        return self
