"""Several steps as one loop over rows. A symbol's state stays in registers along its rows.

The loop takes one array of integers: `HEADER`, the array of each column, and each member's
tables. Periods and other numbers are in those tables, so they do not change its text. A row is
done whole or not at all: the loop returns the first row that it left to Python.

Python sees a signal, such as Ctrl-C, only between two calls. So a call has only so much `FUEL` for
its steps' own loops, and leaves the row on which that runs out.

It is written twice. The steady form takes it that every value is there and finite, which after
the warm-up is nearly always so. Where that fails, the careful form does the next few rows.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from rxtrading.engine.compiler import numbers, sequences
from rxtrading.engine.compiler.emitter import Emitter, Value, double, integer, record
from rxtrading.engine.compiler.shapes import (
    BOOLS,
    FLOAT,
    FLOATS,
    INT,
    Maybe,
    Number,
    Shape,
    Type,
    optional,
    stores_in,
)
from rxtrading.engine.compiler.steps import Step

HEADER = (
    "notes",
    "notes.room",
    "scratch",
    "fuel",
    "culprit",
    "first",
    "last",
    "slots",
    "slots.step",
)
FUEL = 2**28  # instructions, which take about a tenth of a second
_DATA = object.__basicsize__  # where a NumPy array has the address of its data
_MOST_UNCHECKED = 8  # floats whose sum vouches for them all
_MOST_POLISHED = 200  # steps. A longer careful form would take seconds to optimise

_IN_TURNS = f"""define i64 @LOOP(i64* %told) nounwind {{
start:
%first.at = getelementptr i64, i64* %told, i64 {HEADER.index("first")}
%first = load i64, i64* %first.at
%last.at = getelementptr i64, i64* %told, i64 {HEADER.index("last")}
%last = load i64, i64* %last.at
%scratch.at = getelementptr i64, i64* %told, i64 {HEADER.index("scratch")}
%scratch.address = load i64, i64* %scratch.at
%scratch = inttoptr i64 %scratch.address to i64*
%fuel = getelementptr i64, i64* %told, i64 {HEADER.index("fuel")}
store i64 {FUEL}, i64* %fuel
br label %steady
steady:
%from = phi i64 [%first, %start], [%reached, %careful]
%stuck = call i64 @steady(i64* %told, i64* %fuel, i64* %scratch, i64 %from, i64 %last)
%finished = icmp sge i64 %stuck, %last
br i1 %finished, label %end, label %careful
careful:
%further = add i64 %stuck, 16
%within = icmp slt i64 %further, %last
%until = select i1 %within, i64 %further, i64 %last
%reached = call i64 @careful(i64* %told, i64* %fuel, i64* %scratch, i64 %stuck, i64 %until)
%onward = icmp eq i64 %reached, %further
br i1 %onward, label %steady, label %end
end:
%row = phi i64 [%stuck, %steady], [%reached, %careful]
ret i64 %row
}}
!0 = !{{!"branch_weights", i32 2000, i32 1}}"""


class Member(NamedTuple):
    """A step in the loop. Values are numbered: first the input columns, then each member's."""

    step: Step
    inputs: tuple[int | None, ...]
    restart: int | None = None
    """The value that, where it is true, takes the state back to the first."""
    starts_empty: bool = True
    """Whether the first state's stores are empty. If not, Python does the restart."""


def is_flat(whole: Type) -> bool:
    """Whether a column of this type is plain floats with NaN for `None`, and not rows of cells."""
    return whole in (FLOATS, BOOLS)


@lru_cache(maxsize=256)
def loop_text(
    inputs: tuple[Type, ...], members: tuple[Member, ...], outputs: tuple[int, ...]
) -> str:
    steady, careful = (_Loop(inputs, members, outputs, steady) for steady in (True, False))
    externals = steady.externals | careful.externals
    return "\n".join(
        [*externals.values(), steady.text("steady"), careful.text("careful"), _IN_TURNS]
    )


