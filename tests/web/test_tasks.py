"""What a worker makes of a job, in this process."""

import json
import re

import pytest

from rxtrading import InputError, ParameterError, RxTradingError
from rxtrading.streams.scope import log
from rxtrading.web import forms, worker
from rxtrading.web.job import Job, Upload
from tests.support import ROOT, SAMPLE
from tests.web.service import ACTIONS, DAILY, INDUSTRIES, RENAMED, SECTOR_FILES

LOG = SECTOR_FILES["file"][1]
HEAVY = "[[step]]\nwhen = 'volume > 100'"


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "handlers", [])

    def work(kind, **fields):
        uploads = {}
        for field in fields.keys() & {"file", "map", "pattern"}:
            if isinstance(path := fields.pop(field), str):
                (tmp_path / field).write_text(path)
                path = tmp_path / field
            uploads[field] = [Upload(str(path), path.name)]
        form = getattr(forms, f"{kind.title()}Form").model_construct(**fields)
        worker._run(Job(kind, str(tmp_path), uploads, form.model_dump(warnings=False)))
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
        ("dividends", {}, "ticks.csv, line 1: no column '#RIC'"),
        ("dividends", {"rules": [9]}, "rules must be some of the numbers 1 to 6"),
        ("pattern", {"pattern": "three rising bars"}, "pattern: this is not valid TOML"),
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


def test_only_the_run_warns_and_not_the_look_before_it(work):
    ticks = "Code,time,price\nA,2026-03-02 09:30,1\nB,2026-03-02 09:31,1\n"
    fields = {"file": ticks, "pattern": "[[step]]\nwhen = 'close > 0'"}
    assert len(work("pattern", **fields)["warnings"]) == 1
    assert work("pattern", **fields, column=["symbol=Code"])["warnings"] == []


def test_inspecting_gives_the_first_rows_and_every_column_that_is_missing(work):
    seen = forms.Inspection(**work("inspect", file=RENAMED, task="earnings"))
    assert (seen.seems, seen.problem, len(seen.rows)) == ("corporate actions", None, 5)
    assert (seen.header[:2], seen.rows[0][:2]) == (["Code", "Tag"], ["CRUX", "21-JUL-2025"])
    missing = [field.name for field in seen.fields if field.required and not field.column]
    assert missing == ["symbol", "date", "price", "eps"]


def test_a_time_of_day_with_no_date_column_points_at_the_columns(work):
    ticks = "symbol,Tag,time,price\nA,2026-03-02,09:30:00,1\n"
    with pytest.raises(InputError, match="--date-column") as raised:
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


def test_the_page_has_words_for_every_flag_that_a_reader_names():
    known = (ROOT / "rxtrading/web/page/service.js").read_text()
    sources = [
        *ROOT.glob("rxtrading/sources/[mt]a[rb]*/*.py"),
        *ROOT.glob("rxtrading/corporate/*.py"),
    ]
    flags = {it for path in sources for it in re.findall(r"[ (\"]--([a-z-]+)", path.read_text())}
    unknown = {
        flag
        for flag in flags
        if not (
            flag.endswith("-column")
            or f"--{flag}" in known
            or f"  {flag.replace('-', '_')}: " in known
        )
    }
    assert len(flags) > 10
    assert unknown <= {"follow", "symbol-pattern"}  # no upload can bring their messages about
