"""The live view of a pipeline in a terminal."""

from rxtrading.console.live import live_console

__all__ = ["live_console"]
