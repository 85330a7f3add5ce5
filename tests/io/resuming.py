"""Runs of a source that save their state after every burst."""

import json

from rxtrading import StateError
from rxtrading.core.streams.saving import resume_from, save_state
from rxtrading.core.streams.scope import Saving, Scope
from rxtrading.core.streams.stream import bursts_of


def run(source, saved=None):
    """The ticks, each state that was saved with the number of ticks before it, and any error."""
    scope, ticks, states, errors = Scope(), [], [], []

    def save(*_):
        states.append((len(ticks), json.loads(json.dumps(save_state(scope)))))

    scope.saving = Saving()
    scope.between_batches.append(save)
    if saved is not None:
        resume_from(scope, saved)
    with scope.subscribing():
        bursts_of(source).subscribe(ticks.extend, errors.append, save)
    return ticks, states, errors


def last_state(source):
    return run(source)[1][-1][1]


def refusal(source, saved):
    ticks, _, (error,) = run(source, saved)
    assert (ticks, type(error)) == ([], StateError)
    return str(error)
