import csv
import io
import json
import random

import pyarrow as pa
import pytest
from pyarrow import parquet

from rxtrading.core.errors import InputError
from rxtrading.io.tables import input_file
from rxtrading.io.tables.text_rows import read_table


def rows_of(tmp_path, text, required=None, optional=None, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    rows = read_table(path, required or {"a": "a", "b": "b"}, optional, **options)
    return [(row.line, row.cells) for row in rows]


def test_rows_keep_their_true_lines_past_titles_comments_gaps_and_quoted_line_breaks(tmp_path):
    text = 'Report\n\na,b\n# note, "odd\n1,"x\ny"\n\n,\n2,z,\n#see above\na,b\n3,'
    assert rows_of(tmp_path, text) == [
        (5, {"a": "1", "b": "x\ny"}),
        (9, {"a": "2", "b": "z"}),
        (12, {"a": "3", "b": ""}),
    ]


def test_a_header_may_start_with_a_hash_and_lack_an_optional_column(tmp_path):
    required, optional = {"symbol": "#RIC", "amount": ("Amount", "Div Amt.")}, {"kind": "Type"}
    rows = rows_of(tmp_path, "# made today\n#ric; DIV AMT. \n#IBM;0,5\n", required, optional)
    assert rows == [(3, {"symbol": "#IBM", "amount": "0,5"})]


def test_a_missing_column_is_named_with_those_that_are_there(tmp_path):
    with pytest.raises(InputError, match=r"line 2: no column 'b' among 'a', 'c': rename b$"):
        rows_of(tmp_path, "Title, with, more, commas\na,c\n1,2\n", hint="rename b")


def test_a_column_that_is_there_twice_is_refused(tmp_path):
    with pytest.raises(InputError, match="two columns are named 'b'"):
        rows_of(tmp_path, "a,b,b\n1,2,3\n")


def test_a_quote_that_is_never_closed_does_not_swallow_the_rows_below(tmp_path):
    with pytest.raises(InputError, match="line 3: a quote is opened and never closed"):
        rows_of(tmp_path, 'a,b,note\n1,2,\n3,4,"oops\n5,6,\n')


def test_a_stray_quote_inside_a_cell_is_text(tmp_path):
    assert rows_of(tmp_path, 'a,b\n5" disk,1\nx,2\n') == [
        (2, {"a": '5" disk', "b": "1"}),
        (3, {"a": "x", "b": "2"}),
    ]


def test_rows_before_a_ragged_one_are_given(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3\n4,5\n")
    rows = read_table(tmp_path / "t.csv", {"a": "a"})
    assert next(rows).cells == {"a": "1"}
    with pytest.raises(InputError, match=r"t\.csv, line 3: the row has 1 field where"):
        next(rows)


@pytest.mark.parametrize("escaped", [False, True])
def test_an_accent_in_json_lines_is_read_alike_with_its_letter_or_apart(escaped, tmp_path):
    lines = (json.dumps({"a": a, "b": None}, ensure_ascii=escaped) for a in ("\xe9", "e\u0301"))
    rows = rows_of(tmp_path, "\n".join(lines))
    assert rows == [(line, {"a": "\xe9", "b": ""}) for line in (1, 2)]


def test_parquet_gives_text_too(tmp_path):
    parquet.write_table(pa.table({"A": ["x", None], "b": [1.5, 2]}), tmp_path / "t.parquet")
    rows = list(read_table(tmp_path / "t.parquet", {"a": "a", "b": "b"}))
    assert [row.cells for row in rows] == [{"a": "x", "b": "1.5"}, {"a": "", "b": "2"}]
    assert rows[1].where.endswith("t.parquet, row 2")


@pytest.mark.parametrize("seed", range(30))
def test_any_cut_into_pieces_gives_what_the_csv_module_wrote(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(input_file, "PIECE_BYTES", rng.choice([1, 7, 50, 400]))
    out = io.StringIO()
    writer = csv.writer(
        out,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=csv.QUOTE_ALL,
    )
    writer.writerow("axb")
    expected, line = [], 2
    for _ in range(25):
        cells = ["<" + "".join(rng.choices('é€,;"\n#x', k=rng.randrange(5))) + ">" for _ in "axb"]
        writer.writerow(cells + [""] * rng.randrange(2))
        expected.append((line, {"a": cells[0], "b": cells[2]}))
        line += 1 + "".join(cells).count("\n")
        if rng.random() < 0.2:
            writer.writerow([])
            line += 1
    assert rows_of(tmp_path, out.getvalue()) == expected
