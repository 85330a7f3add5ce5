"""Compiling never changes a value, its type or an error: random steps against plain Python."""

import math
from collections import defaultdict

import numpy as np
import pytest

from rxtrading import StepError
from rxtrading.engine import compiled_piece
from rxtrading.engine.columnar import as_list, column_of
from rxtrading.engine.expression import graph_of
from rxtrading.engine.merging import Graph
from rxtrading.engine.runner import GraphRunner
from rxtrading.indicators import indicator
from tests.engine import tiers
from tests.engine.compiler.exact import exactly, parts_of
from tests.engine.compiler.programs import MARKETS, Program, rows

FIELDS = ("x", "y", "n")
ROWS, BURST = 240, 60


def is_huge(value):
    if (parts := parts_of(value)) is not None:
        return len(parts) > 300 or any(map(is_huge, parts))
    return type(value) is int and abs(value) > 2**300


def in_plain_python(program, given):
    """Each row's output or error, and each market's last state. No engine takes part."""
    states, results = defaultdict(program.start), []
    for at, (market, x, y, n) in enumerate(given):
        program.scope["LIMIT"] = 2.5 + at // BURST
        state, result = states[market], None
        try:
            if math.isfinite(x) and math.isfinite(y):
                states[market], result = program.step(state, x, y, n, *program.parameters)
        except Exception as error:
            result = error
        result = result.item() if isinstance(result, np.generic) else result
        results.append(None if type(result) is float and not math.isfinite(result) else result)
        if is_huge(states[market]):
            break  # it would soon fill the memory
    return results, states


def made_from(program):
    return indicator(start=program.start, inputs=FIELDS)(program.step)(*program.parameters)


def in_bursts(program, given, symbols=tuple(MARKETS)):
    runner, results = GraphRunner(Graph([[graph_of(made_from(program))]])), []
    while (at := len(results)) < len(given):
        program.scope["LIMIT"] = 2.5 + at // BURST
        markets, *columns = zip(*given[at : at - at % BURST + BURST], strict=True)
        slots = np.array(list(map(symbols.index, markets)), np.int32)
        named = {
            name: column_of(np.array(c), name) for name, c in zip(FIELDS, columns, strict=True)
        }
        (outputs,), fault = runner.run_columns(named, slots, len(symbols))
        results += as_list(outputs) + ([fault.error] if fault else [])
    return results, dict(zip(symbols, runner.save()[0], strict=True))


def one_at_a_time(program, given):
    steppers, results = defaultdict(made_from(program).start), []
    for at, (market, *values) in enumerate(given):
        program.scope["LIMIT"] = 2.5 + at // BURST
        try:
            results.append(steppers[market].update(dict(zip(FIELDS, values, strict=True))))
        except StepError as error:
            results.append(error.__cause__)
    return results, {market: each._current_states()[0] for market, each in steppers.items()}


def check(seed, given, runs):
    """`runs` has each way to run the program, as a tier and a function."""
    program = Program(seed)
    with np.errstate(all="raise" if seed % 2 else "ignore", under="ignore"):
        expected, last = in_plain_python(program, given)
        given = given[: len(expected)]
        for tier, run in runs:
            with tiers.forced(tier):
                results, states = run(program, given)
            story = f"seed {seed}, {tier}, {run}{program.parameters}\n{program.source}"
            for row, got, wanted in zip(given, results, expected, strict=True):
                assert exactly(got) == exactly(wanted), f"{row}, {story}"
            for market, state in last.items():
                assert exactly(states[market]) == exactly(state), f"{market}, {story}"


@pytest.mark.parametrize("first", range(0, 325, 25))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the mean of nothing
@pytest.mark.slow
def test_a_compiled_step_gives_pythons_values_types_errors_and_state(
    first, rows_by, own_cache, monkeypatch
):
    monkeypatch.setattr(compiled_piece, "_ROWS_LEFT_FREELY", math.inf)  # however often it raises
    compiled = 0
    for seed in range(first, first + 25):
        rows_by.clear()
        check(seed, list(rows(seed, ROWS)), [("compiled", in_bursts), ("compiled", one_at_a_time)])
        compiled += rows_by["loops"] > ROWS / 4
    assert compiled >= 8, "too few of the steps ran compiled for this to be a test"
