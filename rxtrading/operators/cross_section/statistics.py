"""Cross-sectional statistics, such as rank and z-score, for many groups at once."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

STATISTICS = ("rank", "percentile", "zscore", "demean", "count")

_SORTED_AT_ONCE = 2048  # this many values stay in the processor's cache


class CrossSection:
    """The `STATISTICS` of finite values, as attributes. Groups are numbered from 0.

    The `windows` are sorted, and each group lies within one.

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
        return self._ranks(self._ascending[::-1])

    @cached_property
    def percentile(self) -> Floats:
        """The rank from the bottom, as a share. Ties get their mean, as in pandas."""
        return (self._ranks(self._ascending) + self.count - self.rank + 1) / 2 / self.count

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
    def _ascending(self) -> NDArray[np.intp]:
        """An order of the rows in which each group's values ascend."""
        firsts = np.unique(np.searchsorted(self._windows, self._windows[::_SORTED_AT_ONCE]))
        order = np.empty(len(self._values), np.intp)
        for first, end in pairwise([*firsts.tolist(), len(order)]):
            order[first:end] = first + np.argsort(self._values[first:end])
        return order

    def _ranks(self, order: NDArray[np.intp]) -> Floats:
        from rxtrading.operators.cross_section._rank_kernel import ranks  # loads numba

        found: Floats = ranks(order.copy(), self._values, self._groups, len(self._sizes))
        return found

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._groups, values)[self._groups], np.float64)
