"""Sector alerts: slices of the day in which a sector's orders are above normal."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any

from reactivex import compose

from rxtrading.apps.sectors.baseline import Baseline, Normal
from rxtrading.apps.sectors.gics import GicsMap, check_map
from rxtrading.apps.sectors.records import SECTOR_SLICES, SectorSlice
from rxtrading.apps.sectors.renames import RenameFile
from rxtrading.apps.sectors.slice_totals import SliceTotaller, SliceTotals, TradingHours
from rxtrading.core.columns import Burst
from rxtrading.core.errors import StateError, check_count, check_number
from rxtrading.core.limits import MAX_DURATION_DAYS
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration

_PAUSE_PER_SAVE = 20  # times as long as the last save took, so that saving never holds up a run


@described
def sector_alerts(
    gics: GicsMap,
    *,
    level: str | None = None,
    renames: str | os.PathLike[str] | None = None,
    baseline: str | os.PathLike[str] | None = None,
    hours: str = "09:30-16:00",
    timezone: str | None = "America/New_York",
    slice: Duration = "1min",
    days: int = 30,
    min_days: int = 10,
    deviations: float = 2.0,
    every_slice: bool = False,
) -> Operator[SectorSlice]:
    """Emit the slices in which a sector's ordered shares exceed mean + `deviations` × deviation.

    Args:
        level: The level of `gics` to watch, by default its broadest.
        renames: A table of `date,old,new`, which is read again whenever it changes.
        baseline: A file that keeps the learned totals between runs.
        days: Normal is taken over this many earlier trading days.
        min_days: With fewer days of history than this, nothing alerts.
        every_slice: Emit every sector of every closed slice, and not only the alerts.

    >>> from rxtrading import read_gics, read_orders
    >>> orders = read_orders("examples/data/orders-history.log", "examples/data/orders-today.log")
    >>> gics = read_gics("examples/data/gics.csv")
    >>> alert = orders.pipe(sector_alerts(gics, renames="examples/data/renames.csv")).run()
    >>> alert.sector, alert.slice, alert.shares, alert.mean
    ('Energy', 1, 2400, 600.0)

    A trading day is one with a counted order, and its slices without orders count as 0. Today is
    never part of normal. The `hours` cannot span midnight, and a `slice` is at least a second. The
    end of the input closes the current slice, under a checkpoint too.

    An ignored order is counted under the first reason that applies: `outside the day`, `resent`,
    `late` or `unmapped`. It is resent if its sender, client and id came earlier that day, and
    either of the two is a possible duplicate. At least the latest 500,000 ids are remembered.

    From a rename's date on, the new symbol is mapped and the old is not. An edit with a mistake
    gets a warning, and the earlier renames stay in force.

    The baseline is replaced atomically as slices close. A slice that is fed again replaces its
    totals, so a restart in mid-slice keeps only that slice's later orders. A file that was learned
    with other hours, zone, slice or level is refused and left as it is.
    """
    check_map(gics)
    level = level or gics.levels[0]
    sectors = gics.names(level)
    trading = TradingHours(hours, timezone, slice)
    rule = _AlertRule(days, min_days, deviations)
    settings = {**trading.settings, "level": level}
    watched = sorted(set(sectors.values()))
    path = None if baseline is None else Path(baseline)

    def totaller() -> SliceTotaller:
        return SliceTotaller(sectors, trading, RenameFile(renames).latest if renames else tuple)

    def comparison() -> _BaselineComparison:
        return _BaselineComparison(watched, rule, Baseline(settings, days), path)

    output = replace(SECTOR_SLICES, timezone=trading.settings["timezone"])
    slices: Operator[SectorSlice] = compose(
        operator(totaller), operator(comparison, lambda _: output)
    )
    return slices if every_slice else compose(slices, operator(_OnlyAlerts, Schema.unchanged))


class _OnlyAlerts(Stage):
    """A filter for alerts. It is a stage of its own, so that the console sees every slice."""

    def process(self, burst: Burst) -> Iterator[Burst]:
        yield [each for each in burst if each.alert]


@dataclass(frozen=True)
class _AlertRule:
    days: int
    min_days: int
    deviations: float

    def __post_init__(self) -> None:
        check_count("days", self.days, 2, MAX_DURATION_DAYS)
        check_count("min_days", self.min_days, 2, self.days)
        check_number("deviations", self.deviations, 0)

    def alerts(self, totals: list[float], normals: Normal, history: int) -> list[bool]:
        if history < self.min_days:
            return [False] * len(totals)
        each = zip(totals, *normals, strict=True)
        return [shares > mean + self.deviations * stdev for shares, mean, stdev in each]


class _BaselineComparison(Stage):
    """The stage that compares each closed slice with the baseline, and then adds it to that."""

    across_symbols = "a sector's baseline is over all its symbols"

    def __init__(
        self, sectors: list[str], rule: _AlertRule, baseline: Baseline, path: Path | None
    ) -> None:
        self.signature = describe_call(
            "sector_alerts",
            days=int(rule.days),
            min_days=int(rule.min_days),
            deviations=float(rule.deviations),
        )
        self._sectors, self._rule, self._baseline, self._path = sectors, rule, baseline, path
        self.paths = [path] if path else []
        self._restored: Any = None
        self._unsaved = self._warned_of_history = False
        self._next_save = 0.0

    def open(self) -> None:
        if self._path is not None:
            self._baseline.load(self._path)
            self.scope.between_batches.append(self._write_when_due)
        if self._restored is not None:
            self._baseline.restore(self._restored, "the saved state")
        if self._baseline.sectors and set(self._baseline.sectors).isdisjoint(self._sectors):
            raise StateError(
                "the baseline knows none of the map's names, so every order would alert: "
                "use the map that it was learned with, or another file as baseline="
            )

    def process(self, burst: Burst) -> Iterator[Burst]:
        for totals in burst:
            yield self._compare(totals)
        self._write_when_due()

    def finish(self) -> Iterator[Burst]:
        self._write()
        yield from ()

    def close(self) -> None:
        self._write()

    def save(self) -> Any:
        return self._baseline.contents()

    def restore(self, state: Any) -> None:
        self._restored = state

    def _compare(self, totals: SliceTotals) -> list[SectorSlice]:
        history = self._baseline.start_day(totals.day)
        normals = self._baseline.normal(totals.slice, self._sectors)
        self._baseline.record(totals.slice, totals.shares)
        self._unsaved = True
        means, stdevs = normals
        shares = list(map(totals.shares.get, self._sectors, repeat(0)))
        alerts = self._rule.alerts(shares, normals, history)
        fields = self._sectors, repeat(totals.time), repeat(totals.slice), shares, means, stdevs
        slices = list(map(tuple.__new__, repeat(SectorSlice), zip(*fields, alerts, strict=False)))
        counts = self.scope.health.counts
        counts["slices"] += 1
        counts["alerts"] += sum(alerts)
        if history < self._rule.min_days:
            counts["slices with too little history"] += 1
            if not self._warned_of_history:
                self._warned_of_history = True
                log.warning(
                    "history is too short to alert: %s has %d of the %d earlier days needed",
                    totals.day,
                    history,
                    self._rule.min_days,
                )
        return slices

    def _write_when_due(self) -> None:
        began = time.monotonic()
        if self._unsaved and began >= self._next_save:
            self._write()
            self._next_save = began + _PAUSE_PER_SAVE * (time.monotonic() - began)

    def _write(self) -> None:
        if self._unsaved and self._path is not None:
            self._unsaved = False  # first, so that a failure is raised once
            self._baseline.write(self._path)
