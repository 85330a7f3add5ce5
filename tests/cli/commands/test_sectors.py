import json
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.apps.sectors.fix_messages import DAYS, MAP, at_the_open, order
from tests.support import (
    ROOT,
    cli,
    doc_blocks,
    real_data,
    started,
    wait_until,
)

pytestmark = pytest.mark.slow

HEADER = "sector,time,slice,shares,mean,stdev"
ALERT = "Technology,2024-10-21T09:30:00.000-04:00,0,256,150.0,52.7046"


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "map.csv").write_text(MAP)
    return tmp_path


@contextmanager
def listening(folder, *args):
    with started("sectors", "--listen", "0", *args, cwd=folder) as process:
        yield process, int(process.stderr.readline().rpartition("127.0.0.1:")[2])


def wait_for_days(path, count):
    wait_until(lambda: path.exists() and len(json.loads(path.read_text())["days"]) == count)


def test_history_from_a_log_serves_a_later_run_on_standard_input(desk):
    (desk / "past.log").write_bytes(at_the_open([100, 200] * 5))
    options = ["--map", "map.csv", "--baseline", "normal.json"]
    first = cli("sectors", "past.log", *options, cwd=desk)
    assert first.stdout == HEADER + "\n" and "history is too short" in first.stderr
    second = cli("sectors", "-", *options, cwd=desk, input=at_the_open([256], DAYS[10:]).decode())
    assert second.stdout.startswith(f"{HEADER}\n{ALERT}") and "too short" not in second.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_live_run_saves_as_slices_close_and_a_stop_closes_the_last(desk, stop):
    with listening(desk, "--map", "map.csv", "--baseline", "normal.json") as (process, port):
        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(at_the_open([100, 200] * 5))
        wait_for_days(desk / "normal.json", 9)
        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(at_the_open([256], DAYS[10:]))
        wait_for_days(desk / "normal.json", 10)
        process.send_signal(stop)
        assert process.stdout.read().startswith(f"{HEADER}\n{ALERT}")
        assert process.wait(60) == 0
    wait_for_days(desk / "normal.json", 11)


def test_the_live_example_of_the_docs_alerts(tmp_path):
    listen, send = (block.code for block in doc_blocks("docs/sectors.md") if block.tested_in)
    args = listen.split()
    assert args[:4] == ["rxtrading", "sectors", "--listen", "9878"]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with listening(tmp_path, *args[4:]) as (process, port):
        subprocess.run(["bash", "-c", send.replace("9878", str(port))], cwd=tmp_path, check=True)
        assert process.stdout.readline().strip() == HEADER
        assert process.stdout.readline().startswith("Energy,2024-11-04T09:31")


def test_the_real_logs_are_all_outside_the_day():
    logs = sorted(real_data("fix").glob("*.log"))
    done = cli("sectors", *logs, "--map", real_data("gics", "sp500-constituents.csv"))
    assert (done.returncode, done.stdout) == (0, HEADER + "\n")
    assert "237 events" in done.stderr and "237 outside the day" in done.stderr


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        ("--map map.csv", 2, "give one of"),
        ("a.log --listen 0 --map map.csv", 2, "give one of"),
        ("a.log", 2, "--map is needed"),
        ("--demo --baseline b.json", 2, "leave out"),
        ("a.log --map map.csv --baseline b --output b", 2, "a file of its own"),
        ("a.log --map map.csv --output map.csv", 2, "also an input"),
        ("a.log --map map.csv --baseline map.csv", 1, "map.csv is damaged"),
        ("a.log --map map.csv --renames none.csv", 1, "cannot read none.csv"),
        ("a.log none.log --map map.csv", 1, "cannot read none.log"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(desk, args, status, said):
    (desk / "a.log").write_bytes(order("IBM", 1, "20241101-13:30:00"))
    done = cli("sectors", *args.split(), cwd=desk)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert said in done.stderr and (desk / "map.csv").read_text() == MAP
