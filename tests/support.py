"""What many tests need: real data, outside tools, the command line and the docs' examples."""

import logging
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import rxtrading
from rxtrading.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared" / "data"
SAMPLE = ROOT / "examples" / "data" / "ticks.csv"
RXTRADING = [sys.executable, "-m", "rxtrading"]


def need(present, what):
    """Skip where `what` is missing, except in CI, which must have everything."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def real_data(*parts):
    need(DATA.is_dir(), "the real market data beside the checkout")
    return DATA.joinpath(*parts)


def us_trades():
    return sorted(real_data("us-trades").glob("2013-*.csv.gz"))


def environment(**more):
    """For a child process that should find this checkout and this Python's commands."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PATH": path, "PYTHONPATH": str(ROOT), **more}


def cli(*args, timeout=300, process=False, **options):
    """Run a command to its end: in this process, which is far quicker, unless it needs its own."""
    args = [str(arg) for arg in args]
    on_main_thread = threading.current_thread() is threading.main_thread()  # for its signals
    if on_main_thread and not process and set(options) <= {"cwd"}:
        with chdir(options.get("cwd", ".")):
            return _in_process(args)
    options = {"env": environment(), "text": True, **options}
    return subprocess.run([*RXTRADING, *args], capture_output=True, timeout=timeout, **options)


def _in_process(args):
    ours = logging.getLogger("rxtrading")
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as out,
        tempfile.TemporaryFile("w+", encoding="utf-8") as err,
        open(os.devnull) as nothing,
        mock.patch.multiple(sys, stdin=nothing, stdout=out, stderr=err),
        mock.patch.object(logging.root, "handlers", []),
    ):
        level = ours.level
        try:
            status = main(args)
        except SystemExit as end:
            status = end.code or 0
        finally:
            ours.setLevel(level)
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(args, status, out.read(), err.read())


def assert_refused(done, status, cause):
    """A command has ended with `status`, and one short line that gives the `cause`."""
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    assert cause in done.stderr
    assert len(done.stderr) < 400


@contextmanager
def started(*args, **options):
    """A command that runs, with its output piped, until the block ends."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = {"env": environment(), "text": True, **pipes, **options}
    with subprocess.Popen([*RXTRADING, *map(str, args)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=120, pause=0.02):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


def collect(observable):
    """Everything that a synchronous observable emits. Its error is raised."""
    items = []
    observable.subscribe(items.append)
    return items


def public_operators():
    """The names of the functions that make an `Operator`."""
    gives = {
        name: getattr(getattr(rxtrading, name), "__annotations__", {}) for name in rxtrading.__all__
    }
    return {
        name for name, each in gives.items() if "Callable[[reactivex" in str(each.get("return"))
    }


class Block(NamedTuple):
    language: str
    code: str
    tested_in: str | None


def doc_blocks(page):
    """The fenced blocks of a Markdown page."""
    pattern = r"(?:<!-- tested in (\S+) -->\n)?^```(\w*)\n(.*?)^```$"
    found = re.findall(pattern, (ROOT / page).read_text(), re.M | re.S)
    return [Block(language, code, tested_in or None) for tested_in, language, code in found]
