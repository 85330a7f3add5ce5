"""A real `rxtrading web` process on a free loopback port."""

import csv
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import openpyxl

from rxtrading import pattern_query
from tests.support import ROOT, RXTRADING, doc_blocks, environment

ACTIONS = ROOT / "examples" / "data" / "corporate-actions.csv"
INDUSTRIES = ROOT / "examples" / "data" / "industries.csv"
OVERBOUGHT = ROOT / "examples" / "patterns" / "overbought.toml"
SECTOR_FILES = {
    "file": [ACTIONS.with_name(f"orders-{days}.log") for days in ("history", "today")],
    "map": ACTIONS.with_name("gics.csv"),
    "renames": ACTIONS.with_name("renames.csv"),
}
RENAMED = ACTIONS.read_text()
for usual, other in {
    "#RIC": "Code",
    "Date[L]": "Tag",
    "Last": "Kurs",
    "EPS Amount": "Gewinn",
}.items():
    RENAMED = RENAMED.replace(usual, other, 1)
DAILY = """Date,Open,High,Low,Close,Volume
2026-03-02,12300,12350,12200,12345.67,500
2026-03-03,12345,12390,12300,12310,50
2026-03-04,12310,12450,12305,12400,900
"""
SPLIT = """Date,Open,High,Low,Close,Adj Close,Volume
2026-03-02,100,100,100,100,50,500
2026-03-03,102,102,102,102,51,500
2026-03-04,51,51,51,51,51,900
"""
# Hundreds of long partial matches stay open, yet fewer than the limit, which would end the run.
# None completes, so on the sample this takes minutes.
ENDLESS = f"""
window = "1s"
[[step]]
name = "a"
when = "{" + ".join(["sum(a.close)"] * 20)} != 0 or count(a) == 0"
times = "1-400"
[[step]]
when = "close < 0"
contiguity = "strict"
"""
pattern_query(ENDLESS)  # a mistake in it would end its runs at once, and tests would pass for that


def workbook(path, sheets):
    """Save CSV texts as the sheets of a workbook, by their titles."""
    book = openpyxl.Workbook(write_only=True)
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for row in csv.reader(text.splitlines()):
            sheet.append(row)
    book.save(path)
    return path


class Service(NamedTuple):
    url: str
    process: subprocess.Popen
    scratch: Path
    """Its folder for temporary files."""


@contextmanager
def running(scratch, *options):
    """The manual's command, with these options."""
    program, *words = doc_blocks("docs/web.md")[0].code.split()
    assert program == "rxtrading"
    command = [*RXTRADING, *words, "--port", "0", *options]
    env = environment(TMPDIR=str(scratch))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            said = process.stderr.readline()
            assert re.fullmatch(r"listening on http://127\.0\.0\.1:\d+\n", said), said
            yield Service(said.split()[-1], process, scratch)
        finally:
            process.terminate()
        said = process.communicate(timeout=60)[1]
        assert not said, said
