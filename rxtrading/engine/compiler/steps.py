"""The translation of one step to the IR, for given types of its state and arguments."""

import logging
import math
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import starmap
from typing import Any, NamedTuple

from rxtrading.engine.compiler import ir, objects, passes, sequences
from rxtrading.engine.compiler.emitter import (
    AlwaysRaises,
    Emitter,
    Value,
    constant,
)
from rxtrading.engine.compiler.frames import Frame
from rxtrading.engine.compiler.inlining import Inliner
from rxtrading.engine.compiler.shapes import (
    KINDS,
    NONE,
    Maybe,
    Number,
    Record,
    Shape,
    Static,
    Store,
    Type,
    Unsupported,
    check_plain,
    common_type,
    holds_nan,
    optional,
    stores_in,
    type_of,
)
from rxtrading.engine.compiler.states import keep_state

_NEWEST_PYTHON = (3, 15)  # the latest whose bytecode is known here
MOST_VARIABLES = 10_000  # of a step, and unshared ones of a loop. Each may take a word of stack
ENDED = "$ended.all"
"""The label to which a step's code goes when it is done. The loop has that block."""
_ATTEMPTS, _REMEMBERED = 100, 2000
_COUNTER = re.compile(
    r"\$(objects|\w+\.changes|local\d+\.(count|head))"
)  # each is 0 as a row starts


class Specialization(NamedTuple):
    """Everything that a translation depends on, except the step's globals and closure."""

    function: Static
    state: Shape | None
    inputs: tuple[Type | None, ...]
    """For each argument after the state: its type, or `None` for a parameter."""
    parameters: Shape
    lenient: bool = False
    repeatable: bool = False
    finite: bool = False


@dataclass(frozen=True, eq=False)
class StepCode:
    """A translated step. It reads `$state`, `$constant`, `$input`, and sets `$state`, `$output`."""

    blocks: ir.Blocks
    variables: frozenset[str]
    """Those that it shares with no other step."""
    size: int
    """The number of its instructions."""
    state: Shape | None
    constants: Shape
    """The shape of its parameters, followed by the values that `outside` reads."""
    outside: tuple[Callable[[], Any], ...]
    """A function for each global or closure variable, which reads its present value."""
    output: Type
    finite: bool
    """Whether its output needs no check."""
    loops: bool
    work: int
    scratch: int
    bars_nan: bool
    """Whether its state must hold no NaN, since it may ask if one is the very same object."""
    fits_lanes: bool
    growing: frozenset[Store]
    """The rings and deques of its state that stay full, once they are."""

    def check(self, state: Any) -> None:
        """Refuse a state that Python tells from another with the same cells."""
        if self.bars_nan and holds_nan(state):
            raise Unsupported("it searches a list or compares tuples, and its state holds NaN")

    @property
    def has_constants(self) -> bool:
        return bool(self.constants.type.slots or self.constants.items)


@lru_cache(maxsize=256)
def blocks_for_lanes(step: StepCode) -> ir.Blocks:
    return passes.run(passes.FOR_LANES, step.blocks)


_translated: dict[Specialization, StepCode] = {}


def translate(
    specialization: Specialization, parameters: tuple[Any, ...], deadline: float = math.inf
) -> StepCode:
    """Return the step's code, from the cache if possible, or raise `Unsupported` or `OutOfTime`."""
    step = _translated.get(specialization)
    is_stale = step and step.outside and constants_shape(parameters, step.outside) != step.constants
    if step is None or is_stale:
        if sys.version_info[:2] > _NEWEST_PYTHON:
            _warn_of_newer_python()
            raise Unsupported("this Python is newer than the compiler")
        if len(_translated) >= _REMEMBERED:
            _translated.clear()
        step = _translate_to_fixpoint(specialization, parameters, deadline)
        _translated[specialization] = step
    return step


@cache
def _warn_of_newer_python() -> None:
    logging.getLogger("rxtrading").warning(
        "indicators compile only up to Python %d.%d, so here they are far slower", *_NEWEST_PYTHON
    )


def constants_shape(parameters: tuple[Any, ...], outside: Iterable[Callable[[], Any]]) -> Shape:
    stores: list[Any] = []
    values = (*parameters, *(read() for read in outside))
    types = [type_of(value, stores, "constant") for value in values]
    return Shape(Record(tuple(types)), tuple(map(common_type, stores)))


