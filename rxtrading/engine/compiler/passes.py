"""The passes over a step's IR, and the order in which they run.

Each keeps every bit of every result. LLVM then does the usual optimisations.
"""

from collections.abc import Callable, Sequence

from rxtrading.engine.compiler.flattening import flatten_branches
from rxtrading.engine.compiler.ir import MERGED, Blocks, instructions, renamed, targets


def drop_unreachable(blocks: Blocks) -> Blocks:
    reached = {first := next(iter(blocks))}
    waiting = [first]
    while waiting:
        found = {it for it in targets(blocks[waiting.pop()]) if it in blocks and it not in reached}
        waiting += found
        reached |= found
    return {label: block for label, block in blocks.items() if label in reached}


def drop_unused(blocks: Blocks) -> Blocks:
    """Drop each value that leads to no effect, such as a name that is carried and never read."""
    reads: dict[str, list[str]] = {}  # by the value or variable that is made, or "" for an effect
    made = []
    for opcode, _, result, operands, _ in instructions(blocks):
        is_merge = opcode == "set" and operands[0].startswith(MERGED)
        made.append(name := operands[0] if is_merge else result if opcode != "spend" else "")
        reads.setdefault(name, []).extend(operands)
    waiting = [""]
    while waiting:
        waiting += reads.pop(waiting.pop(), ())
    names = iter(made)
    return {
        label: [each for each in block if next(names) not in reads]
        for label, block in blocks.items()
    }


def own_merges(blocks: Blocks) -> Blocks:
    """Give the step its own variables for merges, since another step's may vary between lanes."""
    return renamed(blocks, lambda name: "$" * name.startswith(MERGED) + name)


Pass = Callable[[Blocks], Blocks]

TIDYING: Sequence[Pass] = (drop_unreachable, drop_unused)
"""For every step, once it is translated."""
FOR_LANES: Sequence[Pass] = (flatten_branches, drop_unused, own_merges)
"""For a step in lanes. `widening.widen` then takes the whole loop."""


def run(passes: Sequence[Pass], blocks: Blocks) -> Blocks:
    for each in passes:
        blocks = each(blocks)
    return blocks
