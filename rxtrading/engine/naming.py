"""The names of the fields that indicators add to an event."""

from collections.abc import Iterable

from rxtrading.core.errors import ParameterError
from rxtrading.engine.core import Indicator, graph_of


def column_names(named: dict[str, Indicator]) -> list[str]:
    """The fields that these indicators add. Two of one name are refused."""
    if not named:
        raise ParameterError("give at least one indicator, by name, as in rsi=rsi(14)")
    names: list[str] = []
    for name, indicator in named.items():
        graph_of(indicator)
        names += [f"{name}_{output}" for output in indicator.output_names] or [name]
    check_free(names, ["symbol", "time"])
    return names


def check_free(names: Iterable[str], taken: Iterable[str]) -> None:
    """Refuse a new column whose name is in use."""
    seen = set(taken)
    for name in names:
        if name in seen:
            raise ParameterError(f"the column name {name!r} is already taken: choose another")
        seen.add(name)
