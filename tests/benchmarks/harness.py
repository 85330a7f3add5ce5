"""Fair timing: entrants take turns in one run, give the same answers, and medians are compared."""

import gc
import statistics
import time
import tracemalloc
from typing import NamedTuple


class Result(NamedTuple):
    """One line of the benchmark's table."""

    measure: str
    figure: str


def interleaved(
    entrants, runs=5, same=lambda first, other: first == other, clock=time.perf_counter
):
    """Median seconds of each function in `entrants`, after one turn each that is not timed.

    Each returns its answers, and `same` must hold between the first entrant's and every other's.
    """
    seconds = {name: [] for name in entrants}
    for turn in range(runs + 1):
        answers = {}
        for name, entrant in entrants.items():
            gc.collect()
            began = clock()
            answers[name] = entrant()
            if turn:
                seconds[name].append(clock() - began)
        first, *others = answers
        for other in others:
            if not same(answers[first], answers[other]):
                raise AssertionError(f"{other} and {first} gave different answers")
    return {name: statistics.median(times) for name, times in seconds.items()}


def peak_bytes(work):
    """The most that `work()` has allocated at once. What was made before it is left out."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
