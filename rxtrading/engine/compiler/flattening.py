"""If-conversion: branches that only compute become straight code, which selects its results.

Lanes that would take different paths can then go on together. Every path is computed, so a
condition is combined by `select`, which does not look at the operand that it leaves.
"""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from rxtrading.engine.compiler.ir import (
    DEOPT,
    Blocks,
    Instruction,
    dependents,
    instructions,
    renamed,
    targets,
)

_LONGEST = 600  # instructions, on all paths together
# These touch memory, may trap, or are too slow to do for nothing.
_NOT_SPECULATED = frozenset(
    ["load", "store", "move", "spend", "sdiv", "srem", "libm", "return", "address"]
)


class _Path(NamedTuple):
    """A path into a block: when it is taken, and the variables that were set along it."""

    condition: str
    variables: dict[str, str]


def flatten_branches(blocks: Blocks) -> Blocks:
    blocks, names, aliases = dict(blocks), count(), dict[str, str]()
    entries = Counter(label for block in blocks.values() for label in targets(block))
    kept = _branches_on_counts(blocks)
    for label in list(blocks):
        is_branch = label in blocks and label not in kept and len(targets(blocks[label])) == 2
        if is_branch and (region := _region(blocks, label, entries, kept)):
            inner = {each: blocks.pop(each) for each in region}
            entries.subtract(
                it for each in (blocks[label], *inner.values()) for it in targets(each)
            )
            blocks[label] = _Flattening(names, aliases).run(blocks[label], inner)
            entries.update(targets(blocks[label]))

    def resolved(name: str) -> str:
        while name in aliases:
            name = aliases[name]
        return name

    return renamed(blocks, resolved)


def _branches_on_counts(blocks: Blocks) -> set[str]:
    """Return the blocks that end by comparing a count in the state with a parameter.

    That is the end of a warm-up, on which lanes nearly always agree, so it stays a branch.
    """
    loaded = [it for it in instructions(blocks) if it.opcode in ("get", "load")]

    def from_(wanted: Callable[[Instruction], bool]) -> set[str]:
        return dependents(blocks, (each.result for each in loaded if wanted(each)))

    counts = from_(lambda it: it.operands[0].startswith("$state.") and it.slot == "i64")
    parameters = from_(lambda it: it.operands[0].startswith("$constant."))
    others = from_(lambda it: it.slot != "i64" or it.operands[0].startswith(("$input", "%")))
    conditions = counts & parameters - others
    return {label for label, block in blocks.items() if conditions & {*block[-1].operands}}


def _region(blocks: Blocks, start: str, entries: Counter[str], kept: set[str]) -> list[str]:
    """Return the blocks between a branch and where its paths meet, each after those before it."""
    ahead, region, length = Counter(targets(blocks[start])), [], 0
    while len(ahead.keys() - {DEOPT}) > 1:
        ready = (it for it in ahead if it in blocks and it != start and ahead[it] == entries[it])
        label = next((it for it in ready if it not in kept and _is_pure(blocks[it])), None)
        if label is None or (length := length + len(blocks[label])) > _LONGEST:
            return []
        region.append(label)
        del ahead[label]
        ahead.update(targets(blocks[label]))
    return region if ahead.keys() - {DEOPT} else []


def _is_pure(block: list[Instruction]) -> bool:
    return _NOT_SPECULATED.isdisjoint(each.opcode.partition(" ")[0] for each in block)


class _Flattening:
    def __init__(self, names: "count[int]", aliases: dict[str, str]) -> None:
        self._names, self._aliases = names, aliases
        self._code: list[Instruction] = []
        self._paths: dict[str, list[_Path]] = {}
        self._slots: dict[str, str] = {}
        self._before: dict[str, str] = {}  # each variable as it was at the branch
        self._holds = "true"

    def run(self, first: list[Instruction], region: Blocks) -> list[Instruction]:
        self._code += first[:-1]
        self._leave(first[-1], _Path("true", {}))
        for label, block in region.items():
            path = self._merged(self._paths.pop(label))
            for each in block[:-1]:
                self._add(each, path)
            self._leave(block[-1], path)
        ((label, paths),) = self._paths.items()
        variables = self._merged(paths).variables
        return [
            *self._code,
            *[Instruction("guard", "", "", (self._holds,))] * (self._holds != "true"),
            *(Instruction("set", self._slots[it], "", (it, variables[it])) for it in variables),
            Instruction("jump", "", "", (label,)),
        ]

    def _add(self, instruction: Instruction, path: _Path) -> None:
        opcode, slot, result, operands, _ = instruction
        if opcode == "get":
            self._slots[operands[0]] = slot
            self._aliases[result] = self._value(operands[0], path)
        elif opcode == "set":
            self._slots[operands[0]] = slot
            path.variables[operands[0]] = self._aliases.get(operands[1], operands[1])
        elif opcode == "guard":
            self._require(self._select(path.condition, operands[0], "true"))
        elif opcode != "assume":
            self._code.append(instruction)

    def _leave(self, last: Instruction, path: _Path) -> None:
        conditions = [path.condition]
        if last.opcode != "jump":
            holds = last.operands[0]
            sides = holds, self._select(holds, "false", "true")
            conditions = [self._select(path.condition, side, "false") for side in sides]
        for label, condition in zip(targets([last]), conditions, strict=True):
            if label == DEOPT:
                self._require(self._select(condition, "false", "true"))
            else:
                self._paths.setdefault(label, []).append(_Path(condition, path.variables))

    def _merged(self, paths: list[_Path]) -> _Path:
        condition, variables = paths[0].condition, dict(paths[0].variables)
        for other in paths[1:]:
            for name in {**variables, **other.variables}:
                choices = self._value(name, other), self._value(name, _Path("", variables))
                variables[name] = self._select(other.condition, *choices, self._slots[name])
            condition = self._select(other.condition, "true", condition)
        return _Path(condition, variables)

    def _value(self, variable: str, path: _Path) -> str:
        if variable not in path.variables and variable not in self._before:
            self._before[variable] = self._emit("get", self._slots[variable], variable)
        return path.variables.get(variable) or self._before[variable]

    def _require(self, condition: str) -> None:
        self._holds = self._select(self._holds, condition, "false")

    def _select(self, condition: str, yes: str, no: str, slot: str = "i1") -> str:
        if condition == "true" or yes == no:
            return yes
        return self._emit("select", slot, condition, yes, no)

    def _emit(self, opcode: str, slot: str, *operands: str) -> str:
        self._code.append(Instruction(opcode, slot, name := f"%$f{next(self._names)}", operands))
        return name
