"""Runners that are kept between the calls of `compute`, so that a further one sets up nothing."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rxtrading.engine.runner import GraphRunner

_MOST = 8


class IdleRunners:
    """An indicator's runners that are not in use. One that is taken is its taker's alone."""

    def __init__(self) -> None:
        self._runners: dict[Hashable, GraphRunner] = {}

    def take(self, key: Hashable) -> "GraphRunner | None":
        runner = self._runners.pop(key, None)
        return runner if runner is not None and runner.resume() else None

    def keep(self, key: Hashable, runner: "GraphRunner") -> None:
        if runner.reset():
            if len(self._runners) >= _MOST:
                self._runners.clear()
            self._runners[key] = runner
