"""The short form of `python -m tests.soak`. Its own process, since it replaces the clock."""

import subprocess
import sys

import pytest

from tests.support import ROOT, environment, need

pytestmark = pytest.mark.slow


def soak(*options):
    need(sys.platform == "linux", "Linux")
    command = [sys.executable, "-m", "tests.soak", *options]
    return subprocess.run(
        command, cwd=ROOT, env=environment(), capture_output=True, text=True, timeout=900
    )


@pytest.mark.parametrize("seed", ["1", "2"], ids=["heartbeats", "none"])
def test_the_receiver_gets_the_events_of_one_clean_replay(seed):
    done = soak("--faults", "25", "--seed", seed)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_check_fails_where_gaps_are_not_filled():
    done = soak("--faults", "15", "--without-since")
    assert done.returncode == 1 and "events are missing" in done.stdout, done.stderr
