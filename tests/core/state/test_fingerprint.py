"""A fingerprint rests on the user's content, and on nothing private of ours."""

from functools import partial, reduce

import pytest

from rxtrading import ema
from rxtrading.core.state.fingerprint import fingerprint

PRIVATE_CODE = """
def {name}_step(state, event):
    return {body}

class {name}State:
    def __init__(self):
        self.{name} = {body}

    def {name}_method(self):
        return {body}
"""


def private_values(module, name, body):
    """Return what a private module of ours might give to an operator as its parameters."""
    names = {"__name__": module}
    exec(PRIVATE_CODE.format(name=name, body=body), names)
    step, cls = names[f"{name}_step"], names[f"{name}State"]
    return [step, cls, cls(), getattr(cls(), f"{name}_method"), partial(step, body)]


@pytest.mark.parametrize("name", ["_old", "new"])
def test_our_private_code_may_be_moved_renamed_and_rewritten(name):
    before = private_values("rxtrading.here", "old", 1)
    after = private_values("rxtrading.elsewhere.deep", name, 2)
    assert [fingerprint(it).digest for it in before] == [fingerprint(it).digest for it in after]


def test_the_same_changes_to_a_users_code_are_seen():
    before, after = private_values("strategy", "old", 1), private_values("strategy", "old", 2)
    for old, new in zip(before, after, strict=True):
        assert fingerprint(old).differs_from(fingerprint(new))


def test_a_public_function_of_ours_is_known_by_its_name():
    assert fingerprint(ema).differs_from(fingerprint(private_values("rxtrading.here", "a", 1)[0]))


def test_a_long_integer_or_a_deep_parameter_has_a_fingerprint():
    assert fingerprint([10**5000]).differs_from(fingerprint([10**5000 + 1]))
    assert not fingerprint([10**5000]).differs_from(fingerprint([10**5000]))
    assert fingerprint(reduce(lambda inner, _: [inner], range(5000), 0)).unknown
