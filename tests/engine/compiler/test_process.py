"""Compiled code leaves its process well: the stack, Ctrl-C and forks."""

import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from rxtrading import Tick, explain, from_iterable, with_indicators
from rxtrading.engine.compiler import calling, driver, loop
from rxtrading.indicators import avgdev, close, combine, indicator, moving, sma
from tests.engine import tiers
from tests.plain_loop import cut
from tests.support import collect, environment


def output_of(program, folder):
    """A crash or a hang must not take the other tests with it."""
    (script := folder / "script.py").write_text(textwrap.dedent(program))
    done = subprocess.run(
        [sys.executable, script], env=environment(), capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize("count", [4, pytest.param(110, marks=pytest.mark.slow)])
def test_steps_with_lists_of_their_own_fit_a_small_stack(count, tmp_path):
    program = f"""
        import threading
        import numpy as np
        from rxtrading import explain
        from rxtrading.engine import tiering
        from rxtrading.indicators import close, combine

        def near(price, k):
            rows = [(price, 1.0, 2.0, k), (price, 3.0, 4.0, k), (price, 5.0, 6.0, k)]
            return sum(a + b * c + d for a, b, c, d in rows)

        made, prices = sum(combine(near, close, k) for k in range({count})), np.arange(30_000.0)
        expected = sum(3 * prices + 44 + 3 * k for k in range({count}))
        print(explain(made).compiled)
        tiering.FREE_SECONDS = float("inf")
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=lambda: print((made.compute(prices) == expected).all()))
        thread.start()
        thread.join()
    """
    assert output_of(program, tmp_path) == ["True", "True"]


def test_a_step_too_wide_for_the_stack_or_too_deep_stays_in_python():
    deep = ()
    for _ in range(5000):
        deep = (deep,)
    for state in (((0.0,) * 200,) * 100, deep):
        made = indicator(start=lambda state=state: state)(lambda kept, price: (kept, price))()
        assert not explain(made).compiled
        with tiers.forced("compiled"):
            assert made.compute([1.0, 2.0]).tolist() == [1.0, 2.0]


@pytest.fixture
def ctrl_c():
    """It comes once the process has worked for so long, and so always within the long run."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@indicator(start=0.0)
def stuck_on_seven(total, price):
    total += price
    while price == 7:
        total = -total
    return total, total


@indicator(start=0.0)
def counting_on_seven(total, price):
    for at in range(2**60 if price == 7 else 0):
        total = total / 2 + at
    return total + price, total + price


def through_a_pipeline(made, prices):
    ticks = [Tick("A", at, price) for at, price in enumerate(prices)]
    return collect(from_iterable(list(cut(ticks, 0, 50))).pipe(with_indicators(x=made)))


@pytest.mark.parametrize("run", [lambda made, prices: made.compute(prices), through_a_pipeline])
@pytest.mark.parametrize("make", [stuck_on_seven, counting_on_seven])
def test_ctrl_c_stops_a_loop_that_never_ends(make, run, ctrl_c, rows_by):
    with tiers.forced("compiled"):
        run(make(), [1.0, 2.0])
        assert rows_by["loops"] == 2
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            run(make(), [1.0, 7.0])


@pytest.mark.parametrize("mean", [sma(3), sma(3).restart(close == 7)], ids=repr)
def test_an_update_that_ctrl_c_stopped_leaves_the_state_as_it_was(mean, ctrl_c):
    with tiers.forced("compiled"):
        running = (mean + stuck_on_seven()).start()
        for price in (1.0, 2.0, 3.0, 4.0):
            running.update(price)
        assert running._compiled
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            running.update(7.0)
        assert [running.update(5.0), running.update(6.0)] == [4 + 15, 5 + 21]


def test_ctrl_c_stops_a_long_window(ctrl_c):
    with tiers.forced("compiled"):
        avgdev(500_000).compute([1.0])
        prices = np.arange(5e6)  # the whole would take hours
        ctrl_c()
        with pytest.raises(KeyboardInterrupt):
            avgdev(500_000).compute(prices)


def steps_to_one(price):
    number, count = int(price), 0
    while number > 1:
        number, count = 3 * number + 1 if number % 2 else number // 2, count + 1
    return count


def test_a_run_in_many_short_calls_has_the_same_values(monkeypatch, rows_by):
    monkeypatch.setattr(calling, "FUEL", 20_000)
    monkeypatch.setattr(driver, "FUEL", 3000)
    monkeypatch.setattr(loop, "_texts", {})
    prices = np.random.default_rng(0).integers(1, 28, 600).astype(float)
    with tiers.forced("compiled"):
        medians = moving("median", 7).compute(prices)
        rows_by.clear()
        counts = combine(steps_to_one, close).compute(prices).tolist()
    assert (medians[6:] == np.median(sliding_window_view(prices, 7), axis=1)).all()
    assert counts == list(map(steps_to_one, prices))
    assert rows_by["python"] == (prices == 27).sum()  # which alone takes over a hundred turns


FORK = """
    import os, signal, sys, threading, time, warnings
    os.environ["NUMBA_CACHE_DIR"] = {folder!r}
    warnings.simplefilter("ignore", DeprecationWarning)  # of a fork among threads
    from llvmlite.binding import ExecutionEngine
    from rxtrading.indicators import sma
    compiling = threading.Event()

    def slowly(original):
        def call(*args):
            if not compiling.is_set():
                compiling.set()
                time.sleep(0.2)
            return original(*args)
        return call

    ExecutionEngine.finalize_object = slowly(ExecutionEngine.finalize_object)

    def work():
        {work}

    (first := threading.Thread(target=work)).start()
    while not compiling.wait(0.001) and {loading!r} not in sys.modules:
        pass
    if not (child := os.fork()):
        signal.alarm(100)
        work()
        (other := threading.Thread(target=work)).start()
        other.join()
        os._exit(0)
    first.join()
    print(os.waitpid(child, 0)[1])
"""


@pytest.mark.parametrize(
    ("work", "loading"),
    [
        ("assert sma(3).compute(range(900_000))[-1] == 899_998", None),
        pytest.param(
            "import rxtrading.operators.bars._compiled_kernel", "numba", marks=pytest.mark.slow
        ),
        pytest.param(
            "from rxtrading.core.system.compiled import kernel; assert kernel(lambda x: -x)(2) < 0",
            None,
            marks=pytest.mark.slow,
        ),
    ],
    ids=["indicator", "import", "kernel"],
)
def test_a_child_that_is_forked_while_a_thread_compiles_can_compile(work, loading, tmp_path):
    program = FORK.format(folder=str(tmp_path), work=work, loading=loading)
    assert output_of(program, tmp_path) == ["0"]
