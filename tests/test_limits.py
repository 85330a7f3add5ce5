"""Input past a limit is refused by the real command, under a cap on its memory and CPU time."""

import gzip
import resource
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support import assert_refused, cli, environment, need

pytestmark = pytest.mark.slow

HEADER = b"symbol,time,price\n"
MEMORY, CPU_SECONDS = 3 << 29, 60


def capped(*args):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    need(sys.platform == "linux", "Linux, to cap a process's memory")
    # Thread stacks and pyarrow's own allocator reserve memory that is never used.
    plain = {"OMP_NUM_THREADS": "2", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    return cli(*args, preexec_fn=cap, env=environment(**plain))


@pytest.mark.parametrize("start", [b"", HEADER, HEADER + b'A,2026-03-02,1\n"'])
def test_a_line_larger_than_the_memory_is_refused(start, tmp_path):
    path = tmp_path / "ticks.csv.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b"x" * (1 << 24)) * 256)
    assert_refused(capped("run", path), 1, "1,048,576 bytes")


def test_a_long_symbol_is_refused(tmp_path):
    path = tmp_path / "ticks.csv"
    path.write_bytes(HEADER + b"x" * 500_000 + b",2026-03-02,1\n")
    assert_refused(capped("run", path), 1, "256 characters")


def test_too_many_symbols_are_refused(tmp_path):
    path, count = tmp_path / "ticks.parquet", 1_100_000
    symbols = pa.array(range(count)).cast(pa.string())
    times, prices = pa.repeat("2026-03-02T09:30", count), pa.repeat(1.0, count)
    parquet.write_table(pa.table({"symbol": symbols, "time": times, "price": prices}), path)
    assert_refused(capped("run", path), 1, "1,000,000 symbols")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["run", "--window", "99999999999999999999d"], "3660 days"),
        (["run", "--emit", "bars", "--indicator", "sma:1000000000000"], "1,000,000"),
        (["run", "--carry", "--window", "1ns"], "at least 1s"),
        (["rolling", "--size", "1000000000000"], "1,000,000"),
    ],
)
def test_a_window_that_is_too_long_or_too_fine_is_refused(options, cause, tmp_path):
    (tmp_path / "ticks.csv").write_bytes(HEADER)
    assert_refused(capped(*options, tmp_path / "ticks.csv"), 2, cause)


def test_carrying_to_the_year_2200_makes_at_most_a_days_bars(tmp_path):
    path = tmp_path / "ticks.csv"
    path.write_bytes(HEADER + b"A,2026-03-02T09:30,1\nA,2200-01-01T12:00,2\n")
    done = capped("run", path, "--carry", "--flush", "--emit=bars", "--window=1s")
    assert done.returncode == 0, done.stderr
    assert 2 <= len(done.stdout.splitlines()) - 1 <= 86_400
