"""The part of the matcher's kernel that has a compiled loop test the conditions with `taken`."""

from typing import Any, NamedTuple

from rxtrading.core.system.callbacks import call
from rxtrading.core.system.short_runs import record_of

NO, YES, EACH, UNKNOWN, FAILED = range(5)
"""A condition's answers. With `EACH` it depends on the partial match, and with `UNKNOWN` it may."""

LANES = 8
"""The loop is quickest on a multiple of so many rows, so it also does a few that are left over."""

HOWS = ("count", "first", "last", "min", "max", "sum")
COUNT, FIRST, LAST, MIN, MAX, SUM = range(6)
SOURCE = record_of("step", "how", "value", "counter")
"""One aggregate of what a step took. `counter` is the source that counts that step's events."""


class Tests(NamedTuple):
    """The engine's loop, and the arrays that it is bound to. All are empty if there is none."""

    awaited: int
    """A bit for each of its conditions, which are the first."""
    address: int
    arguments: int
    rows: Any
    sources: Any
    own_values: Any
    """The values of the event itself that it reads, which are the last `inputs`."""
    cells: Any
    """The values of each event that has been taken. An integer is kept as its bits."""
    memory: Any
    """Each source's value at each mark."""
    inputs: Any
    outputs: Any


def test_all(shared: Any, key: Any, partials: Any, marks: Any, tests: Any, rows: Any) -> None:
    """Test the row's event for each of the key's partial matches, and last for a new one."""
    sources, memory, inputs = tests.sources, tests.memory, tests.inputs
    while shared.filled < shared.marks:
        _remember(marks[shared.filled], shared.filled, sources, tests.cells, memory)
        shared.filled += 1
    count, first_own = key.tail - key.head, len(inputs) - len(tests.own_values)
    if shared.gathered != shared.slot:
        shared.gathered = shared.slot
        for source in range(first_own):
            for place in range(count):
                inputs[source, place] = memory[partials[key.head + place].mark, source]
            inputs[source, count] = memory[0, source]
    for at in range(len(tests.own_values)):
        value, column = rows.cells[tests.own_values[at], shared.row], inputs[first_own + at]
        for place in range(count + 1):
            column[place] = value
    tests.rows[0], tests.rows[1] = 0, (count // LANES + 1) * LANES
    shared.tested = call(tests.address, tests.arguments)
    shared.work += count // 16
    if shared.tested > count:
        for condition in range(len(tests.outputs)):
            hits, column = 0, tests.outputs[condition]
            for place in range(count + 1):
                hits += column[place] > 0
            rows.answers[shared.row * shared.conditions + condition] = EACH if hits else NO


def _remember(mark: Any, at: int, sources: Any, cells: Any, memory: Any) -> None:
    for each in range(len(sources)):
        source, held = sources[each], memory[mark.parent, each]
        if source.step == mark.step:
            if source.how == COUNT:
                held += 1
            elif memory[mark.parent, source.counter]:
                held = fold(source.how, held, cells[mark.event, source.value])
            else:
                held = cells[mark.event, source.value]
        memory[at, each] = held


def fold(how: int, held: Any, value: Any) -> Any:
    """Return an aggregate after one more value. Once a NaN is in a sum or extreme, it stays."""
    if how == SUM:
        return held + value
    is_taken = how == LAST or (how != FIRST and value != value)
    return (
        value
        if is_taken or (how == MIN and value < held) or (how == MAX and value > held)
        else held
    )
