"""What a resumed pipeline must have in common with the one that was saved."""

import dataclasses
import functools
import json
import subprocess
import sys
import threading
import types
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from rxtrading import StateError, Tick, keyed_scan
from rxtrading.core.streams.feed import Feed
from tests.support import environment

TICKS = [Tick("A", 0, 1.0), Tick("A", 1, 2.0)]


class Limits:
    def __init__(self, top):
        self.top = top

    def step(self, state, tick):
        return state, self.top


@dataclasses.dataclass(slots=True)
class Band:
    width: float


def holding(value):
    return lambda state, tick: (state, value is None)


def scaled(factor, state, tick):
    return state, factor


def middle_is(n, size):
    return np.where(np.arange(size) == size // 2, n, 0.0)


def defined(code, **names):
    namespace = {"__name__": "strategy", "functools": functools, **names}
    exec(code, namespace)
    return namespace["step"]


def settings(limit):
    module = types.ModuleType("settings")
    module.LIMIT = limit
    return module


STEPS = {
    "plain object": lambda n: holding(Limits(n)),
    "dataclass": lambda n: holding(Band(n)),
    "method": lambda n: Limits(n).step,
    "partial": lambda n: partial(scaled, n),
    "text": lambda n: holding(f"side {n}"),
    "set": lambda n: holding({"A", "B", n}),
    "array": lambda n: holding(middle_is(n, 5000)),
    "series": lambda n: holding(pd.Series(middle_is(n, 500))),
    "index": lambda n: holding(pd.Series([1], pd.to_datetime([n], utc=True))),
    "frame": lambda n: holding(pd.DataFrame({"s": "A", "x": middle_is(n, 500)})),
    "polars": lambda n: holding(pl.DataFrame({"x": middle_is(n, 500)})),
    "constant": lambda n: defined(f"step = lambda s, t: (s, t.price > {n})"),
    "operation": lambda n: defined(f"step = lambda s, t: (s, t.price {' +-'[n]} 1)"),
    "field": lambda n: defined(f"step = lambda s, t: (s, t.{Tick._fields[n]})"),
    "default": lambda n: defined(f"step = lambda s, t, k={n}: (s, k)"),
    "global": lambda n: defined("step = lambda s, t: (s, [K for _ in 'a'])", K=n),
    "setting": lambda n: defined("step = lambda s, t: (s, my.LIMIT)", my=settings(n)),
    "helper": lambda n: defined(
        f"@functools.cache\ndef f(x): return {n} if x < 1 else f(x - 1)\n"
        "step = lambda s, t: (s, f(2))"
    ),
    "class": lambda n: defined(
        f"class K:\n @staticmethod\n def f(): return {n}\nstep = lambda s, t: (s, K.f())"
    ),
}


def saved_by(step, *more, **options):
    with Feed(keyed_scan(step, *more, **options)) as feed:
        feed.push(TICKS)
        return json.loads(json.dumps(feed.save()))


def resume(saved, step, *more, **options):
    with Feed(keyed_scan(step, *more, **options), saved) as feed:
        return feed.push(TICKS)


@pytest.mark.parametrize("make", STEPS.values(), ids=STEPS)
def test_an_equal_parameter_resumes_and_a_changed_one_is_refused(make, caplog):
    saved = saved_by(make(1))
    assert resume(saved, make(1))
    assert not caplog.text
    with pytest.raises(StateError, match="another pipeline: the code or content of"):
        resume(saved, make(2))


def test_a_changed_start_is_named():
    with pytest.raises(StateError, match="it has 0 where this one has 5"):
        resume(saved_by(holding(1), 0), holding(1), 5)


def test_comments_docstrings_and_layout_may_change():
    saved = saved_by(defined('def step(s, t):\n "One."\n return s, t.price + 1'))
    edited = '\n\ndef step(state, tick):\n "Two."\n # why\n return (state,\n  tick.price + 1)'
    assert resume(saved, defined(edited)) == [[2.0, 3.0]]


def test_what_cannot_be_compared_resumes_with_a_warning_and_the_rest_still_counts(caplog):
    saved = saved_by(holding((threading.Lock(), 1)))
    assert resume(saved, holding((threading.Lock(), 1)))
    assert "cannot tell whether <lambda> has changed" in caplog.text
    with pytest.raises(StateError):
        resume(saved, holding((threading.Lock(), 2)))


def test_code_from_another_python_resumes_with_a_warning(caplog):
    saved = saved_by(holding(1))
    saved[0]["parameters"][0][1:3] = ["other bytecode", "cpython-30"]
    assert resume(saved, holding(1))
    assert "another version of Python" in caplog.text


def test_state_that_was_saved_without_parameters_goes_on_and_gains_them():
    saved = saved_by(holding(1))
    parameters = saved[0].pop("parameters")
    with Feed(keyed_scan(holding(1)), saved) as feed:
        assert feed.save()[0]["parameters"] == parameters


def test_another_process_agrees():
    script = (
        "from rxtrading.core.state.fingerprint import fingerprint\n"
        "names = {name: 1 for name in set('abcdefgh')}\n"
        "print(fingerprint(lambda x: x in {'p', 'q', 'r', 's'} and names).digest)"
    )
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=environment(PYTHONHASHSEED=n))
        for n in "12"
    }
    assert len(digests) == 1


def test_two_parts_of_a_state_that_are_one_object_stay_one():
    def start():
        prices = []
        return {"current": prices, "all": [prices]}

    def step(state, tick):
        state["current"].append(tick.price)
        return state, len(state["all"][0])

    assert resume(saved_by(step, start), step, start) == [[3, 4]]
