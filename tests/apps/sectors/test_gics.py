import csv

import pytest

from rxtrading import InputError, ParameterError, read_gics
from tests.support import real_data


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return save


def test_the_sp500_list_is_read_as_it_is():
    path = real_data("gics", "sp500-constituents.csv")
    rows, gics = list(csv.DictReader(path.read_text("utf-8").splitlines())), read_gics(path)
    assert len(rows) == 503 and gics.levels == ("sector", "sub-industry")
    assert gics.names("sector") == {row["Symbol"]: row["GICS Sector"] for row in rows}
    assert gics.names() == {row["Symbol"]: row["GICS Sub-Industry"] for row in rows}
    with pytest.raises(ParameterError, match="it has sector, sub-industry"):
        gics.names("industry")


@pytest.mark.parametrize("column", ["gics", "GICS Code", "code", "sub_industry", "sector"])
@pytest.mark.parametrize("code", ["45103020", "45103020.0", "45.103.020"])
def test_a_code_gives_all_four_levels(saved, column, code):
    gics = read_gics(saved(f"symbol,{column}\nMSFT,{code}\n"))
    names = [gics.names(level)["MSFT"] for level in gics.levels]
    assert names == ["Information Technology", "4510", "451030", "45103020"]


def test_a_name_wins_over_the_code_and_an_unclassified_symbol_is_counted(saved, caplog):
    gics = read_gics(saved("ticker;industry;gics\r\nMSFT;Software;45103020\r\nNA;;\r\n"))
    assert gics.names("industry") == {"MSFT": "Software"}
    assert "want of a class: 1" in caplog.text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("symbol,gics\nMSFT,4510302\n", "line 2: '4510302' is not a GICS code"),
        ("symbol,sector\nA,Energy\nA,Energy\nA,Utilities\n", "line 4: 'A' is in the sector"),
        ("symbol,sector\n,Energy\n", "line 2: the symbol is empty"),
        ("symbol,price\nA,1\n", "classifies no symbol"),
        ("name,sector\nA,Energy\n", "no column 'Symbol'.*columns={'symbol': 'NAME'}"),
    ],
)
def test_a_mistake_in_the_map_is_named(saved, text, said):
    with pytest.raises(InputError, match=said):
        read_gics(saved(text))


@pytest.mark.parametrize("typed", ["health care", "Health Care.", "HealthCare", "Ｈealth Care"])
def test_a_name_typed_in_another_way_does_not_split_its_sector(saved, typed):
    gics = read_gics(saved(f"Symbol,Sector\nA,Health Care\nB,{typed}\n"))
    assert gics.names() == {"A": "Health Care", "B": "Health Care"}
