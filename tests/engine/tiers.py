"""A way for a test to choose between compiled code and Python."""

from contextlib import contextmanager

import pytest

from rxtrading.engine.compiler import machine
from rxtrading.engine.runner import GraphRunner
from rxtrading.engine.stepper import Stepper

_COMPILE_IF_DUE = {runner: runner._compile_if_due for runner in (GraphRunner, Stepper)}


@contextmanager
def forced(tier):
    """Run indicators as `"compiled"` from their first value, or in `"python"` for good."""
    with pytest.MonkeyPatch.context() as patch:
        if tier == "compiled":
            patch.setattr(machine, "COMPILE_AFTER", 0)
        for runner, original in _COMPILE_IF_DUE.items():
            patch.setattr(runner, "_compile_if_due", _never if tier == "python" else original)
        yield


def _never(*_):
    pass
