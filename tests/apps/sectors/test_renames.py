from datetime import date

import pytest

from rxtrading import InputError
from rxtrading.apps.sectors.renames import Rename, RenameFile, renamed


@pytest.mark.parametrize("listed", "ABC")
def test_a_chain_of_renames_works_from_whichever_symbol_the_map_has(listed):
    renames = [Rename(date(2020, 1, 20), "B", "C"), Rename(date(2020, 1, 10), "A", "B")]
    for day, symbol in {9: "A", 10: "B", 19: "B", 20: "C"}.items():
        assert renamed({listed: "Energy"}, renames, date(2020, 1, day)) == {symbol: "Energy"}


@pytest.mark.parametrize(
    ("row", "said"),
    [("01/02/2024,A,B", "two readings"), ("soon,A,B", "not a date"), ("2024-01-02,A,", "needs")],
)
def test_a_bad_rename_stops_the_start_but_not_a_run(tmp_path, caplog, row, said):
    path = tmp_path / "renames.csv"
    path.write_text("date,old,new\n2007-08-27,SUNW,JAVA\n")
    renames = RenameFile(path)
    path.write_text(f"date,old,new\n{row}\n")
    with pytest.raises(InputError, match=f"line 2: .*{said}"):
        RenameFile(path)
    assert renames.latest() == (Rename(date(2007, 8, 27), "SUNW", "JAVA"),)
    assert "stay in force" in caplog.text
