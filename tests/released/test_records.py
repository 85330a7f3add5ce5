"""Our records in a user's saved state, and our objects in a user's function, outlive an upgrade."""

import dataclasses
import json
import subprocess
import sys

import pytest

from rxtrading import StateError
from tests.released import FOLDER, RELEASES, put_checkpoint, stored
from tests.released.records import counts, keeper, records, referred_to
from tests.support import environment
from tests.test_public_surface import public_names

SAVED = {release: stored(release, "records") for release in RELEASES}
COMPARABLE, OPAQUE = referred_to()
CHANGED = {name: value for values in referred_to(2) for name, value in values.items()}
same_python = pytest.mark.skipif(
    sys.implementation.cache_tag not in SAVED["daeaf1d"]["checkpoints"]["record"],
    reason="only one Python's bytecode can be compared",
)


@pytest.mark.parametrize("release", RELEASES)
def test_every_record_comes_back(release):
    expected = records()
    for name, state in SAVED[release]["states"].items():
        assert repr(keeper(None).start(state).update(1.0)) == repr([expected[name]])


def test_a_record_comes_back_before_its_module_has_been_imported():
    script = """
import json, sys
import rxtrading
def keep(state, _):
    return state, state
for state in json.load(open(sys.argv[1]))["states"].values():
    print(rxtrading.indicator(start=list)(keep)().start(state).update(1.0))
"""
    command = [sys.executable, "-c", script, FOLDER / "daeaf1d/records.json"]
    printed = subprocess.check_output(command, env=environment(), text=True)
    assert printed.splitlines() == [repr([record]) for record in records().values()]


def test_every_public_record_is_saved_by_its_public_name():
    classes = {name: value for _, name, value in public_names() if isinstance(value, type)}
    examples = records()
    for name, cls in classes.items():
        if issubclass(cls, tuple) or dataclasses.is_dataclass(cls):
            saved = json.dumps(keeper(examples[name]).start().save())
            assert f'"record": ["{name}"' in saved and "rxtrading." not in saved


@same_python
@pytest.mark.parametrize("name", COMPARABLE)
def test_a_function_that_refers_to_a_record_or_a_public_name_is_compared(name, caplog):
    put_checkpoint(name, SAVED["daeaf1d"]["checkpoints"][name])
    with pytest.raises(StateError, match="another pipeline"):
        counts(CHANGED[name], 3, name)
    assert counts(COMPARABLE[name], 3, name) == [3]
    assert "cannot tell" not in caplog.text


@same_python
@pytest.mark.parametrize("name", OPAQUE)
def test_one_that_refers_to_another_object_of_ours_warns_once_and_is_then_compared(name, caplog):
    put_checkpoint(name, SAVED["daeaf1d"]["checkpoints"][name])
    assert counts(OPAQUE[name], 3, name) == [3]
    assert counts(referred_to()[1][name], 4, name) == [4]
    assert caplog.text.count("cannot tell whether") == 1
    with pytest.raises(StateError, match="another pipeline"):
        counts(CHANGED[name], 5, name)
