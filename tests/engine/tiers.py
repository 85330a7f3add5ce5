"""A way for a test to choose between Python, scalar code, lanes and threads."""

import math
from collections import Counter
from contextlib import contextmanager

import pytest

from rxtrading.core.system import short_runs, threads
from rxtrading.engine import compiled_piece, planning, reuse, sharing, stepper, tiering

FORMS = ("scalar", "lanes", "threads")
"""The ways in which compiled code can run. `"compiled"` leaves the choice to the engine."""


@contextmanager
def forced(tier):
    """Run indicators compiled from their first value, in `"python"` for good, or `"switching"`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiering, "FREE_SECONDS", -math.inf if tier == "python" else math.inf)
        patch.setattr(short_runs, "MOST_WORK_IN_PYTHON", math.inf if tier == "python" else -1)
        patch.setattr(stepper, "VALUES_BETWEEN_CHECKS", 1 if tier != "python" else 10**9)
        patch.setattr(reuse.IdleRunners, "take", lambda *_: None)
        patch.setattr(reuse.IdleRunners, "keep", lambda *_: None)
        if tier == "switching":
            patch.setattr(stepper, "VALUES_BETWEEN_CHECKS", 200)
            patch.setattr(tiering.Tiering, "plan_if_due", _at_the_third_check())
        if tier == "scalar":
            patch.setattr(planning.Planner, "_gains_by_lanes", lambda *_: False)
        if tier in FORMS:
            patch.setenv(threads.LIMIT, "3" if tier == "threads" else "1")
            patch.setattr(sharing, "FEWEST_SHARED_ROWS", 1)
            patch.setattr(sharing, "SHORTEST_RANGE", 0)
            patch.setattr(sharing, "SHORTEST_SHARED_WORK", 0)
            patch.setattr(compiled_piece, "_MOST_BYTES_A_ROW", math.inf)
        yield


def _at_the_third_check():
    checks = Counter()

    def plan_if_due(self, plan, ahead=0):
        checks[self] += 1
        return plan(math.inf) if checks[self] >= 3 else None

    return plan_if_due
