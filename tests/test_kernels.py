"""numba's cache on disk is neither needed nor ever stale."""

import hashlib
import inspect

import pytest

from rxtrading.backtesting.results import totals
from rxtrading.backtesting.simulation import _orders_kernel, accounts, faults, fills
from rxtrading.core import timers
from rxtrading.core.clock import count_through, window_bounds
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.time import DAY
from rxtrading.core.timetable import CLOSE, OPEN, SESSION_END, locate
from rxtrading.operators.event_time import _clocks_kernel
from rxtrading.patterns import _taken_kernel, transitions
from tests.support import ROOT, SAMPLE, cli, environment

OF_CLOCKS = tuple(map(inspect.getsource, (timers, _clocks_kernel)))
OF_TIMETABLES = tuple(map(inspect.getsource, (count_through, window_bounds, locate)))


def constants_of(module):
    named = vars(module).items()
    return [(name, it) for name, it in named if name.isupper() and type(it) in (int, float)]


@pytest.mark.parametrize(
    ("kernel", "compiled_in"),
    [
        (
            "operators/bars/_bars_kernel.py",
            (*OF_TIMETABLES, DAY, CLOSE, SESSION_END),
        ),
        ("apps/challenge/_decode_kernel.py", (MIN_TIME, MAX_TIME)),
        (
            "backtesting/simulation/_simulator_kernel.py",
            (
                inspect.getsource(_orders_kernel),
                *(each for module in (accounts, faults, fills) for each in constants_of(module)),
            ),
        ),
        (
            "backtesting/results/_tally_kernel.py",
            (inspect.getsource(totals), fills.REASONS, accounts.ROUNDING),
        ),
        (
            "patterns/_matcher_kernel.py",
            (*map(inspect.getsource, (timers, _taken_kernel)), constants_of(transitions)),
        ),
        ("operators/_reorder_kernel.py", OF_CLOCKS),
        ("operators/windows/_windows_kernel.py", (*OF_CLOCKS, *OF_TIMETABLES, OPEN, CLOSE)),
    ],
    ids=["bars", "decode", "simulator", "tally", "matcher", "reorder", "windows"],
)
def test_a_kernels_file_changes_with_what_it_takes_from_other_files(kernel, compiled_in):
    digest = hashlib.sha256(repr(compiled_in).encode()).hexdigest()[:12]
    assert f"# Renews the cache when the imports change: {digest}" in (
        (ROOT / "rxtrading" / kernel).read_text().splitlines()
    )


def test_run_works_where_no_cache_can_be_written():
    only_a_bad_folder = environment(
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="/dev/null/cache"
    )
    done = cli("run", SAMPLE, env=only_a_bad_folder)
    assert (done.returncode, done.stdout) == (0, cli("run", SAMPLE).stdout), done.stderr
