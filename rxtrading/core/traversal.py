"""Depth-first order of a directed acyclic graph."""

from collections.abc import Callable
from typing import Any


def depth_first(root: Any, inputs_of: Callable[[Any], list[Any]]) -> list[Any]:
    """Return every node once, each after its inputs. It does not recurse, so any depth will do."""
    ordered: dict[Any, None] = {}
    path = [(root, iter(inputs_of(root)))]
    while path:
        following = next((each for each in path[-1][1] if each not in ordered), None)
        if following is None:
            ordered[path.pop()[0]] = None
        else:
            path.append((following, iter(inputs_of(following))))
    return list(ordered)
