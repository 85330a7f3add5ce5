"""Sorting through a temporary file gives what one stable sort in memory does."""

from contextlib import closing

import numpy as np
import pytest

from rxtrading.io.market.order import external_sort


@pytest.mark.parametrize("seed", range(20))
def test_rows_leave_in_stable_order_in_steps_that_never_part_equal_keys(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    for name, most in {
        "RUN_ROWS": 60,
        "STEP_ROWS": 40,
        "_PAGE_ROWS": 9,
        "_SPOOLED_BYTES": 9000,
    }.items():
        monkeypatch.setattr(external_sort, name, int(rng.integers(1, most)))
    rows = {
        "key": rng.integers(-5, rng.choice([0, 50, 5000]), 300),
        "code": np.arange(300, dtype=np.int32),
        "price": rng.random(300),
    }
    if seed % 2:
        rows["side"] = np.array([f"s{row}" for row in range(300)], object)
    with closing(external_sort.ExternalSort("key", ["key", "code", "price"])) as sorting:
        for part in np.split(np.arange(300), np.sort(rng.integers(0, 301, 12))):
            sorting.add({name: array[part] for name, array in rows.items()})
        steps, bounds = zip(*sorting.sorted(), strict=True)

    order = np.argsort(rows["key"], kind="stable")
    for name, array in rows.items():
        found = np.concatenate([step[name] for step in steps])
        assert (found.dtype, found.tolist()) == (array.dtype, array[order].tolist())
    assert list(bounds) == [*(step["key"][0] for step in steps[1:]), None]
    assert all(step["key"][-1] < bound for step, bound in zip(steps[:-1], bounds, strict=False))
