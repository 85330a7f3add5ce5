"""Pickling of the functions that factories make, which `pickle` cannot find by name."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class PickledAsCall:
    """A stand-in that unpickles as the result of `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def function_factory(factory: Callable[_P, _Function]) -> Callable[_P, _Function]:
    """Decorate a factory of nodes' functions, so that those nodes merge and can be pickled.

    Equal arguments give the very same function, before and after pickling.
    """

    @cache
    @wraps(factory)
    def cached(*arguments: Any) -> Any:
        function = factory(*arguments)  # type: ignore[call-arg]
        function.stand_in = PickledAsCall(cached, *arguments)  # type: ignore[attr-defined]
        return function

    return cached  # type: ignore[return-value]


def picklable(function: Any) -> Any:
    """Return the stand-in for a function that a factory made, or else the function itself."""
    stand_in = getattr(function, "stand_in", None)
    return stand_in if isinstance(stand_in, PickledAsCall) else function
