"""Which sector or industry a symbol belongs to, and under which name on which day."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple

from rxtrading.core.errors import ParameterError

LEVELS = ("sector", "industry-group", "industry", "sub-industry")
SECTOR_NAMES = {
    "10": "Energy",
    "15": "Materials",
    "20": "Industrials",
    "25": "Consumer Discretionary",
    "30": "Consumer Staples",
    "35": "Health Care",
    "40": "Financials",
    "45": "Information Technology",
    "50": "Communication Services",
    "55": "Utilities",
    "60": "Real Estate",
}


class Rename(NamedTuple):
    """From `date` on, `old` trades as `new`."""

    date: date
    old: str
    new: str


class GicsMap:
    """Symbols' names at some of the four GICS levels.

    >>> gics = GicsMap({"sector": {"SUNW": "Technology"}, "industry": {"SUNW": "Hardware"}})
    >>> gics.names(), gics.names("sector")
    ({'SUNW': 'Hardware'}, {'SUNW': 'Technology'})
    """

    def __init__(self, levels: Mapping[str, Mapping[str, str]]) -> None:
        if not levels or not set(levels) <= set(LEVELS):
            raise ParameterError(
                f"a map's levels are one or more of {', '.join(LEVELS)}, not {list(levels)[:4]}"
            )
        self._names = {level: dict(levels[level]) for level in LEVELS if level in levels}

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels that this map has, from the broadest to the finest."""
        return tuple(self._names)

    def names(self, level: str | None = None) -> dict[str, str]:
        """Each symbol's name at `level`, by default the map's finest."""
        level = level or self.levels[-1]
        if level not in self._names:
            raise ParameterError(f"the map has no level {level!r}; it has {', '.join(self.levels)}")
        return dict(self._names[level])

    def __repr__(self) -> str:
        return f"<GicsMap of {len(self.names()):,} symbols by {', '.join(self.levels)}>"


def check_map(gics: object) -> None:
    if not isinstance(gics, GicsMap):
        raise ParameterError(f"gics must be a GicsMap, such as read_gics gives, not {gics!r}")


def renamed(names: Mapping[str, str], renames: Iterable[Rename], day: date) -> dict[str, str]:
    """`names` under the symbols that were in use on `day`.

    The map may be older or newer than a rename. Where it lists both symbols, it stands.

    >>> java = [Rename(date(2007, 8, 27), "SUNW", "JAVA")]
    >>> renamed({"SUNW": "Technology"}, java, date(2007, 8, 27))
    {'JAVA': 'Technology'}
    >>> renamed({"JAVA": "Technology"}, java, date(2007, 8, 24))
    {'SUNW': 'Technology'}
    """
    in_order = sorted(renames, key=lambda rename: rename.date)
    done = [(old, new) for since, old, new in in_order if since <= day]
    undone = [(new, old) for since, old, new in reversed(in_order) if since > day]
    current = dict(names)
    for listed, in_use in done + undone:
        if listed in current and in_use not in current:
            current[in_use] = current.pop(listed)
    return current
