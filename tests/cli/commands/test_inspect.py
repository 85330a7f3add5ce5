import shlex

from tests.support import cli


def test_inspect_shows_how_a_file_will_be_read(tmp_path):
    path = tmp_path / "ACME.csv"
    path.write_text(
        "Date,Close/Last,Volume,Open,High,Low,No\x1b[2Jte\n"
        "03/08/2024,$4.5,7,$4,$5,$3,x\n03/07/2024,$4,6,$4,$5,$3,y\n"
    )
    done = cli("inspect", path, "--timezone", "Asia/Tokyo")
    facts = {line[:10].strip(): line[10:] for line in done.stdout.splitlines()}
    assert (done.returncode, facts["kind"], facts["zone"]) == (0, "bars", "Asia/Tokyo")
    assert facts["layout"].startswith("nasdaq") and "close='Close/Last'" in facts["columns"]
    assert (facts["bar width"], facts["unused"]) == ("1d, stamped at the start", r"'No\x1b[2Jte'")
    last = "ACME 2024-03-07T00:00:00.000+09:00 4.0 5.0 3.0 4.0 6.0 2024-03-08T00:00:00.000+09:00"
    assert done.stdout.splitlines()[-1].split() == last.split()


def test_where_it_cannot_tell_it_prints_commands_that_work(tmp_path):
    path = tmp_path / "my bars.txt"
    path.write_text("20240709 090000;2;4;1;3;0\n20240709 090100;2;4;1;3;0\n")
    done = cli("inspect", path)
    assert done.returncode == 1 and "has no header" in done.stderr
    commands = done.stdout.partition("Try:\n")[2].splitlines()
    shown = [cli(*shlex.split(command, comments=True)[1:]).stdout for command in commands]
    starts = [text.splitlines()[-2].split()[2] for text in shown]
    assert starts == ["2024-07-09T09:00:00.000-05:00", "2024-07-09T08:59:00.000+00:00"]


def test_times_with_an_offset_are_shown_in_the_zone_that_the_run_will_use(tmp_path):
    (tmp_path / "a.csv").write_text("time,price\n2024-01-15T08:30+09:00,104\n")
    assert "2024-01-15T08:30:00.000+09:00" in cli("inspect", tmp_path / "a.csv").stdout


def test_an_unknown_column_is_shown_with_its_flag(tmp_path):
    (tmp_path / "a.csv").write_text("time,Kurs\n2024-03-07,104\n")
    done = cli("inspect", tmp_path / "a.csv")
    assert "2024-03-07  104" in done.stdout and "--price-column" in done.stderr
