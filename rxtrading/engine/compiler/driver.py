"""The function that Python calls, which goes between the two forms of a loop.

Its one argument is an array of integers: `HEADER`, the array of each column, and each step's
tables. Periods and other numbers are in those tables, so they do not change the loop's text.

It does the rows from `first` to `last` that are within `ranges`, which is how threads share a
burst. It returns `last`, or else the row that it leaves to Python.

Python sees a signal, such as Ctrl-C, only between two calls. So a call has limited `FUEL` for the
loops within its steps, and deoptimises on the row where that runs out.
"""

from collections.abc import Callable

from rxtrading.engine.compiler import ir
from rxtrading.engine.compiler.emitter import Emitter, integer

HEADER = (
    "undo",
    "undo.room",
    "scratch",
    "scratch.room",
    "ranges",
    "fuel",
    "failed_step",
    "full_store",
    "segment",
    "first",
    "last",
    "slots",
    "slots.step",
)
"""`ranges` is an array of first and last rows in turn. Its final range starts past any row.

`segment` is how many rows apart the lanes are, if each takes a segment.
"""
FUEL = 2**28  # instructions, which take about a tenth of a second

_DATA = object.__basicsize__  # the offset at which a NumPy array has the address of its data
# The general form's rows before the quick one has another try, which double while that fails.
_FEWEST_ROWS, _MOST_ROWS = 16, 256
_WORTHWHILE = 4  # rows of the quick form


class Arguments:
    """The loop's arguments: each field of `HEADER` by its name, and the others in turn."""

    def __init__(self, code: Emitter) -> None:
        self._code, self._next = code, len(HEADER)

    def address(self, name: str | None = None) -> str:
        at = HEADER.index(name) if name else self._next
        self._next += not name
        return self._code.address("%arguments", at)

    def word(self, name: str | None = None) -> str:
        return self._code.word(self.address(name))

    def array(self, name: str | None = None) -> str:
        code = self._code
        return code.op(
            "inttoptr", code.word(code.op("inttoptr", code.op("add", self.word(name), _DATA)))
        )

    def slots(self) -> Callable[[str], str]:
        """Return a function that loads the slot of a row's symbol."""
        code, slots, step = self._code, self.array("slots"), self.word("slots.step")
        return lambda row: code.op("load32", slots, code.op("mul", row, step))


def module_text(
    quick: ir.Blocks, general: ir.Blocks, *, group: int, optimises_general: bool
) -> str:
    """Return LLVM's text. The quick form can start only at a slot that `group` divides."""
    arguments = "i64* %arguments, i64* noalias %fuel, i64* noalias %scratch, i64 %first, i64 %last"
    head = f"internal i64 @{{}}({arguments}) noinline nounwind"
    return ir.module_text(
        {
            head.format("quick"): quick,
            head.format("general") + " optnone" * (not optimises_general): general,
            "i64 @LOOP(i64* %arguments) nounwind": _driver(group),
        }
    )


def _driver(group: int) -> ir.Blocks:
    code = Emitter()
    arguments, fewest = Arguments(code), str(_FEWEST_ROWS if group == 1 else 1)
    first, last, slot_of = arguments.word("first"), arguments.word("last"), arguments.slots()
    shared = fuel, _ = arguments.address("fuel"), code.op("inttoptr", arguments.word("scratch"))
    code.write(fuel, integer(str(FUEL)))
    code.store("range", arguments.array("ranges"), ir.POINTER)
    code.store("patience", fewest)
    code.jump("$range")

    code.begin("$range")
    start, stop = (code.word(code.load("range", ir.POINTER), at) for at in (0, 1))
    code.store("range", code.address(code.load("range", ir.POINTER), 2), ir.POINTER)
    code.store("row", code.greatest(first, start))
    stop = code.least(last, stop)
    code.branch(code.op("icmp slt", start, last), "$rows", "$finished")
    code.begin("$rows")
    row = code.load("row")
    code.branch(code.op("icmp slt", row, stop), "$quick", "$range")
    code.begin("$quick")
    stuck = code.op("form quick", *shared, row, stop)
    code.branch(code.op("icmp slt", stuck, stop), "$general", "$range")

    code.begin("$general")
    doubled = code.least(code.op("mul", code.load("patience"), 2), str(_MOST_ROWS))
    has_paid = code.op("icmp sge", code.op("sub", stuck, row), _WORTHWHILE)
    code.store("patience", patience := code.pick(has_paid, fewest, doubled))
    code.store("until", code.least(code.op("add", stuck, patience), stop))
    code.jump("$aligning")
    code.begin("$aligning")
    until = code.load("until")
    code.store("until", code.op("add", until, 1))
    code.branch(code.op("icmp slt", until, stop), "$within", "$aligned")
    code.begin("$within")
    code.branch(code.same(code.op("and", slot_of(until), group - 1), "0"), "$aligned", "$aligning")
    code.begin("$aligned")
    code.store("row", reached := code.op("form general", *shared, stuck, until))
    code.branch(code.same(reached, until), "$rows", "$stuck")

    for label, result in ("$finished", last), ("$stuck", reached):
        code.begin(label)
        code.effect("return", result)
    return code.blocks
