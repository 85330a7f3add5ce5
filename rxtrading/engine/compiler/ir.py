"""The compiler's typed IR, and its printing as LLVM's text.

A function is blocks of instructions. A value has a name that starts with `%` and is given once. A
variable can be set many times, and LLVM puts it in a register. Any other operand is a literal.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

DEOPT = "deopt"
"""The block that undoes the row. A `guard` goes there unless its condition holds."""
MERGED = "met"
"""The prefix of the variables that carry values to where a step's branches merge."""
POINTER = "i64*"


class Instruction(NamedTuple):
    opcode: str
    slot: str
    """The machine type of its result, or of the value that it stores."""
    result: str
    """Empty for one that is there for its effect."""
    operands: tuple[str, ...]
    lanes: int = 1


Blocks = dict[str, list[Instruction]]
"""Each block by its label. The first is the entry, and each ends in a jump, branch or return."""

_INTEGERS = ("add", "sub", "mul", "sdiv", "srem", "and", "or", "xor", "lshr")
_FLOATS = ("fadd", "fsub", "fmul", "fdiv")
_OVERFLOW = "{{ {i64}, {i1} }} @llvm.{rest}.with.overflow.{v}i64"

# For each opcode, by its first word: the type of its result, and its text. There `r` is the
# result, `t` its type, `rest` the opcode's second word, and `n` a number that no other line has.
_OPCODES: dict[str, tuple[str, str]] = {
    **{name: ("i64", f"{{r}} = {name} {{t}} {{0}}, {{1}}") for name in _INTEGERS},
    **{name: ("double", f"{{r}} = {name} {{t}} {{0}}, {{1}}") for name in _FLOATS},
    "overflows": (
        "i1",
        "{r}.both = call " + _OVERFLOW + "({i64} {0}, {i64} {1})\n"
        "{r} = extractvalue {{ {i64}, {i1} }} {r}.both, 1",
    ),
    "fneg": ("double", "{r} = fneg {t} {0}"),
    "icmp": ("i1", "{r} = icmp {rest} {i64} {0}, {1}"),
    "fcmp": ("i1", "{r} = fcmp {rest} {double} {0}, {1}"),
    "select": ("i64", "{r} = select {i1} {0}, {t} {1}, {t} {2}"),
    "sitofp": ("double", "{r} = sitofp {i64} {0} to {t}"),
    "fptosi": ("i64", "{r} = fptosi {double} {0} to {t}"),
    "zext": ("i64", "{r} = zext {i1} {0} to {t}"),
    "to_bits": ("i64", "{r} = bitcast {double} {0} to {t}"),
    "from_bits": ("double", "{r} = bitcast {i64} {0} to {t}"),
    "intrinsic": ("double", "{r} = call {t} @llvm.{rest}.{v}f64({each})"),
    "libm": ("double", "{r} = call double @{rest}({each})"),
    # Variables.
    "get": ("i64", "{r} = load {t}, {t}* %{0}"),
    "set": ("", "store {t} {1}, {t}* %{0}"),
    # Memory. The last operand of `load` and `store` is how many cells apart the lanes are.
    "address": (POINTER, "{r} = getelementptr i64, i64* {0}, i64 {1}"),
    "inttoptr": (POINTER, "{r} = inttoptr i64 {0} to i64*"),
    "ptrtoint": ("i64", "{r} = ptrtoint i64* {0} to i64"),
    "load": ("i64", "%at.{n} = bitcast i64* {0} to {t}*\n{r} = load {t}, {t}* %at.{n}, align 8"),
    "store": ("", "%at.{n} = bitcast i64* {0} to {t}*\nstore {t} {1}, {t}* %at.{n}, align 8"),
    "load32": (
        "i64",
        """{r}.all = bitcast i64* {0} to i32*
{r}.at = getelementptr i32, i32* {r}.all, i64 {1}
{r}.short = load i32, i32* {r}.at
{r} = sext i32 {r}.short to i64""",
    ),
    "move": ("", "call void @llvm.memmove.p0i64.p0i64.i64(i64* {0}, i64* {1}, i64 {2}, i1 false)"),
    # In a register, LLVM would take minutes to relate the fuel to the counters of many loops.
    "spend": (
        "i64",
        """{r}.had = load volatile i64, i64* %fuel
{r} = sub i64 {r}.had, {0}
store volatile i64 {r}, i64* %fuel""",
    ),
    # Lanes.
    "splat": (
        "i64",
        """{r}.one = insertelement {t} undef, {slot} {0}, i32 0
{r} = shufflevector {t} {r}.one, {t} undef, <{lanes} x i32> zeroinitializer""",
    ),
    "lane": ("i64", "{r} = extractelement {t} {0}, i32 {1}"),
    "with_lane": ("i64", "{r} = insertelement {t} {0}, {slot} {1}, i32 {2}"),
    "all": ("i1", "{r}.bits = bitcast {t} {0} to i{lanes}\n{r} = icmp eq i{lanes} {r}.bits, -1"),
    # Control.
    "assume": ("", "call void @llvm.assume(i1 {0})"),
    "guard": ("", f"br i1 {{0}}, label %held.{{n}}, label %{DEOPT}, !prof !0\nheld.{{n}}:"),
    "jump": ("", "br label %{0}"),
    "branch": ("", "br i1 {0}, label %{1}, label %{2}"),
    "likely": ("", "br i1 {0}, label %{1}, label %{2}, !prof !0"),
    "return": ("", "ret i64 {0}"),
    "form": (
        "i64",
        "{r} = call i64 @{rest}(i64* %arguments, i64* {0}, i64* {1}, i64 {2}, i64 {3})",
    ),
    "invoke": ("i64", "{r}.f = inttoptr i64 {0} to i64({kinds})*\n{r} = call i64 {r}.f({each})"),
}
_DECLARED = {
    "overflows": _OVERFLOW + "({i64}, {i64})",
    "intrinsic": "{t} @llvm.{rest}.{v}f64({kinds})",
    "libm": "double @{rest}({kinds}) nobuiltin nounwind readnone",
    "move": "void @llvm.memmove.p0i64.p0i64.i64(i64*, i64*, i64, i1)",
    "assume": "void @llvm.assume(i1)",
}
_CALLS = ("intrinsic", "libm", "invoke")
_LIKELY = '!0 = !{!"branch_weights", i32 2000, i32 1}'


