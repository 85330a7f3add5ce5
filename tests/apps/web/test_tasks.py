"""What a worker makes of a job, in this process."""

import json
import re

import pytest

from rxtrading import InputError, ParameterError, RxTradingError
from rxtrading.apps.web import forms, worker
from rxtrading.apps.web.job import Job, Upload
from rxtrading.core.streams.scope import log
from rxtrading.io.market.options import MarketOptions
from tests.apps.web.service import (
    ACTIONS,
    DAILY,
    INDUSTRIES,
    RENAMED,
    SECTOR_FILES,
    SPLIT,
    workbook,
)
from tests.cli.test_advice import messages_of
from tests.support import ROOT, SAMPLE

LOG = SECTOR_FILES["file"][1]
HEAVY = "[[step]]\nwhen = 'volume > 100'"


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "handlers", [])

    def work(kind, **fields):
        uploads = {}
        for field in fields.keys() & {"file", "map", "pattern", "renames"}:
            if isinstance(path := fields.pop(field), str):
                (tmp_path / field).write_text(path)
                path = tmp_path / field
            uploads[field] = [Upload(str(path), path.name)]
        form = getattr(forms, f"{kind.title()}Form").model_construct(**fields)
        job = Job(kind, str(tmp_path), uploads, form.model_dump(warnings=False))
        try:
            worker._run(job)
        except RxTradingError as error:
            raise type(error)(job.reworded(str(error))) from None
        return json.loads((tmp_path / "body").read_text())

    return work


@pytest.mark.parametrize(
    ("kind", "uploads", "said"),
    [
        ("pattern", {"file": ACTIONS}, "corporate actions, which the Dividends and Earnings tasks"),
        (
            "pattern",
            {"file": re.sub(r"Div|EPS|Pay", "X", ACTIONS.read_text())},
            "corporate actions",
        ),
        ("pattern", {"file": LOG}, "a FIX log, which the Sectors task takes"),
        ("dividends", {"file": SAMPLE}, "ticks, which the Pattern task takes"),
        ("dividends", {"file": INDUSTRIES}, "a GICS map, which the Earnings and Sectors tasks"),
        ("earnings", {"file": ACTIONS, "map": DAILY}, "bars, which the Pattern task takes"),
        ("sectors", {"file": SAMPLE, "map": INDUSTRIES}, "ticks, which the Pattern task takes"),
    ],
)
def test_a_file_for_another_task_is_refused_with_that_tasks_name(work, kind, uploads, said):
    with pytest.raises(InputError, match=f"seems to hold {said}"):
        work(
            kind,
            **uploads,
            **{"pattern": "[[step]]\nwhen = 'close > 0'"} if kind == "pattern" else {},
        )


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("dividends", {}, "ticks.csv, line 1: no column 'Date.L.' or 'Type'"),
        ("dividends", {"rules": [9]}, "rules must be some of the numbers 1 to 6"),
        ("pattern", {"pattern": "three rising bars"}, "pattern: this is not valid TOML"),
        ("pattern", {"pattern": "[[step]]\nwhen ="}, "line 2, the last. in 'when ='"),
        ("pattern", {"pattern": "[[step]]\nall = [\n\n"}, "line 2, the last"),
        ("pattern", {"pattern": "[[step]]\nwhen = 'clse > 1'"}, "pattern: step 1: when: there"),
    ],
)
def test_a_mistake_is_named_with_its_place(work, kind, fields, message):
    with pytest.raises(RxTradingError, match=message):
        work(kind, file=SAMPLE, **fields)


def test_a_header_with_no_rows_is_said_to_be_one(work):
    for kind, uploads in [("dividends", {}), ("pattern", {"pattern": HEAVY})]:
        header = (SAMPLE if uploads else ACTIONS).read_text().splitlines()[0]
        assert "no rows" in work("inspect", file=header, task=kind)["problem"]
        assert work(kind, file=header, **uploads)["warnings"]


def test_a_column_that_may_hold_symbols_is_asked_about_and_either_answer_works(work):
    ticks = "acct,time,price\n" + "".join(
        f"{'XYZ'[at % 3]},2026-03-02 09:30:{at:02},{100 + at % 3}\n" for at in range(30)
    )
    fields = {"file": ticks, "pattern": "[[step]]\nwhen = 'close > 0'"}
    with pytest.raises(InputError, match=r"`column=symbol=acct`.*`ignore=acct`"):
        work("pattern", **fields)
    seen = work("inspect", file=ticks, task="pattern")
    assert "`ignore=acct`" in seen["problem"] and "symbol" in (it["name"] for it in seen["fields"])
    assert work("pattern", **fields, column=["symbol=acct"])["total"] == 3
    assert work("pattern", **fields, ignore="acct")["total"] == 1


