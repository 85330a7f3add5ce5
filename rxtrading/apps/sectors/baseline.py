"""What is normal for each sector and slice: the totals of past days, and the file that keeps them.

The file is one JSON object. Beside `format` and `version` it has the `hours`, `timezone`, `slice`
and `level` that it was learned with. `keep` is how many of the newest days it keeps, `sectors` the
names in the order of each slice's totals, and `days` the totals by date and slice number, as in
`{"2024-11-04": {"0": [600, 2400]}}`. Missing slices and trailing totals are 0.
"""

import json
import os
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import OutputError, StateError
from rxtrading.core.system.atomic import write_atomically

FORMAT = "rxtrading sector baseline"
VERSION = 1
_MAX_TOTAL = 1e30  # far above any sum of orders, and safe to square

_SLICES_AT_ONCE = 32

Normal = tuple[list[Any], list[Any]]
"""Each sector's mean and standard deviation, or `None` where there are too few days."""


class Baseline:
    """The share totals by day and slice. Normal is taken over the `days` trading days before."""

    def __init__(self, settings: Mapping[str, str], days: int) -> None:
        self._settings, self._days = settings, days
        self._keep = 2 * days  # so that a recent day which is fed again finds its own history
        self._columns: dict[str, int] = {}
        self._totals: dict[str, dict[str, list[float]]] = {}
        self._today: str | None = None
        self._history: list[dict[str, list[float]]] = []
        self._normals: dict[int, Normal] = {}  # of today's next few slices

    @property
    def sectors(self) -> list[str]:
        return list(self._columns)

    def start_day(self, day: date) -> int:
        """Make `day` the day of `normal` and `record`, and return its days of history."""
        today = day.isoformat()
        if today != self._today:
            self._today, self._normals = today, {}
            self._totals.setdefault(today, {})
            known = sorted(self._totals)
            earlier = known[: bisect_left(known, today)][-self._days :]
            self._history = [self._totals[past] for past in earlier]
            kept = sorted({*known[-self._keep :], *earlier, today})
            self._totals = {past: self._totals[past] for past in kept}
        return len(self._history)

    def normal(self, slice: int, sectors: Sequence[str]) -> Normal:
        """Return the mean and sample standard deviation of each sector's totals in a slice.

        A day's calls must all be for the same sectors.
        """
        if not self._history:
            return [None] * len(sectors), [None] * len(sectors)
        if slice not in self._normals:
            slices, nothing = range(slice, slice + _SLICES_AT_ONCE), [0] * len(self._columns)
            names = list(map(str, slices))
            rows = [each for day in self._history for each in map(day.get, names, repeat(nothing))]
            whole = (it if len(it) == len(nothing) else it + nothing[len(it) :] for it in rows)
            totals = np.zeros((len(rows), len(nothing) + 1))  # the last is for an unknown sector
            totals[:, :-1] = list(whole)
            places = [self._columns.get(sector, -1) for sector in sectors]
            by_day = totals[:, places].reshape(len(self._history), len(slices), -1)
            self._normals = dict(zip(slices, _normals_of(by_day), strict=True))
        return self._normals[slice]

    def record(self, slice: int, shares: Mapping[str, float]) -> None:
        """Store a slice's totals, in place of any that it had."""
        for sector in shares if not shares.keys() <= self._columns.keys() else ():
            self._columns.setdefault(sector, len(self._columns))
        row = [shares.get(sector, 0) for sector in self._columns]
        self._totals[str(self._today)][str(slice)] = row

    def contents(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": VERSION,
            **self._settings,
            "keep": self._keep,
            "sectors": self.sectors,
            "days": self._totals,
        }

    def restore(self, contents: Any, origin: str) -> None:
        """Take over what `contents` returned, or raise a `StateError` that names `origin`."""
        if not isinstance(contents, dict) or contents.get("format") != FORMAT:
            raise StateError(f"{origin} is not a sector baseline; it was left as it is")
        if isinstance(contents.get("version"), int) and contents["version"] > VERSION:
            raise StateError(f"{origin} was written by a later rxtrading; it was left as it is")
        try:
            _check_layout(contents)
            then = {name: contents[name] for name in self._settings}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise _damaged(origin, error) from None
        for name, now in self._settings.items():
            if then[name] != now:
                raise StateError(
                    f"{origin} was learned with {name} {then[name]!r}, and this run has {now!r}: "
                    f"use the same {name}, or another baseline file"
                )
        self._keep = max(self._keep, contents["keep"])
        self._columns = {sector: at for at, sector in enumerate(contents["sectors"])}
        self._totals, self._today = contents["days"], None

    def load(self, path: Path) -> None:
        """Read the file, if it exists yet, and make sure that it can be written later."""
        try:
            contents = json.loads(path.read_bytes())
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StateError(f"cannot read the baseline {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise _damaged(str(path), error) from None
        else:
            self.restore(contents, str(path))
        if not os.access(path.parent, os.W_OK):
            raise OutputError(f"cannot write the baseline {path}: its folder is missing or locked")

    def write(self, path: Path) -> None:
        text = json.dumps(self.contents(), separators=(",", ":")) + "\n"
        try:
            write_atomically(os.path.realpath(path), text.encode())  # a link stays a link
        except OSError as error:
            raise OutputError(f"cannot write the baseline {path}: {error.strerror}") from None


def _normals_of(totals: NDArray[np.float64]) -> Iterable[Normal]:
    """Return the normal of each slice, from totals by day, slice and sector."""
    count, first = len(totals), totals[0]
    if count == 1:
        return ((means, [None] * len(means)) for means in first.tolist())
    # Measuring from the first total keeps the squares from cancelling. `sum` adds day by day.
    offsets = totals - first
    spread = count * sum(offsets * offsets) - sum(offsets) ** 2
    means = np.where(spread > 0, sum(totals) / count, first)
    deviations = np.sqrt(np.maximum(spread, 0) / (count * (count - 1)))
    return zip(means.tolist(), deviations.tolist(), strict=True)


def _check_layout(contents: dict[str, Any]) -> None:
    sectors = contents["sectors"]
    if contents["version"] != VERSION or type(contents["keep"]) is not int:
        raise ValueError("its version or its number of days to keep is wrong")
    if sectors != list(dict.fromkeys(map(str, sectors))):
        raise ValueError("its sectors are not a list of distinct names")
    for day, slices in contents["days"].items():
        if date.fromisoformat(day).isoformat() != day:
            raise ValueError(f"{day!r} is not written as YYYY-MM-DD")
        for number, row in slices.items():
            fits = str(abs(int(number))) == number and type(row) is list
            if not (fits and len(row) <= len(sectors) and all(0 <= x < _MAX_TOTAL for x in row)):
                raise ValueError(f"slice {number!r} of {day} is not a list of totals")


def _damaged(origin: str, error: Exception) -> StateError:
    fault = f"it has no {error}" if isinstance(error, KeyError) else error
    return StateError(
        f"the baseline {origin} is damaged ({fault}) and was left as it is: "
        "restore it, or delete it and feed the past days' logs again"
    )
