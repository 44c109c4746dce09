"""Placing the locals in one array, where those that are never live together share memory.

A variable is live while some later statement may read the value that it has.
"""

from collections import defaultdict
from collections.abc import Iterable

from .operations import Action, Block, Branch
from .variables import Variable

Live = frozenset[Variable]


class Liveness:
    """`conflicts` has, for each local, others that must not share its memory."""

    def __init__(self) -> None:
        self.conflicts: dict[Variable, set[Variable]] = defaultdict(set)

    def before(self, block: Block, live: Live = frozenset()) -> Live:
        """The locals that are live at the start of the block, given those at its end."""
        for node in reversed(block):
            if isinstance(node, Action):
                written = _locals([*node.writes.values(), *node.temporaries])
                read = _locals(node.reads.values())
                for variable in written:
                    self.conflicts[variable].update(live, read, written)
                live = live.difference(written).union(read)
            elif isinstance(node, Branch):
                either = self.before(node.then, live) | self.before(node.otherwise, live)
                live = either.union(_locals([node.flag]))
            else:
                live = live.union(_locals([node.flag]))
                while not (again := self.before(node.body, live)) <= live:
                    live |= again
        return live

    def offsets(self) -> dict[Variable, int]:
        """The largest are placed first, each in the lowest gap that holds it."""
        for variable, others in list(self.conflicts.items()):
            for other in others - {variable}:
                self.conflicts[other].add(variable)
        offsets: dict[Variable, int] = {}
        for variable in sorted(self.conflicts, key=lambda each: -each.size):
            at, others = 0, self.conflicts[variable] & offsets.keys()
            for start, size in sorted((offsets[other], other.size) for other in others):
                if at + variable.size <= start:
                    break
                at = max(at, start + size)
            offsets[variable] = at
        return offsets


def _locals(variables: Iterable[Variable]) -> list[Variable]:
    return [variable for variable in variables if variable.role is None]
