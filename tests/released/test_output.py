"""Output files and Spark's shards that release daeaf1d began, from synthetic ticks, go on."""

from functools import partial

import pytest
from reactivex import compose

from rxtrading import Tick, bars, checkpoint, read_ticks, write_rows
from rxtrading.core.schema import Schema
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.stage import operator
from rxtrading.io.market.inference import infer_spec
from rxtrading.spark.file_rows import AcrossFiles
from tests.released import put_checkpoint, stored
from tests.support import collect

STORED = stored("daeaf1d", "output")
OPEN = 1772461800


@pytest.fixture
def files(tmp_path):
    for name, row in ("first.csv", f"A,{OPEN},1.5,10"), ("second.csv", f"A,{OPEN + 1},2.5,20"):
        (tmp_path / name).write_text(f"symbol,time,price,volume\n{row}\n", newline="\n")
    return [tmp_path / "first.csv", tmp_path / "second.csv"]


@pytest.mark.parametrize(
    ("name", "time"),
    [("replaced", "2026-03-02T14:30:01.000"), ("appended", "2026-03-02T09:30:01.000-05:00")],
)
def test_a_checkpoints_output_goes_on_and_reads_back(name, time, files, tmp_path):
    path, then = tmp_path / "o.csv", STORED[name]
    path.write_text(then["output"], newline="\n")
    put_checkpoint(tmp_path, then["checkpoint"])
    ticks = read_ticks(files, timezone="America/New_York")
    collect(ticks.pipe(write_rows(path, append=name == "appended"), checkpoint(tmp_path)))
    assert path.read_text() == f"{then['output']}A,{time},2.5,20.0\n"
    assert collect(read_ticks(path)) == [
        Tick("A", OPEN * 10**9, 1.5, 10),
        Tick("A", (OPEN + 1) * 10**9, 2.5, 20),
    ]


def test_a_shard_of_ticks_goes_on(files):
    plan = infer_spec(files, "ticks", {})
    query = compose(operator(partial(AcrossFiles, plan), Schema.unchanged), bars("1min"))
    with Feed(query, STORED["shard"], plan.schema) as feed:
        ((bar,),) = feed.finish()
    assert (bar.start, bar.close, bar.volume) == (OPEN * 10**9, 1.5, 10)
