"""When the compiler is called, and that no state of its cache does harm."""

import subprocess
import sys

import numpy as np
import pytest

from rxtrading.indicators import sma
from rxtrading.indicators.engine import tiers
from rxtrading.indicators.engine.compiler import machine, steps
from tests.support import environment

LONG = np.arange(tiers.COMPILE_AFTER, dtype=float)


@pytest.fixture
def compilations(own_cache, monkeypatch):
    texts, original = [], machine._compile
    monkeypatch.setattr(machine, "_compile", lambda text: texts.append(text) or original(text))
    return texts


def as_a_new_process():
    machine._loaded.clear()
    tiers._rows_in_python.clear()


def check_mean(prices, period=3):
    assert (sma(period).compute(prices)[period - 1 :] == prices[period // 2 : -(period // 2)]).all()


def test_a_short_run_waits_for_no_compiler_but_takes_what_is_cached(compilations, rows_by):
    check_mean(LONG[:100])
    assert (len(compilations), rows_by["loops"]) == (0, 0)
    check_mean(LONG)
    as_a_new_process()
    rows_by.clear()
    check_mean(LONG[:100])
    assert (len(compilations), rows_by["loops"], rows_by["python"]) == (1, 100, 0)


def test_a_sweep_of_periods_compiles_once(compilations):
    for period in (3, 5, 21, 99):
        check_mean(LONG, period)
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda code: code[:-99], lambda code: code[:200] + code[:199:-1]]
)
def test_a_damaged_file_is_made_again(damage, compilations, own_cache):
    check_mean(LONG)
    (file,) = own_cache.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    as_a_new_process()
    check_mean(LONG)
    assert (len(compilations), file.read_bytes()) == (2, whole)


def test_a_cache_that_cannot_be_written_only_costs_time(own_cache, rows_by):
    own_cache.write_text("a file where the folder would be")
    check_mean(LONG)
    assert rows_by["loops"] == len(LONG)


def test_two_processes_can_fill_one_cache_at_once(tmp_path):
    program = "from rxtrading.indicators import sma; print(sma(3).compute(range(30_000))[-1])"
    options = {"env": environment(NUMBA_CACHE_DIR=str(tmp_path)), "stdout": subprocess.PIPE}
    both = [subprocess.Popen([sys.executable, "-c", program], text=True, **options) for _ in "ab"]
    assert [each.communicate()[0] for each in both] == ["29998.0\n"] * 2
    assert len(list((tmp_path / "rxtrading").iterdir())) == 1


def test_a_python_that_the_compiler_does_not_know_runs_all_and_warns_once(
    monkeypatch, caplog, rows_by
):
    monkeypatch.setattr(steps, "_NEWEST_PYTHON", (3, 10))
    monkeypatch.setattr(steps, "_known", {})
    steps._warn_of_newer_python.cache_clear()
    check_mean(LONG)
    assert (rows_by["python"], caplog.text.count("far slower")) == (len(LONG), 1)
