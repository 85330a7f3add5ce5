from collections import Counter

import pytest

from rxtrading.engine import pieces
from rxtrading.engine.compiled_piece import CompiledPiece
from rxtrading.engine.compiler import machine
from tests.engine import tiers


@pytest.fixture(params=["compiled", "python"])
def tier(request):
    with tiers.forced(request.param):
        yield request.param


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache, on disk and in this process."""
    monkeypatch.setattr(machine, "_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(machine, "_loaded", {})
    return tmp_path / "cache"


@pytest.fixture
def rows_by(monkeypatch):
    """How many rows of bursts were given to `"loops"`, and how many were done by `"python"`."""
    counts = Counter()

    def counting(owner, name, note):
        original = getattr(owner, name)

        def call(*args):
            result = original(*args)
            counts.update(note(result))
            return result

        monkeypatch.setattr(owner, name, call)

    counting(CompiledPiece, "run", lambda outcome: {"loops": outcome.done})
    counting(CompiledPiece, "_in_python", lambda fault: {"python": 1, "loops": -(fault is None)})
    counting(pieces.PythonPiece, "run", lambda outcome: {"python": outcome.done})
    return counts
