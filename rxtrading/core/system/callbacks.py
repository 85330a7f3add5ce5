"""The call of a function from a kernel, which `compiled` makes work in machine code too."""

from typing import Any


def call(function: Any, argument: int) -> Any:
    """Call a function of one integer. A compiled kernel gives the function's address."""
    return function(argument)
