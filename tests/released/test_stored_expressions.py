"""Expressions go on from what release daeaf1d saved, to the values that it would have given."""

import json
import sys
from pathlib import Path

import pytest

from rxtrading import StateError
from tests.released import stored_expressions as stored

RELEASED = json.loads(Path(__file__).with_name("expressions-daeaf1d.json").read_text())
BARS = list(stored.bars())
MADE = stored.unchanged() | {name: both[1]() for name, both in stored.rewritten().items()}


@pytest.mark.parametrize("name", MADE)
def test_a_saved_expression_goes_on(name):
    then = RELEASED["indicators"][name]
    for cut, state in zip(stored.CUTS, then["states"], strict=True):
        running = MADE[name].start(MADE[name].start(state).save())
        assert list(map(running.update, BARS[cut:])) == pytest.approx(then["values"][cut:])


def test_a_weekly_vwap_goes_on_from_the_day_that_was_saved():
    running = stored.weekly().start(RELEASED["indicators"]["weekly"]["states"][1])
    *_, last = map(running.update, BARS[stored.CUTS[1] :])
    since_tuesday = BARS[24:]
    turnover = sum((bar.high + bar.low + bar.close) / 3 * bar.volume for bar in since_tuesday)
    assert last == pytest.approx(turnover / sum(bar.volume for bar in since_tuesday))


def test_the_state_of_another_expression_is_still_refused():
    with pytest.raises(StateError, match="saved state is of"):
        MADE["advised"].start(RELEASED["indicators"]["beta"]["states"][0])


def resumed(name, folder, **options):
    (folder / name).mkdir(exist_ok=True)
    text = RELEASED["checkpoints"][name]["text"]
    (folder / name / "checkpoint.jsonl").write_text(text, newline="\n")
    return stored.run(name, stored.pipelines(1, **options)[name], folder, True)


@pytest.mark.parametrize("name", RELEASED["checkpoints"])
def test_a_checkpoint_goes_on(name, tmp_path):
    expected = RELEASED["checkpoints"][name]["after"]
    assert resumed(name, tmp_path, timezone="UTC") == [pytest.approx(row) for row in expected] != []


@pytest.mark.parametrize("name", ["zoned_vwap", "zoned_restart", "zoned_twice"])
def test_a_checkpoint_with_the_days_of_utc_names_the_option_that_continues_it(name, tmp_path):
    with pytest.raises(StateError, match='timezone="UTC"'):
        resumed(name, tmp_path)


@pytest.mark.skipif(
    sys.implementation.cache_tag not in RELEASED["checkpoints"]["own_code"]["text"],
    reason="only one Python's bytecode can be compared",
)
def test_a_changed_function_is_refused_though_the_call_had_to_be_reworded(tmp_path):
    def doubled(price):
        return price * 3

    with pytest.raises(StateError, match="doubled has changed"):
        resumed("own_code", tmp_path, function=doubled)
