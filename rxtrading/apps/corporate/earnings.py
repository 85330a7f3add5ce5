"""Twelve months' earnings for each End Of Day, its P/E, and the P/E of its industry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from functools import cache
from statistics import median
from typing import Any, NamedTuple

from reactivex import compose

from rxtrading.apps.corporate.records import (
    EARNING,
    END_OF_DAY,
    FIELDS_OF,
    VALUATIONS,
    CorporateRecord,
    Valuation,
    chosen_rules,
)
from rxtrading.apps.sectors.gics import GicsMap, check_map
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.operators.keyed_scan import KeyedScan

EARNINGS_RULES = {
    1: "One report of 12 months",
    2: "Two reports of 6 months",
    3: "Two reports of 3 months, then one of 6",
    4: "A report of 3 months, then one of 9",
    5: "Four reports of 3 months",
    6: "A report of 9 months, then one of 3",
    7: "Any other reports that chain to 12 months",
}
MAX_REPORTS = 64
MAX_VALUATIONS = 10_000_000

_RULE_OF = {(12,): 1, (6, 6): 2, (3, 3, 6): 3, (3, 9): 4, (3, 3, 3, 3): 5, (9, 3): 6}
_OTHER = 7
_ENDINGS = {shape[cut:] for shape in _RULE_OF for cut in range(len(shape))}
_MONTH_DAYS = 365.25 / 12
_LEEWAY_DAYS = 8  # months differ in length, and a fiscal quarter may have 12, 13 or 14 weeks


@saved_as("EarningsReport")
class _Report(NamedTuple):
    end: date
    months: int
    value: Decimal

    def follows(self, earlier: "_Report") -> bool:
        return abs((self.end - earlier.end).days - self.months * _MONTH_DAYS) <= _LEEWAY_DAYS


_Chain = tuple[_Report, ...]  # oldest first
_Earnings = tuple[list[_Report], _Chain]  # a symbol's reports as they arrived, and its latest year


@described
def price_earnings(
    gics: GicsMap | None = None, *, level: str | None = None, rules: Iterable[int] | None = None
) -> Operator[Valuation]:
    """Emit a `Valuation` for each End Of Day among corporate records.

    A report is worth its amount times 10 to the power of its scaling factor, which is 0 if empty.
    The earnings are the sum of a chain of reports that covers exactly 12 months, from those before
    the End Of Day. The chain that ends latest is used, and of two such the one with fewer reports.
    A report follows another if their ends are its own length apart, give or take 8 days, which
    allows for fiscal quarters of 12 to 14 weeks.

    A later report with the same end and length replaces the earlier. One with no amount, length or
    end date, or not for 1 to 12 months, is left out and counted. So are those beyond a symbol's
    latest 64.

    Args:
        gics: Compare each P/E with its industry's median that day, its own included. Any later
            record could be of that day, so up to 10,000,000 results are held until the input ends.
            The map must spell symbols as the records do, with any suffix such as `.AX`. Those that
            it lacks get a warning.
        level: The level of the map that counts as the industry; by default, its finest.
        rules: Which of the `EARNINGS_RULES` may give the earnings; by default, all.

    >>> from rxtrading import read_corporate_actions
    >>> records = read_corporate_actions("examples/data/corporate-actions.csv")
    >>> from reactivex.operators import first
    >>> row = records.pipe(price_earnings(), first()).run()
    >>> row.symbol, row.price, row.earnings, row.pe
    ('ACME', 120.0, 6.0, 20.0)
    """
    chosen = chosen_rules(rules, EARNINGS_RULES)
    valuations = operator(lambda: _ValuationScan(chosen), lambda given: given.becoming(VALUATIONS))
    if gics is None:
        if level is not None:
            raise ParameterError("level= needs a map: give one, or leave the level out")
        return valuations
    check_map(gics)
    industries = gics.names(level)
    return compose(
        valuations, operator(lambda: _IndustryComparison(industries, level), Schema.unchanged)
    )


class _ValuationScan(KeyedScan):
    title = "P/E"
    reads = (*FIELDS_OF[END_OF_DAY], *FIELDS_OF[EARNING])

    def __init__(self, rules: list[int]) -> None:
        super().__init__(self._read, ([], ()), "symbol", None, describe_call("earnings", rules))
        self._rules = rules

    def _read(
        self, books: _Earnings, record: CorporateRecord
    ) -> tuple[_Earnings, Valuation | None]:
        if record.type == EARNING:
            return self._with_report(books, record), None
        return books, _value(record, books[1]) if record.type == END_OF_DAY else None

    def _with_report(self, books: _Earnings, record: CorporateRecord) -> _Earnings:
        reports, year = books
        if record.eps is None or record.eps_end is None or record.eps_months is None:
            self._drop("earnings with no amount, length or end date", record)
            return books
        if not 1 <= record.eps_months <= 12:
            self._drop("earnings not for 1 to 12 months", record)
            return books
        new = _Report(record.eps_end, record.eps_months, record.eps.scaleb(record.eps_scale or 0))
        reports = [old for old in reports if (old.end, old.months) != (new.end, new.months)] + [new]
        not_before = max(report.end for report in (new, *year[-1:]))
        year = _latest_year(reports, not_before, self._rules) or year
        if year:
            reports = [report for report in reports if (year[-1].end - report.end).days < 2 * 365]
        if len(reports) > MAX_REPORTS:
            reports.remove(min(report for report in reports if report not in year))
            self._drop(f"earnings beyond a symbol's latest {MAX_REPORTS}", record)
        return reports, year

    def _drop(self, reason: str, record: CorporateRecord) -> None:
        drops = self.scope.health.drops
        if not drops[reason]:
            where = f"line {record.line}" if record.line else record.date
            log.warning("%s, %s: %s are left out", where, record.symbol, reason)
        drops[reason] += 1


def _latest_year(reports: list[_Report], not_before: date, rules: list[int]) -> _Chain:
    """Return the chain of 12 months that ends latest. Prefer fewer reports, then newer ones."""
    arrival = {report: number for number, report in enumerate(reports)}

    def best(chains: Iterable[_Chain]) -> _Chain:
        def merit(chain: _Chain) -> tuple[Any, ...]:
            return chain[-1].end, -len(chain), sorted(map(arrival.__getitem__, chain))[::-1]

        return max(chains, key=merit, default=())

    @cache
    def ending_in(last: _Report, months: int, after: tuple[int, ...]) -> _Chain:
        """Return the best chain of `months` that ends in `last`.

        `after` holds the lengths of the later reports, while they can still match a numbered rule.
        """
        shape = (last.months, *after)
        if last.months >= months:
            return (last,) if last.months == months and _RULE_OF.get(shape, _OTHER) in rules else ()
        shape = shape if shape in _ENDINGS else (0,)
        heads = (ending_in(it, months - last.months, shape) for it in reports if last.follows(it))
        return best((*head, last) for head in heads if head)

    return best(filter(None, (ending_in(it, 12, ()) for it in reports if it.end >= not_before)))


def _value(close: CorporateRecord, year: _Chain) -> Valuation:
    price, earnings = close.price or Decimal(0), sum(report.value for report in year)
    return Valuation(
        close.symbol,
        close.date,
        price=None if close.price is None else float(close.price),
        earnings=float(earnings) if year else None,
        pe=float(price / earnings) if price > 0 and earnings > 0 else None,
        period_end=year[-1].end if year else None,
        industry=None,
        industry_pe=None,
        relative_pe=None,
        rule=_RULE_OF.get(tuple(report.months for report in year), _OTHER) if year else None,
        line=close.line,
    )


class _IndustryComparison(KeyedScan):
    def __init__(self, industries: dict[str, str], level: str | None) -> None:
        super().__init__(self._hold, list, None, None, describe_call("industry_pe", level=level))
        self._industries, self.parameters = industries, [industries]

    def _hold(self, held: list[Valuation], row: Valuation) -> tuple[list[Valuation], None]:
        if len(held) >= MAX_VALUATIONS:
            raise InputError(
                f"line {row.line}: over {MAX_VALUATIONS:,} End Of Day records, the limit with a map"
            )
        held.append(row._replace(industry=self._industries.get(row.symbol)))
        return held, None

    def finish(self) -> Iterator[list[Valuation]]:
        rows: list[Valuation] = self.states.pop(None, [])
        if unmapped := list(dict.fromkeys(row.symbol for row in rows if row.industry is None)):
            self.scope.health.counts["symbols not in the map"] += len(unmapped)
            log.warning(
                "not in the map: %s", ", ".join(unmapped[:5]) + ", ..." * (len(unmapped) > 5)
            )

        latest = {(row.industry, row.date, row.symbol): row.pe for row in rows}  # one a symbol
        peers = defaultdict(list)
        for (industry, day, _), pe in latest.items():
            if industry is not None and pe is not None:
                peers[industry, day].append(pe)
        medians: dict[object, float] = {group: median(pes) for group, pes in peers.items()}

        def compared(row: Valuation) -> Valuation:
            usual = medians.get((row.industry, row.date))
            relative = row.pe / usual if usual and row.pe is not None else None
            return row._replace(industry_pe=usual, relative_pe=relative)

        for start in range(0, len(rows), 10_000):
            yield list(map(compared, rows[start : start + 10_000]))
