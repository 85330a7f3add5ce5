"""What the dividend and earnings rules share: their records, and the choice of rules."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Literal, NamedTuple

from rxtrading.core.errors import ParameterError
from rxtrading.core.records import readable
from rxtrading.core.schema import Field, record_schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.time import date_of

DIVIDEND, EARNING, END_OF_DAY = "Dividend", "Earning", "End Of Day"


@saved_as("CorporateRecord")
class CorporateRecord(NamedTuple):
    """A `Dividend`, an `Earning` or an `End Of Day`. `time` is on the exchange's own clock."""

    symbol: str
    time: int
    type: str
    price: Decimal | None = None
    amount: Decimal | None = None
    ex_date: datetime.date | None = None
    market_level: str | None = None
    status: str | None = None
    delete_marker: int | None = None
    eps: Decimal | None = None
    eps_scale: int | None = None
    eps_months: int | None = None
    eps_end: datetime.date | None = None
    line: int | None = None

    @property
    def date(self) -> datetime.date:
        return date_of(self.time)

    def __repr__(self) -> str:
        return readable(self)


@saved_as("Finding")
class Finding(NamedTuple):
    """What a dividend rule found. `time` and `line` are the dividend's own."""

    symbol: str
    time: int
    finding: Literal["duplicate", "missing_value", "missing_end_of_day"]
    rule: int
    line: int | None
    detail: str

    def __repr__(self) -> str:
        return readable(self)


@saved_as("Valuation")
class Valuation(NamedTuple):
    """An End Of Day with its twelve months' earnings. `rule` is the one that gave them.

    `earnings`, `period_end` and `rule` are `None` if no chain of reports fits a chosen rule.
    `pe` is `price / earnings` if both are positive, and `relative_pe` is `pe / industry_pe`.
    `industry_pe` is the median over the whole input, whichever symbols are shown afterwards.
    `line` is the End Of Day's line in its file.
    """

    symbol: str
    date: datetime.date
    price: float | None
    earnings: float | None
    pe: float | None
    period_end: datetime.date | None
    industry: str | None
    industry_pe: float | None
    relative_pe: float | None
    rule: int | None
    line: int | None


# The times are on an exchange's own clock, so they are written with no offset.
RECORDS = replace(record_schema(CorporateRecord), read_in="")
FINDINGS = replace(record_schema(Finding, Field("finding", "text")), read_in="")
VALUATIONS = replace(record_schema(Valuation), read_in="")
FIELDS_OF = {
    END_OF_DAY: ("price",),
    DIVIDEND: ("amount", "ex_date", "market_level", "status", "delete_marker"),
    EARNING: ("eps", "eps_scale", "eps_months", "eps_end"),
}


def chosen_rules(rules: Iterable[int] | None, known: Mapping[int, str]) -> list[int]:
    """Check the numbers in `rules` and return them in order. `None` means all that are `known`."""
    if not isinstance(rules, Iterable | None):
        raise ParameterError(f"rules must be a list of numbers, such as [1, 3], not {rules!r}")
    chosen = list(known if rules is None else rules)
    if not chosen or not all(rule in known for rule in chosen):
        raise ParameterError(f"rules must be some of the numbers 1 to {len(known)}, not {chosen}")
    return sorted(set(chosen))
