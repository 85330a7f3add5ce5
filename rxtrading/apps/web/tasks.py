"""Each task of the rule service, as a pipeline over a job's uploads."""

from collections.abc import Callable
from typing import Any

from reactivex import Observable

from rxtrading.apps.corporate.dividends import cleaned_table, dividend_findings
from rxtrading.apps.corporate.earnings import price_earnings
from rxtrading.apps.corporate.reader import read_corporate_actions
from rxtrading.apps.sectors.alerts import sector_alerts
from rxtrading.apps.sectors.fix.logs import read_orders
from rxtrading.apps.sectors.gics import GicsMap, read_gics
from rxtrading.apps.web.job import Job
from rxtrading.core.errors import unknown
from rxtrading.core.time import parse_zone
from rxtrading.io.market.formats.fields import FIELDS
from rxtrading.io.market.formats.layouts import LAYOUTS
from rxtrading.io.market.read import read_market
from rxtrading.io.pattern_text import read_pattern_text
from rxtrading.operators.pattern_query import pattern_query

_TEXT = ("date_order", "decimal", "encoding", "sheet", "symbol_name")
_MARKET = ("timezone", "epoch_unit", "skip_bad_rows", "layout", "columns", "label")
_RULE = ("level", "hours", "timezone", "slice", "days", "min_days", "deviations")


def market_options(job: Job) -> dict[str, Any]:
    """Return the keyword arguments for `read_market`."""
    options = job.given(*_TEXT, *_MARKET, "adjusted", "merge", "keep", "ignore", "symbol_from_file")
    if options.get("layout", "") not in ("", *LAYOUTS):  # the library would take it for a path
        raise unknown("layout", options["layout"], LAYOUTS)
    for field, name in job.columns().items():
        if field not in FIELDS:
            raise unknown("field", field, FIELDS)
        options[f"{field}_column"] = name
    return options | {"kind": job.options.get("read_as"), "width": job.options.get("bar_width")}


def _dividends(job: Job) -> Observable[Any]:
    query = cleaned_table if job.options["emit"] == "cleaned" else dividend_findings
    return query(rules=job.options["rules"])(_records(job))


def _earnings(job: Job) -> Observable[Any]:
    gics = _map(job) if job.path("map") else None
    return price_earnings(gics, **job.given("level", "rules"))(_records(job))


def _pattern(job: Job) -> Observable[Any]:
    timezone, (path,) = job.options["timezone"], job.paths("pattern")
    parse_zone(timezone)  # or the pattern would be blamed for a wrong zone
    text = read_pattern_text(path)
    query = pattern_query(text, name=path, timezone=timezone, flush=job.options["flush"])
    options: dict[str, Any] = market_options(job) | {"timezone": query.timezone}
    return query(read_market(job.paths("file"), **options))


def _sectors(job: Job) -> Observable[Any]:
    query = sector_alerts(
        _map(job),
        renames=job.path("renames"),
        baseline=job.path("baseline"),
        every_slice=job.options["emit"] == "slices",
        **job.given(*_RULE),
    )
    return query(read_orders(job.paths("file"), check=job.options["check"]))


def _records(job: Job) -> Observable[Any]:
    options: dict[str, Any] = {**job.given(*_TEXT), "needs": job.kind}
    return read_corporate_actions(*job.paths("file"), columns=job.columns(), **options)


def _map(job: Job) -> GicsMap:
    columns = {field.replace("_", "-"): name for field, name in job.columns("map_column").items()}
    encoding = job.options["map_encoding"] or job.options.get("encoding")
    sheet = job.options["map_sheet"]
    return read_gics(*job.paths("map"), encoding=encoding, columns=columns, sheet=sheet)


TASKS: dict[str, Callable[[Job], Observable[Any]]] = {
    "dividends": _dividends,
    "earnings": _earnings,
    "pattern": _pattern,
    "sectors": _sectors,
}
