"""The result of `walk_forward`. It has a module of its own, since pandas is optional."""

from typing import Any, ClassVar

from pandas import DataFrame


class WalkForwardTable(DataFrame):  # type: ignore[misc]
    """A frame with a row for each test period. What is derived from it is a plain frame."""

    _metadata: ClassVar[list[str]] = ["returns"]

    returns: Any
    """A series of the days' returns over all test periods, after the cost of each join."""