def _translate_to_fixpoint(
    specialization: Specialization, parameters: tuple[Any, ...], deadline: float
) -> StepCode:
    """Translate the step again and again, until none of its types has to be widened."""
    earlier = Emitter()
    types, earlier.deadline = earlier.types, deadline
    if (state := specialization.state) is not None:
        check_plain(state.type, "its state", stores=True, text=True)
        types["state"] = state.type
        for store, items in zip(stores_in(state.type), state.items, strict=True):
            check_plain(items, f"an item of its {store.cls.__name__}", text=True)
            types[store] = items
    for _ in range(_ATTEMPTS):
        attempt = _Translation(specialization, parameters, earlier)
        try:
            step = attempt.run()
            if attempt.code.converged and step is None:
                attempt.code.place = attempt.code.raising
                raise Unsupported("it raises whatever it is given")
        except Unsupported as refusal:
            refusal.place = attempt.code.place
            raise
        if step:
            if attempt.code.refusal:
                raise attempt.code.refusal
            return step
    raise Unsupported("the types of its values do not settle")


class _Translation:
    def __init__(self, specialization: Specialization, parameters: Any, earlier: Emitter) -> None:
        self.code, self._request, self._parameters = Emitter(earlier), specialization, parameters
        self.code.logs_writes = not specialization.repeatable
        self._inliner = Inliner(self.code)

    def run(self) -> StepCode | None:
        code, specialization = self.code, self._request
        parameters = iter(list(starmap(self._inliner.constant, enumerate(self._parameters))))
        values = [
            next(parameters) if given is None else code.get(f"$input{at}", given)
            for at, given in enumerate(specialization.inputs)
        ]
        places = [at for at, given in enumerate(specialization.inputs) if given is not None]
        if not specialization.lenient:
            missing = "false"
            for at in places:
                missing = code.either(missing, code.is_none(values[at]))
                values[at] = values[at].inner
            code.branch(code.negate(missing), "$called", "$passed", likely=True)
            code.begin("$passed")
            code.carry("output", constant(None))
            code.jump("$ended")
            code.begin("$called")
        try:
            code.carry("output", self._plain(self._output_of(values)))
        except AlwaysRaises:
            return None
        code.jump("$ended")
        code.begin("$ended")
        output = code.fetch("output")
        check_plain(output.type, "its output", text=True)
        output = code.convert(output, optional(output.type))
        code.put("$output", output)
        code.jump(ENDED)

        state = None
        if specialization.state is not None:
            type_ = code.types["state"]
            state = Shape(type_, tuple(code.types[store] for store in stores_in(type_)))
        constants = constants_shape(self._parameters, self._inliner.readers)
        if not code.converged:
            return None
        counters = filter(_COUNTER.fullmatch, ir.variables(code.blocks))
        code.blocks["$begun"][:0] = [ir.Instruction("set", "i64", "", (it, "0")) for it in counters]
        blocks = passes.run(passes.TIDYING, code.blocks)
        if len(every := ir.variables(blocks)) > MOST_VARIABLES:
            raise Unsupported("it has too many values for the stack")
        rings = (it for it in stores_in(state.type) if it.wraps) if state else ()
        return StepCode(
            blocks,
            frozenset(name for name in every if "$" in name),
            sum(map(len, blocks.values())),
            state,
            constants,
            tuple(self._inliner.readers),
            output.type,
            specialization.finite,
            code.loops,
            code.work,
            code.scratch,
            code.bars_nan,
            fits_lanes=not code.takes_spans,
            growing=frozenset(rings) - code.shrinking,
        )

    def _output_of(self, values: list[Value]) -> Value:
        code, function = self.code, self._request.function.value
        frame = Frame(self._inliner, ())
        if self._request.state is None:
            return frame.call(function, *values)
        before = objects.identified(code.get("$state", code.type_at("state")))
        returned = code.present(frame.call(function, before, *values))
        if not sequences.is_tuple(returned) or len(returned.items) != 2:
            raise Unsupported("it does not always return (state, output) of the same types")
        after, output = returned.items
        keep_state(self._inliner, after)
        return output

    def _plain(self, value: Value) -> Value:
        """Return an output with NumPy's numbers turned into Python's own."""
        code, absent, inner = self.code, self.code.is_none(value), value.inner
        if not isinstance(inner.type, Number):
            return value
        type_ = Number(frozenset(KINDS[KINDS.index(kind) & -2] for kind in inner.type.kinds))
        kind = code.op("and", code.kind(inner), -2)
        return Value(Maybe(type_, NONE), (absent, *(inner.cells[0], kind)[: len(type_.slots)]))
