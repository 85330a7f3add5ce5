"""Compressed, Parquet and appended files, also across crashes."""

import csv
import gzip
import json
from datetime import datetime

import pandas as pd
import pyarrow.parquet as pq
import pytest
import reactivex as rx
from reactivex import operators as ops

from rxtrading import (
    OutputError,
    ParameterError,
    Row,
    StateError,
    Tick,
    bars,
    checkpoint,
    from_iterable,
    live,
    read_ticks,
    write_rows,
)
from rxtrading.io.checkpoint_folder import CheckpointFolder
from rxtrading.io.sinks import parquet
from tests.support import SAMPLE, cli, collect

TICKS = [Tick("A", second * 10**9, second + 1.25, 100.0) for second in range(6)]
TEXT = ["o.csv", "o.jsonl", "o.csv.gz", "o.jsonl.gz"]


def write(events, path, **options):
    return collect(from_iterable(iter(events)).pipe(write_rows(path, **options)))


def text_of(path):
    return (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    ).decode()


def whole_text(events, like):
    path = like.with_name(f"whole-{like.name}")
    write(events, path)
    return text_of(path)


@pytest.mark.parametrize("timezone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("name", ["o.csv.gz", "o.gz", "o.parquet"])
def test_what_is_written_is_read_back_unchanged(name, timezone, tmp_path):
    ticks = collect(read_ticks(SAMPLE).pipe(write_rows(tmp_path / name, timezone=timezone)))
    assert collect(read_ticks(tmp_path / name)) == ticks
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_command_writes_the_same_rows_in_each_format(tmp_path):
    for name in "o.csv", "o.csv.gz", "o.parquet":
        assert cli("run", SAMPLE, "--emit=bars", "--output", tmp_path / name).returncode == 0
    assert text_of(tmp_path / "o.csv.gz") == text_of(tmp_path / "o.csv")
    rows = list(csv.DictReader(text_of(tmp_path / "o.csv").splitlines()))
    kinds = {"symbol": str, "start": datetime.fromisoformat}
    assert pq.read_table(tmp_path / "o.parquet").to_pylist() == [
        {name: kinds.get(name, float)(cell) if cell else None for name, cell in row.items()}
        for row in rows
    ]


def test_empty_results_make_valid_files_with_their_columns(tmp_path):
    for name in "o.parquet", "o.jsonl.gz":
        collect(rx.empty().pipe(bars(), write_rows(tmp_path / name)))
    schema = pq.read_schema(tmp_path / "o.parquet")
    assert [str(type) for type in schema.types[:3]] == ["string", "timestamp[ns, tz=UTC]", "double"]
    assert (tmp_path / "o.jsonl.gz").stat().st_size and not text_of(tmp_path / "o.jsonl.gz")


def test_a_parquet_column_takes_the_type_that_its_later_values_need(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 2)
    values = [None, None, 1, 2, 2.5, None, 3]
    write([Row(x=x) for x in values], tmp_path / "o.parquet")
    assert pq.read_table(tmp_path / "o.parquet").to_pydict() == {"x": values}


def test_parquet_is_whole_after_take_and_untouched_after_an_early_failure(tmp_path):
    path = tmp_path / "o.parquet"
    collect(from_iterable(iter(TICKS)).pipe(write_rows(path), ops.take(2)))
    with pytest.raises(KeyError):
        collect(rx.throw(KeyError()).pipe(write_rows(path)))
    assert collect(read_ticks(path)) == TICKS[:2]
    with pytest.raises(ParameterError, match="also an input"):
        collect(read_ticks(path).pipe(write_rows(path)))


def test_what_parquet_cannot_do_is_refused(tmp_path):
    path = tmp_path / "o.parquet"
    for options in {"append": True}, {"format": "csv"}:
        with pytest.raises(ParameterError, match="Parquet file cannot be"):
            write_rows(path, **options)
    with pytest.raises(StateError, match="Parquet file cannot be continued"):
        collect(read_ticks(SAMPLE).pipe(write_rows(path), checkpoint(tmp_path / "saved")))
    assert not path.exists()


@pytest.mark.parametrize("name", TEXT)
@pytest.mark.slow
def test_appending_mends_a_file_that_was_cut_at_any_byte(name, tmp_path):
    path = tmp_path / name
    write(TICKS[:2], path, append=True)
    write(TICKS[2:3], path, append=True)
    data, kept = path.read_bytes(), []
    possible = [whole_text(TICKS[:count] + TICKS[5:], path) for count in range(4)]
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        collect(live(lambda: TICKS[5:]).pipe(write_rows(path, append=True)))
        kept.append(possible.index(text_of(path)))
    assert kept == sorted(kept)
    assert set(kept) == {0, 1, 2, 3}


def test_a_line_that_is_cut_off_is_quoted(tmp_path, caplog):
    (tmp_path / "o.csv").write_bytes(b'\xef\xbb\xbf"x"\r\n1\r\n23')
    rows = live(lambda: TICKS[:1]).pipe(ops.map(lambda _: Row(x=4)))
    collect(rows.pipe(write_rows(tmp_path / "o.csv", append=True)))
    assert pd.read_csv(tmp_path / "o.csv").to_dict("list") == {"x": [1, 4]}
    assert "unfinished last line" in caplog.text and "'23'" in caplog.text


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.csv.gz"])
@pytest.mark.parametrize("held", ["a,b\n1,2", "precious", '{"a": 1}\n'])
def test_appending_to_a_file_of_other_columns_is_refused(name, held, tmp_path):
    (tmp_path / name).write_text(held)
    with pytest.raises(OutputError, match="cannot add"):
        write(TICKS, tmp_path / name, append=True)
    assert (tmp_path / name).read_text() == held


@pytest.mark.parametrize(
    ("name", "text"), [("o.csv", "38\n1\n2\n"), ("o.jsonl", '{"38": 1}\n{"38": 2}\n')]
)
def test_a_key_that_is_not_text_is_compared_as_it_is_written(name, text, tmp_path):
    for value in 1, 2:
        write([{38: value}], tmp_path / name, append=True)
    with pytest.raises(OutputError, match="rows of 39 to"):
        write([{39: 3}], tmp_path / name, append=True)
    assert text_of(tmp_path / name) == text


def test_a_refused_resume_names_a_key_that_is_not_text(tmp_path):
    rows, saving = read_ticks(SAMPLE).pipe(ops.map(lambda _: {38: 1})), checkpoint(tmp_path / "s")
    collect(rows.pipe(write_rows(tmp_path / "o.csv"), saving))
    with pytest.raises(StateError, match="rows of 38, in UTC"):
        collect(rows.pipe(write_rows(tmp_path / "o.csv", timezone="Asia/Tokyo"), saving))


class Crash(Exception):
    pass


def saved_run(files, path, crash_after=None, **options):
    def count(_):
        nonlocal crash_after
        if crash_after is not None and (crash_after := crash_after - 1) < 0:
            raise Crash

    saving = checkpoint(path.parent / "saved", every="1h")
    read_ticks(files).pipe(write_rows(path, **options), saving).subscribe(count)


@pytest.fixture
def parts(tmp_path):
    ticks = [tick for tick in TICKS for _twin in range(2)]
    paths = [tmp_path / f"part{number}.csv" for number in range(4)]
    for number, path in enumerate(paths):
        write(ticks[3 * number : 3 * number + 3], path)
    return ticks, paths


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("name", TEXT)
def test_crashes_under_a_checkpoint_leave_each_row_once(name, append, parts, tmp_path):
    (ticks, files), path = parts, tmp_path / name
    for count, crash_after in (1, 1), (1, None), (4, 7), (4, 1):
        if crash_after is None:
            saved_run(files[:count], path, append=append)
        else:
            with pytest.raises(Crash):
                saved_run(files[:count], path, crash_after, append=append)
    saved_run(files, path, append=append)
    assert text_of(path) == whole_text(ticks, path)


@pytest.mark.parametrize("files_then", [1, 2])
def test_text_added_after_a_finished_run_is_not_cut_off(files_then, parts, tmp_path):
    files, path = parts[1], tmp_path / "o.csv"
    saved_run(files[:1], path)
    path.write_text(edited := path.read_text() + "my notes\n")
    for _again in range(2):
        with pytest.raises(StateError, match="9 bytes were added"):
            saved_run(files[:files_then], path)
    assert path.read_text() == edited


def test_after_a_checkpoint_with_no_note_of_its_end_only_new_rows_replace_text(parts, tmp_path):
    (ticks, files), path = parts, tmp_path / "o.csv"
    saved_run(files[:1], path)
    folder = CheckpointFolder(tmp_path / "saved")
    folder.store(json.loads(json.dumps(folder.load()).replace("ends_there", "unknown")))
    folder.close()
    path.write_text(edited := path.read_text() + "A,19")
    for _again in range(2):
        with pytest.raises(StateError, match="4 bytes were added"):
            saved_run(files[:1], path)
    assert path.read_text() == edited
    saved_run(files, path)
    assert path.read_text() == whole_text(ticks, path)
