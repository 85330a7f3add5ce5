"""Public sources and operators, which print as the call that made them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from reactivex import Observable

from rxtrading.core.streams.plan import Call, Plan
from rxtrading.core.streams.stream import Operator, Stream, as_stream

_T = TypeVar("_T")
_P = ParamSpec("_P")


class DescribedOperator:
    """An operator of ours, which prints as the call that made it."""

    def __init__(self, operator: Operator[Any], call: Call) -> None:
        self.operator, self._call = operator, call

    def __call__(self, source: Observable[Any]) -> Stream[Any]:
        given = as_stream(source, self)
        result = as_stream(self.operator(given))
        return result.planned_as(Plan(self._call, (given.plan,), result.plan))

    def __repr__(self) -> str:
        return str(self._call)


def described(make: Callable[_P, _T], *, shows_arguments: bool = True) -> Callable[_P, _T]:
    """Have the stream or operator that `make` returns print as the call that made it."""

    @wraps(make)
    def make_described(*args: _P.args, **options: _P.kwargs) -> _T:
        made: Any = make(*args, **options)
        shown = (args, options) if shows_arguments else ([...], {})
        call = Call(make.__name__, *shown)
        if isinstance(made, Stream):
            return cast(_T, made.planned_as(Plan(call, expansion=made.plan)))
        return cast(_T, DescribedOperator(made, call))

    vars(make_described)["_compared_as"] = make  # so that a checkpoint sees no wrapper
    return make_described


def described_without_arguments(make: Callable[_P, _T]) -> Callable[_P, _T]:
    """Do as `described` does, for a call whose arguments may hold a password or a token."""
    return described(make, shows_arguments=False)
