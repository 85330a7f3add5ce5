"""How each value stands among the others of its group, for many groups at once."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

STATISTICS = ("rank", "percentile", "zscore", "demean", "count")

_SORTED_AT_ONCE = 2048  # so many stay in the processor's cache


class CrossSection:
    """Finite values, each in a group numbered from 0. Each of `STATISTICS` is an attribute.

    The `windows` never fall, and each group lies within one.

    >>> groups = np.array([0, 0, 0, 1])
    >>> CrossSection(np.array([5.0, 7.0, 7.0, 1.0]), groups, groups).rank.tolist()
    [3.0, 1.0, 1.0, 1.0]
    """

    def __init__(
        self, values: Floats, groups: NDArray[np.int64], windows: NDArray[np.int64]
    ) -> None:
        self._values, self._groups, self._windows = values, groups, windows
        self._sizes = np.bincount(groups).astype(np.float64)

    @cached_property
    def count(self) -> Floats:
        return self._sizes[self._groups]

    @cached_property
    def rank(self) -> Floats:
        return self._places(self._rising[::-1])

    @cached_property
    def percentile(self) -> Floats:
        """Ties share the mean of their places from the bottom, as in pandas."""
        return (self._places(self._rising) + self.count - self.rank + 1) / 2 / self.count

    @cached_property
    def demean(self) -> Floats:
        # Measured from one of the group's own values, so that equal ones give exactly 0.
        origins = np.zeros(len(self._sizes))
        origins[self._groups] = self._values
        offsets = self._values - origins[self._groups]
        return offsets - self._sums(offsets) / self.count

    @cached_property
    def zscore(self) -> Floats:
        deviation = np.sqrt(self._sums(self.demean**2) / (self.count - 1))
        return np.where(np.isfinite(deviation) & (deviation > 0), self.demean / deviation, np.nan)

    @cached_property
    def _rising(self) -> NDArray[np.intp]:
        """An order in which each group's values rise."""
        firsts = np.unique(np.searchsorted(self._windows, self._windows[::_SORTED_AT_ONCE]))
        order = np.empty(len(self._values), np.intp)
        for first, end in pairwise([*firsts.tolist(), len(order)]):
            order[first:end] = first + np.argsort(self._values[first:end])
        return order

    def _places(self, order: NDArray[np.intp]) -> Floats:
        from rxtrading.operators._rank_kernel import places  # loads numba

        found: Floats = places(order.copy(), self._values, self._groups, len(self._sizes))
        return found

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._groups, values)[self._groups], np.float64)
