"""A checkpoint of a release's `run` goes on, to the rows that one unbroken run gives."""

import io
import math
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.released import FOLDER, RELEASES, put_checkpoint, stored
from tests.support import SAMPLE, assert_refused, cli

HEADERS = {"plain": "symbol,time,price", "debs": "ID,SecType,Last,Trading time,Trading date"}
ROWS = {
    "plain": "ACME,2021-11-{day:02}T{clock},{price}",
    "debs": "ACME.ETR,E,{price},{clock}.000,{day:02}-11-2021",
}
SAVING = ("--checkpoint", "saved", "--output", "rows.csv")


def write_days(kind):
    """Write two files in the current folder, with a tick in each window."""
    for day in (8, 9):
        rows = [
            ROWS[kind].format(
                day=day,
                clock=f"{at // 12:02}:{at % 12 * 5:02}:01",
                price=round(100 + 30 * math.sin((day * 288 + at) / 25), 2),
            )
            for at in range(288)
        ]
        Path(f"{day}.csv").write_text("\n".join([HEADERS[kind], *rows, ""]), newline="\n")
    return ["8.csv", "9.csv"]


@pytest.fixture(params=RELEASES)
def restored(request):
    def restore(kind):
        then = stored(request.param, "runs")[kind]
        put_checkpoint("saved", then["checkpoint"])
        Path("rows.csv").write_text(then["before"], newline="\n")
        return ["run", *write_days(kind), *SAVING], then["unbroken"]

    return restore


def test_a_run_on_debs_files_goes_on_as_it_was_saved(restored):
    call, unbroken = restored("debs")
    assert cli(*call).returncode == 0
    assert Path("rows.csv").read_text() == unbroken


def test_a_run_on_other_files_names_the_flag_that_continues_it(restored):
    call, unbroken = restored("plain")
    assert_refused(cli(*call), 1, "give --ema-start zero")
    assert cli(*call, "--ema-start", "zero").returncode == 0
    assert Path("rows.csv").read_text() == unbroken


def test_a_run_with_indicators_goes_on(tmp_path):
    """The first release saved it after the first day of the sample."""
    header, *rows = SAMPLE.read_text().splitlines(keepends=True)
    days = [tmp_path / f"2026-03-0{day}.csv" for day in (2, 3, 4)]
    for day in days:
        day.write_text(header + "".join(row for row in rows if day.stem in row))
    shutil.copytree(FOLDER / "3ee00f2/run-with-indicators", tmp_path, dirs_exist_ok=True)
    options = (tmp_path / "options.txt").read_text().split()
    saving = ["--checkpoint", tmp_path / "saved", "--output", tmp_path / "out.csv"]
    assert "give --ema-start zero" in cli("run", *days, *options, *saving).stderr
    options += ["--ema-start", "zero", "--no-flush"]
    resumed = cli("run", *days, *options, *saving)
    assert resumed.returncode == 0, resumed.stderr
    got, whole = (
        pd.read_csv(io.StringIO(text), dtype=str)
        for text in ((tmp_path / "out.csv").read_text(), cli("run", *days, *options).stdout)
    )
    assert got.loc[:, :"ema_100"].equals(whole.loc[:, :"ema_100"])
    # Other state was kept in another form then, and may round differently in its last digits.
    got, whole = (frame.loc[:, "close":].astype(float) for frame in (got, whole))
    pd.testing.assert_frame_equal(got, whole, rtol=0, atol=1e-12 * whole.close.min())
    new_ticks = sum(len(day.read_text().splitlines()) - 1 for day in days[1:])
    assert resumed.stderr.startswith(f"{new_ticks:,} events")
