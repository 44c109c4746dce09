"""Who reads and who writes each variable."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .operations import Action, Block, Branch, nodes_in
from .variables import Variable


@dataclass
class Uses:
    """Each statement is given as its part and its name."""

    writers: list[tuple[str, str]] = field(default_factory=list)
    readers: list[tuple[str, str]] = field(default_factory=list)


def wiring_of(blocks: Iterable[Block]) -> dict[Variable, Uses]:
    """In the order in which the variables are first used."""
    wiring: dict[Variable, Uses] = {}

    def note(users: list[tuple[str, str]], user: tuple[str, str]) -> None:
        if user not in users:
            users.append(user)

    for node in (node for block in blocks for node in nodes_in(block)):
        if isinstance(node, Action):
            for variable in node.reads.values():
                note(wiring.setdefault(variable, Uses()).readers, (node.part, node.name))
            for variable in node.writes.values():
                note(wiring.setdefault(variable, Uses()).writers, (node.part, node.name))
        else:
            kind = "When" if isinstance(node, Branch) else "While"
            note(wiring.setdefault(node.flag, Uses()).readers, (node.part, kind))
    return wiring
