"""A checkpoint of a release's `run` goes on, to the rows that one unbroken run of it gave."""

import json
from pathlib import Path

import pytest

from tests.released.stored_runs import SAVING, write_days
from tests.support import assert_refused, cli


@pytest.fixture(params=["3ee00f2", "daeaf1d"])
def restored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def restore(kind):
        then = json.loads(Path(__file__).with_name(f"runs-{request.param}.json").read_text())[kind]
        Path("saved").mkdir()
        Path("saved/checkpoint.jsonl").write_text(then["checkpoint"], newline="\n")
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
