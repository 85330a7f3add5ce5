"""The choice between Python and compiled code, which gives the same values either way.

A graph is compiled once Python has taken, or is about to take, about half as long as that would.
So neither choice can cost a run much more than the other. Translating, loading LLVM and looking
in the cache all count as compiling. Short runs of graphs with the same steps add up, or a loop
over many small frames would stay in Python for good.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.emitter import OutOfTime
from rxtrading.engine.merging import Graph
from rxtrading.engine.planning import PlannedPiece

FREE_SECONDS = 0.0
"""What compiling may take with nothing to show for it."""

# Estimates, in seconds.
_STEP_IN_PYTHON, _PLANNING_A_STEP, _STARTING_LLVM = 0.3e-6, 100e-6, 0.08
_WRITING_AN_INSTRUCTION, _COMPILING_AN_INSTRUCTION, _COMPILING_A_LOOP = 20e-6, 120e-6, 0.03
# A graph that has run before will likely run again, and gets so much more for each earlier run.
_FOR_EACH_RUN, _MOST_RUNS, _MOST_ON_TRUST = 2, 8, 0.3


@dataclass
class _TimingRecord:
    runs: int = 0
    in_python: float = 0.0
    """The seconds that all its runs have taken there."""
    too_little: float = 0.0
    """The most seconds that were not enough to translate it."""


_record_of = lru_cache(maxsize=4096)(lambda _: _TimingRecord())


class Tiering:
    """The time that one run of a graph has spent in Python, which decides when to compile it."""

    def __init__(self, graph: Graph) -> None:
        steps = tuple((it.name, id(getattr(it.function, "__code__", None))) for it in graph.steps)
        self._record, self._step_count = _record_of(hash(steps)), len(steps)
        self.start()

    def start(self) -> None:
        self._earlier_runs = min(self._record.runs, _MOST_RUNS)
        self._record.runs += 1
        self._needed = self._step_count * _PLANNING_A_STEP

    def spend(self, seconds: float) -> None:
        self._record.in_python += seconds

    def guess(self, rows: int) -> float:
        """Return the least that Python is likely to take."""
        return rows * self._step_count * _STEP_IN_PYTHON

    def plan_if_due(
        self, plan: Callable[[float], list[PlannedPiece]], ahead: float = 0.0
    ) -> list[PlannedPiece] | None:
        """Return `plan(deadline)` if it pays to compile that, with `ahead` seconds yet to go."""
        record = self._record
        taken = record.in_python + ahead
        trusted = min(taken * _FOR_EACH_RUN * self._earlier_runs, _MOST_ON_TRUST)
        allowed = FREE_SECONDS + 2 * taken + trusted
        if allowed < self._needed or allowed < 2 * record.too_little:
            return None
        try:
            planned = plan(time.thread_time() + allowed)
        except OutOfTime:
            record.too_little = allowed
            return None
        loops = {piece.loop for piece in planned if piece.loop}
        self._needed = _STARTING_LLVM * (bool(loops) and not machine.is_started())
        self._needed += _WRITING_AN_INSTRUCTION * sum(it.size for it in loops if not it.is_written)
        if allowed >= self._needed:
            sizes = [loop.size for loop in loops if not machine.cached(loop.text)]
            self._needed = _COMPILING_A_LOOP * len(sizes) + _COMPILING_AN_INSTRUCTION * sum(sizes)
        return planned if allowed >= self._needed else None