def result_slot(opcode: str) -> str:
    return _OPCODES[opcode.partition(" ")[0]][0]


def instructions(blocks: Blocks) -> Iterator[Instruction]:
    return (each for block in blocks.values() for each in block)


def targets(block: list[Instruction]) -> tuple[str, ...]:
    """Return the labels that a block ends by going to."""
    last = block[-1]
    return {"jump": last.operands, "return": ()}.get(last.opcode, last.operands[1:])


def variables(blocks: Blocks) -> dict[str, Instruction]:
    """Return an instruction that gets or sets each variable."""
    return {it.operands[0]: it for it in instructions(blocks) if it.opcode in ("get", "set")}


def dependents(
    blocks: Blocks, names: Iterable[str], passes_on: Callable[[Instruction], bool] = bool
) -> set[str]:
    """Return these values, and the values and variables that are made from them."""
    users: dict[str, list[str]] = {}
    for opcode, _, result, operands, _ in filter(passes_on, instructions(blocks)):
        for operand in operands:
            users.setdefault(operand, []).append(operands[0] if opcode == "set" else result)
    found, waiting = set(), list(names)
    while waiting:
        found.add(name := waiting.pop())
        waiting += users.pop(name, ())
    return found - {""}


def renamed(blocks: Blocks, rename: Callable[[str], str]) -> Blocks:
    return {
        rename(label): [
            Instruction(opcode, slot, rename(result), tuple(map(rename, operands)), lanes)
            for opcode, slot, result, operands, lanes in block
        ]
        for label, block in blocks.items()
    }


def module_text(functions: dict[str, Blocks]) -> str:
    """Return LLVM's text for these functions, each of which is under its `define` line."""
    declared: dict[str, None] = {}
    formats: dict[tuple[str, str, int, int], Callable[..., str]] = {}
    lines: list[str] = []
    for head, blocks in functions.items():
        lines.append(f"define {head} {{")
        lines += (
            f"%{name} = alloca {_typed(it.slot, it.lanes)}"
            for name, it in variables(blocks).items()
        )
        lines.append(f"br label %{next(iter(blocks))}")
        for label, block in blocks.items():
            lines.append(f"{label}:")
            for opcode, slot, result, operands, lanes in block:
                if (key := (opcode, slot, lanes, len(operands))) not in formats:
                    text, declaration = _filled_in(*key)
                    formats[key], declared[declaration] = text.format, None
                lines.append(formats[key](*operands, r=result, n=len(lines)))
        lines.append("}")
    return "\n".join([*declared, *lines, _LIKELY])


def _typed(slot: str, lanes: int) -> str:
    return slot if lanes == 1 else f"<{lanes} x {slot}>"


def _filled_in(opcode: str, slot: str, lanes: int, count: int) -> tuple[str, str]:
    """Return an opcode's text with all but its names filled in, and any declaration it needs."""
    word, _, rest = opcode.partition(" ")
    types = {name: _typed(name, lanes) for name in ("i1", "i64", "double")}
    given = range(word == "invoke", count if word in _CALLS else 0)
    kind = rest if word == "invoke" else types["double"]
    words = types | {"t": _typed(slot, lanes), "slot": slot, "lanes": str(lanes), "rest": rest}
    words |= {"v": f"v{lanes}" * (lanes > 1), "kinds": ", ".join(kind for _ in given)}
    words["each"] = ", ".join(f"{kind} {{{at}}}" for at in given)
    text = _OPCODES[word][1]
    for name, value in words.items():
        text = text.replace(f"{{{name}}}", value)
    return text, f"declare {_DECLARED[word].format(**words)}" if word in _DECLARED else ""
