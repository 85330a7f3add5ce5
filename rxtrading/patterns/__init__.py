"""Patterns of events, as values. `rxtrading.match` runs one over a stream."""

from rxtrading.engine.taken import taken
from rxtrading.patterns.matches import Match, SoFar
from rxtrading.patterns.pattern import Pattern, step

__all__ = ["Match", "Pattern", "SoFar", "step", "taken"]
