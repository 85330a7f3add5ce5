"""The emitter of the IR, and the Python values that its instructions compute.

Each `$` in a name is later replaced by the prefix of the node that the code is used for. A
variable without one is the loop's, or is shared by all steps, which keeps the loop's stack small.
"""

import math
import struct
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rxtrading.engine.compiler.classes import is_record, layout_of
from rxtrading.engine.compiler.ir import DEOPT, MERGED, Blocks, Instruction, result_slot
from rxtrading.engine.compiler.shapes import (
    BOOL,
    CONFLICT,
    EXACT,
    FLOAT,
    INT,
    KINDS,
    NONE,
    NOTHING,
    Maybe,
    Number,
    OneOf,
    Record,
    Static,
    Store,
    Type,
    Unsupported,
    join,
    named,
    tag,
)
from rxtrading.engine.places import Place

ZERO = {"i1": "false", "i64": "0", "double": "0.0"}
# In instructions, for a function of the C library. `fmod` may take a turn for each power of two.
_WORK_OF_A_CALL, _WORK_OF_FMOD = 50, 3000


class AlwaysRaises(Exception):
    """Python would raise here whatever the values, so the rest of the block is not needed."""


class OutOfTime(Exception):
    """Translating has passed its deadline, so Python would be quicker."""


class Spacing(NamedTuple):
    """How many cells apart in memory a value's cells are, and how many the lanes."""

    cells: str
    lanes: int | str


SHARED, TABLE = Spacing("1", 0), Spacing("%stride", 1)
"""That of what all lanes read alike, and that of a table of states."""


class Value(NamedTuple):
    """A value in the emitted code: its type, and the operand of each of its cells."""

    type: Type
    cells: tuple[str, ...] = ()
    literal: Any = None
    """The number itself, if it is a constant."""

    @property
    def items(self) -> list["Value"]:
        assert isinstance(self.type, Record)
        items, at = [], 0
        for item in self.type.items:
            cells = self.cells[at : at + len(item.slots)]
            is_literal = item == INT and not cells[0].startswith("%")
            items.append(Value(item, cells, int(cells[0]) if is_literal else None))
            at += len(item.slots)
        return items

    @property
    def inner(self) -> "Value":
        """The value where it is present."""
        return Value(self.type.inner, self.cells[1:]) if isinstance(self.type, Maybe) else self


def record(items: Iterable[Value], cls: Any = tuple) -> Value:
    items = list(items)
    cells = tuple(cell for item in items for cell in item.cells)
    return Value(Record(tuple(item.type for item in items), cls), cells)


def double(number: float) -> str:
    return f"0x{struct.pack('>d', number).hex().upper()}"


def constant(value: Any) -> Value:
    kind = type(value)
    if kind is float:
        return Value(FLOAT, (double(value),), value)
    if kind in (bool, int):
        if abs(value) >= 2**63:
            raise Unsupported("it has an integer of more than 64 bits")
        return Value(BOOL if kind is bool else INT, (str(int(value)),), value)
    if kind in KINDS:
        return Value(Number(frozenset({kind})), constant(value.item()).cells)
    if is_record(kind):
        return record(map(constant, value), kind)
    if kind is slice:
        return record(map(constant, (value.start, value.stop, value.step)), "slice")
    if (layout := layout_of(value)) and layout.frozen:
        return record(map(constant, layout.values(value)), layout)
    return Value(NONE if value is None else Static(value))


def integer(cell: str) -> Value:
    return Value(INT, (cell,))


def real(cell: str) -> Value:
    return Value(FLOAT, (cell,))


def described(value: Value) -> str:
    """Return a phrase for a value, to use in a message."""
    return named(value.type)


