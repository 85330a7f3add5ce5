"""Several steps as one loop over rows. A symbol's state stays in registers along its rows.

When a guard fails, the loop deoptimises: it undoes the row's writes and returns the row's number,
so that Python can do that row. If it only lacked room, `full_store` says in which store.

The loop is emitted twice, and `driver` goes between the two. The general form takes any row. The
quick form is one of these:

- Warm: it assumes that every value is present and finite, and that every ring is full.
- In lanes: it takes the rows of several symbols at once, where those follow one another. With no
  state it takes any rows. The tables are then laid out by cell, and within a cell by lane.

A loop in segments has only its form in lanes, each of which takes a stretch of the rows.
"""

from functools import reduce
from typing import NamedTuple

from rxtrading.engine.compiler import driver, ir, machine, numbers, sequences
from rxtrading.engine.compiler.emitter import (
    SHARED,
    TABLE,
    Emitter,
    Spacing,
    Value,
    constant,
    double,
    integer,
    record,
)
from rxtrading.engine.compiler.shapes import (
    FLAT,
    FLOAT,
    FLOATS,
    INT,
    Maybe,
    Number,
    Shape,
    Store,
    Type,
    optional,
    stores_in,
)
from rxtrading.engine.compiler.steps import ENDED, StepCode, blocks_for_lanes
from rxtrading.engine.compiler.stores import UNLIMITED, move_cells
from rxtrading.engine.compiler.widening import widen

_MOST_UNCHECKED = 8  # floats that are tested at once for being finite, by their sum
_LONGEST_RUN = 1024  # rows of one symbol, after which its state is stored and loaded again
_REMEMBERED = 256
_MOST_OPTIMISED = 200  # steps. A longer general form would take seconds to optimise


class LoopStep(NamedTuple):
    """A step in the loop. Values are numbered: first the input columns, then each step's output."""

    step: StepCode
    inputs: tuple[int | None, ...]
    restart: int | None = None
    """The number of the value that resets the state where it is true."""
    starts_empty: bool = True
    """Whether the initial state's stores are empty. If not, Python does the restart."""
    when: int | None = None
    """The number of the value that must be true for the step to restart or run."""


class Loop(NamedTuple):
    """A loop that reads columns of `inputs`, and writes the values numbered `outputs`."""

    inputs: tuple[Type, ...]
    steps: tuple[LoopStep, ...]
    outputs: tuple[int, ...]
    in_lanes: bool = False
    in_segments: bool = False

    @property
    def lanes(self) -> int:
        return machine.lane_count() if self.in_lanes else 1

    @property
    def has_state(self) -> bool:
        return any(each.step.state is not None for each in self.steps)

    @property
    def size(self) -> int:
        """The number of its steps' instructions."""
        return sum(each.step.size for each in self.steps)

    @property
    def text(self) -> str:
        if (text := _texts.get(self)) is None:
            if len(_texts) >= _REMEMBERED:
                _texts.clear()
            text = _texts[self] = _text(self)
        return text

    @property
    def is_written(self) -> bool:
        return self in _texts


_texts: dict[Loop, str] = {}


def _text(loop: Loop) -> str:
    stuck = {"stuck": [ir.Instruction("return", "", "", ("%first",))]}
    general = stuck if loop.in_segments else _LoopEmitter(loop).blocks
    if loop.lanes > 1:
        quick = widen(_LoopEmitter(loop, lanes=loop.lanes).blocks, loop.lanes)
    else:
        quick = _LoopEmitter(loop, is_warm=True).blocks
    return driver.module_text(
        quick,
        general,
        group=loop.lanes if loop.has_state and not loop.in_segments else 1,
        optimises_general=len(loop.steps) <= _MOST_OPTIMISED,
    )


