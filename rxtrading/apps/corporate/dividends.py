"""The dividend rules: duplicates, missing values, and ex dates with no End Of Day."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any

from reactivex import compose

from rxtrading.apps.corporate.reader import COLUMNS, PAYMENT_STATUS, as_table_row
from rxtrading.apps.corporate.records import (
    DIVIDEND,
    END_OF_DAY,
    FINDINGS,
    RECORDS,
    CorporateRecord,
    Finding,
    chosen_rules,
)
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError
from rxtrading.core.records import Row
from rxtrading.core.schema import Field, Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import date_of
from rxtrading.operators.filters import require_fields
from rxtrading.operators.keyed_scan import KeyedScan, keyed_scan
from rxtrading.operators.match import match
from rxtrading.patterns import Match, Pattern, SoFar, step

DIVIDEND_RULES = {
    1: "Of two dividends with the same timestamp, amount and ex date, the former is a duplicate",
    2: "A kept dividend has no End Of Day on its ex date",
    3: "A dividend with no amount or no ex date is discarded",
    4: "Dividends that differ in market level are no duplicates",
    5: "A dividend whose payment status is not APPD is never part of a duplicate pair",
    6: "A dividend whose delete marker is 1 is never part of a duplicate pair",
}
MAX_WAITING = 10_000
_TABLE = Schema("other", tuple(Field(name, "any") for name in COLUMNS.values()))


@described
def dividend_findings(*, rules: Iterable[int] | None = None) -> Operator[Finding]:
    """Emit the findings of the `DIVIDEND_RULES` with these numbers, by default all of them.

    Rule 3 comes first, and applies to every dividend. Rule 1 compares amounts as numbers, so 0.5
    equals 0.50. Rule 2 reports once the symbol's records pass the ex date, so findings are not in
    the order of their lines. It skips an ex date before the symbol's first record or after its
    last, and dividends that are not APPD or are marked deleted.

    Any observable of `CorporateRecord` will do, with each symbol's in date order. A symbol may have
    10,000 records on a day with a dividend, and as many dividends whose ex date is still to come.

    >>> from rxtrading import read_corporate_actions
    >>> records = read_corporate_actions("examples/data/corporate-actions.csv")
    >>> _ = records.pipe(dividend_findings(rules=[3])).subscribe(lambda it: print(it.detail))
    no amount
    """
    chosen = chosen_rules(rules, DIVIDEND_RULES)
    check = _check_ex_dates if 2 in chosen else partial(_only, Finding)
    name = describe_call("dividend_findings", chosen)
    return compose(
        require_fields("a dividend rule", ("amount", "ex_date", "status")),
        _cleaning(chosen, checks_ex_dates=2 in chosen),
        keyed_scan(check, _Calendar, name=name),
        operator(_FindingCounter, lambda given: given.becoming(FINDINGS)),
    )


@described
def cleaned_records(*, rules: Iterable[int] | None = None) -> Operator[CorporateRecord]:
    """Drop the records that rules 1 and 3 remove. Each symbol's records keep their order.

    Other columns of the file are not kept. So the run stops if the file has records of a type,
    lacks one of that type's columns, and has an unknown column that might be it. Name the column
    with the reader's `columns=`, or say there that it has none.

    >>> from rxtrading import read_corporate_actions, to_frame
    >>> records = read_corporate_actions("examples/data/corporate-actions.csv")
    >>> len(to_frame(records)), len(to_frame(records.pipe(cleaned_records())))
    (33, 31)
    """
    chosen = chosen_rules(rules, DIVIDEND_RULES)

    def only_records() -> KeyedScan:
        return KeyedScan(partial(_only, CorporateRecord), None, "symbol", None, "cleaned_records")

    return compose(
        require_fields("cleaning", COLUMNS),
        _cleaning(chosen, checks_ex_dates=False),
        operator(_FindingCounter),
        operator(only_records, lambda given: given.becoming(RECORDS)),
    )


def cleaned_table(*, rules: Iterable[int] | None = None) -> Operator[Row]:
    """Emit `cleaned_records` under the usual column names, with ISO dates, in the file's order.

    All are held in memory until the input ends.
    """
    in_file_order: Operator[Row] = operator(
        lambda: KeyedScan(_hold, list, None, _table_rows, "_hold"),
        lambda given: given.becoming(_TABLE),
    )
    return compose(cleaned_records(rules=rules), in_file_order)


def _hold(held: list[CorporateRecord], record: CorporateRecord) -> tuple[Any, None]:
    held.append(record)
    return held, None


def _table_rows(held: list[CorporateRecord]) -> list[Row]:
    return list(map(as_table_row, sorted(held, key=lambda record: record.line or 0)))


def _cleaning(rules: list[int], checks_ex_dates: bool) -> Operator[Any]:
    """Return an operator that passes the kept records, and emits a finding for each other one."""
    name = describe_call("remove_dividends", rules)
    return compose(
        operator(lambda: _StatusCheck(rules, checks_ex_dates), Schema.unchanged),
        match(_duplicates(rules), passthrough=True),
        keyed_scan(partial(_remove, 3 in rules), list, finish=_release, name=name),
    )


def _duplicates(rules: list[int]) -> Pattern:
    """Return the pattern of rule 1, with its exceptions."""

    def can_pair(record: CorporateRecord) -> bool:
        return (
            1 in rules
            and record.type == DIVIDEND
            and not _lacks(record)  # rule 3 comes first
            and (5 not in rules or _approved(record))
            and (6 not in rules or record.delete_marker != 1)
        )

    def repeats_it(latter: CorporateRecord, so_far: SoFar) -> bool:
        former = so_far["former"]
        return (
            can_pair(latter)
            and latter.time == former.time
            and latter.amount == former.amount
            and latter.ex_date == former.ex_date
            and (4 not in rules or latter.market_level == former.market_level)
        )

    def another_day(record: CorporateRecord, so_far: SoFar) -> bool:
        return bool(record.date != so_far["former"].date)

    return step("former", can_pair).then_no(another_day).then(step("latter", repeats_it))


def _remove(
    discard_incomplete: bool, held: list[CorporateRecord], event: CorporateRecord | Match
) -> tuple[Any, list[Any]]:
    """Apply rules 1 and 3. After a dividend, hold the day's records: a duplicate may follow."""
    if isinstance(event, Match):
        former, line = event["former"], event["latter"].line
        held.remove(former)
        detail = f"{_terms(former)} is repeated" + (f" on line {line}" if line else "")
        return held, [Finding(former.symbol, former.time, "duplicate", 1, former.line, detail)]

    results: list[Any] = _release(held) if held and held[0].date != event.date else []
    if discard_incomplete and event.type == DIVIDEND and (lacks := _lacks(event)):
        results.append(Finding(event.symbol, event.time, "missing_value", 3, event.line, lacks))
    elif held or event.type == DIVIDEND:
        _wait(held, event, "records on one day")
    else:
        results.append(event)
    return held, results