class _Loop:
    def __init__(
        self,
        inputs: Sequence[Type],
        members: Sequence[Member],
        outputs: Sequence[int],
        steady: bool,
    ) -> None:
        self._code = code = Emitter()
        self.externals = code.externals
        self._members, self._told, self._steady = members, len(HEADER), steady
        self._unchecked: list[str] = []
        code.begin("$start")
        self._enter(len(inputs) + len(outputs))
        until = self._next_symbol()

        code.begin("$row")
        row, before = code.load("row"), self._states()
        code.store("noted", "0")
        columns = iter(self._columns)
        values = [self._read(next(columns), row, whole) for whole in inputs]
        for at, member in enumerate(members):
            values.append(self._step(at, member, values))
        self._check()
        for number in outputs:
            self._write(next(columns), row, values[number])
        code.store("row", following := code.op(f"add i64 {row}, 1"))
        code.branch(code.op(f"icmp slt i64 {following}, {until}"), "$row", "$done")
        code.begin("$done")
        self._keep(self._states())
        code.jump("$symbol")
        self._leave(before)

    def text(self, name: str) -> str:
        code = self._code
        variables = [f"%{name} = alloca {slot}" for name, slot in code.variables.items()]
        body = "\n".join([*variables, "br label %$start", *code.lines]).replace("$", "loop.")
        arguments = "i64* %told, i64* noalias %fuel, i64* noalias %scratch, i64 %first, i64 %last"
        head = f"define internal i64 @{name}({arguments}) noinline nounwind"
        is_rough = not self._steady and len(self._members) > _MOST_POLISHED
        return f"{head}{' optnone' * is_rough} {{\n{body}\n}}"

    def _argument(self, name: str | None = None) -> str:
        at = HEADER.index(name) if name else self._told
        self._told += not name
        return self._code.read(self._code.address("%told", at), INT).cells[0]

    def _array(self, name: str | None = None) -> str:
        code = self._code
        field = code.op(f"add i64 {self._argument(name)}, {_DATA}")
        return code.op(f"load i64*, i64** {code.op(f'inttoptr i64 {field} to i64**')}")

    def _enter(self, column_count: int) -> None:
        code = self._code
        code.store("row", "%first")
        code.store("culprit", "0")
        code.store("notes", self._array("notes"), "i64*")
        code.store("notes.room", self._argument("notes.room"))
        self._slot_step = self._argument("slots.step")
        self._slots = code.op(f"bitcast i64* {self._array('slots')} to i32*")
        self._columns = [self._array() for _ in range(column_count)]
        self._tables: dict[int, tuple[str, list[str]]] = {}
        self._first: dict[int, Value] = {}
        for at, member in enumerate(self._members):
            step = member.step
            if step.constants.type.slots or step.constants.items:
                self._load(at, "constant", step.constants, self._table(at, step.constants), "0")
            if step.state is not None:
                self._tables[at] = self._table(at, step.state)
                if member.restart is not None:
                    self._first[at] = code.read(self._array(), step.state.type)
        code.jump("$symbol")

    def _table(self, at: int, shape: Shape) -> tuple[str, list[str]]:
        code, cells, data = self._code, self._array(), []
        for store in stores_in(shape.type):
            data.append(self._array())
            room, size = self._argument(), self._argument()
            outgrown = code.pick(code.op(f"icmp slt i64 {room}, {size}"), room, str(2**62))
            for name, cell in (("room", room), ("size", size), ("outgrown", outgrown)):
                code.store(f"n{at}.{store.name}.{name}", cell)
        return cells, data

    def _load(
        self, at: int, name: str, shape: Shape, table: tuple[str, list[str]], slot: str
    ) -> None:
        code, width = self._code, len(shape.type.slots)
        row = code.address(table[0], code.op(f"mul i64 {slot}, {width + 2 * len(shape.items)}"))
        code.store(f"n{at}.row", row, "i64*")
        code.put(f"n{at}.{name}", code.read(row, shape.type))
        for store, items, data in zip(stores_in(shape.type), shape.items, table[1], strict=True):
            prefix = f"n{at}.{store.name}"
            for place, part in enumerate(("head", "count"), width + 2 * store.number):
                if store.wraps or part == "count":
                    code.store(
                        f"{prefix}.{part}", code.read(code.address(row, place), INT).cells[0]
                    )
            stride = code.op(f"mul i64 {code.load(f'{prefix}.room')}, {len(items.slots)}")
            start = code.address(data, code.op(f"mul i64 {slot}, {stride}"))
            code.store(f"{prefix}.data", start, "i64*")

    def _state(self, at: int, shape: Shape) -> Value:
        code = self._code
        cells = [code.get(f"n{at}.state", shape.type)]
        for store in stores_in(shape.type):
            cells.append(integer(code.load(f"n{at}.{store.name}.head") if store.wraps else "0"))
            cells.append(integer(code.load(f"n{at}.{store.name}.count")))
        return record(cells)

    def _states(self) -> dict[int, Value]:
        shapes = enumerate(member.step.state for member in self._members)
        return {at: self._state(at, shape) for at, shape in shapes if shape is not None}

    def _keep(self, states: dict[int, Value]) -> None:
        for at, state in states.items():
            self._code.write(self._code.load(f"n{at}.row", "i64*"), state)

    def _next_symbol(self) -> str:
        """Load the state of the next row's symbol, and give the row at which its run ends."""
        code = self._code
        code.begin("$symbol")
        row = code.load("row")
        code.branch(code.op(f"icmp slt i64 {row}, %last"), "$found", "$end", likely=True)
        code.begin("$found")
        slot = self._slot(row)
        is_only = code.op(f"icmp eq i64 {self._slot_step}, 0")
        code.store("until", code.pick(is_only, "%last", row))
        code.branch(is_only, "$run", "$scan")
        code.begin("$scan")
        code.store("until", until := code.op(f"add i64 {code.load('until')}, 1"))
        code.branch(code.op(f"icmp slt i64 {until}, %last"), "$compare", "$run", likely=True)
        code.begin("$compare")
        code.branch(code.op(f"icmp eq i64 {self._slot(until)}, {slot}"), "$scan", "$run")
        code.begin("$run")
        for at, table in self._tables.items():
            self._load(at, "state", self._members[at].step.state or Shape(INT), table, slot)
        until = code.load("until")
        code.jump("$row")
        return until

    def _slot(self, row: str) -> str:
        code = self._code
        place = code.op(f"mul i64 {row}, {self._slot_step}")
        address = code.op(f"getelementptr i32, i32* {self._slots}, i64 {place}")
        return code.op(f"sext i32 {code.op(f'load i32, i32* {address}')} to i64")

    def _read(self, column: str, row: str, whole: Type) -> Value:
        code = self._code
        if not is_flat(whole):
            start = code.address(column, code.op(f"mul i64 {row}, {len(whole.slots)}"))
            return self._passed_on(code.convert(code.read(start, whole), optional(whole)), True)
        (cell,) = code.read(code.address(column, row), FLOAT).cells
        if whole == FLOATS:
            return self._passed_on(Value(whole, ("false", cell)), False)
        absent = code.no(numbers.below(code, cell))
        cell = code.op(f"fptosi double {code.pick(absent, '0.0', cell, 'double')} to i64")
        return self._passed_on(Value(whole, (absent, cell)), True)

    def _passed_on(self, value: Value, finite: bool) -> Value:
        """A float that is not finite counts as `None`."""
        code = self._code
        if not isinstance(value.type, Maybe):
            return value
        absent, *cells = value.cells
        doubtful = not finite and isinstance(value.type.inner, Number)
        doubtful = doubtful and value.type.slots[1] == "double"
        if not self._steady:
            if doubtful:
                absent = code.either(absent, code.no(numbers.below(code, cells[0])))
            return Value(value.type, (absent, *cells))
        code.guard(code.no(absent))
        if doubtful:
            self._unchecked.append(cells[0])
            if len(self._unchecked) == _MOST_UNCHECKED:
                self._check()
        return Value(value.type, ("false", *cells))

    def _check(self) -> None:
        """Leave the row unless the floats so far are finite, as they are if their sum is."""
        code = self._code
        if self._unchecked:
            total = reduce(lambda a, b: code.op(f"fadd double {a}, {b}"), self._unchecked)
            code.guard(code.op(f"fcmp ord double {code.op(f'fsub double {total}, {total}')}, 0.0"))
            self._unchecked.clear()

    def _write(self, column: str, row: str, value: Value) -> None:
        code = self._code
        if is_flat(value.type):
            cell = code.as_double(value.inner)
            value = Value(FLOAT, (code.pick(value.cells[0], double(float("nan")), cell, "double"),))
        code.write(code.address(column, code.op(f"mul i64 {row}, {len(value.cells)}")), value)

    def _step(self, at: int, member: Member, values: list[Value]) -> Value:
        code, step, prefix = self._code, member.step, f"n{at}."
        if not self._steady:
            code.store("culprit", str(at))
        if step.loops or (step.state and step.state.items):
            self._check()  # with an infinity, it might never end, or spoil its ring
        if member.restart is not None:
            self._restart(at, member, sequences.truth(code, values[member.restart]))
        for place, number in enumerate(member.inputs):
            if number is not None:
                code.put(f"{prefix}input{place}", values[number])
        code.lines.append(step.text.replace("$leave", "loop.leave").replace("$", prefix))
        code.variables |= {name.replace("$", prefix): s for name, s in step.variables.items()}
        code.externals |= step.externals
        return self._passed_on(code.get(f"{prefix}output", step.output), step.finite)

    def _restart(self, at: int, member: Member, due: str) -> None:
        code = self._code
        anew, onward = code.label(), code.label()
        code.branch(due, anew if member.starts_empty else "$leave", onward)
        code.begin(anew)
        code.put(f"n{at}.state", self._first[at])
        for store in stores_in(self._first[at].type):
            code.store(f"n{at}.{store.name}.count", "0")
        code.jump(onward)
        code.begin(onward)

    def _leave(self, before: dict[int, Value]) -> None:
        """Take back the row's writes to stores, latest first, and say whose row it was."""
        code = self._code
        code.begin("$leave")
        self._keep(before)
        code.jump("$noted")
        code.begin("$noted")
        noted = code.load("noted")
        code.branch(code.op(f"icmp sgt i64 {noted}, 0"), "$undo", "$end")
        code.begin("$undo")
        code.store("noted", noted := code.op(f"sub i64 {noted}, 2"))
        note = code.address(code.load("notes", "i64*"), noted)
        address, content = code.read(note, record([integer("0")] * 2).type).items
        code.write(code.op(f"inttoptr i64 {address.cells[0]} to i64*"), content)
        code.jump("$noted")
        code.begin("$end")
        code.write(code.address("%told", HEADER.index("culprit")), integer(code.load("culprit")))
        code.lines.append(f"ret i64 {code.load('row')}")
