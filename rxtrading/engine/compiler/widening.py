"""The pass that makes a loop take several symbols' rows at once, one in each lane of a vector.

A value varies if it comes from a column or a state. Any other, such as a period or the head of a
ring, is the same in all lanes and stays a scalar. All lanes take one way through the code. Where
they would part, or read different places of a ring, the loop deoptimises and scalar code does
those rows. No arithmetic is fused or reordered, so each lane has the bits of the scalar code.
"""

from itertools import count

from rxtrading.engine.compiler.ir import POINTER, Blocks, Instruction, dependents, instructions

# These give one value for all lanes, whatever they are given.
_UNIFORM = ("address", "inttoptr", "spend", "lane", "all")
_OPERAND_SLOTS = {
    **dict.fromkeys(("sitofp", "from_bits", "icmp", "overflows"), "i64"),
    **dict.fromkeys(("fptosi", "to_bits", "fcmp"), "double"),
    "zext": "i1",
}


def widen(blocks: Blocks, lanes: int) -> Blocks:
    widening = _Widening(blocks, lanes)
    return {label: widening.block(block) for label, block in blocks.items()}


def _varying(blocks: Blocks) -> set[str]:
    """Return the values and variables that may differ between lanes."""
    loaded = (it for it in instructions(blocks) if it.opcode == "load" and it.operands[1] != "0")
    return dependents(
        blocks,
        (each.result for each in loaded),
        lambda each: each.opcode not in _UNIFORM and each.slot != POINTER,
    )


class _Widening:
    def __init__(self, blocks: Blocks, lanes: int) -> None:
        self._varying, self._lanes, self._names = _varying(blocks), lanes, count()
        self._slots = {each.result: each.slot for each in instructions(blocks)}
        self._code: list[Instruction] = []

    def block(self, block: list[Instruction]) -> list[Instruction]:
        self._code = []
        for each in block:
            self._add(each)
        return self._code

    def _add(self, instruction: Instruction) -> None:
        opcode, slot, result, operands, _ = instruction
        word, varying = opcode.partition(" ")[0], self._varying
        if word in ("load", "store") and operands[-1] != "0":
            self._access(instruction)
        elif word in ("get", "set") and operands[0] in varying:
            self._emit(opcode, slot, operands[0], *self._vectors(operands[1:], slot), result=result)
        elif word in ("lane", "all"):
            vector = self._vectors(operands[:1], slot)
            self._emit(opcode, slot, *vector, *operands[1:], result=result)
        elif word == "guard" and operands[0] in varying:
            self._guard(operands[0])
        elif word == "assume" and operands[0] in varying:
            pass
        elif result not in varying:
            self._code.append(instruction._replace(operands=tuple(map(self._agreed, operands))))
        elif word == "libm":
            vectors = self._vectors(operands, slot)
            calls = [
                self._emit(opcode, slot, *(self._lane(it, slot, at) for it in vectors), lanes=1)
                for at in range(self._lanes)
            ]
            self._gather(calls, slot, result)
        else:
            conditions = self._vectors(operands[: word == "select"], "i1")
            others = self._vectors(operands[len(conditions) :], _OPERAND_SLOTS.get(word, slot))
            self._emit(opcode, slot, *conditions, *others, result=result)

    def _access(self, instruction: Instruction) -> None:
        """Load or store a cell of each lane: as one vector if they are adjacent."""
        opcode, slot, result, (address, *stored, apart), _ = instruction
        vector = self._vectors(tuple(stored), slot)
        if apart == "1":
            self._emit(opcode, slot, address, *vector, apart, result=result)
            return
        cells = []
        for at in range(self._lanes):
            offset = self._emit("mul", "i64", str(at), apart, lanes=1)
            own = self._emit("address", POINTER, address, offset, lanes=1)
            cell = [self._lane(each, slot, at) for each in vector]
            cells.append(self._emit(opcode, slot, own, *cell, "0", lanes=1))
        if result:
            self._gather(cells, slot, result)

    def _agreed(self, operand: str) -> str:
        """Return an operand as a scalar, and deoptimise unless all lanes have the same."""
        if operand not in self._varying:
            return operand
        first = self._lane(operand, slot := self._slots[operand], 0)
        others = self._emit("splat", slot, first)
        if slot == "i1":
            differs = self._emit("xor", slot, operand, others)
            self._guard(self._emit("xor", slot, differs, *self._vectors(("true",), slot)))
        else:
            self._guard(self._emit("icmp eq", "i1", operand, others))
        return first

    def _guard(self, vector: str) -> None:
        self._emit("guard", "", self._emit("all", "i1", vector), lanes=1)

    def _vectors(self, operands: tuple[str, ...], slot: str) -> list[str]:
        return [it if it in self._varying else self._emit("splat", slot, it) for it in operands]

    def _lane(self, vector: str, slot: str, at: int) -> str:
        return self._emit("lane", slot, vector, str(at))

    def _gather(self, cells: list[str], slot: str, result: str) -> None:
        vector = "undef"
        for at, cell in enumerate(cells, 1):
            name = result if at == len(cells) else None
            vector = self._emit("with_lane", slot, vector, cell, str(at - 1), result=name)

    def _emit(
        self, opcode: str, slot: str, *operands: str, result: str | None = None, lanes: int = 0
    ) -> str:
        result = f"%w{next(self._names)}" if result is None else result
        self._code.append(Instruction(opcode, slot, result, operands, lanes or self._lanes))
        return result
