"""A short input is folded in Python, to the very bars that the compiled kernel gives."""

import random
import subprocess
import sys

import pytest
from reactivex import Observer, compose

from rxtrading import bars
from rxtrading.core.streams.feed import Feed
from rxtrading.operators.bars import open_bars
from tests.operators.replays import random_ticks
from tests.support import SAMPLE, environment


def outcome(seed):
    rng, forming, late = random.Random(seed), [], []
    choices = {
        "flush": [True],
        "carry": [True],
        "watermark": ["0s", "3s"],
        "max_jump": ["12s", "1000d"],
        "allow_nonpositive": [True],
        "hours": ["00:18-00:30", "00:25-00:20"],
        "timezone": ["Europe/Lisbon", "Africa/Abidjan"],
        "forming": [Observer(forming.append)],
        "late": [Observer(late.append)],
    }
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
    of_bars = [bars("1s", watermark="2s")] * (rng.random() < 0.4)
    ticks = [
        tick._replace(price=rng.choice([0.0, -1.0, float("nan"), float("inf")]))
        if rng.random() < 0.03
        else tick
        for tick in random_ticks(seed, 200, disorder=5)
    ]
    with Feed(compose(*of_bars, bars(rng.choice(["5s", "1min", "1w"]), **options))) as feed:
        bursts = [burst for at in range(0, 200, 20) for burst in feed.push(ticks[at : at + 20])]
        made = [bar for burst in bursts + feed.finish() for bar in burst]
        return made, forming, late, feed.scope.health.drops, feed.save()


@pytest.mark.filterwarnings("error")
def test_where_the_compiled_kernel_takes_over_changes_nothing(monkeypatch):
    monkeypatch.setattr(open_bars, "_COMPILED", "a module that is never loaded")
    made = 0
    for seed in range(60):
        outcomes = []
        for rows in (-1, 90, 10**6):
            monkeypatch.setattr(open_bars, "_MAX_PYTHON_ROWS", rows)
            outcomes.append(outcome(seed))
        assert repr(outcomes[0]) == repr(outcomes[1]) == repr(outcomes[2]), seed
        made += len(outcomes[0][0])
    assert made > 1500


def test_a_short_run_does_not_load_numba_however_many_came_before():
    script = (
        "import sys; from rxtrading import Tick, bars, from_iterable\n"
        "ticks = from_iterable([Tick('A', n, 1.0) for n in range(4000)])\n"
        "print(*(ticks.pipe(bars()).run().close for _ in range(3)), 'numba' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True)
    assert printed == "1.0 1.0 1.0 False\n"


def test_a_small_file_is_run_without_numba():
    script = (
        "import sys; from rxtrading.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, "run", SAMPLE]
    printed = subprocess.check_output(command, env=environment(), text=True).split()
    assert "symbol,time,side" in printed
    assert "numba" not in printed
