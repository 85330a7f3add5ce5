from functools import partial
from operator import attrgetter
from types import SimpleNamespace

import pytest

from rxtrading.patterns import step
from rxtrading.patterns.pattern import fields_read_by_pattern

LIMITS = SimpleNamespace(volume=5)


def heavy(bar, least=5):
    return bar.volume > least


class Rule:
    volume = 5

    def __call__(self, bar):
        return bar.volume > 5

    def on_price(self, bar):
        return bar.close > self.volume


@pytest.mark.parametrize(
    "where",
    [
        heavy,
        partial(heavy, least=9),
        attrgetter("volume"),
        Rule(),
        lambda bar: bar["volume"] > 5,
        lambda bar: bar.close > 1 and heavy(bar),
        lambda bar, so_far: sum(each.volume for each in so_far.events) > 5,
        lambda bar, so_far: so_far.previous.volume > 5,
    ],
)
def test_a_condition_is_seen_to_read_volume(where):
    assert "volume" in fields_read_by_pattern(step("a").then_no(where, within="1s"))


@pytest.mark.parametrize(
    "where",
    [
        None,
        bool,
        Rule().on_price,
        lambda bar: bar.close > LIMITS.volume,
        lambda bar, so_far: bar.close > so_far["volume"].close,
    ],
)
def test_a_setting_or_a_step_of_that_name_is_no_reading(where):
    assert "volume" not in fields_read_by_pattern(step("volume", where))
