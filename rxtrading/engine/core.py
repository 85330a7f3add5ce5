"""The former place of these names, until the last imports have moved."""

from rxtrading.engine.expression import Indicator, graph_of, ingredients

__all__ = ["Indicator", "graph_of", "ingredients"]