class Emitter:
    """One attempt at a translation. It has `converged` if no type had to be widened in it."""

    def __init__(self, earlier: "Emitter | None" = None) -> None:
        self.types: dict[Hashable, Type] = earlier.types if earlier else {}
        """The types at each merge of branches, and of each store's items. Attempts share them."""
        self.deadline: float = earlier.deadline if earlier else math.inf
        """By this thread's clock of CPU time."""
        self.converged = True
        self.logs_writes = True
        """Whether writes to the state's stores are logged, so that a row can be undone."""
        self.writable: set[Type] | None = None
        """Within a generator: the only stores that may change."""
        self._block: list[Instruction] = []
        self.blocks: Blocks = {"$begun": self._block}
        self._numbers: dict[Hashable, int] = earlier._numbers if earlier else {}
        self._relied_on: set[Hashable] = set()
        self._names = 0
        self.work = 0
        """Roughly how many machine instructions the code comes to."""
        self._begun: dict[str, int] = {}  # each label, with the work before it
        self.loops = False
        """Whether the code has a backward jump."""
        self.takes_spans = False
        """Whether it moves many items at once, or has a store of its own. Lanes allow neither."""
        self.shrinking: set[Store] = set()
        """The stores that may lose items, other than the oldest of a full ring."""
        self.scratch = 0
        """The number of cells that one item of each of the step's local stores takes."""
        self.place: Place | None = None
        """The user's file and line that is being translated."""
        self.raising: Place | None = None
        """The latest place that raises whatever the values."""
        self.refusal: Unsupported | None = None
        """A refusal that stands only if this attempt is the last, since wider types may lift it."""

    def op(self, opcode: str, *operands: str | int, slot: str = "") -> str:
        """Emit an instruction that gives a value: of the type `slot`, if the opcode has several."""
        self.work += opcode != "get"
        self._names += 1
        name, slot = f"%${self._names}", slot or result_slot(opcode)
        self._block.append(Instruction(opcode, slot, name, tuple(map(str, operands))))
        return name

    def effect(self, opcode: str, *operands: str, slot: str = "") -> None:
        self._block.append(Instruction(opcode, slot, "", operands))

    def name(self, name: str, number: int) -> None:
        """Give a number the name by which the steps know it."""
        self._block.append(Instruction("add", "i64", name, (str(number), "0")))

    def label(self) -> str:
        self._names += 1
        return f"$b{self._names}"

    def begin(self, label: str) -> None:
        self._begun[label] = self.work
        self._block = self.blocks[label] = []

    def jump(self, label: str) -> None:
        self.effect("jump", label)

    def spend_fuel(self, label: str) -> None:
        """Charge one iteration's fuel before a jump back to `label`, so that every loop ends."""
        if label in self._begun:
            self.spend(str(self.work - self._begun[label]))

    def spend(self, work: str) -> None:
        self.loops = True
        self.guard(self.op("icmp sge", self.op("spend", work), 0))

    def branch(self, condition: str, yes: str, no: str, *, likely: bool = False) -> None:
        self.effect("likely" if likely else "branch", condition, yes, no)

    def guard(self, condition: str) -> None:
        """Leave the row to Python unless `condition` holds."""
        if condition == "false":
            raise AlwaysRaises
        if condition != "true":
            self.effect("guard", condition)

    def require(self, condition: str, possible: bool, refusal: str) -> None:
        """Guard `condition`, and refuse the step if its final types do not make that `possible`."""
        if not possible and self.refusal is None:
            self.refusal = Unsupported(refusal)
            self.refusal.place = self.place
        self.guard(condition)

    @contextmanager
    def only_if(self, condition: str, *, rare: bool = False) -> Iterator[None]:
        """Emit code that runs only where `condition` holds. It leaves results in variables."""
        within, onward = self.label(), self.label()
        self.branch(self.negate(condition), onward, within, likely=rare)
        self.begin(within)
        try:
            yield
            self.jump(onward)
        except AlwaysRaises:
            self.jump(DEOPT)
        self.begin(onward)

    def load(self, name: str, slot: str = "i64") -> str:
        return self.op("get", name, slot=slot)

    def store(self, name: str, cell: str, slot: str = "i64") -> None:
        self.effect("set", name, cell, slot=slot)

    def get(self, name: str, type_: Type, first: int = 0) -> Value:
        cells = (self.load(f"{name}.{at}.{s}", s) for at, s in enumerate(type_.slots, first))
        return Value(type_, tuple(cells))

    def put(self, name: str, value: Value) -> None:
        for at, (slot, cell) in enumerate(zip(value.type.slots, value.cells, strict=True)):
            self.store(f"{name}.{at}.{slot}", cell, slot)

    def address(self, base: str, index: str | int, spacing: Spacing = SHARED) -> str:
        if index == 0:
            return base
        if spacing.cells != "1":
            index = self.op("mul", index, spacing.cells)
        return self.op("address", base, index)

    def read(self, base: str, type_: Type, spacing: Spacing = SHARED) -> Value:
        """Load the value whose cells are in memory from `base` on."""
        cells = []
        for at, slot in enumerate(type_.slots):
            cell = self.op("load", self.address(base, at, spacing), spacing.lanes)
            if slot == "double":
                cell = self.op("from_bits", cell)
            cells.append(self.op("icmp ne", cell, 0) if slot == "i1" else cell)
        return Value(type_, tuple(cells))

    def word(self, base: str, index: str | int = 0) -> str:
        """Load the integer that is `index` cells after `base`."""
        return self.read(self.address(base, index), INT).cells[0]

    def write(self, base: str, value: Value, spacing: Spacing = SHARED) -> None:
        for at, (slot, cell) in enumerate(zip(value.type.slots, value.cells, strict=True)):
            if slot != "i64":
                cell = self.op("zext" if slot == "i1" else "to_bits", cell)
            address = self.address(base, at, spacing)
            self.effect("store", address, cell, str(spacing.lanes), slot="i64")

    def call(self, name: str, *cells: str) -> str:
        """Call a function of floats: an LLVM intrinsic, or the C function that `math` calls."""
        if name.startswith("llvm."):
            return self.op(f"intrinsic {name.removeprefix('llvm.')}", *cells)
        self.work += _WORK_OF_FMOD if name == "fmod" else _WORK_OF_A_CALL
        return self.op(f"libm {name}", *cells)

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def type_at(self, key: Hashable) -> Type:
        self._relied_on.add(key)
        return self.types.get(key, NOTHING)

    def widen(self, key: Hashable, type_: Type) -> Type:
        """Return the type of everything that arrives at `key`, now that `type_` does too."""
        before = self.types.get(key, NOTHING)
        after = self.types[key] = join(before, type_)
        if after != before and key in self._relied_on:
            self.converged = False
        return self.type_at(key)

    def widened(self, key: Hashable, value: Value) -> Value:
        return self.convert(value, self.widen(key, value.type))

    def bar_nan(self) -> None:
        """Let the state hold no NaN: cells do not say which object one was, and the step asks."""
        self.widen("bars_nan", BOOL)

    @property
    def bars_nan(self) -> bool:
        return self.type_at("bars_nan") is BOOL

    def check_kept(self, value: Value) -> None:
        """Deoptimise at a NaN that the state may come to hold, if those are barred."""
        for slot, cell in zip(value.type.slots, value.cells, strict=True):
            if slot == "double" and self.bars_nan:
                self.guard(self.op("fcmp ord", cell, "0.0"))

    def carry(self, key: Hashable, value: Value) -> None:
        """Store `value` for the place where branches merge. There, `fetch` loads it."""
        self.put(f"{MERGED}{self.number(key)}", self.widened(key, value))

    def fetch(self, key: Hashable) -> Value:
        return self.get(f"{MERGED}{self.number(key)}", self.type_at(key))

    def convert(self, value: Value, wider: Type) -> Value:
        given = value.type
        if given is wider or given == wider:
            return value
        if isinstance(wider, Maybe):
            if given == wider.other:
                return Value(wider, ("true", *(ZERO[slot] for slot in wider.inner.slots)))
            if isinstance(given, Maybe) and given.other == wider.other:
                return Value(wider, (value.cells[0], *self.convert(value.inner, wider.inner).cells))
            return Value(wider, ("false", *self.convert(value, wider.inner).cells))
        if isinstance(wider, Record):
            return record(map(self.convert, value.items, wider.items), wider.cls)
        if isinstance(wider, Number):
            cell = self.exact_double(value) if wider.slots[0] == "double" else value.cells[0]
            return Value(wider, (cell, self.kind(value)))
        return Value(wider, (self.tag(value),) if isinstance(wider, OneOf) else ())

    def tag(self, value: Value) -> str:
        """Return the number that says which text or store this is."""
        return value.cells[0] if value.cells else str(tag(value.type))  # type: ignore[arg-type]

    def same(self, a: str, b: str) -> str:
        """Test two integers for equality, at once if both are known."""
        if a == b or "%" not in a + b:
            return "true" if a == b else "false"
        return self.op("icmp eq", a, b)

    def kind(self, value: Value) -> str:
        assert isinstance(value.type, Number)
        first, *others = value.type.kinds
        return value.cells[1] if others else str(KINDS.index(first))

    def is_kind(self, value: Value, *wanted: type) -> str:
        """Test whether a number is of one of these kinds."""
        assert isinstance(value.type, Number)
        found = "true" if value.type.kinds <= {*wanted} else "false"
        for kind in filter(value.type.kinds.__contains__, wanted):
            found = self.either(found, self.same(self.kind(value), str(KINDS.index(kind))))
        return found

    def as_double(self, value: Value) -> str:
        if value.type.slots[0] == "double":
            return value.cells[0]
        return self.op("sitofp", value.cells[0])

    def exact_double(self, value: Value) -> str:
        if value.type.slots[0] == "i64" and value.type != BOOL:
            if value.literal is None:
                shifted = self.op("add", value.cells[0], EXACT - 1)
                self.guard(self.op("icmp ult", shifted, 2 * EXACT - 1))
            elif abs(value.literal) >= EXACT:
                raise Unsupported("it mixes floats with an integer that a float cannot hold")
        return self.as_double(value)

    def present(self, value: Value, other: Static = NONE) -> Value:
        """Return `value`, and deoptimise if it is `other`: `None`, or an unbound name."""
        if value.type == other or value.type is NOTHING:
            raise AlwaysRaises
        if isinstance(value.type, Maybe) and value.type.other == other:
            self.guard(self.negate(value.cells[0]))
            return value.inner
        return value

    def is_none(self, value: Value) -> str:
        if value.type is CONFLICT:
            raise Unsupported(f"it tests {described(value)}")
        if isinstance(value.type, Maybe):
            return value.cells[0]
        return "true" if value.type == NONE else "false"

    def negate(self, a: str) -> str:
        return {"true": "false", "false": "true"}.get(a) or self.op("xor", a, "true", slot="i1")

    def both(self, a: str, b: str) -> str:
        if "false" in (a, b):
            return "false"
        return b if a == "true" else a if b == "true" else self.op("and", a, b, slot="i1")

    def either(self, a: str, b: str) -> str:
        if "true" in (a, b):
            return "true"
        return b if a == "false" else a if b == "false" else self.op("or", a, b, slot="i1")

    def boolean(self, condition: str) -> Value:
        if condition in ("true", "false"):
            return constant(condition == "true")
        return Value(BOOL, (self.op("zext", condition),))

    def pick(self, condition: str, yes: str, no: str, slot: str = "i64") -> str:
        if condition in ("true", "false"):
            return yes if condition == "true" else no
        return self.op("select", condition, yes, no, slot=slot)

    def least(self, a: str, b: str) -> str:
        return self.pick(self.op("icmp slt", a, b), a, b)

    def greatest(self, a: str, b: str) -> str:
        return self.pick(self.op("icmp sgt", a, b), a, b)

    def select(self, condition: str, yes: Value, no: Value) -> Value:
        if condition in ("true", "false"):
            return yes if condition == "true" else no
        both = join(yes.type, no.type)
        choices = zip(self.convert(yes, both).cells, self.convert(no, both).cells, strict=True)
        cells = (self.pick(condition, *two, s) for two, s in zip(choices, both.slots, strict=True))
        return Value(both, tuple(cells))
