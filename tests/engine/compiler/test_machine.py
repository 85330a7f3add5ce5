"""No state of the compiler's cache does harm."""

import os
import subprocess
import sys

import numpy as np
import pytest

from rxtrading.engine.compiler import machine, steps
from rxtrading.indicators import sma
from tests.engine import tiers
from tests.support import environment

LONG = np.arange(2000.0)


@pytest.fixture
def compilations(own_cache, monkeypatch):
    texts, original = [], machine._compile
    monkeypatch.setattr(machine, "_compile", lambda text: texts.append(text) or original(text))
    return texts


def as_a_new_process():
    machine._loaded.clear()


def check_mean(prices, period=3):
    with tiers.forced("compiled"):
        means = sma(period).compute(prices)
    assert (means[period - 1 :] == prices[period // 2 : -(period // 2)]).all()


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


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    os.chown(path, 54321, -1, follow_symlinks=False)


def share_with_a_group(path):
    others = [54321] if os.geteuid() == 0 else sorted(set(os.getgroups()) - {os.getegid()})
    if not others:
        pytest.skip("this user is in no group with others")
    os.chown(path, -1, others[0])
    path.chmod(0o770)


def open_to_all(path):
    path.chmod(0o777)


@pytest.mark.parametrize("share", [give_away, share_with_a_group, open_to_all])
@pytest.mark.parametrize("part", ["file", "folder", "parent"])
def test_code_that_another_user_could_change_is_left_unused(
    share, part, compilations, own_cache, caplog
):
    check_mean(LONG)
    (file,) = own_cache.iterdir()
    share({"file": file, "folder": own_cache, "parent": own_cache.parent}[part])
    for _ in range(2):
        as_a_new_process()
        check_mean(LONG)
    # A file is replaced by our own. A folder stays unused, and that is said once.
    expected = (2, 0) if part == "file" else (3, 1)
    assert (len(compilations), caplog.text.count("NUMBA_CACHE_DIR")) == expected


@pytest.mark.parametrize(("mode", "count"), [(0o755, 1), (0o1777, 1), (0o777, 2)])
def test_a_link_to_the_cache_is_judged_by_where_it_leads(mode, count, compilations, own_cache):
    target = own_cache.parent / "elsewhere" / "cache"
    target.mkdir(0o700, parents=True)
    target.parent.chmod(mode)
    own_cache.symlink_to(target)
    check_mean(LONG)
    as_a_new_process()
    check_mean(LONG)
    assert len(compilations) == count


def test_a_lax_umask_does_not_spoil_the_cache(compilations):
    before = os.umask(0)
    try:
        check_mean(LONG)
    finally:
        os.umask(before)
    as_a_new_process()
    check_mean(LONG)
    assert len(compilations) == 1


@pytest.mark.slow
def test_a_kernel_is_not_loaded_from_a_shared_folder_and_the_advice_works(tmp_path):
    program = (
        "from rxtrading.core.system.compiled import kernel\n"
        "double = kernel(lambda x: 2 * x, 'int64(int64)')\n"
        "print(double(2), len(double.stats.cache_hits))"
    )
    (script := tmp_path / "script.py").write_text(program)

    def run(cache):
        options = {"env": environment(NUMBA_CACHE_DIR=str(tmp_path / cache)), "text": True}
        done = subprocess.run([sys.executable, script], capture_output=True, **options)
        return done.stdout, "set NUMBA_CACHE_DIR" in done.stderr

    assert [run("a"), run("a")] == [("4 0\n", False), ("4 1\n", False)]
    (code,) = tmp_path.glob("a/*/*.nbc")
    code.chmod(0o666)
    assert run("a") == ("4 0\n", True)
    code.chmod(0o600)
    open_to_all(tmp_path / "a")
    assert run("a") == ("4 0\n", True)
    assert [run("b"), run("b")] == [("4 0\n", False), ("4 1\n", False)]


def test_two_processes_can_fill_one_cache_at_once(tmp_path):
    program = "from rxtrading.indicators import sma; print(sma(3).compute(range(900_000))[-1])"
    options = {"env": environment(NUMBA_CACHE_DIR=str(tmp_path)), "stdout": subprocess.PIPE}
    both = [subprocess.Popen([sys.executable, "-c", program], text=True, **options) for _ in "ab"]
    assert [each.communicate()[0] for each in both] == ["899998.0\n"] * 2
    assert len(list((tmp_path / "rxtrading").iterdir())) == 1


def test_a_python_that_the_compiler_does_not_know_runs_all_and_warns_once(
    monkeypatch, caplog, rows_by
):
    monkeypatch.setattr(steps, "_NEWEST_PYTHON", (3, 10))
    monkeypatch.setattr(steps, "_translated", {})
    steps._warn_of_newer_python.cache_clear()
    check_mean(LONG)
    assert (rows_by["python"], caplog.text.count("far slower")) == (len(LONG), 1)