def _release(held: list[CorporateRecord]) -> list[CorporateRecord]:
    released, held[:] = held[:], []
    return released


@saved_as("DividendCalendar")
@dataclass
class _Calendar:
    """The days that a symbol's records span, and those that have an End Of Day."""

    first: date = date.max
    last: date = date.min
    closes: dict[int, int] = field(default_factory=dict)  # by month, a bit for each day
    waiting: list[CorporateRecord] = field(default_factory=list)

    def add_close(self, day: date) -> None:
        month = day.year * 12 + day.month
        self.closes[month] = self.closes.get(month, 0) | 1 << day.day

    def lacks_close(self, day: date) -> bool:
        has_close = self.closes.get(day.year * 12 + day.month, 0) >> day.day & 1
        return day >= self.first and not has_close


def _check_ex_dates(calendar: _Calendar, event: CorporateRecord | Finding) -> tuple[Any, list[Any]]:
    """Apply rule 2. A kept dividend waits until the symbol's records pass its ex date."""
    day = date_of(event.time)
    calendar.first, calendar.last = min(calendar.first, day), max(calendar.last, day)
    findings = []
    if isinstance(event, Finding):
        findings.append(event)
    elif event.type == END_OF_DAY:
        calendar.add_close(day)
    elif event.type == DIVIDEND and event.ex_date and _approved(event) and event.delete_marker != 1:
        _wait(calendar.waiting, event, "dividends whose ex date is still to come")

    for kept in _release(calendar.waiting):
        assert kept.ex_date
        if kept.ex_date >= calendar.last:
            calendar.waiting.append(kept)
        elif calendar.lacks_close(kept.ex_date):
            detail = f"no End Of Day for {_terms(kept)}"
            findings.append(
                Finding(kept.symbol, kept.time, "missing_end_of_day", 2, kept.line, detail)
            )
    return calendar, findings


class _StatusCheck(Stage):
    """A check for a missing status column, with which rule 5 would hide every dividend."""

    def __init__(self, rules: list[int], checks_ex_dates: bool) -> None:
        self._rules, self._checks_ex_dates = rules, checks_ex_dates

    def process(self, burst: Burst) -> Iterator[Burst]:
        reason = self.scope.run.lacking.get(PAYMENT_STATUS)
        dividends = [record for record in burst if record.type == DIVIDEND] if reason else []
        if dividends and not any(each.status for each in dividends):  # a `map` may supply it
            if 5 in self._rules and (1 in self._rules or self._checks_ex_dates):
                others = [rule for rule in self._rules if rule != 5]
                raise InputError(f"{reason}, so no dividend is APPD: give rules={others}")
            if self._checks_ex_dates:
                burst = [record._replace(status="APPD") for record in burst]
        yield burst


class _FindingCounter(Stage):
    def process(self, burst: Burst) -> Iterator[Burst]:
        findings = (event.finding for event in burst if isinstance(event, Finding))
        self.scope.health.counts.update(finding.replace("_", " ") for finding in findings)
        yield burst


def _lacks(dividend: CorporateRecord) -> str:
    values = {"no amount": dividend.amount, "no ex date": dividend.ex_date}
    return " and ".join(lack for lack, value in values.items() if value is None)


def _approved(dividend: CorporateRecord) -> bool:
    return (dividend.status or "").upper() == "APPD"


def _terms(dividend: CorporateRecord) -> str:
    amount = "a dividend" if dividend.amount is None else dividend.amount
    return f"{amount} with ex date {dividend.ex_date}"


def _wait(waiting: list[CorporateRecord], record: CorporateRecord, what: str) -> None:
    if len(waiting) >= MAX_WAITING:
        raise InputError(
            f"line {record.line}: {record.symbol} has over {MAX_WAITING:,} {what}, the limit"
        )
    waiting.append(record)


def _only(kind: type, state: Any, event: Any) -> tuple[Any, Any]:
    return state, event if isinstance(event, kind) else None
