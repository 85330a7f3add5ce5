import pytest

from rxtrading import ParameterError, checkpoint, read_ticks, synthetic_market, write_rows
from tests.support import collect


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    ticks = collect(synthetic_market(5).pipe(write_rows("~/a.csv"), checkpoint("~/saved")))
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "saved"}
    assert collect(read_ticks("~/*.csv")) == ticks


@pytest.mark.parametrize("takes", [read_ticks, write_rows, checkpoint])
@pytest.mark.parametrize("path", [5, "", "a\0", "s3://SECRET/a.csv"])
def test_what_is_no_local_path_is_refused_at_once(takes, path):
    with pytest.raises(ParameterError, match="'s path, not") as raised:
        takes(path)
    assert "SECRET" not in str(raised.value)