def test_an_exchanges_hours_give_the_zone_of_times_that_have_none(work):
    ticks = "symbol,time,price,volume\nA,2026-03-02 09:30,1,200\n"
    (row,) = work("pattern", file=ticks, pattern=f"hours = 'XNYS'\n{HEAVY}")["rows"]
    assert row["start"] == "2026-03-02T09:30:00.000-05:00"


def test_inspecting_gives_the_first_rows_and_every_column_that_is_missing(work):
    seen = forms.Inspection(**work("inspect", file=RENAMED, task="earnings"))
    assert (seen.seems, seen.problem, len(seen.rows)) == ("corporate actions", None, 5)
    assert (seen.header[:2], seen.rows[0][:2]) == (["Code", "Tag"], ["CRUX", "21-JUL-2025"])
    missing = [field.name for field in seen.fields if field.required and not field.column]
    assert missing == ["symbol", "date", "price", "eps"]


def test_a_time_of_day_with_no_date_column_points_at_the_columns(work):
    ticks = "symbol,time,price,volume\nA,09:30:00,1,1\n"
    with pytest.raises(InputError, match="`column=date=") as raised:
        work("pattern", file=ticks, pattern=HEAVY)
    assert "skip" not in str(raised.value)


def test_no_field_makes_the_service_open_a_file_or_load_code(work, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(f"open({str(tmp_path / 'loaded')!r}, 'w')")
    with pytest.raises(ParameterError, match="no layout"):
        work("pattern", file=DAILY, pattern=HEAVY, layout=str(code))
    for spec in (f"{code}:mine", "os:getcwd", f"x={code}:mine"):
        with pytest.raises(InputError, match="no such indicator"):
            work("pattern", file=DAILY, pattern=f"indicators.x = '{spec}'\n{HEAVY}")
    assert not (tmp_path / "loaded").exists()


def test_the_page_has_a_control_for_every_option_that_a_reader_names():
    page = (ROOT / "rxtrading/apps/web/page/index.html").read_text()
    job = Job("pattern", "", {}, dict.fromkeys(forms.PatternForm.model_fields))
    texts = [
        text for path in ROOT.glob("rxtrading/io/[mt]a[rb]*/*.py") for text in messages_of(path)
    ]
    named = {name for text in texts for name in re.findall(r"\b(\w+)=", text)}
    options = named & {*MarketOptions.__annotations__, "kind"}
    assert len(options) > 10
    for option in options - {"follow", "symbol_pattern"}:  # no upload brings their messages about
        field = re.match(r"`(\w+)=", job.reworded(f"{option}="))
        assert field and (field[1] == "column" or f'name="{field[1]}"' in page), option


def test_a_split_is_refused_until_a_field_settles_it_and_the_last_bar_is_matched(work):
    with pytest.raises(InputError, match="`adjusted=false`"):
        work("pattern", file=SPLIT, pattern=HEAVY)
    for adjusted, closes in (True, [50, 51, 51]), (False, [100, 102, 51]):
        rows = work("pattern", file=SPLIT, pattern=HEAVY, adjusted=adjusted)["rows"]
        assert [row["close"] for row in rows] == closes


def test_the_last_bar_closes_unless_flush_is_false_and_times_follow_the_file(work):
    ticks = "symbol,time,price,volume\nA,2024-01-08T10:00:00+11:00,1,200\n"
    (row,) = work("pattern", file=ticks, pattern=HEAVY)["rows"]
    assert row["time"] == "2024-01-08T10:05:00.000+11:00"
    result = work("pattern", file=ticks, pattern=HEAVY, flush=False)
    assert (result["rows"], sum(result["left_open"].values())) == ([], 1)


@pytest.mark.parametrize(("task", "table"), [("dividends", ACTIONS), ("map", INDUSTRIES)])
def test_the_sheet_that_is_shown_is_the_one_that_the_task_would_read(work, tmp_path, task, table):
    sheets = {"Notes": "Made by,me", "Prices": DAILY, "Mine": table.read_text()}
    seen = work("inspect", file=workbook(tmp_path / "a.xlsx", sheets), task=task)
    assert (seen["problem"], seen["sheets"]) == (None, ["Notes", "Prices", "Mine"])
    assert ",".join(seen["header"]) == table.read_text().splitlines()[0]


def test_renames_are_not_sent_to_a_setting_that_they_lack(work, tmp_path):
    (renames := tmp_path / "r.csv").write_text("date,old,new\n2024-11-04,É,A\n", "cp1252")
    with pytest.raises(InputError, match=r"in another encoding: save it as CSV in UTF-8$"):
        work("sectors", file=LOG, map=SECTOR_FILES["map"], renames=renames)