class _LoopEmitter:
    """The emitter of one form of the loop."""

    def __init__(self, loop: Loop, *, is_warm: bool = False, lanes: int = 1) -> None:
        self._code = code = Emitter()
        self._loop, self._steps, self._is_warm, self._lanes = loop, loop.steps, is_warm, lanes
        self._rows_at_once = 1 if loop.in_segments else lanes
        self._arguments = driver.Arguments(code)
        self._unchecked: list[str] = []
        self._enter()
        until = self._next_symbol()

        code.begin("$row")
        row, before = code.load("row"), self._states()
        code.store("undo.used", "0")
        columns = iter(self._columns)
        values = [self._read(next(columns), row, type_) for type_ in loop.inputs]
        for at, member in enumerate(loop.steps):
            values.append(self._step(at, member, values))
        self._check_finite()
        for number in loop.outputs:
            self._write(next(columns), row, values[number])
        code.store("row", following := code.op("add", row, self._rows_at_once))
        code.branch(code.op("icmp slt", following, until), "$row", "$done")
        code.begin("$done")
        self._store_states(self._states())
        code.jump("$symbol")
        self._deoptimize(before)
        self.blocks = code.blocks

    def _enter(self) -> None:
        code, arguments, loop = self._code, self._arguments, self._loop
        code.name("%lanes", self._lanes)
        code.name(TABLE.cells, loop.lanes)
        code.store("row", "%first")
        code.store("failed_step", "0")
        code.store("full_store", full_store := arguments.address("full_store"), ir.POINTER)
        code.write(full_store, integer("0"))
        code.store("scratch.room", arguments.word("scratch.room"))
        code.store("undo", arguments.array("undo"), ir.POINTER)
        code.store("undo.room", arguments.word("undo.room"))
        self._slot, self._segment = arguments.slots(), arguments.word("segment")
        self._columns = [arguments.array() for _ in (*loop.inputs, *loop.outputs)]
        self._tables: dict[int, tuple[str, list[str]]] = {}
        self._first: dict[int, Value] = {}
        for at, member in enumerate(self._steps):
            step = member.step
            if step.has_constants:
                self._load(at, "constant", step.constants, self._table(at, step.constants))
            if step.state is not None:
                self._tables[at] = self._table(at, step.state)
                if member.restart is not None:
                    self._first[at] = code.read(arguments.array(), step.state.type)
        code.jump("$symbol")

    def _table(self, at: int, shape: Shape) -> tuple[str, list[str]]:
        code, cells, data = self._code, self._arguments.array(), []
        for store in stores_in(shape.type):
            data.append(self._arguments.array())
            room, size = self._arguments.word(), self._arguments.word()
            outgrown = code.pick(code.op("icmp slt", room, size), room, str(UNLIMITED))
            if self._is_full(at, store):
                self._end_unless(code.op("icmp eq", room, size))
                room, outgrown = size, str(UNLIMITED)
            for name, cell in (("room", room), ("size", size), ("outgrown", outgrown)):
                code.store(f"n{at}.{store.name}.{name}", cell)
        return cells, data

    def _is_full(self, at: int, store: Store) -> bool:
        """Return whether this form takes the store to be full, as a ring that only grows stays."""
        return self._is_warm and store in self._steps[at].step.growing

    def _end_unless(self, condition: str) -> None:
        self._code.branch(condition, onward := self._code.label(), "$end", likely=True)
        self._code.begin(onward)

    def _load(
        self, at: int, name: str, shape: Shape, table: tuple[str, list[str]], slot: str = ""
    ) -> None:
        """Load a symbol's state into variables, or with no `slot` the step's constants."""
        code, width = self._code, len(shape.type.slots)
        spacing = TABLE if slot else SHARED

        def start(array: str, cells: str | int) -> str:
            if not slot:
                return array
            lane = code.op("and", slot, self._loop.lanes - 1)
            group = code.op("mul", code.op("sub", slot, lane), cells)
            return code.address(array, code.op("add", group, lane))

        row = start(table[0], width + 2 * len(shape.items))
        code.store(f"n{at}.row", row, ir.POINTER)
        code.put(f"n{at}.{name}", code.read(row, shape.type, spacing))
        for store, items, data in zip(stores_in(shape.type), shape.items, table[1], strict=True):
            prefix = f"n{at}.{store.name}"
            for place, part in enumerate(("head", "count"), width + 2 * store.number):
                if self._moves_head(at, store) or part == "count":
                    (cell,) = code.read(code.address(row, place, spacing), INT, spacing).cells
                    code.store(f"{prefix}.{part}", self._of_all_lanes(cell))
            room = code.load(f"{prefix}.room")
            if self._is_full(at, store):
                self._end_unless(code.op("icmp eq", code.load(f"{prefix}.count"), room))
            data = start(data, code.op("mul", room, len(items.slots)))
            code.store(f"{prefix}.data", data, ir.POINTER)

    def _of_all_lanes(self, cell: str) -> str:
        """Return a store's head or count. Symbols whose stores are out of step stay scalar."""
        if self._lanes == 1:
            return cell
        first = self._code.op("lane", cell, 0)
        self._end_unless(self._code.op("all", self._code.op("icmp eq", cell, first)))
        return first

    def _moves_head(self, at: int, store: Store) -> bool:
        return store.wraps or f"${store.name}.head" in self._steps[at].step.variables

    def _state(self, at: int, shape: Shape) -> Value:
        code = self._code
        cells = [code.get(f"n{at}.state", shape.type)]
        for store in stores_in(shape.type):
            prefix = f"n{at}.{store.name}"
            if self._is_full(at, store):  # LLVM would not find that the count never changes
                code.store(f"{prefix}.count", code.load(f"{prefix}.size"))
            head = code.load(f"{prefix}.head") if self._moves_head(at, store) else "0"
            cells += integer(head), integer(code.load(f"{prefix}.count"))
        return record(cells)

    def _states(self) -> dict[int, Value]:
        shapes = enumerate(member.step.state for member in self._steps)
        return {at: self._state(at, shape) for at, shape in shapes if shape is not None}

    def _store_states(self, states: dict[int, Value]) -> None:
        for at, state in states.items():
            self._code.write(self._code.load(f"n{at}.row", ir.POINTER), state, TABLE)

    def _next_symbol(self) -> str:
        """Load the state of the next row's symbol, and return the row at which its run ends."""
        code = self._code
        code.begin("$symbol")
        row, until = code.load("row"), code.op("sub", "%last", self._rows_at_once - 1)
        self._end_unless(code.op("icmp slt", row, until))
        slot = self._slot(row)
        if self._tables and not self._loop.in_segments:
            until = self._end_of_run(row, slot) if self._lanes == 1 else self._group(row, slot)
        for at, table in self._tables.items():
            self._load(at, "state", self._steps[at].step.state or Shape(INT), table, slot)
        code.jump("$row")
        return until

    def _end_of_run(self, row: str, slot: str) -> str:
        code = self._code
        # The quick form may give up at once, and must not scan all of a long run each time.
        limit = code.least(code.op("add", row, _LONGEST_RUN), "%last")
        is_only = code.op("icmp eq", self._arguments.word("slots.step"), 0)
        code.store("until", code.pick(is_only, "%last", row))
        code.branch(is_only, "$run", "$scan")
        code.begin("$scan")
        code.store("until", until := code.op("add", code.load("until"), 1))
        code.branch(code.op("icmp slt", until, limit), "$compare", "$run", likely=True)
        code.begin("$compare")
        code.branch(code.op("icmp eq", self._slot(until), slot), "$scan", "$run")
        code.begin("$run")
        return code.load("until")

    def _group(self, row: str, slot: str) -> str:
        """Go on only if the rows are those of one group of lanes, in order."""
        code = self._code
        wrong = code.op("and", slot, self._lanes - 1)
        for lane in range(1, self._lanes):
            apart = code.op("sub", self._slot(code.op("add", row, lane)), slot)
            wrong = code.op("or", wrong, code.op("xor", apart, lane))
        self._end_unless(code.op("icmp eq", wrong, 0))
        return row

    def _spacing(self, width: int) -> Spacing:
        """Return that of a column whose rows have so many cells."""
        is_far = self._loop.in_segments
        return Spacing("1", self._code.op("mul", self._segment, width) if is_far else width)

    def _read(self, column: str, row: str, type_: Type) -> Value:
        code = self._code
        if type_ not in FLAT:
            start = code.address(column, code.op("mul", row, width := len(type_.slots)))
            value = code.read(start, type_, self._spacing(width))
            return self._normalized(code.convert(value, optional(type_)), True)
        (cell,) = code.read(code.address(column, row), FLOAT, self._spacing(1)).cells
        if type_ == FLOATS:
            return self._normalized(Value(type_, ("false", cell)), False)
        absent = code.negate(numbers.magnitude_below(code, cell))
        cell = code.op("fptosi", code.pick(absent, "0.0", cell, "double"))
        return self._normalized(Value(type_, (absent, cell)), True)

    def _normalized(self, value: Value, finite: bool) -> Value:
        """Return `value`, with a float that is not finite counted as `None`."""
        code = self._code
        if not isinstance(value.type, Maybe):
            return value
        absent, *cells = value.cells
        may_be_nan = not finite and isinstance(value.type.inner, Number)
        may_be_nan = may_be_nan and value.type.slots[1] == "double"
        if not self._is_warm:
            if may_be_nan:
                absent = code.either(absent, code.negate(numbers.magnitude_below(code, cells[0])))
            return Value(value.type, (absent, *cells))
        code.guard(code.negate(absent))
        if may_be_nan:
            self._unchecked.append(cells[0])
            if len(self._unchecked) == _MOST_UNCHECKED:
                self._check_finite()
        return Value(value.type, ("false", *cells))

    def _check_finite(self) -> None:
        """Deoptimise unless the floats so far are finite, which they are if their sum is."""
        code = self._code
        if self._unchecked:
            total = reduce(lambda a, b: code.op("fadd", a, b), self._unchecked)
            code.guard(code.op("fcmp ord", code.op("fsub", total, total), "0.0"))
            self._unchecked.clear()

    def _write(self, column: str, row: str, value: Value) -> None:
        code = self._code
        if value.type in FLAT:
            cell = code.as_double(value.inner)
            value = Value(FLOAT, (code.pick(value.cells[0], double(float("nan")), cell, "double"),))
        width = len(value.cells)
        code.write(code.address(column, code.op("mul", row, width)), value, self._spacing(width))

    def _step(self, at: int, member: LoopStep, values: list[Value]) -> Value:
        code, step, prefix = self._code, member.step, f"n{at}."
        if not self._is_warm:
            code.store("failed_step", str(at))
        if step.loops or (step.state and step.state.items):
            self._check_finite()  # with an infinity, it might never end, or spoil its ring
        if member.when is not None:
            runs, ended = code.label(), code.label()
            code.put(f"{prefix}output", code.convert(constant(None), step.output))
            code.branch(sequences.truth(code, values[member.when]), runs, ended)
            code.begin(runs)
        if member.restart is not None:
            self._restart(at, member, sequences.truth(code, values[member.restart]))
        for place, number in enumerate(member.inputs):
            if number is not None:
                code.put(f"{prefix}input{place}", values[number])
        blocks = step.blocks if self._lanes == 1 else blocks_for_lanes(step)
        blocks = ir.renamed(blocks, lambda name: name.replace("$", prefix))
        code.jump(next(iter(blocks)))
        code.blocks |= blocks
        code.begin(ENDED.replace("$", prefix))
        if member.when is not None:
            code.jump(ended)
            code.begin(ended)
        return self._normalized(code.get(f"{prefix}output", step.output), step.finite)

    def _restart(self, at: int, member: LoopStep, due: str) -> None:
        code = self._code
        anew, onward = code.label(), code.label()
        can_empty = member.starts_empty and not (self._is_warm and member.step.growing)
        code.branch(due, anew if can_empty else ir.DEOPT, onward)
        code.begin(anew)
        code.put(f"n{at}.state", self._first[at])
        for store in stores_in(self._first[at].type):
            code.store(f"n{at}.{store.name}.count", "0")
        code.jump(onward)
        code.begin(onward)

    def _deoptimize(self, before: dict[int, Value]) -> None:
        """Undo the row's writes to stores, latest first, and record which step gave up."""
        code = self._code
        code.begin(ir.DEOPT)
        self._store_states(before)
        code.jump("$undoing")
        code.begin("$undoing")
        used = code.load("undo.used")
        code.branch(code.op("icmp sgt", used, 0), "$undo", "$end")
        code.begin("$undo")
        log, end = code.load("undo", ir.POINTER), code.op("sub", used, 2)
        address, cells = (code.word(code.address(log, end), at) for at in (0, 1))
        code.store("undo.used", used := code.op("sub", end, cells))
        move_cells(code, code.op("inttoptr", address), code.address(log, used), cells)
        code.jump("$undoing")
        code.begin("$end")
        code.write(self._arguments.address("failed_step"), integer(code.load("failed_step")))
        code.effect("return", code.load("row"))
