"""Inspection of an upload: what it seems to hold, its first rows, and its columns' fields."""

from dataclasses import replace
from typing import Any

from rxtrading.apps.corporate import reader as corporate
from rxtrading.apps.sectors import gics
from rxtrading.apps.sectors.fix.decoder import has_message
from rxtrading.apps.web.job import Job
from rxtrading.apps.web.tasks import market_options
from rxtrading.core.errors import InputError
from rxtrading.io.market.formats.fields import NAMES, PRICES
from rxtrading.io.market.preview import Preview, preview
from rxtrading.io.tables.decoding import check_encoding, decode
from rxtrading.io.tables.file_table import FileTable
from rxtrading.io.tables.header import Names, Wanted
from rxtrading.io.tables.input_file import InputFile
from rxtrading.io.tables.sheets import titles_in
from rxtrading.io.tables.text_rows import first_rows

ACTIONS, MAP, ORDERS = "corporate actions", "a GICS map", "a FIX log"

_SHOWN_ROWS, _SAMPLED_ROWS, _SAMPLED_BYTES = 5, 200, 1 << 16
_WIDEST_CELL, _MOST_COLUMNS = 80, 200
_NEEDED = {**PRICES, "bars": ("close",)}
_ALSO_OF_TICKS = {*corporate.NEEDED[None], "price"}
_WANTED = {
    "map": Wanted({"symbol": gics.COLUMNS["symbol"]}, gics.COLUMNS),
    **{
        role: Wanted({it: corporate.NAMES[it] for it in corporate.NEEDED[role]}, corporate.NAMES)
        for role in ("dividends", "earnings")
    },
}
_MARKET = "the Pattern task takes", ("pattern",)
# For each kind of file: the words for a message, and the roles in which it can be uploaded.
_TAKEN_BY = {
    ACTIONS: ("the Dividends and Earnings tasks take", ("dividends", "earnings")),
    MAP: ("the Earnings and Sectors tasks take as their map", ("map",)),
    ORDERS: ("the Sectors task takes", ("sectors",)),
    **dict.fromkeys(PRICES, _MARKET),
}


def inspect_upload(job: Job) -> dict[str, Any]:
    """Return the `Inspection` of the job's file, for the task that the job names."""
    (path,), role = job.paths("file"), job.options["task"]
    options = market_options(job) if role == "pattern" else job.given("encoding", "sheet")
    sheets = titles_in(path)
    found: dict[str, Any] = {"header": [], "rows": [], "fields": [], "layout": None, "symbol": None}
    try:
        seems, seen = _identify(path, role, options)
        problem = _wrong_task_message(path, seems, role)
    except InputError as error:
        if not sheets:
            raise
        seems, seen, problem = None, None, str(error)  # another of its sheets may do
    if seen is not None:
        found["header"] = seen.header[:_MOST_COLUMNS]
        found["rows"] = [
            [cell[:_WIDEST_CELL] for cell in row[:_MOST_COLUMNS]] for row in seen.rows[:_SHOWN_ROWS]
        ]
        if _is_garbled(seen.header):
            found["header"], found["rows"] = [], []
        elif role != "sectors" and (seen.has_header or role != "pattern"):
            found["fields"] = _fields(role, seen, options.get("kind"))
        used = [at for at, name in enumerate(seen.header) if name in seen.columns.values()]
        if _is_garbled([*seen.header, *(row[at] for row in seen.rows for at in used)]):
            problem = f"{path} is not UTF-8 text: if it is text, name its encoding with encoding="
        if not seen.rows:
            problem = problem or f"{path} has a header and no rows"
        if role == "pattern" and all(it["column"] for it in found["fields"] if it["required"]):
            found["layout"], problem = seen.layout.name or None, problem or seen.problem
            found["symbol"] = seen.symbol
    return found | {"seems": seems, "sheets": sheets, "problem": problem and job.reworded(problem)}


def _is_garbled(cells: list[str]) -> bool:
    return any("\ufffd" in cell or "\0" in cell for cell in cells)


def find_misplaced_upload(job: Job) -> tuple[str | None, str | None]:
    """Find an upload meant for another task. Return what it seems to hold, and a message."""
    for field, role, prefix in ("file", job.kind, ""), ("map", "map", "map_"):
        options = {name: job.options.get(prefix + name) for name in ("encoding", "sheet")}
        for path in job.paths(field):
            try:
                seems, _ = _identify(path, role, options)
            except InputError:
                continue  # reading it says why
            if message := _wrong_task_message(path, seems, role):
                return seems, message
    return None, None


def _wrong_task_message(path: str, seems: str | None, role: str) -> str | None:
    if seems is None or role in _TAKEN_BY[seems][1]:
        return None
    return f"{path} seems to hold {seems}, which {_TAKEN_BY[seems][0]}"


def _identify(path: str, role: str, options: dict[str, Any]) -> tuple[str | None, Preview | None]:
    if _is_fix(path):
        return ORDERS, None
    own = _WANTED.get(role)
    seen = own and _preview_of(own, path, options)
    seen = seen or preview(path, _SAMPLED_ROWS, **options)
    seen = replace(seen, columns=_matched_columns(own.optional, seen)) if own else seen
    of_actions = _matched_columns(corporate.NAMES, seen).keys() - _ALSO_OF_TICKS
    if len(of_actions) > 1 or _has_record_types(seen):
        return ACTIONS, seen
    classes = _matched_columns(gics.COLUMNS, seen)
    return seen.kind or (MAP if "symbol" in classes and len(classes) > 1 else None), seen


def _preview_of(wanted: Wanted, path: str, options: dict[str, Any]) -> Preview | None:
    """Return the table that has the wanted columns, if any. It may be on any sheet or line."""
    check_encoding(encoding := options.get("encoding"))
    table = FileTable(path, wanted.match, encoding, sheet=options.get("sheet"), whole=True)
    rows, names = first_rows(table, _SAMPLED_ROWS), list(table.header.names)
    is_found = wanted.match(names).places.keys() - _ALSO_OF_TICKS
    return Preview([path], names, rows, {}, []) if is_found else None


def _is_fix(path: str) -> bool:
    head = b""
    try:
        with InputFile(path) as file:
            for piece in decode(file, "latin-1"):
                if len(head := head + piece) >= _SAMPLED_BYTES:
                    break
    except InputError:  # it is no text, but it may be a table
        return False
    return has_message(head[:_SAMPLED_BYTES])


def _has_record_types(seen: Preview) -> bool:
    """Return whether any column holds several record types. Daily prices may have just one."""
    kinds = (set(map(corporate.type_named, column)) for column in zip(*seen.rows, strict=True))
    return any(len(each - {None}) > 1 for each in kinds)


def _matched_columns(names: Names, seen: Preview) -> dict[str, str]:
    header = Wanted({}, names).match(seen.header)
    return {field: header.name(field) for field in header.places}


def _fields(role: str, seen: Preview, kind: Any) -> list[dict[str, Any]]:
    required: tuple[str, ...]
    if role == "pattern":
        kind = kind or seen.kind or "ticks"
        names, required = tuple(NAMES[kind]), ("time", *_NEEDED[kind])
    else:
        names, required = tuple(_WANTED[role].optional), tuple(_WANTED[role].required)
        if role == "map" and not seen.columns.keys() - {"symbol"}:
            required = names  # any one class will do
    corporate_role = role in corporate.NEEDED
    return [
        {
            "name": name,
            "column": seen.columns.get(name),
            "required": name in required,
            "may_be_none": corporate_role and name not in corporate.INDISPENSABLE,
        }
        for name in names
    ]
